"""How the tokens of one pass lie in sequences. It is all that training, inference and an exported graph differ in."""

import functools
import math
from collections.abc import Callable
from typing import Protocol

import torch
import torch.nn.functional as F
from torch import Tensor

# (query, key, value, dropout) -> [tokens, heads * head_size]. Each of the three is [tokens, heads, head_size].
Attend = Callable[[Tensor, Tensor, Tensor, float], Tensor]


class Packing(Protocol):
    positions: Tensor  # of each token in its sequence
    length: int  # tokens that share one balancing loss

    def attention(self, layer: int) -> Attend: ...


# (queries, keys) -> what is added to the scores, [1, heads, queries, keys]
Bias = Callable[[int, int], Tensor]


class PairPacking(Protocol):
    """For a model with an encoder. All of the encoder's tokens come before the decoder's."""

    encoded: int  # how many those are

    def encoding(self, bias: Bias) -> Attend: ...

    def decoding(self, layer: int, bias: Bias) -> Attend: ...

    def reading(self, layer: int) -> Attend:
        """From the decoder's tokens to the encoder's."""


def attend(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None = None, dropout: float = 0.0, causal: bool = False
) -> Tensor:
    """Each of the three, and the result, is [batch, heads, length, head_size]. Key and value may have fewer heads."""
    group = query.shape[1] // key.shape[1]
    if group == 1:
        return F.scaled_dot_product_attention(query, key, value, mask, dropout, causal)
    if query.shape[2] == 1:  # the heads of a group can pose as tokens, and so read their keys once
        return attend(query.unflatten(1, (-1, group)).squeeze(3), key, value, mask, dropout).flatten(1, 2).unsqueeze(2)
    # On a GPU only flash attention knows of groups, and that takes neither a mask nor 32 bits.
    if query.is_cpu or (mask is None and query.element_size() == 2):
        return F.scaled_dot_product_attention(query, key, value, mask, dropout, causal, enable_gqa=True)
    return attend(query, key.repeat_interleave(group, 1), value.repeat_interleave(group, 1), mask, dropout, causal)


class Rows:
    """Sequences of one length, as in training."""

    def __init__(self, tokens: Tensor, begins: Tensor | None = None, dtype: torch.dtype = torch.float32) -> None:
        """`tokens` is [batch, length]. Where `begins` is true, a document begins, which is computed as if alone."""
        self.length, self._mask = tokens.shape[1], None
        places = torch.arange(self.length, device=tokens.device)
        if begins is None:
            self.positions = places.repeat(len(tokens))
            return
        starts = (places * begins).cummax(1).values  # of each token's document
        self.positions = (places - starts).flatten()
        self._mask = additive((places >= starts[:, None, :, None]) & (places <= places[:, None]), dtype)

    def attention(self, layer: int) -> Attend:
        return in_rows(len(self.positions) // self.length, self._mask, causal=self._mask is None)


class EncoderRows:
    """Sequences of one length, whose tokens all see each other. Negative ones are padding, which none sees."""

    def __init__(self, tokens: Tensor, is_padded: bool, dtype: torch.dtype) -> None:
        self.rows, self.length = tokens.shape
        places = torch.arange(self.length, device=tokens.device)
        self.positions = places.repeat(self.rows)
        # Even a row of nothing but padding has to see something.
        self.mask = additive((tokens >= 0) | (places == 0), dtype)[:, None, None] if is_padded else None

    def attention(self, layer: int) -> Attend:
        return in_rows(self.rows, self.mask)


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
