"""Variable-length attention for a CPU, where torch has none: its fused kernel, on only the keys that a tile sees.

It is one operator, so it keeps no mask for the backward pass, and a compiled graph does not depend on the documents.
"""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from webtext.train.model.attention import additive

_TILE = 192  # queries; with fewer, the kernel works in smaller and slower blocks
_forward = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
_backward = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward


class _Tile(NamedTuple):
    queries: slice
    keys: slice
    mask: Tensor | None  # None means causal


def _tiles(reach: Tensor, dtype: torch.dtype) -> Iterator[_Tile]:
    """`reach` counts the tokens before each one that it sees."""
    places = torch.arange(len(reach))
    first_keys = places - reach
    firsts = first_keys.tolist()
    for start, stop in itertools.pairwise(_cuts(firsts)):
        queries, keys = slice(start, stop), slice(firsts[start], stop)
        if firsts[start] == firsts[stop - 1] == start:
            yield _Tile(queries, keys, None)
        else:
            is_seen = (places[keys] >= first_keys[queries, None]) & (places[keys] <= places[queries, None])
            yield _Tile(queries, keys, additive(is_seen, dtype))


def _cuts(first_keys: list[int]) -> Iterator[int]:
    """A long run of tokens with one first key is a tile. That is a document or, with a window, its beginning.

    Short runs share a tile.
    """
    cut = start = 0
    yield cut
    for _, run in itertools.groupby(first_keys):
        stop = start + len(list(run))
        if stop - cut > _TILE and start > cut:
            yield (cut := start)
        start = stop
    yield start


def _as_batch(tokens: slice, *parts: Tensor) -> list[Tensor]:
    """[tokens, heads, ...] -> [1, heads, some tokens, ...]"""
    return [part[None, tokens].transpose(1, 2) for part in parts]


def _results(query: Tensor, *_: Tensor) -> tuple[Tensor, Tensor]:
    """Return room for the mixed values, and for the log-sum-exp of each query's scores."""
    wide = torch.promote_types(query.dtype, torch.float32)
    return query.new_empty(query.shape), query.new_empty(query.shape[:2], dtype=wide)


def _attend(query: Tensor, key: Tensor, value: Tensor, reach: Tensor) -> tuple[Tensor, Tensor]:
    results = _results(query)
    for queries, keys, mask in _tiles(reach, query.dtype):
        outputs = _forward(*_as_batch(queries, query), *_as_batch(keys, key, value), 0.0, mask is None, attn_mask=mask)
        for result, output in zip(_as_batch(queries, *results), outputs, strict=True):
            result.copy_(output)
    return results


def _zero_gradients(query: Tensor, key: Tensor, value: Tensor, *_: Tensor) -> list[Tensor]:
    return [part.new_zeros(part.shape) for part in (query, key, value)]


def _attend_backward(
    query: Tensor, key: Tensor, value: Tensor, reach: Tensor, mixed: Tensor, log_sums: Tensor, outer: Tensor
) -> list[Tensor]:
    gradients = _zero_gradients(query, key, value)
    for queries, keys, mask in _tiles(reach, query.dtype):
        inputs = [*_as_batch(queries, outer, query), *_as_batch(keys, key, value), *_as_batch(queries, mixed, log_sums)]
        tile_gradients = _backward(*inputs, 0.0, mask is None, attn_mask=mask)
        for gradient, tokens, tile_gradient in zip(gradients, (queries, keys, keys), tile_gradients, strict=True):
            gradient[tokens] += tile_gradient[0].transpose(0, 1)
    return gradients


def _keep(ctx: Any, inputs: tuple[Tensor, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(*inputs, *output)


def _differentiate(ctx: Any, outer: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
    return *torch.ops.webtext.attend_in_tiles_backward(*ctx.saved_tensors, outer.contiguous()), None


# torch.library.custom_op would load the compiler, which takes seconds.
_library = torch.library.Library("webtext", "FRAGMENT")
for _name, _kernel, _shapes in (
    ("attend_in_tiles", _attend, _results),
    ("attend_in_tiles_backward", _attend_backward, _zero_gradients),
):
    _library.define(_name + torch.library.infer_schema(_kernel, mutates_args=()))
    _library.impl(_name, _kernel, "CPU")
    _library.impl(_name, _shapes, "Meta")
torch.library.register_autograd("webtext::attend_in_tiles", _differentiate, setup_context=_keep, lib=_library)

# (query, key, value, reach) -> the mixed values, and the log-sum-exp of the scores
attend_in_tiles = torch.ops.webtext.attend_in_tiles
