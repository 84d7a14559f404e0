"""Decoding in steps of a few fixed shapes, which a GPU records once and then replays as a CUDA graph.

A token takes hundreds of small kernels. Launched one by one, they would leave a GPU waiting for Python.
"""

import functools
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from webtext.train.infer.attention import NextTokens, Span
from webtext.train.model.transformer import Transformer

_FEWEST_PLACES = 256
Step = Callable[[Tensor], Tensor]


class FixedSteps:
    """For a whole dense model on one device. Its shapes are powers of two, of the slots and of the places in use."""

    def __init__(self, model: Transformer, cache: Sequence[Tensor]) -> None:
        self._model, self._cache = model, cache
        self._slots, self._places = len(cache[0]), max(layer.shape[3] for layer in cache)
        self._steps: dict[tuple[int, int], Step] = {}

    def __call__(self, spans: Sequence[Span]) -> Tensor:
        """Take spans that go on from the cache. The result holds until the next call."""
        rows = [(span.tokens[0], span.slot or 0, span.start) for span in spans]
        _, last_slot, last_place = map(max, zip(*rows, strict=True))
        slots = min(1 << last_slot.bit_length(), self._slots)
        places = min(max(1 << last_place.bit_length(), _FEWEST_PLACES), self._places)
        inputs = torch.tensor(rows + rows[:1] * (slots - len(rows)))  # a copy of a row caches what that row does
        if (slots, places) not in self._steps:
            step = functools.partial(decode, self._model, self._cache, places)
            device = self._cache[0].device
            self._steps[slots, places] = _recorded(step, inputs.to(device)) if device.type == "cuda" else step
        return self._steps[slots, places](inputs)[: len(spans)]


def decode(model: Transformer, cache: Sequence[Tensor], places: int, inputs: Tensor) -> Tensor:
    """Take each row's token, slot and position. No shape and no branch depends on their values."""
    tokens, slots, positions = inputs.unbind(1)
    return model(tokens, NextTokens(slots, positions, cache, (len(inputs), places)))[0]


def _recorded(step: Step, inputs: Tensor) -> Step:
    """A step can be repeated, since it caches the same keys again."""
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step(inputs)  # cuBLAS sets itself up on a stream's first use, which cannot be recorded
    torch.cuda.current_stream().wait_stream(stream)
    with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
        output = step(inputs)

    def replay(values: Tensor) -> Tensor:
        inputs.copy_(values)
        graph.replay()
        return output

    return replay
