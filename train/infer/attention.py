"""Attention over sequences of any lengths that lie end to end, with no padding, and the key-value cache."""

import contextlib
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from webtext.train.model.attention import Attend, additive, attend, in_rows, in_window
from webtext.train.model.varlen import has_varlen, in_documents

# A call for each sequence skips all padding, and gives the bits that it would get alone. A GPU needs fewer kernels.
_ONE_BY_ONE = ("cpu",)


def takes_all_at_once(device: torch.device) -> bool:
    return device.type not in _ONE_BY_ONE


@contextlib.contextmanager
def without_cudnn() -> Iterator[None]:
    """cuDNN's attention builds a plan for each shape, and here every token brings a new one."""
    was_enabled = torch.backends.cuda.cudnn_sdp_enabled()
    torch.backends.cuda.enable_cudnn_sdp(False)
    try:
        yield
    finally:
        torch.backends.cuda.enable_cudnn_sdp(was_enabled)


class Span(NamedTuple):
    """Tokens of one sequence: its beginning, or the one token that follows what its slot of the cache holds."""

    tokens: list[int]
    slot: int | None = None
    start: int = 0  # the position of the first token
    endings: tuple[int, ...] = ()  # the lengths of the last runs of tokens, which each follow the rest as if alone
    # With an encoder, that takes `tokens`. These go to the decoder, and `start` is the first one's position.
    decoded: tuple[int, ...] = ()
    encoded: int = 0  # tokens that the encoder has taken before

    @property
    def outputs(self) -> int:
        return len(self.decoded or self.tokens)

    def positions(self) -> list[int]:
        shared = len(self.tokens) - sum(self.endings)
        runs = [range(self.start, self.start + shared), *(range(shared, shared + size) for size in self.endings)]
        return list(itertools.chain(*runs))

    def attention(self, window: int, is_causal: bool, like: Tensor) -> Attend:
        """Of a beginning's tokens among themselves. `like` is some queries, for their type, device and size."""
        is_banded = 0 < window < len(self.tokens)
        if len(self.endings) < 2 and not is_banded:
            return in_rows(1, None, is_causal)
        positions = torch.tensor(self.positions(), device=like.device)
        if len(self.endings) < 2:
            if has_varlen(like.device, like.dtype, like.shape[2]):
                return in_documents(positions, len(positions), window, has_documents=False)
            return in_window(positions, window, like.dtype)
        sizes = torch.tensor([len(self.tokens) - sum(self.endings), *self.endings])
        ending = torch.repeat_interleave(sizes).to(like.device)  # 0 for the shared tokens
        is_seen = ((ending == 0) | (ending == ending[:, None])).tril()
        return in_rows(1, is_seen & (positions > positions[:, None] - window) if is_banded else is_seen)


class NextTokens:
    """The Packing of one new token for each of some slots of the cache, which attend all at once."""

    def __init__(self, slots: Tensor, positions: Tensor, cache: Sequence[Tensor], extent: tuple[int, int]) -> None:
        """Attention covers the first so many slots and places. An idle slot among them sees one token, in vain."""
        self.positions, self.length, self._slots, self._cache = positions, len(positions), slots, cache
        last_places = positions.new_zeros(extent[0]).index_copy_(0, slots, positions)
        is_seen = torch.arange(extent[1], device=slots.device) <= last_places[:, None]
        self._mask = additive(is_seen, cache[0].dtype)[:, None, None]

    def sequence_lengths(self) -> Tensor:
        return self.positions + 1

    def attention(self, layer: int, window: int) -> Attend:
        return functools.partial(self._attend, self._cache[layer], window)

    def _attend(self, cache: Tensor, window: int, query: Tensor, key: Tensor, value: Tensor, dropout: float) -> Tensor:
        _store(cache, self._slots, self.positions, window, torch.stack([key, value], 1))
        slots, places = len(self._mask), self._mask.shape[3]
        by_slot = query.new_zeros(slots, *query.shape[1:]).index_copy_(0, self._slots, query).unsqueeze(2)
        key, value = cache[:slots, :, :, :places].unbind(1)
        return attend(by_slot, key, value, self._mask[..., : key.shape[2]])[self._slots].flatten(1)


