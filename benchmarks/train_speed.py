"""Time a whole training step, optimizer included, beside transformers' GPT-2 or Llama, and megatron-core's GPT-2.

Each trainer has a process of its own, for a true peak memory. On a CPU they take their steps in turn, timed in CPU
seconds, so that a noisy machine slows all of them alike. megatron-core joins in if it can be imported, on a CPU only.
So does webtext in bf16, on a CPU that has the instructions.

    python benchmarks/train_speed.py
    python benchmarks/train_speed.py --family llama
    python benchmarks/train_speed.py --model gpt2-xl --batch 64 --micro-batch 4    # on a GPU, where both are compiled

Install megatron-core with `pip install --no-deps`, or it replaces your torch. Much of our lead on an EPYC with AVX-512
comes from oneDNN, which gains nothing with only AVX2. The other trainers run with glibc's default allocator settings,
and we do not. Muon's step costs the same for any batch, so it matters less in a larger one.
"""

import argparse
import dataclasses
import importlib.util
import multiprocessing
import statistics
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor

from webtext.train.presets import PRESETS, preset_model
from webtext.train.settings import Layout, ModelConfig, Settings, TrainConfig

SMALL = ModelConfig("small", layers=4, hidden=256, heads=4, context=256)
LLAMA = dataclasses.replace(SMALL, family="llama", kv_heads=2)
WARM_UP_STEPS = 2


def webtext(settings, device):
    from webtext.train.model.randomness import InitialWeights
    from webtext.train.parallel.mesh import Mesh
    from webtext.train.step import Trainer

    trainer = Trainer(settings, Mesh(device=device))
    trainer.optimizer.load({"weights": InitialWeights(trainer.placements, 0)})
    return lambda batch: trainer.step(batch).loss


def webtext_without_onednn(settings, device):
    import torch

    torch.backends.mkldnn.enabled = False
    return webtext(settings, device)


def webtext_in_bf16(settings, device):
    return webtext(dataclasses.replace(settings, train=dataclasses.replace(settings.train, precision="bf16")), device)


def webtext_with_muon(settings, device):
    return webtext(dataclasses.replace(settings, train=dataclasses.replace(settings.train, optimizer="muon")), device)


def transformers(settings, device):
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM, logging

    from webtext.train.model.families import FAMILIES, count_parameters

    logging.set_verbosity_error()
    shape = settings.model
    with device:
        model = AutoModelForCausalLM.from_config(AutoConfig.for_model(**FAMILIES[shape.family].write_config(shape)))
    assert model.training and model.num_parameters() == count_parameters(shape)
    assert model.config._attn_implementation == "sdpa"
    if settings.train.compile:
        model.compile()

    def loss(batch):
        with torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda"):
            return model(batch[:, :-1], labels=batch[:, :-1], use_cache=False).loss

    return plain_loop(model, loss, settings)


def megatron_core(settings, device):
    import contextlib

    import torch

    warnings.simplefilter("ignore")  # about the GPU libraries that it does without
    torch.cuda.current_device = lambda: "cpu"
    from megatron.core import parallel_state, tensor_parallel
    from megatron.core.models.gpt import GPTModel
    from megatron.core.models.gpt.gpt_layer_specs import get_gpt_layer_local_spec
    from megatron.core.transformer import TransformerConfig

    type(tensor_parallel.get_cuda_rng_tracker()).fork = lambda *_: contextlib.nullcontext()
    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    parallel_state.initialize_model_parallel()
    shape = settings.model
    config = TransformerConfig(
        num_layers=shape.layers,
        hidden_size=shape.hidden,
        num_attention_heads=shape.heads,
        hidden_dropout=shape.dropout,
        attention_dropout=shape.dropout,
        use_cpu_initialization=True,
    )
    model = GPTModel(
        config, get_gpt_layer_local_spec(), shape.vocab_size, shape.context, share_embeddings_and_output_weights=True
    )
    positions = torch.arange(shape.context).expand(settings.train.micro_batch_size, -1)
    future = torch.ones(1, 1, shape.context, shape.context, dtype=torch.bool).triu(1)
    return plain_loop(
        model, lambda batch: model(batch[:, :-1], positions, future, labels=batch[:, 1:]).mean(), settings
    )


def plain_loop(model, loss, settings):
    import torch

    optimizer = torch.optim.AdamW(model.parameters(), settings.train.learning_rate, (0.9, 0.95), fused=True)

    def step(batch):
        total = 0
        for micro_batch in batch.split(settings.train.micro_batch_size):
            share = loss(micro_batch) / settings.micro_batches
            share.backward()
            total += share.detach()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        return total.item()

    return step


