"""Matrix products, by the fastest kernel at hand.

torch sends fp32 products on x86 to MKL, which leaves AVX-512 unused on AMD processors. oneDNN, which torch also ships,
uses it everywhere. `torch.backends.mkldnn.enabled = False` turns this path off.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

_INSTRUCTIONS = torch.backends.cpu.get_cpu_capability() if hasattr(torch.ops.mkldnn, "_linear_pointwise") else None
_HAS_ONEDNN = _INSTRUCTIONS == "AVX512"
# oneDNN compiles a kernel for each shape. That pays only for shapes that return, unlike an expert's count of tokens.
_TOKEN_MULTIPLE = 32
_AVX2_LANES = 8


def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """F.linear, for a two-dimensional x."""
    if not torch.compiler.is_compiling() and _suits_onednn(x) and len(x) % _TOKEN_MULTIPLE == 0:
        return _Linear.apply(x, weight, bias)
    return F.linear(x, weight, bias)


def product(a: Tensor, b: Tensor) -> Tensor:
    """a @ b, of two matrices or two stacks, outside autograd. The result may be a transposed view."""
    if a.dim() == 3 or not _suits_onednn(a):
        return a @ b
    # oneDNN copies a left factor that is not contiguous. Transposing the whole product can make that the smaller one.
    if not a.is_contiguous() and b.numel() < a.numel():
        return _onednn(b.t(), a).t()
    return _onednn(a, b.t())


def add_product(base: Tensor, a: Tensor, b: Tensor, beta: float, alpha: float) -> Tensor:
    """beta * base + alpha * a @ b, outside autograd."""
    if a.dim() == 3:
        return torch.baddbmm(base, a, b, beta=beta, alpha=alpha)
    if not _suits_onednn(a):
        return torch.addmm(base, a, b, beta=beta, alpha=alpha)
    return product(a, b).mul_(alpha).add_(base, alpha=beta)


def accumulate_product(total: Tensor, a: Tensor, b: Tensor) -> None:
    """total += a @ b, outside autograd. The total may be wider than the factors."""
    if total.dtype == a.dtype and not _suits_onednn(a):
        total.addmm_(a, b)
    else:
        total += product(a, b)


def inference_linear(x: Tensor, weight: Tensor, bias: Tensor | None, is_batched: bool) -> Tensor:
    """F.linear outside autograd, for any number of tokens. Here oneDNN is ahead of MKL with AVX2 too.

    It sums in the same order for any number of tokens but one. So where the same token could come with others, it is
    never sent alone, and its result does not depend on them in any bit.
    """
    count = len(x)
    if _INSTRUCTIONS not in ("AVX2", "AVX512") or not _fits_onednn(x):
        return F.linear(x, weight, bias)
    if count == 1 and not is_batched:
        return _onednn(x, weight, bias)
    if count > _TOKEN_MULTIPLE:
        result = _onednn(F.pad(x, (0, 0, 0, -count % _TOKEN_MULTIPLE)), weight)[:count]
    else:  # the right factor is repacked, which for a few tokens costs as much as the product, so swap the two
        result = _onednn(weight, F.pad(x, (0, 0, 0, -count % _AVX2_LANES))).t()[:count].contiguous()
    return result if bias is None else result.add_(bias)


def _suits_onednn(x: Tensor) -> bool:
    return _HAS_ONEDNN and _fits_onednn(x)


def _fits_onednn(x: Tensor) -> bool:
    return bool(torch.backends.mkldnn.enabled) and x.is_cpu and x.dtype == torch.float32 and x.numel() > 0


def _onednn(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _onednn(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        x, weight = ctx.saved_tensors
        gradient = gradient.contiguous()
        return product(gradient, weight), product(gradient.t(), x), gradient.sum(0) if ctx.needs_input_grad[2] else None