def _store(cache: Tensor, slots: Tensor, positions: Tensor, window: int, pairs: Tensor) -> None:
    cache[slots, :, :, positions % window if window else positions] = pairs


class PackedSpans:
    """The Packing of inference. Spans that go on from the cache must come first."""

    def __init__(
        self, spans: Sequence[Span], cache: Sequence[Tensor], device: torch.device, is_causal: bool = True
    ) -> None:
        """Each layer's cache is [slots, 2, key-value heads, places, head_size].

        With a window it is a ring: each token takes the place of the one that has just left the window.
        """
        self.positions = torch.tensor([position for span in spans for position in span.positions()], device=device)
        self.length, self._spans, self._cache, self._is_causal = len(self.positions), spans, cache, is_causal
        going_on = [span for span in spans if span.start]
        self._beginnings, self._made = spans[len(going_on) :], dict[int, list[Attend]]()
        self._sizes = [len(going_on), *(len(span.tokens) for span in self._beginnings)]
        if going_on:
            self._slots, self._places = torch.tensor([(span.slot, span.start) for span in going_on]).to(device).t()
            self._lengths = {span.slot or 0: span.start + 1 for span in going_on}
            extent = max(self._lengths) + 1, max(self._lengths.values())
            self._next = NextTokens(self._slots, self._places, cache, extent) if takes_all_at_once(device) else None

    def sequence_lengths(self) -> Tensor:
        lengths = [[max(span.positions()) + 1] * len(span.tokens) for span in self._spans]
        return torch.tensor(list(itertools.chain(*lengths)), device=self.positions.device)

    def attention(self, layer: int, window: int) -> Attend:
        return functools.partial(self._attend, layer, window)

    def _attend(self, layer: int, window: int, query: Tensor, key: Tensor, value: Tensor, dropout: float) -> Tensor:
        pairs = torch.stack([key, value], 1)  # [tokens, 2, heads, head_size]
        if not self._beginnings:
            return self._go_on(query, pairs, layer, window)
        if window not in self._made:
            self._made[window] = [span.attention(window, self._is_causal, query) for span in self._beginnings]
        going_on, *beginnings = zip(query.split(self._sizes), pairs.split(self._sizes), strict=True)
        mixed = [self._go_on(*going_on, layer, window)] if self._sizes[0] else []
        for (queries, span_pairs), span, among in zip(beginnings, self._beginnings, self._made[window], strict=True):
            if span.slot is not None:
                kept = span_pairs[-window:].roll(len(span_pairs), 0) if 0 < window < len(span_pairs) else span_pairs
                self._cache[layer][span.slot, :, :, : len(kept)] = kept.permute(1, 2, 0, 3)
            mixed.append(among(queries, span_pairs[:, 0], span_pairs[:, 1], 0.0))
        return mixed[0] if len(mixed) == 1 else torch.cat(mixed)

    def _go_on(self, queries: Tensor, pairs: Tensor, layer: int, window: int) -> Tensor:
        if self._next:
            return self._next.attention(layer, window)(queries, pairs[:, 0], pairs[:, 1], 0.0)
        cache = self._cache[layer]
        _store(cache, self._slots, self._places, window, pairs)
        queries = queries.unsqueeze(2)  # [tokens, heads, 1, head_size]
        cached = [cache[slot, :, :, :length].chunk(2) for slot, length in self._lengths.items()]
        if len(cached) == 1:
            key, value = cached[0]
            return attend(queries, key, value).flatten(1)
        return torch.cat([attend(q, k, v) for q, (k, v) in zip(queries.split(1), cached, strict=True)]).flatten(1)
