"""The PairPacking of inference. Each sequence attends by itself, with no padding."""

import functools
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from webtext.train.infer.attention import Span
from webtext.train.model.attention import Attend, attend
from webtext.train.model.packing import Bias


class PackedPairs:
    """A slot of the cache holds the keys and values of the encoder's tokens, and after them those of the decoder's."""

    def __init__(self, spans: Sequence[Span], cache: Sequence[Tensor]) -> None:
        self._spans, self._cache = spans, cache
        self._read, self._written = [len(span.tokens) for span in spans], [len(span.decoded) for span in spans]
        self.encoded = sum(self._read)

    def encoding(self, bias: Bias) -> Attend:
        return functools.partial(self._attend, self._read, self._read, bias, lambda span, pairs: pairs)

    def decoding(self, layer: int, bias: Bias) -> Attend:
        def keys(span: Span, pairs: Tensor) -> Tensor:
            return self._with_cache(layer, span, pairs, span.encoded or len(span.tokens), span.start)

        return functools.partial(self._attend, self._written, self._written, bias, keys)

    def reading(self, layer: int) -> Attend:
        def keys(span: Span, pairs: Tensor) -> Tensor:
            return self._with_cache(layer, span, pairs, 0, span.encoded)

        return functools.partial(self._attend, self._written, self._read, None, keys)

    def _with_cache(self, layer: int, span: Span, pairs: Tensor, first: int, held: int) -> Tensor:
        """Store new pairs after the `held` ones that begin at a position, and return them all."""
        if span.slot is None:
            return pairs
        cached = self._cache[layer][span.slot, :, :, first : first + held + pairs.shape[2]]
        cached[:, :, held:] = pairs
        return cached

    def _attend(
        self,
        queries: list[int],
        keys: list[int],
        bias: Bias | None,
        complete: Callable[[Span, Tensor], Tensor],
        query: Tensor,
        key: Tensor,
        value: Tensor,
        dropout: float,
    ) -> Tensor:
        pairs, mixed = torch.stack([key, value]).transpose(1, 2), []  # [2, heads, tokens, head_size]
        for span, q, new in zip(self._spans, query.split(queries), pairs.split(keys, 2), strict=True):
            if len(q):
                seen = complete(span, new)
                mask = bias(len(q), seen.shape[2]) if bias else None
                mixed.append(attend(q.transpose(0, 1)[None], seen[:1], seen[1:], mask)[0].transpose(0, 1).flatten(1))
        return torch.cat(mixed)
