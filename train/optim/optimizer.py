"""This rank's master weights and optimizer state: loading and saving them, and handing them to the update rules."""

import importlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Protocol

from torch import Tensor

from webtext.train.optim.pruning import Pruning
from webtext.train.optim.rules import RULES, rule_for
from webtext.train.optim.shard import Shard
from webtext.train.parallel.data import Bucket
from webtext.train.parallel.mesh import Mesh
from webtext.train.parallel.modules import WeightSource
from webtext.train.settings import Sparsity, TrainConfig


class UpdateRule(Protocol):
    def __init__(self, shards: Sequence[Shard], train: TrainConfig, mesh: Mesh) -> None: ...

    def update(self, learning_rate: float, divisor: float, earlier_updates: int) -> None:
        """Move the master weights one step along gradient / divisor. It may overwrite the gradient."""


class Optimizer:
    def __init__(self, buckets: Sequence[Bucket], train: TrainConfig, mesh: Mesh, sparsity: Sparsity = 0.0) -> None:
        self.shards: list[Shard] = []
        by_rule = defaultdict(list)
        for bucket in buckets:
            name = rule_for(bucket.key.role, train)
            self.shards.append(Shard(bucket, RULES[name].state, train))
            by_rule[name].append(self.shards[-1])
        self.kinds = list(dict.fromkeys(kind for shard in self.shards for kind in shard.state))
        self._rules = [_rule_class(name)(by_rule[name], train, mesh) for name in sorted(by_rule)]
        self.pruning = Pruning(self.shards, sparsity, mesh)

    def update(self, learning_rate: float, divisor: float, earlier_updates: int) -> None:
        for rule in self._rules:
            rule.update(learning_rate, divisor, earlier_updates)
        self.pruning.mask_weights()
        self._publish()

    def load(self, sources: dict[str, WeightSource]) -> None:
        """Fill the named kinds of state. Each rank reads only what it updates."""
        for kind, source in sources.items():
            for shard in self._holding(kind):
                for segment in shard.bucket.segments():
                    shard.state[kind][segment.at] = source.read(segment.name, segment.elements)
        self.pruning.prune()
        self._publish()

    def counted(self, kind: str) -> Iterator[tuple[str, range, Tensor]]:
        """Yield runs of one kind of state. Over all ranks, they cover each parameter that has it exactly once."""
        for shard in self._holding(kind):
            for segment in shard.bucket.segments(shard.bucket.counted):
                yield segment.name, segment.elements, shard.state[kind][segment.at]

    def _holding(self, kind: str) -> list[Shard]:
        return [shard for shard in self.shards if kind in shard.state]

    def _publish(self) -> None:
        for shard in self.shards:
            shard.bucket.publish(shard.master)


def _rule_class(name: str) -> type[UpdateRule]:
    return getattr(importlib.import_module(f"{__package__}.{name}"), RULES[name].title)
