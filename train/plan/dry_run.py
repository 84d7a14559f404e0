"""One step of one rank through the real trainer, on tensors with no values and among ranks that do not exist."""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator

import torch
import torch.distributed as dist
from torch import Tensor
from torch.testing._internal.distributed import fake_pg

from webtext.core.errors import require
from webtext.train.objectives.examples import examples_for
from webtext.train.parallel.mesh import Mesh, build_mesh
from webtext.train.plan.counter import OperatorCounter
from webtext.train.plan.meta import like_a_gpu
from webtext.train.plan.rank_report import Observed
from webtext.train.settings import Layout, Settings
from webtext.train.step import Trainer

_BACKEND = "dry"  # the fake process group of torch, which as it comes takes no meta tensors


def dry_run(settings: Settings, rank: int) -> Observed:
    layout = settings.parallel
    require(0 <= rank < layout.ranks, f"--rank must be from 0 to {layout.ranks - 1} with {layout}, not {rank}.")
    settings = dataclasses.replace(settings, train=dataclasses.replace(settings.train, compile=False))
    with fake_ranks(layout, rank, torch.device("meta")) as mesh, like_a_gpu():
        return observe(settings, mesh)


@contextlib.contextmanager
def fake_ranks(layout: Layout, rank: int, device: torch.device) -> Iterator[Mesh]:
    """Be one rank of a layout whose collectives do nothing."""
    dist.Backend.register_backend(_BACKEND, fake_pg._create_fake_pg, extended_api=True, devices=["meta", "cpu"])
    dist.init_process_group(_BACKEND, store=fake_pg.FakeStore(), rank=rank, world_size=layout.ranks)
    try:
        yield build_mesh(layout, device)
    finally:
        dist.destroy_process_group()


def observe(settings: Settings, mesh: Mesh) -> Observed:
    """Build a rank's trainer and take a step, on any device."""
    shape = settings.train.batch_size // mesh.data.size, examples_for(settings, 0, torch.float32).width
    batch = torch.zeros(shape, dtype=torch.long, device=mesh.device)
    with OperatorCounter(mesh) as counter:
        trainer = Trainer(settings, mesh)
        buckets, gathered = trainer.replicas.buckets, trainer.replicas.gathered
        sharded = [bucket.weights for bucket in buckets if bucket.zero == 3]
        counter.restart(sharded, lambda: _bytes(bucket.weights for bucket in gathered.buckets))
        trainer.step(batch)
    weights = [bucket.updated_weights for bucket in buckets]
    state = [tensor for shard in trainer.optimizer.shards for tensor in shard.state.values()]
    state += trainer.optimizer.pruning.masks.values()
    return Observed(
        parameters=sum(parameter.numel() for stage in trainer.stages for parameter in stage.parameters()),
        weights=_bytes(weights),
        gradients=_bytes(bucket.gradient for bucket in buckets),
        optimizer=_bytes(weights + state) - _bytes(weights),
        peak=counter.peak_bytes,
        collectives=[(*key, calls, round(counter.sent_bytes[key])) for key, calls in sorted(counter.calls.items())],
    )


def _bytes(tensors: Iterable[Tensor]) -> int:
    """Count all the memory behind some tensors, each piece once."""
    return sum(storage.nbytes() for storage in {tensor.untyped_storage() for tensor in tensors})
