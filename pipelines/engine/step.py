"""One step: plan its units, run those that the cache lacks, and put their results into the state.

A step can have millions of units. They are planned and collected in waves, so no worker holds them all.
"""

import dataclasses
import functools
import hashlib
import heapq
import itertools
import time
import typing
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, NamedTuple, TypeVar

import msgspec
import pyarrow as pa

from webtext.core.errors import WebtextError
from webtext.pipelines.engine.blobs import Blob
from webtext.pipelines.engine.exchange import Partition
from webtext.pipelines.engine.plans import Ranges
from webtext.pipelines.engine.state import FileList, State, Workspace
from webtext.pipelines.engine.status import Done, JobStatus, News, ProgressBoard, Timing
from webtext.pipelines.engine.units import Output, Result, Unit, batches, load_result, save_result
from webtext.pipelines.engine.versions import code_version

Value = TypeVar("Value")

_UNITS_PER_WAVE = 20_000


@dataclass
class Step(Generic[Value]):
    """Calls `function(output, *unit.arguments, *shared)` for each unit. Its type hints decode arguments and value."""

    name: str
    counted_in: str
    plan: Callable[[State], Iterable[Unit]]
    function: Callable[..., Value]
    shared: tuple[Any, ...] = ()
    exchanges: tuple[str, ...] = ()  # the tables that it reads by range. A plan of Ranges names them itself.
    writes: tuple[str, ...] = ()  # the tables that it replaces, even if with nothing
    finish: Callable[[State, list[Value]], None] | None = None  # is given the units' values
    # "checked" is for files that get published: they are hard links to their blobs, and a user can edit them.
    cache: Literal["on", "checked", "off"] = "on"
    reusable: Callable[[Result[Value]], bool] | None = None  # can ask for a finished unit to be done again
    minor: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.plan, Ranges) and not self.exchanges:
            self.exchanges = self.plan.tables


class _Task(NamedTuple):
    number: int  # of the unit in its step
    fingerprint: str
    unit: Unit


@dataclass(frozen=True)
class _Outcome(Generic[Value]):
    number: int
    fingerprint: str
    group: str
    was_run: bool
    result: Result[Value]


@dataclass(frozen=True)
class Bundle:
    """Units for one worker."""

    space: Workspace
    job: JobStatus
    started: float  # when its step did
    number: int  # in its step
    wave: int
    check_hashes: bool
    tasks: Blob


@dataclass(frozen=True)
class Finished:
    wave: int
    outcomes: Blob


@dataclass(frozen=True)
class Started:
    state: State
    timing: Timing


@dataclass(frozen=True)
class Collected:
    state: State
    counters: dict[str, int] = field(default_factory=dict)  # what to add to Beam's


