"""Trying every way to split a run over some GPUs."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from webtext.train.model.families import count_parameters
from webtext.train.parallel.layout import Constraints, divisors
from webtext.train.plan.estimate import Estimate
from webtext.train.plan.gpus import Gpu
from webtext.train.settings import Layout, PretrainSettings, Settings, TrainConfig

SIZES = ("tp", "pp", "dp", "ep")
_LONGEST_PIPELINE = 1024  # that is ever suggested
_LEAST_BYTES = 12  # of model state for each parameter, with Muon in fp32
_RECOMPUTE = ("none", "selective", "full")  # each is slower than the one before, and needs less memory


@dataclass(frozen=True)
class Search:
    settings: Settings
    pinned: frozenset[str]  # the fields of the layout and of training that stay as they are in `settings`
    gpu: Gpu

    @classmethod
    def of(cls, settings: Settings, given: PretrainSettings, gpu: Gpu) -> "Search":
        """Pin what the user gave."""
        return cls(settings, frozenset({*given.parallel.values, *given.train.values}), gpu)

    def plans(self, gpus: int, count: int = 1) -> list[Estimate]:
        """Return the fastest plans that fit, one for each tp x pp x dp. If none fits, return the nearest.

        As in `pretrain`, a size that is given makes the others 1, and dp takes the rest. They are searched only if
        that leads to no plan that fits.
        """
        layouts = list(self._layouts(gpus))
        if self.pinned.intersection(SIZES):
            unset = [size for size in ("tp", "pp", "ep") if size not in self.pinned]
            plain = self._best([each for each in layouts if all(getattr(each, size) == 1 for size in unset)], count)
            if plain and plain[0].fits:
                return plain
        return self._best(layouts, count)

    def fewest_gpus(self, more_than: int) -> Estimate | None:
        """Return the best plan on the next number of GPUs that is enough, if any is."""
        enough = (count for count in self.gpu_counts() if count > more_than and self.is_enough(count))
        return next((self.plans(count)[0] for count in enough), None)

    def is_enough(self, gpus: int) -> bool:
        if count_parameters(self.settings.model) * _LEAST_BYTES / gpus > self.gpu.usable_bytes:  # a quick first test
            return False
        return any(self.leanest(layout).fits for layout in self._layouts(gpus))

    def gpu_counts(self) -> list[int]:
        """List the numbers of GPUs, in one node or in whole nodes, that may have a layout."""
        model, node = self.settings.model, self.gpu.per_node
        tensor = self._choices("tp", range(1, min(node, model.heads) + 1))
        pipeline = self._choices("pp", range(1, min(model.layers, _LONGEST_PIPELINE) + 1))
        data = self._choices("dp", divisors(self.settings.train.batch_size))
        counts = {tp * pp * dp for tp, pp, dp in itertools.product(tensor, pipeline, data)}
        return [count for count in sorted(counts) if count <= node or count % node == 0 or len(counts) == 1]

    def _layouts(self, gpus: int) -> Iterator[Layout]:
        """Yield the sizes that the trainer accepts, with and without sequence parallelism."""
        constraints = self.constraints(gpus)
        for tp in self._choices("tp", divisors(self.gpu.node_size(gpus))):
            for dp in self._choices("dp", divisors(math.gcd(gpus // tp, self.settings.train.batch_size))):
                pp, rest = divmod(gpus, tp * dp)
                if not rest and pp <= self.settings.model.layers and pp in self._choices("pp", [pp]):
                    for ep in self._choices("ep", divisors(math.gcd(dp, self.settings.model.experts or 1))):
                        sizes = dataclasses.replace(self.settings.parallel, tp=tp, pp=pp, dp=dp, ep=ep)
                        for sequence in self._choices("sequence", (False, True) if tp > 1 else (False,)):
                            if not constraints.problem(layout := dataclasses.replace(sizes, sequence=sequence)):
                                yield layout

    def _best(self, layouts: list[Layout], count: int) -> list[Estimate]:
        """Try the most promising first, and stop once no other can beat those in hand."""
        leanest = {layout: self.leanest(layout) for layout in layouts}
        options = [option for layout in layouts if leanest[layout].fits for option in self._options(layout)]
        best: dict[Layout, Estimate] = {}
        full = set()  # a larger micro-batch will not fit these either
        for bound, sizes, size in sorted(options, key=lambda option: option[0]):
            if sum(plan.time.total <= bound for plan in best.values()) >= count:
                break
            plans = [] if sizes in full else list(self._fitting(sizes, size))
            if plans:
                split = dataclasses.replace(sizes, sequence=False)
                best[split] = min([best.get(split, plans[0]), *plans], key=_seconds)
            else:
                full.add(sizes)
        return sorted(best.values(), key=_seconds)[:count] or sorted(leanest.values(), key=_bytes)[:1]

    def _options(self, sizes: Layout) -> Iterator[tuple[float, Layout, int]]:
        """Yield each micro-batch with a time that it cannot beat: the kernels of the largest, and its own bubble."""
        micro_batches = self._micro_batch_sizes(sizes)
        time = self._estimate(self._choices("recompute", _RECOMPUTE)[0], sizes, micro_batches[-1]).time
        bubble = time.bubble / micro_batches[-1] * sizes.interleave / self._interleaves(sizes)[0]
        return ((time.compute + time.tensor + time.experts + bubble * size, sizes, size) for size in micro_batches)

    def _fitting(self, sizes: Layout, size: int) -> Iterator[Estimate]:
        """Yield, for each ZeRO stage, the plans that fit with the least recomputation: at all, and interleaved."""
        counts = [count for count in self._interleaves(sizes) if count == 1 or self._can_interleave(sizes, size)]
        recomputes = self._choices("recompute", _RECOMPUTE)
        for zero in self._zero_stages(sizes):
            layouts = [dataclasses.replace(sizes, zero=zero, interleave=count) for count in counts]
            if not self._estimate(recomputes[-1], layouts[-1], size).fits:
                continue
            for recompute in recomputes:
                plans = (self._estimate(recompute, layout, size) for layout in layouts)
                if not (plan := next((plan for plan in plans if plan.fits), None)):
                    continue
                yield plan
                if plan.settings.parallel == layouts[0]:
                    if zero == 1 and recompute == recomputes[0]:
                        return  # the later stages send more, so they gain only where memory is short
                    break

    def leanest(self, sizes: Layout) -> Estimate:
        """Return the plan that needs the least memory."""
        size, recompute = self._micro_batch_sizes(sizes)[0], self._choices("recompute", _RECOMPUTE)[-1]
        layouts = (dataclasses.replace(sizes, zero=zero) for zero in self._zero_stages(sizes)[-3:])
        # With few replicas, the buffers of ZeRO-2 and -3 can outweigh what they save.
        return min((self._estimate(recompute, layout, size) for layout in layouts), key=_bytes)

    def _zero_stages(self, layout: Layout) -> Sequence[Any]:
        return self._choices("zero", (0, 1, 2, 3) if layout.dp > 1 else (0,))

    def _can_interleave(self, layout: Layout, size: int) -> bool:
        return self.settings.train.batch_size // (layout.dp * size) % layout.pp == 0

    def _interleaves(self, layout: Layout) -> Sequence[int]:
        """Prefer the fewest stages over one that share out a rank's layers evenly, as is assumed of the fitted runs."""
        layers, uneven = divmod(self.settings.model.layers, layout.pp)
        return self._choices("interleave", [1] if uneven or layout.pp == 1 else divisors(layers)[1::-1])

    def _micro_batch_sizes(self, layout: Layout) -> Sequence[int]:
        sizes = divisors(self.settings.train.batch_size // layout.dp)
        largest = 8 if self.gpu.is_cpu else 64  # by then a larger one gains nothing
        sizes = [size for size in sizes if layout.interleave == 1 or self._can_interleave(layout, size)]
        return self._choices("micro_batch_size", [size for size in sizes if size <= largest])

    def _choices(self, name: str, free: Sequence[Any]) -> Sequence[Any]:
        section = self.settings.parallel if hasattr(Layout, name) else self.settings.train
        return [getattr(section, name)] if name in self.pinned else free

    def constraints(self, gpus: int) -> Constraints:
        model, train = self.settings.model, self.settings.train
        size = self._choices("micro_batch_size", [None])[0]
        return Constraints(
            model,
            train.batch_size,
            train.sequence_length,
            size,
            launched=gpus,
            per_node=self.gpu.node_size(gpus),
            quantization_aware=train.quantization_aware,
        )

    def _estimate(self, recompute: str, layout: Layout, micro_batch_size: int) -> Estimate:
        train = _training(self.settings.train, micro_batch_size, recompute)
        return Estimate(Settings(self.settings.model, train, layout, self.settings.data), self.gpu)


def _seconds(plan: Estimate) -> float:
    return plan.time.total


def _bytes(plan: Estimate) -> float:
    return plan.memory.total


@functools.lru_cache(maxsize=256)
def _training(train: TrainConfig, micro_batch_size: int, recompute: Any) -> TrainConfig:
    return dataclasses.replace(train, micro_batch_size=micro_batch_size, recompute=recompute)