# The rest of a trainer's process: it builds once, then times a step whenever it is asked.
worker = {}


def build(trainer, settings):
    import torch

    from webtext.train.launch.machine import Machine, use_loopback

    use_loopback()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    device = Machine.detect().take_device(0, 1)
    batch = torch.randint(settings.model.vocab_size, (settings.train.batch_size, settings.model.context + 1))
    worker.update(step=trainer(settings, device), batch=batch.to(device), device=device, settings=settings)
    for _ in range(WARM_UP_STEPS):
        timed_step()


def timed_step():
    import torch

    clock = time.perf_counter if worker["device"].type == "cuda" else time.process_time
    started = clock()
    worker["loss"] = worker["step"](worker["batch"])
    if worker["device"].type == "cuda":
        torch.cuda.synchronize()
    return clock() - started


def report(seconds):
    from webtext.train.metrics import peak_memory_bytes, throughput

    measures = throughput(worker["settings"], worker["device"], statistics.median(seconds))
    return measures | {"peak": peak_memory_bytes(worker["device"]), "loss": worker["loss"]}


def has_gpu_and_bf16():
    import torch

    from webtext.train.launch.machine import cpu_has_bf16

    return torch.cuda.is_available(), cpu_has_bf16()


def new_process():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def race(trainers, settings, steps):
    processes = {trainer: new_process() for trainer in trainers}
    for trainer, process in processes.items():
        process.submit(build, trainer, settings).result()
    rounds = [[process.submit(timed_step).result() for process in processes.values()] for _ in range(steps)]
    results = {}
    for (trainer, process), seconds in zip(processes.items(), zip(*rounds, strict=True), strict=True):
        with process:
            results[trainer.__name__] = process.submit(report, seconds).result()
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", choices=PRESETS, help="default: 4 layers, hidden 256, context 256, no dropout")
    parser.add_argument("--family", choices=("gpt2", "llama"), default="gpt2", help="of that default")
    parser.add_argument("--batch", type=int, default=4)
    parser.add_argument("--micro-batch", type=int, default=4)
    parser.add_argument("--steps", type=int, default=12)
    parser.add_argument("--compile", action=argparse.BooleanOptionalAction, help="for both (default: on a GPU)")
    parser.add_argument("--bf16", action="store_true", help="add webtext in bf16 on any CPU")
    parser.add_argument("--alone", action="store_true", help="leave out the peers and the variants")
    parser.add_argument("--least-mfu", type=float, default=0, help="fail below this share of a known GPU's peak")
    args = parser.parse_args()

    with new_process() as process:  # a child inherits its parent's peak memory, so torch stays out of this process
        on_gpu, has_bf16 = process.submit(has_gpu_and_bf16).result()
    model = preset_model(args.model) if args.model else LLAMA if args.family == "llama" else SMALL
    train = TrainConfig(
        batch_size=args.batch,
        micro_batch_size=args.micro_batch,
        sequence_length=model.context,
        learning_rate=1e-4,
        warmup_steps=0,
        precision="bf16" if on_gpu else "fp32",
        compile=on_gpu if args.compile is None else args.compile,
    )
    settings = Settings(model, train, Layout())
    if args.alone:
        results = race([webtext], settings, args.steps)
    elif on_gpu:  # it has room for one at a time
        results = race([webtext], settings, args.steps) | race([transformers], settings, args.steps)
    else:
        peers = [
            transformers,
            *([megatron_core] if model.family == "gpt2" and importlib.util.find_spec("megatron") else []),
        ]
        ours = [
            webtext,
            webtext_with_muon,
            webtext_without_onednn,
            *([webtext_in_bf16] if has_bf16 or args.bf16 else []),
        ]
        results = race([*ours, *peers], settings, args.steps)

    base = results["webtext" if args.alone else "transformers"]
    print(f"{'trainer':24}{'tokens/s':>10}{'ratio':>7}{'peak MB':>9}{'ratio':>7}{'last loss':>11}{'MFU':>6}")
    for name, found in results.items():
        speed, peak, mfu = found["tokens_per_second"], found["peak"], f"{found['mfu']:.0%}" if "mfu" in found else "-"
        print(
            f"{name:24}{speed:10,.0f}{speed / base['tokens_per_second']:7.2f}"
            f"{peak / 1e6:9,.0f}{peak / base['peak']:7.2f}{found['loss']:11.3f}{mfu:>6}"
        )
    if results["webtext"].get("mfu", 0) < args.least_mfu:
        sys.exit(f"The MFU is under {args.least_mfu:.0%}, or the device's peak is not known.")


if __name__ == "__main__":
    main()
