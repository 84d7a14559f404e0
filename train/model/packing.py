"""How the tokens of one pass lie in sequences. It is all that training, inference and an exported graph differ in."""

from collections.abc import Callable
from typing import Protocol

import torch
from torch import Tensor

from webtext.train.model.attention import Attend, additive, in_rows, in_window
from webtext.train.model.varlen import has_varlen, in_documents
from webtext.train.settings import ModelConfig


class Packing(Protocol):
    positions: Tensor  # of each token in its sequence
    length: int  # tokens that share one balancing loss

    def attention(self, layer: int, window: int) -> Attend:
        """A token sees so many tokens at most, with itself, unless `window` is 0."""

    def sequence_lengths(self) -> Tensor:
        """Return for each token how long its sequence is after this pass."""


# (queries, keys) -> what is added to the scores, [1, heads, queries, keys]
Bias = Callable[[int, int], Tensor]


class PairPacking(Protocol):
    """For a model with an encoder. All of the encoder's tokens come before the decoder's."""

    encoded: int  # how many those are

    def encoding(self, bias: Bias) -> Attend: ...

    def decoding(self, layer: int, bias: Bias) -> Attend: ...

    def reading(self, layer: int) -> Attend:
        """From the decoder's tokens to the encoder's."""


class Rows:
    """Sequences of one length, as in training."""

    def __init__(self, tokens: Tensor, model: ModelConfig, dtype: torch.dtype, begins: Tensor | None = None) -> None:
        """`tokens` is [batch, length]. Where `begins` is true, a document begins, which is computed as if alone."""
        self._rows, self.length = tokens.shape
        self._places, self._dtype = torch.arange(self.length, device=tokens.device), dtype
        self._starts = None if begins is None else (self._places * begins).cummax(1).values  # of each token's document
        self.positions = (self._places - (torch.zeros_like(tokens) if self._starts is None else self._starts)).flatten()
        self._is_varlen = not model.dropout_at("attention") and has_varlen(tokens.device, dtype, model.head_width)
        self._made: dict[int, Attend] = {}  # so that the layers share their masks

    def attention(self, layer: int, window: int) -> Attend:
        if window not in self._made:
            self._made[window] = self._make(window if window < self.length else 0)
        return self._made[window]

    def sequence_lengths(self) -> Tensor:
        counts = self.positions.view(self._rows, self.length) + 1
        starts = self._places + 1 - counts
        return counts.scatter_reduce(1, starts, counts, "amax").gather(1, starts).flatten()

    def _make(self, window: int) -> Attend:
        if self._is_varlen and (window or self._starts is not None):
            return in_documents(self.positions, self.length, window, has_documents=self._starts is not None)
        if window:
            return in_window(self.positions, window, self._dtype)
        if self._starts is None:
            return in_rows(self._rows, None, causal=True)
        is_seen = (self._places >= self._starts[:, None, :, None]) & (self._places <= self._places[:, None])
        return in_rows(self._rows, additive(is_seen, self._dtype))


class EncoderRows:
    """Sequences of one length, whose tokens all see each other. Negative ones are padding, which none sees."""

    def __init__(self, tokens: Tensor, is_padded: bool, dtype: torch.dtype) -> None:
        self.rows, self.length = tokens.shape
        places = torch.arange(self.length, device=tokens.device)
        self.positions = places.repeat(self.rows)
        # Even a row of nothing but padding has to see something.
        self.mask = additive((tokens >= 0) | (places == 0), dtype)[:, None, None] if is_padded else None

    def attention(self, layer: int, window: int = 0) -> Attend:
        return in_rows(self.rows, self.mask)

    def sequence_lengths(self) -> Tensor:
        return torch.full_like(self.positions, self.length)


class PairRows:
    """An encoder's rows, each with a row of the decoder. The decoder's padding is at its end, where none sees it."""

    def __init__(self, encoder: EncoderRows, decoded: int) -> None:
        self.encoded, self._encoder, self._decoded = encoder.rows * encoder.length, encoder, decoded

    def encoding(self, bias: Bias) -> Attend:
        encoder = self._encoder
        mask = bias(encoder.length, encoder.length)
        return in_rows(encoder.rows, mask if encoder.mask is None else mask + encoder.mask)

    def decoding(self, layer: int, bias: Bias) -> Attend:
        return in_rows(self._encoder.rows, bias(self._decoded, self._decoded))

    def reading(self, layer: int) -> Attend:
        return self._encoder.attention(layer)
