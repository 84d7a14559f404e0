"""Tensor and sequence parallelism (Shoeybi et al., 2019; Korthikanti et al., 2022).

A split region opens with f and closes with g. Inside it, a column-parallel layer gives each rank some of the features,
and a row-parallel layer turns those into a partial sum of the output, which g adds up.

Activations are [tokens, hidden]. Outside the regions every rank holds all the tokens or, with sequence parallelism,
an equal run of them: what happens there treats each token alone, so any cut will do.
"""

import abc
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from webtext.train.matmul import linear
from webtext.train.parallel.layout import even_share
from webtext.train.parallel.mesh import Mesh
from webtext.train.parallel.modules import PlacedModule
from webtext.train.parallel.placement import Placement

Collective = Callable[[Tensor], Tensor]


class Conjugate(torch.autograd.Function):
    """Runs one collective on the way forward, and its transpose on the gradient."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, forward: Collective, backward: Collective) -> Tensor:
        ctx.transpose = backward
        return forward(x)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return ctx.transpose(gradient), None, None


def f(x: Tensor, mesh: Mesh) -> Tensor:
    """Enter a split region: every rank gets all the tokens."""
    group = mesh.tensor
    if group.size == 1:
        return x
    if mesh.layout.sequence:
        return Conjugate.apply(x, group.all_gather, group.reduce_scatter)
    return Conjugate.apply(x, _identity, group.all_reduce)


def g(partial: Tensor, mesh: Mesh) -> Tensor:
    """Leave a split region: add up the ranks' partial sums. It may overwrite `partial`."""
    group = mesh.tensor
    if group.size == 1:
        return partial
    if mesh.layout.sequence:
        return Conjugate.apply(partial, group.reduce_scatter, group.all_gather)
    return Conjugate.apply(partial, group.all_reduce, _identity)


def _identity(x: Tensor) -> Tensor:
    return x.view_as(x)


def own_tokens(count: int, mesh: Mesh) -> range:
    """Return the tokens that this rank holds outside the split regions."""
    return even_share(count, mesh.tensor.size, mesh.tensor.rank) if mesh.layout.sequence else range(count)


class ParallelLinear(PlacedModule):
    def __init__(self, **placements: Placement | None) -> None:
        super().__init__(**placements)
        self.product = linear

    @abc.abstractmethod
    def factors(self) -> tuple[Tensor, Tensor | None]:
        """Return the weight, as [outputs, inputs], and the bias that this rank applies."""

    def forward(self, x: Tensor) -> Tensor:
        return self.product(x, *self.factors())


class ColumnParallel(ParallelLinear):
    """[tokens, inputs] -> [tokens, this rank's outputs]"""

    def factors(self) -> tuple[Tensor, Tensor | None]:
        if not (used := self.placements["weight"].used):
            return self.weight, self.bias
        return self.weight[used.start : used.stop], None if self.bias is None else self.bias[used.start : used.stop]


class RowParallel(ParallelLinear):
    """[tokens, this rank's inputs] -> this rank's partial sum of [tokens, outputs]"""

    def __init__(self, **placements: Placement | None) -> None:
        super().__init__(**placements)
        self._ranks = len(self.placements["weight"].parts or ())

    def factors(self) -> tuple[Tensor, Tensor | None]:
        # Each rank takes its share of the bias, which lets the matrix product add it.
        return self.weight.t(), self.bias / self._ranks if self.bias is not None and self._ranks > 1 else self.bias


class VocabParallelEmbedding(PlacedModule):
    """[tokens] -> this rank's partial sum of [tokens, hidden]. The vocabulary is cut unevenly, with no padding."""

    def __init__(self, weight: Placement) -> None:
        super().__init__(weight=weight)
        self.first_row = weight.rows.start

    def forward(self, tokens: Tensor) -> Tensor:
        wanted = tokens - self.first_row
        rows = wanted.clamp(0, len(self.weight) - 1)
        # A dense gradient is a whole table of zeros to write and add, which only a GPU does quickly.
        embedded = F.embedding(rows, self.weight, sparse=self.weight.is_cpu)
        return embedded * (rows == wanted).unsqueeze(1)
