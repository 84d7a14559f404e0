"""Small corpora, small models, and runs on real gloo ranks. What runs on a rank must be importable, so it is here."""

import dataclasses
import functools
import hashlib
import json
import sys
from pathlib import Path

import numpy as np
import torch

from webtext import main
from webtext.core.storage import Location
from webtext.corpus.manifest import TOKENIZER_FILE, Manifest, ShardInfo, TokenizerInfo
from webtext.corpus.shards import index_bytes, token_type
from webtext.train.checkpoint.load import open_weights
from webtext.train.checkpoint.locate import config_of, locate_model
from webtext.train.launch.local import run_local
from webtext.train.launch.machine import Machine
from webtext.train.model.encoder_decoder import build_stage
from webtext.train.model.packing import Rows
from webtext.train.model.randomness import InitialWeights
from webtext.train.parallel.mesh import Mesh
from webtext.train.settings import Layout, ModelConfig, Settings, TrainConfig
from webtext.train.step import Trainer

VOCAB = 257  # prime, so that no tensor size divides it
# Five heads and five layers divide among neither two ranks nor three.
MODEL = ModelConfig(layers=5, hidden=20, heads=5, context=12, vocab_size=VOCAB)
# Nor do three key-value heads among two, and they are too few for four.
LLAMA = {
    "family": "llama",
    "heads": 6,
    "kv_heads": 3,
    "head_size": 4,
    "mlp_hidden": 31,
    "qk_norm": True,
    "biases": "all",
}
MODERN = {"optimizer": "muon", "document_mask": True, "schedule": "wsd"}
SMALL_RUN = {
    "model.layers": 3,
    "model.hidden": 24,
    "model.heads": 3,
    "model.context": 16,
    "train.steps": 20,
    "train.learning_rate": 0.01,
    "train.validate_every": 10,
    "train.save_every": 5,
    "train.sample_tokens": 0,
}


def learnable_tokens(count, seed, vocab=VOCAB):
    """A walk in small steps: each token tells much about the next."""
    return np.cumsum(np.random.default_rng(seed).integers(1, 4, count)) % vocab


def write_corpus(folder, train, validation=(), vocab=VOCAB, symbol="t", sources=None):
    """Write the part of a corpus that the trainer reads. Each array of tokens is one shard, named in `sources`."""
    (folder / "tokens").mkdir(parents=True)
    vocabulary = {f"{symbol}{index}": index for index in range(vocab)}
    (folder / TOKENIZER_FILE).write_text(json.dumps({"model": {"vocab": vocabulary}}))
    shards = []
    for split, arrays in (("train", train), ("validation", validation)):
        for index, tokens in enumerate(arrays):
            name = f"{split}-{index:05}"
            np.asarray(tokens).astype(token_type(vocab)).tofile(folder / f"tokens/{name}.bin")
            (folder / f"tokens/{name}.idx").write_bytes(index_bytes(np.array([len(tokens)]), token_type(vocab)))
            source = sources[index] if sources else "main"
            shards.append(ShardInfo(split, source, f"{split}/{name}.parquet", f"tokens/{name}", 1, len(tokens)))
    files = {f"tokens/{path.name}": hashlib.sha256(path.read_bytes()).hexdigest() for path in folder.glob("tokens/*")}
    files |= {shard.text: "" for shard in shards}
    Manifest({}, TokenizerInfo("test", vocab, vocab - 1), {}, shards, files).write(Location.parse(folder))
    return folder


def small(model=None, train=None, **layout):
    """Settings that leave nothing idle: several micro-batches and buckets, and a gradient that is always clipped."""
    training = TrainConfig(
        steps=20,
        batch_size=12,
        micro_batch_size=1,
        sequence_length=12,
        learning_rate=3e-3,
        warmup_steps=3,
        clip_norm=0.1,
    )
    return Settings(
        dataclasses.replace(MODEL, **(model or {})),
        dataclasses.replace(training, **(train or {})),
        Layout(**{"bucket_bytes": 16_000} | layout),
    )


def on_ranks(work, settings):
    """Return work(settings, mesh) of every rank."""
    if settings.parallel.ranks == 1:
        return [work(settings, Mesh(settings.parallel))]
    return run_local(functools.partial(work, settings), settings.parallel, Machine(memory=0))


class _NoisyWeights(InitialWeights):
    """Real initial biases are zero and norms one, which would hide mistakes in how they are applied."""

    def __init__(self, placements):
        super().__init__({name: dataclasses.replace(place, std=0.1) for name, place in placements.items()}, seed=0)


def new_trainer(settings, mesh=None):
    trainer = Trainer(settings, mesh or Mesh())
    trainer.optimizer.load({"weights": _NoisyWeights(trainer.placements)})
    return trainer


def batch_for(trainer):
    """This replica's share of the batch for the next step."""
    train, data = trainer.settings.train, trainer.mesh.data
    tokens = learnable_tokens(train.batch_size * (train.sequence_length + 1), trainer.state.step)
    if train.document_mask:
        tokens[tokens % 5 == 0] = 0  # the trainer's end of text
    return torch.from_numpy(tokens).view(train.batch_size, -1).chunk(data.size)[data.rank].to(trainer.mesh.device)