class StepRunner:
    """It is made on the driver, and its methods run on workers."""

    def __init__(self, stage: str, step: Step[Any]) -> None:
        self._stage, self._step, self._module = stage, step, step.function.__module__
        self._version = code_version(self._module)
        self._folder = f"{self._module.rpartition('.')[2]}.{step.function.__name__.strip('_')}"
        self._key = hashlib.sha256(f"{self._version} {step.shared!r}".encode()).hexdigest()

    def plan(self, state: State) -> list[Bundle | Started]:
        step, started, space = self._step, time.time(), state.space
        self._check_worker(space, state.job)
        check_hashes, count, total = state.check_hashes or step.cache == "checked", 0, 0
        bundles: list[Bundle] = []
        for wave, units in enumerate(batches(step.plan(state), lambda _: 1, _UNITS_PER_WAVE)):
            tasks = [_Task(number, self._fingerprint(unit), unit) for number, unit in enumerate(units, count)]
            count, total = count + len(units), total + sum(unit.weight for unit in units)
            # Where there are many, the cached ones spread evenly by themselves.
            cached = self._cached(space) if 1 < count < _UNITS_PER_WAVE else set()
            for share in map(space.scratch.write_value, _deal(tasks, cached, state.bundles)):
                bundles.append(Bundle(space, state.job, started, len(bundles), wave, check_hashes, share))
        timing = Timing(self._stage, step.name, total, step.counted_in, step.minor, started, count)
        if count:
            state.job.post_news(News(state.log, timing))
        return [*bundles, Started(state, timing)]

    def run(self, bundle: Bundle) -> Finished:
        self._check_worker(bundle.space, bundle.job)
        tasks = bundle.space.scratch.read_value(bundle.tasks, list[_Task])
        cached = [self._look_up(bundle, task) for task in tasks]
        board = ProgressBoard.of(bundle.job, bundle.started)
        reused = sum(task.unit.weight for task, result in zip(tasks, cached, strict=True) if result)
        done, outcomes = Done(reused, is_working=not all(cached)), []
        for task, result in zip(tasks, cached, strict=True):
            made = result or self._run_unit(bundle, task, board, done)
            outcomes.append(_Outcome(task.number, task.fingerprint, task.unit.group, not result, made))
            done += Done(made=0 if result else task.unit.weight)
        board.set(bundle.number, done, post=True)
        return Finished(bundle.wave, bundle.space.scratch.write_value(outcomes))

    def collect(self, started: Started, finished: Sequence[Finished]) -> Collected:
        state, step, space = started.state, self._step, started.state.space
        lists: dict[str, list[FileList]] = {name: [] for name in step.writes}
        values, sums, drops = [], Counter[str](), list[Counter[str]]()
        for outcomes in self._waves(space, finished):
            files: dict[str, list[tuple[str, Blob]]] = defaultdict(list)
            for outcome in outcomes:
                for name, blobs in outcome.result.blobs.items():
                    files[name] += [(outcome.group, blob) for blob in blobs]
            for name, listed in files.items():
                lists.setdefault(name, []).append(space.write_list(listed))
            results = [outcome.result for outcome in outcomes]
            written = {blob for result in results for blob in result.all_blobs()}
            state.keep(written, (outcome.fingerprint for outcome in outcomes))
            if step.finish:
                values += [result.value for result in results]
            if counted := [Counter(result.drops) for result in results if result.drops is not None]:
                drops.append(sum(counted, Counter()))
            sums["units"] += len(outcomes)
            sums["run"] += sum(outcome.was_run for outcome in outcomes)
            sums["bytes"] += sum(blob.size for blob in written)
            sums["milliseconds"] += round(1000 * sum(result.seconds for result in results))
        if sums["units"] != started.timing.units:
            raise WebtextError(f'The runner lost units of the step "{step.name}". Run the same command to carry on.')

        state.tables |= {name: space.table_of(listed) for name, listed in lists.items()}
        timing = dataclasses.replace(
            started.timing,
            units_run=sums["run"],
            seconds=round(max(time.time() - started.timing.started, 0), 3),
            unit_seconds=sums["milliseconds"] / 1000,
            bytes_written=sums["bytes"],
        )
        if timing.units:
            state.log.append(timing)
        counters = {"units_run": timing.units_run, "units_reused": timing.units - timing.units_run}
        if drops:  # a record stays in its table when it is dropped, so only the increase is new
            before, state.drops = Counter(state.drops), dict(sum(drops, Counter()))
            counters |= {f"dropped_{why}": state.drops.get(why, 0) - before[why] for why in {*before, *state.drops}}
        if step.finish:
            step.finish(state, values)
        return Collected(state, counters)

    def _waves(self, space: Workspace, finished: Sequence[Finished]) -> Iterator[list[_Outcome[Any]]]:
        kind = list[_Outcome[self._types[1]]]  # type: ignore[name-defined]
        for _, bundles in itertools.groupby(sorted(finished, key=lambda each: each.wave), lambda each: each.wave):
            outcomes = (outcome for each in bundles for outcome in space.scratch.read_value(each.outcomes, kind))
            numbered = {outcome.number: outcome for outcome in outcomes}  # a runner may run a bundle twice
            yield [numbered[number] for number in sorted(numbered)]

    def _fingerprint(self, unit: Unit) -> str:
        return hashlib.sha256(f"{self._key} {unit.arguments!r}".encode()).hexdigest()

    def _cached(self, space: Workspace) -> set[str]:
        return {entry.location.name for entry in (space.results / self._folder).entries(recursive=True)}

    def _look_up(self, bundle: Bundle, task: _Task) -> Result[Any] | None:
        if self._step.cache == "off":
            return None
        file, kind = bundle.space.result_file(self._folder, task.fingerprint), Result[self._types[1]]  # type: ignore[name-defined]
        result = load_result(file, kind, bundle.space.store, bundle.check_hashes)
        return result if result and (self._step.reusable is None or self._step.reusable(result)) else None

    def _run_unit(self, bundle: Bundle, task: _Task, board: ProgressBoard, before: Done) -> Result[Any]:
        self._check_worker(bundle.space, bundle.job)
        made = 0
        if self._step.cache != "off":  # a download takes days, and goes on from where it was: it is always under way
            before += Done(under_way=frozenset([self._describe(task)]))
        board.set(bundle.number, before, post=True)

        def advance(amount: int) -> None:
            nonlocal made
            made = min(made + amount, task.unit.weight)
            board.set(bundle.number, before + Done(made=made))

        out, started = Output(bundle.space, bundle.job, advance), time.monotonic()
        value = self._step.function(out, *self._arguments(bundle.space, task.unit), *self._step.shared)
        result = Result(value, out.blobs, time.monotonic() - started, out.rests_on, out.drops)
        if self._step.cache != "off":
            save_result(bundle.space.result_file(self._folder, task.fingerprint), result)
        pa.default_memory_pool().release_unused()
        return result

    def _describe(self, task: _Task) -> str:
        about = f" (from {task.unit.about})" if task.unit.about else ""
        return f'unit {task.number + 1} of "{self._stage}: {self._step.name}"{about}'

    def _arguments(self, space: Workspace, unit: Unit) -> list[Any]:
        typed = map(msgspec.convert, unit.arguments, self._types[0])
        return [argument.with_files(space) if isinstance(argument, Partition) else argument for argument in typed]

    @functools.cached_property
    def _types(self) -> tuple[list[Any], Any]:
        _, *arguments, value = typing.get_type_hints(self._step.function).values()
        return arguments, value

    def _check_worker(self, space: Workspace, job: JobStatus) -> None:
        if not job.is_open():
            raise WebtextError(
                f"A worker cannot see {space.work}. Put --out or --work-dir on a shared disk or in a bucket."
            )
        if self._version != code_version(self._module):
            raise WebtextError(
                "A worker has other versions of webtext or its libraries than this machine. Install the same."
            )


def _deal(tasks: list[_Task], cached: set[str], most: int) -> list[list[_Task]]:
    """Give each chain, the heaviest first, to the bundle with the least work. A cached unit is no work."""
    chains: dict[object, list[_Task]] = {}
    for task in tasks:
        chains.setdefault(task.fingerprint if task.unit.chain is None else task.unit.chain, []).append(task)

    def work(chain: list[_Task]) -> int:
        return sum(task.unit.weight + 1 for task in chain if task.fingerprint not in cached)

    bundles: list[list[_Task]] = [[] for _ in range(min(most, len(chains)))]
    loads = [(0, 0, number) for number in range(len(bundles))]
    for chain in sorted(chains.values(), key=work, reverse=True):
        load, count, number = loads[0]
        bundles[number] += chain
        heapq.heapreplace(loads, (load + work(chain), count + 1, number))
    return bundles
