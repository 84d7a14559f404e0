"""Making meta tensors stand in for a GPU's."""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from operator import itemgetter
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

_aten = torch.ops.aten


@contextlib.contextmanager
def like_a_gpu() -> Iterator[None]:
    """Left alone, meta tensors take the plain forms of attention, dropout and RMSNorm, which keep far more."""
    with torch.library._scoped_library("aten", "IMPL") as library, _Shapes():
        library.impl("scaled_dot_product_attention", _attention, "AutogradMeta")
        library.impl("dropout", _dropout, "AutogradMeta")
        library.impl("rms_norm", _FusedRMSNorm.apply, "AutogradMeta")
        yield


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    dropout: float = 0.0,
    causal: bool = False,
    **_: bool,
) -> Tensor:
    if mask is not None:
        mask = mask.expand(*query.shape[:3], -1)
        return _aten._scaled_dot_product_efficient_attention(query, key, value, mask, True, dropout, causal)[0]
    return _aten._scaled_dot_product_flash_attention(query, key, value, dropout, causal)[0]


def _dropout(x: Tensor, share: float, training: bool) -> Tensor:
    return torch.native_dropout(x, share, training)[0] if training and share else x


class _FusedRMSNorm(torch.autograd.Function):
    """Keeps and makes the tensors that CUDA's kernel does."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, shape: list[int], gain: Tensor, epsilon: float) -> Tensor:
        ctx.save_for_backward(x, gain, x.new_empty(x.shape[:-1], dtype=torch.float32))
        return torch.empty_like(x)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, gain, _ = ctx.saved_tensors
        return torch.empty_like(x), None, torch.empty_like(gain), None


class _Shapes(TorchDispatchMode):
    """Reads a meta tensor as zeros, and remembers the shapes that operators give, since finding them is slow."""

    def __init__(self) -> None:
        super().__init__()
        self._known: dict[Any, Any] = {}

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if operator is _aten._to_copy.default and args[0].is_meta and kwargs.get("device") == torch.device("cpu"):
            return torch.zeros(args[0].shape, dtype=args[0].dtype)
        if operator.namespace != "aten" or operator.is_view:
            return operator(*args, **kwargs)
        call = (operator, _signature(args), _signature(tuple(kwargs.items())))
        if call in self._known:
            return self._known[call](args)
        result = operator(*args, **kwargs)
        if remake := _maker(result, args):
            self._known[call] = remake
        return result


def _signature(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.shape, value.stride(), value.dtype, value.device
    return tuple(map(_signature, value)) if isinstance(value, tuple | list) else (type(value), value)


def _maker(result: Any, args: Any) -> Callable[[Any], Any] | None:
    """Return a function that makes such a result from such arguments, if it is one of them or new meta tensors."""
    if isinstance(result, tuple):
        makers = [_maker(part, args) if isinstance(part, Tensor) else partial(_same, part) for part in result]
        return (lambda args: tuple(make(args) for make in makers if make)) if all(makers) else None
    if not isinstance(result, Tensor) or not result.is_meta:
        return None
    if any(isinstance(arg, Tensor) and arg.untyped_storage() is result.untyped_storage() for arg in args):
        return itemgetter(0) if result is args[0] else None
    shape, strides, dtype = result.shape, result.stride(), result.dtype
    return lambda _: torch.empty_strided(shape, strides, dtype=dtype, device="meta")


def _same(value: Any, args: Any) -> Any:
    return value
