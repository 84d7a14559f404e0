"""Data parallelism and ZeRO (Rajbhandari et al., 2020), over flat buffers.

Parameters are views of a few flat buckets. As the backward pass completes a bucket's gradient, the replicas start
to sum it in the background. The loss is already divided by the whole batch, so nothing here averages.

               updates             keeps the gradient of    sums
    ZeRO-0     the whole bucket    the whole bucket         once a step, by all-reduce
    ZeRO-1     its even shard      the whole bucket         once a step, by reduce-scatter
    ZeRO-2     its even shard      its even shard           after each micro-batch, by reduce-scatter

ZeRO-3 is ZeRO-2 that keeps only its shard of the weights too. gathering.py makes them whole for a while.

With AdamW in fp32, a parameter takes 16 bytes of a rank, and with the three stages 8 + 8/dp, 4 + 12/dp and 16/dp. Muon
takes 4 less, or 4/dp less with ZeRO. ZeRO-3 fetches the weights twice for each micro-batch.
"""

import itertools
from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from webtext.train.parallel.gathering import Gathered, Gathering, Sharded
from webtext.train.parallel.group import Pending
from webtext.train.parallel.loss import sum_type
from webtext.train.parallel.mesh import Mesh
from webtext.train.parallel.modules import StageModule
from webtext.train.parallel.placement import Placement, Role

# Parameters and shards start at multiples of this many elements, as vector units and tensor cores want.
_ALIGNMENT = 64


class BucketKey(NamedTuple):
    """What the parameters of one bucket have in common, so that every rule applies to whole buckets."""

    role: Role
    split: bool
    partial: bool
    expert: bool
    tied: bool

    @classmethod
    def of(cls, placement: Placement) -> "BucketKey":
        return cls(placement.role, placement.parts is not None, placement.partial, placement.expert, placement.tied)


class Segment(NamedTuple):
    """A run of a whole flattened parameter, and where it lies in the part of a bucket that this rank updates."""

    name: str
    elements: range
    at: slice


class Bucket:
    def __init__(self, placements: dict[str, Placement], mesh: Mesh, dtype: torch.dtype) -> None:
        self.placements, self.key = placements, BucketKey.of(next(iter(placements.values())))
        self.replicas = mesh.expert_data if self.key.expert else mesh.data
        self.zero = mesh.layout.zero if self.replicas.size > 1 else 0

        self._starts, size = {}, 0
        for name, placement in placements.items():
            self._starts[name] = size
            size += _round_up(len(placement.elements), _ALIGNMENT)
        shard = _round_up(size, _ALIGNMENT * self.replicas.size) // self.replicas.size
        self.weights = torch.zeros(shard * self.replicas.size, dtype=dtype, device=mesh.device)
        local_shard = slice(self.replicas.rank * shard, (self.replicas.rank + 1) * shard)
        self.updated = local_shard if self.zero else slice(0, len(self.weights))
        self.parameters = {name: self.view(self.weights, name) for name in placements}
        self.updated_weights = self.weights[self.updated]
        self._arriving: Pending | None = None
        if self.zero == 3:
            self.updated_weights = self.updated_weights.clone()
            self.release()

        # Of all the ranks that hold an element, exactly one counts it in the gradient norm and saves it.
        is_copy = (not self.key.split and mesh.tensor.rank > 0) or (self.key.tied and mesh.tied.rank > 0)
        self.counted = slice(0, 0) if is_copy else slice(0, shard) if self.zero else local_shard  # within `updated`

        self._unsummed = None if self.zero >= 2 else self._new_gradient(len(self.weights))
        self.gradient = self._new_gradient(shard) if self._unsummed is None else self._unsummed[self.updated]
        self.arrivals = 0

    def _new_gradient(self, size: int) -> Tensor:
        return self.weights.new_zeros(size, dtype=sum_type(self.weights.dtype))

    def view(self, flat: Tensor, name: str) -> Tensor:
        placement = self.placements[name]
        return flat[self._starts[name] :][: len(placement.elements)].view(placement.local_shape)

    def segments(self, window: slice = slice(None)) -> Iterator[Segment]:
        """Tell what lies in a window of the updated part."""
        wanted = range(self.updated.start, self.updated.stop)[window]
        for name, placement in self.placements.items():
            start, offset = self._starts[name], self.updated.start
            low, high = max(start, wanted.start), min(start + len(placement.elements), wanted.stop)
            if low < high:
                yield Segment(name, placement.elements[low - start : high - start], slice(low - offset, high - offset))

    def shard_lengths(self, name: str) -> list[int] | None:
        """Count the elements of a parameter that each replica updates. None means that each updates all."""
        if not self.zero:
            return None
        start, size, shard = self._starts[name], len(self.placements[name].elements), len(self.gradient)
        cuts = [min(max(rank * shard - start, 0), size) for rank in range(self.replicas.size + 1)]
        return [stop - first for first, stop in itertools.pairwise(cuts)]

    def clear(self) -> None:
        (self.gradient if self._unsummed is None else self._unsummed).zero_()

    def add(self, name: str, gradient: Tensor) -> None:
        if self._unsummed is None:
            self._unsummed = self._new_gradient(len(self.weights))
        self.view(self._unsummed, name).add_(gradient)

    def start_sum(self) -> Pending:
        """Start to sum over the replicas. Once that has finished, the result is in `gradient`."""
        assert self._unsummed is not None
        if not self.zero:
            return self.replicas.start_all_reduce(self._unsummed)
        shard = self.replicas.start_reduce_scatter(self._unsummed)
        if self.zero == 1:
            return lambda: self.gradient.copy_(shard())
        self._unsummed = None
        return lambda: self.gradient.add_(shard())

    def publish(self, master: Tensor) -> None:
        """Make new values of the updated part the weights of every replica."""
        weights = self.updated_weights
        if master.dtype != weights.dtype:  # otherwise they are the same memory
            weights.copy_(master)
        if self.zero in (1, 2):
            self.replicas.all_gather(weights, self.weights)

    def start_gather(self) -> None:
        if not (memory := self.weights.untyped_storage()).nbytes():
            memory.resize_(self.weights.nbytes)
            # Through `data`, or autograd would take this for a change to what it has saved.
            self._arriving = self.replicas.start_all_gather(self.updated_weights, self.weights.data)

    def finish_gather(self) -> None:
        if self._arriving:
            self._arriving()
            self._arriving = None

    def release(self) -> None:
        """Nothing may read `weights` or the parameters until they are gathered again."""
        self.finish_gather()
        self.weights.untyped_storage().resize_(0)


