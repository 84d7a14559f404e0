"""Attention over sequences of any lengths that lie end to end, with no padding, and the key-value cache."""

import contextlib
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from webtext.train.model.attention import Attend, attend, in_rows, in_window

# A call for each sequence skips all padding, and gives the bits that it would get alone. A GPU needs fewer kernels.
_ONE_BY_ONE = ("cpu",)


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
        """Of a beginning's tokens among themselves. `like` has the type and the device of the model."""
        is_banded = 0 < window < len(self.tokens)
        if len(self.endings) < 2 and not is_banded:
            return in_rows(1, None, is_causal)
        positions = torch.tensor(self.positions(), device=like.device)
        if len(self.endings) < 2:
            return in_window(positions, window, like.dtype)
        sizes = torch.tensor([len(self.tokens) - sum(self.endings), *self.endings])
        ending = torch.repeat_interleave(sizes).to(like.device)  # 0 for the shared tokens
        is_seen = ((ending == 0) | (ending == ending[:, None])).tril()
        return in_rows(1, is_seen & (positions > positions[:, None] - window) if is_banded else is_seen)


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
            self._seen = None if device.type in _ONE_BY_ONE else self._visible().to(device)

    def sequence_lengths(self) -> Tensor:
        lengths = [[max(span.positions()) + 1] * len(span.tokens) for span in self._spans]
        return torch.tensor(list(itertools.chain(*lengths)), device=self.positions.device)

    def _visible(self) -> Tensor:
        """Return the mask for all slots up to the last in use. The idle ones among them see one token, in vain."""
        lengths = torch.tensor([self._lengths.get(slot, 1) for slot in range(max(self._lengths) + 1)])
        return (torch.arange(int(lengths.max())) < lengths[:, None])[:, None, None]

    def attention(self, layer: int, window: int) -> Attend:
        return functools.partial(self._attend, self._cache[layer], window)

    def _attend(self, cache: Tensor, window: int, query: Tensor, key: Tensor, value: Tensor, dropout: float) -> Tensor:
        pairs = torch.stack([key, value], 1)  # [tokens, 2, heads, head_size]
        if not self._beginnings:
            return self._go_on(query, pairs, cache, window)
        if window not in self._made:
            self._made[window] = [span.attention(window, self._is_causal, query) for span in self._beginnings]
        going_on, *beginnings = zip(query.split(self._sizes), pairs.split(self._sizes), strict=True)
        mixed = [self._go_on(*going_on, cache, window)] if self._sizes[0] else []
        for (queries, own), span, among in zip(beginnings, self._beginnings, self._made[window], strict=True):
            if span.slot is not None:
                kept = own[-window:].roll(len(own), 0) if 0 < window < len(own) else own
                cache[span.slot, :, :, : len(kept)] = kept.permute(1, 2, 0, 3)
            mixed.append(among(queries, own[:, 0], own[:, 1], 0.0))
        return mixed[0] if len(mixed) == 1 else torch.cat(mixed)

    def _go_on(self, queries: Tensor, pairs: Tensor, cache: Tensor, window: int) -> Tensor:
        cache[self._slots, :, :, self._places % window if window else self._places] = pairs
        queries = queries.unsqueeze(2)  # [tokens, heads, 1, head_size]
        if self._seen is None:
            own = [cache[slot, :, :, :length].chunk(2) for slot, length in self._lengths.items()]
            if len(own) == 1:
                key, value = own[0]
                return attend(queries, key, value).flatten(1)
            return torch.cat([attend(q, k, v) for q, (k, v) in zip(queries.split(1), own, strict=True)]).flatten(1)
        slots, length = len(self._seen), self._seen.shape[-1]
        by_slot = queries.new_zeros(slots, *queries.shape[1:]).index_copy_(0, self._slots, queries)
        key, value = cache[:slots, :, :, :length].unbind(1)
        return attend(by_slot, key, value, self._seen[..., : key.shape[2]])[self._slots].flatten(1)
