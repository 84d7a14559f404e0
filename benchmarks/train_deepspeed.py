"""Compare our ZeRO-2 with DeepSpeed's, on two CPU ranks, from the same weights and batches.

DeepSpeed trains transformers' GPT-2, so the two sides share no code. It must be importable.

Install it with `pip install --no-deps`, or it replaces your torch.
"""

import functools
import os
import tempfile
from pathlib import Path

import torch
import torch.nn.functional as F

from webtext.train.checkpoint.huggingface import HuggingFaceModel
from webtext.train.checkpoint.huggingface_weights import HuggingFaceWeights
from webtext.train.launch.local import run_local
from webtext.train.launch.machine import Machine
from webtext.train.optim.schedule import learning_rate
from webtext.train.settings import Layout, Settings, TrainConfig
from webtext.train.step import Trainer

VOCAB = 1000
LAYOUT = Layout(dp=2, zero=2)
TRAIN = TrainConfig(steps=20, batch_size=8, micro_batch_size=2, sequence_length=32, warmup_steps=3, clip_norm=0.5)


def own_batches(mesh):
    """Walks in small steps, which a model can learn."""
    shape = (TRAIN.steps, TRAIN.batch_size, TRAIN.sequence_length + 1)
    tokens = torch.randint(1, 4, shape, generator=torch.manual_seed(0)).cumsum(2) % VOCAB
    return tokens.chunk(mesh.data.size, 1)[mesh.data.rank]


def ours(folder, mesh):
    model = HuggingFaceModel.read(folder, "start")
    trainer = Trainer(Settings(model.config, TRAIN, LAYOUT), mesh)
    trainer.optimizer.load({"weights": HuggingFaceWeights(model)})
    return [trainer.step(batch).loss for batch in own_batches(mesh)]


def theirs(folder, mesh):
    rank, ranks = str(mesh.world.rank), str(mesh.world.size)
    os.environ.update(DS_ACCELERATOR="cpu", RANK=rank, LOCAL_RANK=rank, WORLD_SIZE=ranks)
    import deepspeed
    from transformers import GPT2LMHeadModel

    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False  # it would compile an extension
    model = GPT2LMHeadModel.from_pretrained(folder).train()
    groups = [
        {"params": [p for p in model.parameters() if p.dim() > 1], "weight_decay": TRAIN.weight_decay},
        {"params": [p for p in model.parameters() if p.dim() == 1], "weight_decay": 0.0},
    ]
    config = {
        "train_batch_size": TRAIN.batch_size,
        "train_micro_batch_size_per_gpu": TRAIN.micro_batch_size,
        "gradient_clipping": TRAIN.clip_norm,
        "zero_optimization": {"stage": 2, "reduce_bucket_size": 10**6},
    }
    optimizer = torch.optim.AdamW(groups, betas=(TRAIN.beta1, TRAIN.beta2), eps=TRAIN.epsilon)
    engine = deepspeed.initialize(model=model, optimizer=optimizer, config=config)[0]
    assert engine.zero_optimization_stage() == 2

    losses = torch.zeros(TRAIN.steps)
    for index, batch in enumerate(own_batches(mesh)):
        for group in optimizer.param_groups:
            group["lr"] = learning_rate(TRAIN, index + 1)
        for part in batch.split(TRAIN.micro_batch_size):
            loss = F.cross_entropy(engine(part[:, :-1]).logits.flatten(0, 1), part[:, 1:].flatten())
            losses[index] += loss.item() * TRAIN.micro_batch_size / TRAIN.batch_size
            engine.backward(loss)
            engine.step()
    return mesh.world.all_reduce(losses).tolist()


def main():
    from transformers import GPT2Config, GPT2LMHeadModel

    torch.manual_seed(0)
    shape = {"n_layer": 4, "n_embd": 64, "n_head": 4, "n_positions": TRAIN.sequence_length, "vocab_size": VOCAB}
    no_dropout = dict.fromkeys(["resid_pdrop", "embd_pdrop", "attn_pdrop"], 0.0)
    with tempfile.TemporaryDirectory() as folder:
        GPT2LMHeadModel(GPT2Config(**shape, **no_dropout, bos_token_id=0, eos_token_id=0)).save_pretrained(folder)
        curves = [run_local(functools.partial(side, Path(folder)), LAYOUT, Machine(0))[0] for side in (ours, theirs)]
    pairs = list(zip(*curves, strict=True))
    print("step   webtext  DeepSpeed")
    for step, (our_loss, their_loss) in enumerate(pairs, 1):
        print(f"{step:4}{our_loss:10.6f}{their_loss:11.6f}")
    print(f"largest difference: {max(abs(a - b) for a, b in pairs):.1e}")


if __name__ == "__main__":
    main()