class DataParallel:
    """Gives this rank's stages their memory, and turns their backward passes into the gradient of the whole batch."""

    def __init__(self, stages: Sequence[StageModule], mesh: Mesh, dtype: torch.dtype, micro_batches: int) -> None:
        self._mesh, self._micro_batches = mesh, micro_batches
        self._in_flight: list[Pending] = []
        self.buckets: list[Bucket] = []
        self.gathered = Gathered()
        capacity = mesh.layout.bucket_bytes // sum_type(dtype).itemsize
        for stage in stages:  # they take turns in the backward pass, so no bucket spans two
            units = stage.units() if mesh.layout.zero == 3 and mesh.data.size > 1 else {}
            buckets = [Bucket(members, mesh, dtype) for members in _fill_buckets(stage.placements(), units, capacity)]
            homes = {name: bucket for bucket in buckets for name in bucket.placements}
            stage.load_state_dict({name: home.parameters[name] for name, home in homes.items()}, assign=True)
            if units:
                sharded = {unit: _sharded(homes[name] for name in names) for unit, names in units.items()}
                stage.gathering = Gathering(sharded, self.gathered)
            turns = deque(buckets)
            for name, parameter in stage.named_parameters():
                parameter.register_post_accumulate_grad_hook(partial(self._collect, turns, homes[name], name))
            self.buckets += buckets

    def clear(self) -> None:
        for bucket in self.buckets:
            bucket.clear()

    def _collect(self, turns: deque[Bucket], home: Bucket, name: str, parameter: Tensor) -> None:
        """Runs in the backward pass, once for each parameter and micro-batch."""
        assert parameter.grad is not None
        home.add(name, parameter.grad)
        parameter.grad = None
        home.arrivals += 1
        # Replicas can fill their buckets in different orders, as when their experts take different kernels.
        # A collective has no name, so a full bucket must wait for its turn.
        while self._is_full(bucket := turns[0]):
            turns.rotate(-1)
            bucket.arrivals = 0
            if bucket.replicas.size > 1:
                self._in_flight.append(bucket.start_sum())
            # A reduce-scatter holds buffers until it is finished, and ZeRO is there to save memory.
            while bucket.zero and len(self._in_flight) > 2:
                self._in_flight.pop(0)()

    def _is_full(self, bucket: Bucket) -> bool:
        passes = 1 if self._mesh.layout.zero >= 2 else self._micro_batches
        return bucket.arrivals == passes * len(bucket.placements)

    def finish(self) -> None:
        """Wait for the sums over replicas, then add the partial sums that other tensor ranks and stages hold."""
        self.gathered.release()  # the update will outdate them
        while self._in_flight:
            self._in_flight.pop(0)()
        for bucket in self.buckets:
            assert bucket.arrivals == 0, "a parameter got no gradient"
            if bucket.key.partial:
                self._mesh.tensor.all_reduce(bucket.gradient)
            if bucket.key.tied:  # it is alone in its bucket, so both ends of the pipeline have the same shard of it
                self._mesh.tied.all_reduce(bucket.gradient)

    def squared_norm(self) -> Tensor:
        """Return this rank's part of the squared norm of the whole model's gradient."""
        # Short rows first: one long fp32 sum would lose digits, and lose others on each layout.
        rows = (bucket.gradient[bucket.counted].view(-1, _ALIGNMENT) for bucket in self.buckets)
        return torch.stack([torch.linalg.vector_norm(part, dim=1).double().square().sum() for part in rows]).sum()


def _sharded(buckets: Iterable[Bucket]) -> list[Sharded]:
    """Experts that only one rank holds are not."""
    return [bucket for bucket in dict.fromkeys(buckets) if bucket.zero == 3]


def _fill_buckets(
    placements: dict[str, Placement], units: dict[str, list[str]], capacity: int
) -> list[dict[str, Placement]]:
    """Group parameters with one key, and list the groups in the order in which the backward pass completes them.

    A parameter that exceeds the capacity stands alone. No bucket spans two of the units, if any are given.
    """
    buckets: list[dict[str, Placement]] = []
    unit_of = {name: unit for unit, names in units.items() for name in names}
    filling: dict[Hashable, dict[str, Placement]] = {}
    room: dict[Hashable, int] = defaultdict(int)
    for name, placement in reversed(placements.items()):
        key, size = (BucketKey.of(placement), unit_of.get(name)), len(placement.elements)
        if size > room[key]:
            filling[key], room[key] = {}, capacity
            buckets.append(filling[key])
        filling[key][name] = placement
        room[key] -= size
    depth = {name: index for index, name in enumerate(placements)}
    return sorted(buckets, key=lambda members: -min(map(depth.__getitem__, members)))


def _round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple
