"""How much of a model one rank holds, counted without building it. Needs no torch."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from webtext.train.model.families import spec_of
from webtext.train.model.spec import Layer
from webtext.train.parallel.layout import Split, split_among, stages_of
from webtext.train.parallel.placement import Placement
from webtext.train.settings import Layout, ModelConfig

Matrices = tuple[tuple[int, int], ...]  # the inputs and outputs of each


class Slice(NamedTuple):
    """A tensor rank's part of each layer. Rank 0 has the largest."""

    heads: int
    attention: int  # features of those heads
    keys: int  # features of their key-value heads
    mlp: int  # features of an MLP or expert
    vocabulary: int
    attention_matrices: Matrices
    mlp_matrices: Matrices


class Count(NamedTuple):
    """Of parameters."""

    dense: int  # that all replicas hold
    expert: int  # that only dp / ep of them hold

    def kept(self, layout: Layout, is_sharded: bool) -> float:
        return (self.dense + self.expert * layout.ep) / layout.dp if is_sharded else self.dense + self.expert


class Share(NamedTuple):
    slice: Slice
    layers: int
    stage_layers: int  # of its longest stage
    pipeline_rank: int
    is_first: bool
    is_last: bool
    held: Count
    hidden: Count  # of those, the matrices inside the blocks
    partial: int  # parameters whose gradient is a partial sum on each tensor rank
    tied: int  # and those that both ends of a pipeline hold
    block: Count  # of its largest block
    input: int  # parameters before the blocks, if it has them
    output: int  # and after them, with a tied embedding

    @property
    def parameters(self) -> int:
        return sum(self.held)


@functools.lru_cache(maxsize=4096)
def share_of(model: ModelConfig, layout: Layout, pipeline_rank: int = 0, tensor_rank: int = 0) -> Share:
    stages = stages_of(layout, pipeline_rank)
    lengths = [len(stage.layers(model)) for stage in stages]
    layers, first, last = sum(lengths), stages[0].is_first, stages[-1].is_last
    part, kinds, ends = _placed(model, tensor_rank, layout.tp, layout.sequence, first, last)
    by_stage = ([count for _, count in spec_of(model).between_ends(stage.layers(model))] for stage in stages)
    counts = map(sum, zip(*by_stage, strict=True))
    sized = ends + [(place, size * count) for kind, count in zip(kinds, counts, strict=True) for place, size in kind]

    def count(is_counted: Callable[[Placement], bool], among: _Sized = sized) -> Count:
        dense = sum(size for place, size in among if is_counted(place) and not place.expert)
        expert = sum(size for place, size in among if is_counted(place) and place.expert) // layout.ep
        return Count(dense, expert)

    partial, tied = sum(count(lambda place: place.partial)), sum(count(lambda place: place.tied))
    held, hidden = count(lambda _: True), count(lambda place: place.role == "hidden")
    block = max((count(lambda _: True, kind) for kind in kinds), key=sum)
    each_end = (
        _placed(model, tensor_rank, layout.tp, layout.sequence, *end)[2] for end in ((first, False), (False, last))
    )
    before, after = (sum(size for _, size in end) for end in each_end)
    return Share(
        part, layers, lengths[0], pipeline_rank, first, last, held, hidden, partial, tied, block, before, after
    )


_Sized = list[tuple[Placement, int]]


@functools.lru_cache(maxsize=1024)
def _placed(
    model: ModelConfig, rank: int, ranks: int, sequence: bool, first: bool, last: bool
) -> tuple[Slice, list[_Sized], _Sized]:
    """Return a tensor rank's slice, its parameters of each kind of block with all experts, and those at its ends."""
    spec = spec_of(model)

    def placed(layer: Layer) -> list[Placement]:
        return [parameter.place(model, rank, ranks, sequence) for _, parameter in layer.parameters()]

    def matrices(layer: Layer) -> Matrices:
        hidden = [place for place in placed(layer) if place.role == "hidden"]
        shapes = [(place.by_input, len(place.used or place.rows), place.shape[1]) for place in hidden]
        return tuple((rows, columns) if by_input else (columns, rows) for by_input, rows, columns in shapes)

    def sized(placements: list[Placement]) -> _Sized:
        return [(place, len(place.elements)) for place in placements]

    splits: list[Split] = ["heads", "kv_heads", "mlp", "vocabulary"]
    heads, kv_heads, mlp, vocabulary = (len(split_among(model, split, ranks)[rank]) for split in splits)
    features = heads * model.head_width, kv_heads * model.head_width
    part = Slice(heads, *features, mlp, vocabulary, matrices(spec.block.attention), matrices(spec.block.one_mlp))
    ends = [parameter.place(model, rank, ranks, sequence) for parameter in spec.ends(first, last).values()]
    return part, [sized(placed(kind)) for kind, _ in spec.between_ends(range(0))], sized(ends)


@functools.lru_cache(maxsize=256)
def whole_matrices(model: ModelConfig) -> Matrices:
    """Return the shapes of one block's matrices, with those of all its experts, the shorter side first."""
    shapes = (part.shape for _, part in spec_of(model).block.parameters() if part.role == "hidden")
    return tuple((min(shape), max(shape)) for shape in shapes)
