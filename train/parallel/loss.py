"""The output layer fused with the cross-entropy, over a vocabulary that is split across ranks.

The logits never exist as a whole, on one rank or across them. A chunk of tokens is scored against one tile of the
vocabulary at a time, the ranks exchange two numbers per token, and the chunk's gradients are computed at once, while
its logits are still at hand. Compiled, the logits stay in 16 bits, and each half of that work is fused.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from webtext.train.matmul import accumulate_product, product
from webtext.train.parallel.group import Group
from webtext.train.parallel.layout import CPU_TILE, GPU_TILE


def cross_entropy(
    x: Tensor,
    weight: Tensor,
    targets: Tensor,
    group: Group,
    scale: float = 1.0,
    compiled: bool = False,
    bias: Tensor | None = None,
) -> Tensor:
    """Return scale * the summed loss of x [tokens, hidden] against this rank's rows of the output layer.

    `targets` count from this rank's first row, so most lie outside it. A target that lies on no rank is padding.
    The scale is applied before the gradients are rounded to 16 bits, which loss scaling needs.
    """
    score = functools.partial(_score, _CompiledTile if compiled else _EagerTile, targets, group, scale)
    factors = (x, weight) if bias is None else (x, weight, bias)
    return _CrossEntropy.apply(score, *factors) if torch.is_grad_enabled() else score([], *factors)


def sum_type(dtype: torch.dtype) -> torch.dtype:
    """Return the type that sums and master weights have: never narrower than fp32."""
    return torch.promote_types(dtype, torch.float32)


class _CrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, score: Callable[..., Tensor], *factors: Tensor) -> Tensor:
        ctx.gradients = [torch.zeros_like(factor, dtype=sum_type(factor.dtype)) for factor in factors]
        return score(ctx.gradients, *factors)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, outer: Tensor) -> tuple[Tensor | None, ...]:
        gradients, ctx.gradients = ctx.gradients, None
        return None, *(gradient.mul_(outer) for gradient in gradients)


def _score(
    kind: "type[_EagerTile | _CompiledTile]",
    targets: Tensor,
    group: Group,
    scale: float,
    gradients: list[Tensor],
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
) -> Tensor:
    """Return the scaled loss, and add its gradients to those of x, weight and bias, if they are given."""
    chunk_size, tile_size = CPU_TILE if x.is_cpu else GPU_TILE
    total = x.new_zeros((), dtype=sum_type(x.dtype))
    for start in range(0, len(x), chunk_size):
        tokens = slice(start, start + chunk_size)
        chunk = x[tokens]
        # Logits are [rows, tokens]: that way an odd count of rows misaligns nothing.
        cuts = [slice(row, row + tile_size) for row in range(0, len(weight), tile_size)]
        tiles = [kind(_logits(chunk, weight, bias, rows), targets[tokens] - rows.start) for rows in cuts]

        # Row 0 is each token's log-sum-exp, row 1 its target's logit, and row 2 whether it has a target.
        local_summary = _merge(torch.stack([tile.summary for tile in tiles]))
        log_sum, target_logit, counted = _merge(group.all_gather(local_summary.unsqueeze(0)))
        factor = counted * scale
        total += ((log_sum - target_logit) * factor).sum()

        while gradients and tiles:
            tile = tiles.pop()  # the newest is the likeliest to be in the cache
            rows = cuts[len(tiles)]
            logit_gradient = tile.gradient(log_sum, factor).to(x.dtype)
            accumulate_product(gradients[0][tokens], logit_gradient.t(), weight[rows])
            accumulate_product(gradients[1][rows], logit_gradient, chunk)
            if bias is not None:
                gradients[2][rows] += logit_gradient.sum(1, dtype=total.dtype)
            del tile, logit_gradient  # or they would live on beside the next chunk's
    return total


def _logits(chunk: Tensor, weight: Tensor, bias: Tensor | None, rows: slice) -> Tensor:
    logits = product(weight[rows], chunk.t())
    return logits if bias is None else logits.add_(bias[rows, None])


def _merge(summaries: Tensor) -> Tensor:
    """[parts of the vocabulary, 3, tokens] -> [3, tokens]"""
    return torch.cat([summaries[:, :1].logsumexp(0), summaries[:, 1:].sum(0)])


def _exp_(x: Tensor) -> Tensor:
    """On a CPU, torch's exp goes through MKL, and can take five times as long as its own exp2."""
    return x.mul_(math.log2(math.e)).exp2_() if x.is_cpu else x.exp_()


class _EagerTile:
    """The logits of some vocabulary rows, and targets that count from the first. It works in place, in wide values."""

    def __init__(self, logits: Tensor, targets: Tensor) -> None:
        logits, wanted = logits.to(sum_type(logits.dtype)), targets.unsqueeze(0)
        self._target_rows = wanted.clamp(0, len(logits) - 1)
        self._has_target = (self._target_rows == wanted).to(logits.dtype)
        target_logit = logits.gather(0, self._target_rows) * self._has_target
        self._peak = logits.amax(0, keepdim=True)
        self._exponentials = _exp_(logits.sub_(self._peak))
        log_sum = self._exponentials.sum(0, keepdim=True).log_() + self._peak
        self.summary = torch.cat([log_sum, target_logit, self._has_target])

    def gradient(self, log_sum: Tensor, factor: Tensor) -> Tensor:
        """Return d loss / d logits = factor * (softmax - one-hot target), in the tile's own memory."""
        softmax = self._exponentials.mul_((self._peak - log_sum).exp_() * factor)
        return softmax.scatter_add_(0, self._target_rows, -factor * self._has_target)


class _CompiledTile:
    """The same, with no wide copy. It takes the exponentials twice, which costs a GPU less than keeping them."""

    def __init__(self, logits: Tensor, targets: Tensor) -> None:
        self._logits, self._targets = logits, targets
        self.summary = _compiled(_summary)(logits, targets)

    def gradient(self, log_sum: Tensor, factor: Tensor) -> Tensor:
        return _compiled(_logit_gradient)(self._logits, self._targets, log_sum, factor)


@functools.cache
def _compiled(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return torch.compile(function)  # not on import, since that loads the compiler


def _summary(logits: Tensor, targets: Tensor) -> Tensor:
    wide, rows = logits.to(sum_type(logits.dtype)), targets.clamp(0, len(logits) - 1)
    has_target = (rows == targets).to(wide.dtype)
    return torch.stack([wide.logsumexp(0), wide.gather(0, rows[None])[0] * has_target, has_target])


def _logit_gradient(logits: Tensor, targets: Tensor, log_sum: Tensor, factor: Tensor) -> Tensor:
    is_target = torch.arange(len(logits), device=logits.device)[:, None] == targets
    return (((logits - log_sum).exp() - is_target.to(log_sum.dtype)) * factor).to(logits.dtype)
