"""LAMB (You et al., 2020): Adam's direction, with each tensor's step scaled to the size of that tensor."""

from collections.abc import Sequence

import torch
from torch import Tensor

from webtext.train.optim.shard import Shard
from webtext.train.parallel.mesh import Mesh
from webtext.train.settings import TrainConfig


class LAMB:
    def __init__(self, shards: Sequence[Shard], train: TrainConfig, mesh: Mesh) -> None:
        self._shards, self._train, self._mesh = shards, train, mesh

    def update(self, learning_rate: float, divisor: float, earlier_updates: int) -> None:
        for shard in self._shards:
            self._make_direction(shard, divisor, earlier_updates + 1)
        for are_experts in (False, True):  # which have other replicas
            if shards := [shard for shard in self._shards if shard.bucket.key.expert == are_experts]:
                ratios = self._trust_ratios(shards)
                for shard in shards:
                    rate, direction = learning_rate * shard.rate_factor, shard.bucket.gradient
                    for name, _, at in shard.bucket.segments():
                        shard.master[at].addcmul_(direction[at], ratios[name], value=-rate)

    def _make_direction(self, shard: Shard, divisor: float, count: int) -> None:
        """Overwrite the gradient with it."""
        train, gradient = self._train, shard.bucket.gradient.div_(divisor)
        first = shard.state["first_moments"].lerp_(gradient, 1 - train.beta1)
        second = shard.state["second_moments"].lerp_(gradient.square_(), 1 - train.beta2)
        root = torch.div(second, 1 - train.beta2**count, out=gradient).sqrt_().add_(train.epsilon)
        torch.div(first, root.mul_(1 - train.beta1**count), out=gradient).add_(shard.master, alpha=shard.weight_decay)

    def _trust_ratios(self, shards: Sequence[Shard]) -> dict[str, Tensor]:
        """Divide the norm of each whole tensor by that of its direction. If either is 0, the ratio is 1."""
        group, some = self._mesh.tensor, shards[0].bucket
        names = sorted(name for shard in shards for name in shard.bucket.placements)
        rows, squares = {name: row for row, name in enumerate(names)}, some.gradient.new_zeros(len(names), 2).double()
        for shard in shards:
            if shard.bucket.key.split or group.rank == 0:  # the others hold copies
                for name, _, at in shard.bucket.segments():
                    for column, values in enumerate((shard.master, shard.bucket.gradient)):
                        torch.linalg.vector_norm(values[at], dtype=torch.float64, out=squares[rows[name], column])
        squares = group.all_reduce(squares.square_())
        weights, directions = (some.replicas.all_reduce(squares) if some.zero else squares).sqrt().unbind(1)
        ratios = (weights / directions).where((weights > 0) & (directions > 0), 1)
        return dict(zip(names, ratios.to(some.gradient.dtype), strict=True))
