"""The rounding of our int8 path, and training that knows of it (Jacob et al., 2018)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from webtext.train.matmul import linear
from webtext.train.parallel.layout import INT8_BLOCK
from webtext.train.parallel.tensor import ParallelLinear


def round_blocks(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """Return whole numbers from -127 to 127 as [rows, blocks, INT8_BLOCK], and each block's scale."""
    wide = matrix.to(torch.promote_types(matrix.dtype, torch.float32))
    blocks = F.pad(wide, (0, -matrix.shape[1] % INT8_BLOCK)).unflatten(1, (-1, INT8_BLOCK))
    scales = blocks.abs().amax(2).div_(127).clamp_(min=torch.finfo(torch.float32).tiny)
    return (blocks / scales[..., None]).round_(), scales


def simulate_int8(model: nn.Module) -> None:
    """Have the blocks' linear layers round their weights and their inputs, as the int8 kernel does."""
    for module in model.modules():
        if isinstance(module, ParallelLinear):
            module.product = _rounded_linear


def _rounded_linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return linear(_straight_through(x), _straight_through(weight), bias)


def _straight_through(matrix: Tensor) -> Tensor:
    """It has the rounded values, and passes its gradient on as if nothing had been rounded."""
    values = matrix.detach()
    rounded, scales = round_blocks(values)
    return rounded.mul_(scales[..., None]).flatten(1)[:, : matrix.shape[1]].to(matrix.dtype) + (matrix - values)
