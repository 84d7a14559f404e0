"""Causal attention within documents and a sliding window, by kernels that skip the masked work. None has dropout."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from webtext.train.model.attention import Attend, has_flash
from webtext.train.model.tiles import attend_in_tiles


def has_varlen(device: torch.device, dtype: torch.dtype, head_size: int) -> bool:
    return device.type == "cpu" or has_flash(device, dtype, head_size)


def in_documents(positions: Tensor, length: int, window: int, has_documents: bool) -> Attend:
    """Attend within rows of a length that lie end to end, given each token's position in its document.

    A token sees `window` tokens at most, with itself, unless that is 0.
    """
    if positions.is_cpu:
        return functools.partial(_attend_on_cpu, positions.clamp(max=window - 1) if window else positions)
    return _on_gpu(positions, length, window, has_documents)


def _on_gpu(positions: Tensor, length: int, window: int, has_documents: bool) -> Attend:
    from torch.nn.attention.varlen import varlen_attn  # not on import, since it loads the compiler

    if has_documents and not positions.is_meta:  # a dry run has no values, and takes each row for a document
        is_bound = torch.cat([positions, positions.new_zeros(1)]) == 0
        bounds = is_bound.nonzero().flatten().int()  # the host waits for their count
    else:
        bounds = torch.arange(0, len(positions) + 1, length, dtype=torch.int32, device=positions.device)
    torch._dynamo.maybe_mark_dynamic(bounds, 0)  # one compiled graph for any count
    options: dict[str, Any] = {"window_size": (window - 1, 0)}  # -1 is no limit
    if "enable_gqa" in inspect.signature(varlen_attn).parameters:  # torch 2.11 takes groups unasked
        options["enable_gqa"] = True
    return functools.partial(_attend_on_gpu, functools.partial(varlen_attn, **options), bounds, length)


def _attend_on_cpu(reach: Tensor, query: Tensor, key: Tensor, value: Tensor, dropout: float) -> Tensor:
    assert not dropout
    return attend_in_tiles(query, key, value, reach)[0].flatten(1)


def _attend_on_gpu(
    kernel: Callable[..., Any], bounds: Tensor, longest: int, query: Tensor, key: Tensor, value: Tensor, dropout: float
) -> Tensor:
    assert not dropout
    return kernel(query, key, value, bounds, bounds, longest, longest).flatten(1)