def hidden_states(model, tokens, key=0):
    """Take [batch, length] token ids through a whole model. Return its result and its balancing loss."""
    return model(tokens.flatten(), Rows(tokens, model.config, next(model.parameters()).dtype), key)


def logits_of(model, tokens):
    return (hidden_states(model, tokens)[0] @ model.output_layer.weight.t()).unflatten(0, tokens.shape)


def loaded(name, dtype=torch.float32, mesh=None):
    """The trainer's model, with the weights of a MODEL."""
    stored, mesh = locate_model(str(name)), mesh or Mesh()
    model, weights = build_stage(config_of(stored), mesh).eval(), open_weights(stored, mesh.world)
    whole = {
        key: weights.read(key, place.elements).view(place.local_shape) for key, place in model.placements().items()
    }
    model.load_state_dict(whole, assign=True)
    return model.to(dtype).requires_grad_(False)


def split_logits(name, tokens, mesh):
    """The logits of a MODEL in float64, from all tensor ranks."""
    return np.concatenate(mesh.tensor.gather_values(logits_of(loaded(name, torch.float64, mesh), tokens).numpy()), -1)


def take_steps(trainer, count):
    return [trainer.step(batch_for(trainer)) for _ in range(count)]


def allocated_peak(settings, mesh):
    """The most bytes that torch's allocator has handed out on any rank, over building a trainer and a step."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True) as profile:
        take_steps(new_trainer(settings, mesh), 1)
    events = [event for event in profile.profiler.kineto_results.events() if event.name() == "[memory]"]
    peak = np.cumsum([event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())]).max()
    return max(mesh.world.gather_values(torch.cuda.max_memory_allocated() if mesh.device.type == "cuda" else peak))


def gradient_runs(trainer):
    """Every run of the gradient that this rank holds, copies of other ranks' included."""
    return [
        (segment.name, segment.elements, bucket.gradient[segment.at].cpu().numpy().copy())
        for bucket in trainer.replicas.buckets
        for segment in bucket.segments()
    ]


def first_gradient(settings, mesh):
    trainer = new_trainer(settings, mesh)
    trainer.backward(batch_for(trainer))
    return gradient_runs(trainer)


def weight_runs(trainer):
    """The same, of the weights that the model computes with."""
    trainer.replicas.gathered.hold([bucket for bucket in trainer.replicas.buckets if bucket.zero == 3], ())
    return [
        (name, trainer.placements[name].elements, parameter.detach().flatten().clone().numpy())
        for stage in trainer.stages
        for name, parameter in stage.named_parameters()
    ]


def updated_weights(settings, mesh):
    trainer = new_trainer(settings, mesh)
    take_steps(trainer, 2)
    return weight_runs(trainer)


def curve(settings, mesh):
    return take_steps(new_trainer(settings, mesh), settings.train.steps)


def changed(settings, **train):
    return dataclasses.replace(settings, train=dataclasses.replace(settings.train, **train))


def alone(settings):
    """The same run in one process, with the whole batch in one pass."""
    whole = changed(settings, micro_batch_size=settings.train.batch_size, recompute="none", compile=False)
    return dataclasses.replace(whole, parallel=Layout())


def assert_same_gradient(ranks, settings, tolerance=1e-12):
    assert_same_runs(ranks, first_gradient(alone(settings), Mesh()), tolerance)


def assert_same_runs(ranks, whole, tolerance):
    """Every copy of every element equals the single process's, and no element is missing."""
    expected = {name: values for name, _, values in whole}
    seen = {name: np.zeros(len(values), bool) for name, values in expected.items()}
    for name, elements, values in (run for runs in ranks for run in runs):
        wanted = expected[name][elements.start : elements.stop]
        np.testing.assert_allclose(values, wanted, rtol=0, atol=tolerance, err_msg=name)
        seen[name][elements.start : elements.stop] = True
    assert [name for name, marks in seen.items() if not marks.all()] == []


def arguments(data, run, *flags, **settings):
    """The arguments of `webtext` for a small run. Settings are written as train__steps=3."""
    values = SMALL_RUN | {key.replace("__", "."): value for key, value in settings.items()}
    assignments = [f"--set={key}={json.dumps(value)}" for key, value in values.items() if value is not None]
    return ["pretrain", f"--data={data}", f"--out={run}", *assignments, *map(str, flags)]


def pretrain(data, run, *flags, **settings):
    return main(arguments(data, run, *flags, **settings))


def command(data, run, *flags, **settings):
    return [sys.executable, "-m", "webtext", *arguments(data, run, *flags, **settings)]


def logged(run, key="loss"):
    """Return [(step, value)] from metrics.jsonl."""
    path = Path(run) / "metrics.jsonl"
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [(row["step"], row[key]) for row in map(json.loads, lines) if key in row]


def assert_same_curve(run, reference, tolerance=1e-4):
    for key in ("loss", "validation_loss"):
        assert len(logged(run, key)) == len(logged(reference, key)) > 0
        np.testing.assert_allclose(logged(run, key), logged(reference, key), rtol=0, atol=tolerance)
