"""Whole matrices for an update rule, although tensor parallelism and ZeRO leave a rank only a run of each.

The ranks that hold a matrix, or a copy of it, choose one owner. The runs reach it in two hops, among the replicas and
then among the tensor ranks, and its result goes back the same way. Matrices are dealt out by their cost, so all ranks
work at once, and they travel in rounds, which bounds the memory.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from webtext.train.parallel.data import Bucket
from webtext.train.parallel.group import Group
from webtext.train.parallel.mesh import Mesh
from webtext.train.parallel.placement import Placement

# A CPU is faster on one matrix, which stays in its cache. A GPU needs fewer kernels.
_ONE_BY_ONE = ("cpu",)


class _Route(NamedTuple):
    """Of one tensor within one group."""

    owner: int
    size: int
    runs: Sequence[int] | None  # the length of each rank's run; None if each has a copy of all


class _Hop:
    """Every rank of the group must have the same routes, in the same order. All tensors are flat."""

    def __init__(self, group: Group, routes: Mapping[str, _Route]) -> None:
        self._group, ranks = group, range(group.size)
        self._runs = {name: route.runs for name, route in routes.items() if route.runs and group.size > 1}
        self._sizes = {name: route.size for name, route in routes.items()}
        by_owner = [[name for name, route in routes.items() if route.owner == rank] for rank in ranks]
        self._split = [[name for name in names if name in self._runs] for names in by_owner]
        self._copied = [[name for name in names if name not in self._runs] for names in by_owner]
        # Elements that this rank holds for each owner, and that each rank holds for this one.
        self._held = [sum(self._runs[name][group.rank] for name in names) for names in self._split]
        self._owned = [sum(self._runs[name][rank] for name in self._split[group.rank]) for rank in ranks]

    def gather(self, parts: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Take this rank's run of every tensor, and return the whole of those that it owns."""
        group, owned = self._group, self._split[self._group.rank]
        wholes = {name: parts[name] for name in self._copied[group.rank]}
        if self._runs:
            sent = torch.cat([parts[name] for names in self._split for name in names])
            sizes = [self._runs[name][rank] for rank in range(group.size) for name in owned]
            arrived = group.all_to_all(sent, self._held, self._owned).split(sizes)
            wholes |= {name: torch.cat(arrived[index :: len(owned)]) for index, name in enumerate(owned)}
        return wholes

    def scatter(self, wholes: Mapping[str, Tensor], empty: Tensor) -> dict[str, Tensor]:
        """The reverse. `empty` has their type and device, since a rank may own none."""
        group, parts = self._group, dict[str, Tensor]()
        if group.size == 1:
            return dict(wholes)
        if self._runs:
            pieces = [wholes[name].split(list(self._runs[name])) for name in self._split[group.rank]]
            sent = torch.cat([empty, *(each[rank] for rank in range(group.size) for each in pieces)])
            names = [name for names in self._split for name in names]
            arrived = group.all_to_all(sent, self._owned, self._held)
            parts |= zip(names, arrived.split([self._runs[name][group.rank] for name in names]), strict=True)
        if any(self._copied):
            sizes = [[self._sizes[name] for name in names] for names in self._copied]
            sent, longest = torch.cat([empty, *map(wholes.__getitem__, self._copied[group.rank])]), max(map(sum, sizes))
            rows = group.all_gather(F.pad(sent, (0, longest - len(sent)))).view(group.size, longest)
            for row, names, rank_sizes in zip(rows, self._copied, sizes, strict=True):
                parts |= zip(names, row[: sum(rank_sizes)].split(rank_sizes), strict=True)
        return parts


class WholeMatrices:
    def __init__(self, buckets: Sequence[Bucket], mesh: Mesh) -> None:
        self._mesh = mesh
        self._homes = {name: bucket for bucket in buckets for name in bucket.placements}
        self._places = {name: bucket.placements[name] for name, bucket in self._homes.items()}
        self._windows = {segment.name: segment.at for bucket in buckets for segment in bucket.segments()}
        self._rounds: list[tuple[list[str], _Hop, _Hop]] = []
        for expert, replicas in ((False, mesh.data), (True, mesh.expert_data)):
            names = [name for name, place in self._places.items() if place.expert == expert]
            names.sort(
                key=lambda name: (-self._size(name) * min(self._places[name].shape), self._places[name].shape, name)
            )
            while names:  # an owner takes a bucket's worth in a round, or else one matrix
                each = max(1, mesh.layout.bucket_bytes // (4 * self._size(names[0])))
                count = each * replicas.size * mesh.tensor.size
                self._rounds.append(self._round(names[:count], replicas))
                del names[:count]

    def _size(self, name: str) -> int:
        return math.prod(self._places[name].shape)

    def _round(self, names: list[str], replicas: Group) -> tuple[list[str], _Hop, _Hop]:
        first, second = {}, {}
        for index, name in enumerate(names):
            place, (turn, replica) = self._places[name], divmod(index, replicas.size)
            first[name] = _Route(replica, len(place.elements), self._homes[name].shard_lengths(name))
            if replica == replicas.rank:
                runs = [len(rows) * place.shape[1] for rows in place.parts] if place.parts else None
                second[name] = _Route(turn % self._mesh.tensor.size, self._size(name), runs)
        return names, _Hop(replicas, first), _Hop(self._mesh.tensor, second)

    def map_gradients(self, function: Callable[[Placement, Tensor], Tensor], dtype: torch.dtype) -> None:
        """Replace the gradient of each matrix by a function of the whole, in `dtype`. Every rank must call this.

        The function takes a stack of matrices that are alike, and the placement of one.
        """
        empty = torch.empty(0, dtype=dtype, device=self._mesh.device)
        for names, replicas, tensor in self._rounds:
            local = {name: self._homes[name].gradient[self._windows.get(name, slice(0))] for name in names}
            wholes = tensor.gather(replicas.gather({name: values.to(dtype) for name, values in local.items()}))
            for alike in self._stacks(wholes):
                place = self._places[alike[0]]
                stack = torch.stack([wholes.pop(name) for name in alike]).view(-1, *place.shape)
                wholes |= zip(alike, function(place, stack).flatten(1), strict=True)
            results = replicas.scatter(tensor.scatter(wholes, empty), empty)
            torch._foreach_copy_([local[name] for name in results], list(results.values()))

    def _stacks(self, names: Iterable[str]) -> list[list[str]]:
        if self._mesh.device.type in _ONE_BY_ONE:
            return [[name] for name in names]
        stacks = defaultdict(list)
        for name in names:
            stacks[self._places[name].shape, self._places[name].by_input].append(name)
        return list(stacks.values())
