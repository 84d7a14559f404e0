"""Which layouts can train a model, and which share of it each rank gets. Needs no torch."""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from webtext.core.errors import UsageError
from webtext.train.settings import Layout, ModelConfig

# (tokens in a chunk, vocabulary rows in a tile) of the loss. A CPU wants tiles that stay in its cache, and a GPU few
# kernels.
CPU_TILE = (512, 1024)
GPU_TILE = (4096, 1 << 16)
INT8_BLOCK = 128  # inputs that share a scale

Split = Literal["vocabulary", "heads", "kv_heads", "mlp"]


def even_share(total: int, parts: int, index: int) -> range:
    """Cut range(total) into runs whose lengths differ by at most one, the longer ones first."""
    size, extra = divmod(total, parts)
    return range(index * size + min(index, extra), (index + 1) * size + min(index + 1, extra))


def split_among(config: ModelConfig, split: Split, ranks: int) -> list[range]:
    """Return the tokens, heads or features that each tensor rank computes. They need not divide evenly."""
    if split in ("heads", "kv_heads"):
        return [pair[split == "kv_heads"] for pair in _heads_among(config.heads, config.kv_count, ranks)]
    return [even_share(config.mlp_width if split == "mlp" else config.vocab_size, ranks, rank) for rank in range(ranks)]


def _heads_among(heads: int, kv_heads: int, ranks: int) -> Iterator[tuple[range, range]]:
    """A rank takes whole key-value heads with their query heads or, among more ranks, part of one's query heads."""
    group = heads // kv_heads
    if ranks <= kv_heads:
        for share in (even_share(kv_heads, ranks, rank) for rank in range(ranks)):
            yield range(share.start * group, share.stop * group), share
        return
    for index in range(kv_heads):
        sharers = len(even_share(ranks, kv_heads, kv_heads - 1 - index))  # so that rank 0 has the most heads
        for share in (even_share(group, sharers, sharer) for sharer in range(sharers)):
            yield range(index * group + share.start, index * group + share.stop), range(index, index + 1)


@dataclass(frozen=True)
class Stage:
    """A run of layers. The first stage also embeds the tokens, and the last also scores them."""

    index: int = 0
    count: int = 1

    @property
    def is_first(self) -> bool:
        return self.index == 0

    @property
    def is_last(self) -> bool:
        return self.index == self.count - 1

    def layers(self, model: ModelConfig) -> range:
        return even_share(model.layers, self.count, self.index)


def stages_of(layout: Layout, pipeline_rank: int) -> list[Stage]:
    return [Stage(index, layout.stages) for index in range(pipeline_rank, layout.stages, layout.pp)]


@dataclass(frozen=True)
class Constraints:
    """All that a layout must fit. None leaves a value free."""

    model: ModelConfig
    batch_size: int
    sequence_length: int
    micro_batch_size: int | None = None
    gpus: int | None = None  # on this machine, when we start the ranks
    launched: int | None = None  # ranks that a launcher started
    per_node: int | None = None
    quantization_aware: bool = False

    def check(self, layout: Layout) -> None:
        if problem := self.problem(layout):
            nearest = "; ".join(map(str, self.nearest(layout)))
            advice = f" The nearest layouts that work: {nearest}." if nearest else ""
            raise UsageError(f"Cannot train with {layout}: {problem}.{advice}")

    def problem(self, layout: Layout) -> str | None:
        model, tp, dp, ep = self.model, layout.tp, layout.dp, layout.ep
        if self.launched and layout.ranks != self.launched:
            return f"tp x pp x dp is {layout.ranks}, but the launcher started {self.launched} ranks"
        if self.gpus and layout.ranks > self.gpus:
            return f"that takes {layout.ranks} GPUs, and this machine has {self.gpus}"
        if self.per_node and self.per_node % tp:
            return f"a tensor group must stay inside a node, so --tp must divide its {self.per_node} ranks"
        if tp > min(model.heads, model.mlp_width, model.vocab_size):
            return f"each tensor rank needs an attention head, and the model has {model.heads}"
        if self.quantization_aware and any(cut % INT8_BLOCK for cut in _input_cuts(model, tp)):
            return (
                f"train.quantization_aware rounds {INT8_BLOCK} inputs with one scale, and --tp would cut such a block"
            )
        if layout.sequence and self.sequence_length % tp:
            return f"with parallel.sequence, --tp must divide the sequence length of {self.sequence_length}"
        if layout.stages > model.layers:
            return f"each of the {layout.stages} pipeline stages needs a layer, and the model has {model.layers}"
        if ep > 1 and not model.experts:
            return "--ep places experts, and the model has none (set model.experts)"
        if model.experts % ep or dp % ep:
            return f"--ep must divide both model.experts ({model.experts}) and --dp ({dp})"
        if self.batch_size % (dp * (self.micro_batch_size or 1)):
            factor = f" x train.micro_batch_size ({self.micro_batch_size})" if self.micro_batch_size else ""
            return f"--dp ({dp}){factor} must divide train.batch_size ({self.batch_size})"
        passes = self.batch_size // dp // (self.micro_batch_size or 1)
        if layout.interleave > 1 and passes % layout.pp:
            return f"with parallel.interleave, --pp must divide the {passes} micro-batches of a step"
        return None

    def nearest(self, wanted: Layout, count: int = 3) -> list[Layout]:
        """Return the layouts that work and change the fewest sizes, by the smallest factors."""
        if self.launched:
            factors = divisors(self.launched)
            sizes = [(t, p, self.launched // (t * p)) for t in factors for p in divisors(self.launched // t)]
        else:
            tensor = _near(wanted.tp, range(1, self.model.heads + 1))
            pipeline = _near(wanted.pp, range(1, self.model.layers + 1))
            sizes = list(itertools.product(tensor, pipeline, _near(wanted.dp, divisors(self.batch_size))))
        candidates = (
            dataclasses.replace(wanted, tp=tp, pp=pp, dp=dp, ep=ep)
            for tp, pp, dp in sizes
            for ep in divisors(math.gcd(dp, self.model.experts or 1))
        )

        def distance(layout: Layout) -> float:
            ratios = [getattr(layout, size) / getattr(wanted, size) for size in ("tp", "pp", "dp", "ep")]
            return sum(abs(math.log(ratio)) + 1 for ratio in ratios if ratio != 1)

        return sorted((layout for layout in candidates if not self.problem(layout)), key=distance)[:count]

    def micro_batch_sizes(self, layout: Layout, largest: int) -> list[int]:
        """Return the sizes to try, best first, on a layout that passed the check."""
        if self.micro_batch_size:
            return [self.micro_batch_size]
        share = self.batch_size // layout.dp
        if layout.pp > 1:  # a pipeline idles for (pp - 1) / passes of its time, so it wants many passes
            largest = min(largest, max(1, share // (2 * layout.pp)))
        multiple = layout.pp if layout.interleave > 1 else 1
        return [size for size in reversed(divisors(share // multiple)) if size <= largest]


def _input_cuts(model: ModelConfig, ranks: int) -> list[int]:
    """Return where each tensor rank's inputs begin, in attention's output layer and in the MLP's."""
    heads = [share.start * model.head_width for share in split_among(model, "heads", ranks)]
    return heads + [share.start for share in split_among(model, "mlp", ranks)]


def divisors(number: int) -> list[int]:
    small = [factor for factor in range(1, math.isqrt(number) + 1) if number % factor == 0]
    return sorted({*small, *(number // factor for factor in small)})


def _near(wanted: int, choices: Iterable[int]) -> list[int]:
    """Keep the search small: the closest choices, and the small powers of two."""
    ordered = sorted(choices, key=lambda choice: abs(choice - wanted))
    return sorted({*ordered[:8], *{1, 2, 4, 8}.intersection(ordered)})
