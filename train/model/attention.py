"""Attention itself, by torch's general kernels: in full, under a mask, and in a sliding window."""

import functools
import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from webtext.train.model.window import CHUNKS, chunk_for, suits_flash

# (query, key, value, dropout) -> [tokens, heads * head_size]. Each of the three is [tokens, heads, head_size].
Attend = Callable[[Tensor, Tensor, Tensor, float], Tensor]


def has_flash(device: torch.device, dtype: torch.dtype, head_size: int) -> bool:
    """Tell whether a GPU has flash attention for such heads. In a dry run, `meta` stands for one since Ampere."""
    is_recent = device.type == "meta" or torch.cuda.get_device_properties(device).major >= 8
    return is_recent and suits_flash(dtype.itemsize, head_size)


def attend(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None = None, dropout: float = 0.0, causal: bool = False
) -> Tensor:
    """Each of the three, and the result, is [batch, heads, length, head_size]. Key and value may have fewer heads."""
    group = query.shape[1] // key.shape[1]
    if group > 1 and query.shape[2] == 1:  # the heads of a group can pose as tokens, and so read their keys once
        return attend(query.unflatten(1, (-1, group)).squeeze(3), key, value, mask, dropout).flatten(1, 2).unsqueeze(2)
    if query.is_cpu or (mask is None and has_flash(query.device, query.dtype, query.shape[3])):
        return F.scaled_dot_product_attention(query, key, value, mask, dropout, causal, enable_gqa=group > 1)
    if group > 1:  # a GPU's other fused kernel knows no groups, and the plain one would keep all scores
        key, value = key.repeat_interleave(group, 1), value.repeat_interleave(group, 1)
    # Not cuDNN: with a mask and 64 keys modulo 128, its gradients can be NaN (pytorch/pytorch#196678).
    with sdpa_kernel([SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]):
        return F.scaled_dot_product_attention(query, key, value, mask, dropout, causal)


def additive(is_seen: Tensor, dtype: torch.dtype) -> Tensor:
    """Attention would turn a mask of truth values into this one in every layer, and keep each copy."""
    return torch.full_like(is_seen, -math.inf, dtype=dtype).masked_fill_(is_seen, 0)


def in_rows(rows: int, mask: Tensor | None, causal: bool = False) -> Attend:
    """Attend within each of so many sequences of one length."""
    return functools.partial(_attend_in_rows, rows, mask, causal)


def _attend_in_rows(
    rows: int, mask: Tensor | None, causal: bool, query: Tensor, key: Tensor, value: Tensor, dropout: float
) -> Tensor:
    query, key, value = (part.unflatten(0, (rows, -1)).transpose(1, 2) for part in (query, key, value))
    return attend(query, key, value, mask, dropout, causal).transpose(1, 2).flatten(2).flatten(0, 1)


def in_window(positions: Tensor, window: int, dtype: torch.dtype) -> Attend:
    """Attend causally within sequences that lie end to end, given each token's position in its own.

    This is for where varlen.py has no kernel. The tokens are cut into chunks, and each chunk is a row of a batch
    with only the keys that are near it. So the work and the mask grow with the length, and not with its square.
    """
    chunk = chunk_for(window)
    furthest = F.pad(positions.clamp(max=window - 1), (0, -len(positions) % chunk)).view(-1, 1, chunk, 1)
    places = torch.arange(CHUNKS * chunk, device=positions.device)
    back = places[-chunk:, None] - places
    return functools.partial(_attend_in_window, additive((back >= 0) & (back <= furthest), dtype))


def _attend_in_window(mask: Tensor, query: Tensor, key: Tensor, value: Tensor, dropout: float) -> Tensor:
    tokens, (chunks, _, chunk, keys) = len(query), mask.shape
    tail = chunks * chunk - tokens
    query = F.pad(query, (0, 0, 0, 0, 0, tail)).unflatten(0, (chunks, chunk)).transpose(1, 2)
    # Both are [chunks, heads, keys, head_size], whose rows overlap in memory.
    key, value = (F.pad(part, (0, 0, 0, 0, keys - chunk, tail)).unfold(0, keys, chunk).mT for part in (key, value))
    mixed = attend(query, key, value, mask, dropout)
    return mixed.transpose(1, 2).flatten(2).flatten(0, 1)[:tokens]
