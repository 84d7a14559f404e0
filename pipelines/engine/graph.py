"""A stage as a PTransform.

A step is `Plan | Spread | Run | Gather | Collect`, and the state passes through as one more element. So the graph is
linear, which Dask needs: there a second sink or a tagged output fails without an error.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import apache_beam as beam
from apache_beam.metrics import Metrics
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.runners.portability.portable_runner import PortableRunner

from webtext.pipelines.engine import calls
from webtext.pipelines.engine.processes import MACHINE_POOL, ProcessPool
from webtext.pipelines.engine.stage import Stage, Update, merging
from webtext.pipelines.engine.step import Bundle, Collected, Step, StepRunner

_Call = Callable[..., Any]


def count_shuffles(stage: Stage, is_small: bool) -> int:
    """Of its RunStage."""
    return 2 * sum(_is_spread(step, on_one_worker=is_small) for _, step in _labelled_steps(stage, is_small))


def _labelled_steps(stage: Stage, is_small: bool) -> Iterator[tuple[str, Step[Any] | Update]]:
    for step in stage.steps():
        if not isinstance(step, Step):
            yield getattr(step, "func", step).__name__.strip("_").replace("_", " "), step
            continue
        if step.exchanges and not is_small:
            yield f"merge for {step.name}", merging(step.exchanges)
        yield step.name, step


def _is_spread(step: Step[Any] | Update, on_one_worker: bool) -> bool:
    return isinstance(step, Step) and not (on_one_worker and step.minor)


class RunStage(beam.PTransform[Any, Any]):
    """`pool` does the work, if it is not to be done in Beam's own threads.

    Each shuffle costs more than a minor step of a small run does. So there, one worker does such a step alone, and no
    files are merged. With `on_one_worker`, a large run's minor steps and merges take no shuffle either.
    """

    def __init__(
        self, stage: Stage, is_small: bool = False, pool: ProcessPool | None = None, on_one_worker: bool = False
    ) -> None:
        super().__init__(stage.label)
        self._stage, self._is_small, self._pool = stage, is_small, pool
        self._on_one_worker = is_small or on_one_worker

    def expand(self, state: beam.PCollection[Any]) -> beam.PCollection[Any]:
        if isinstance(state.pipeline.runner, PortableRunner):
            self._pool = MACHINE_POOL
        for label, step in _labelled_steps(self._stage, self._is_small):
            state |= label >> self._step(step)
        return state

    def _step(self, step: Step[Any] | Update) -> beam.PTransform[Any, Any]:
        is_due = self._stage.due_test()
        if not isinstance(step, Step):
            return self._ending(calls.update, is_due, step)
        runner = StepRunner(self._stage.name, step)
        if not _is_spread(step, self._on_one_worker):
            return self._ending(calls.whole_step, is_due, runner)
        plan, run = self._on_worker(calls.plan, is_due, runner), self._on_worker(calls.run, runner)
        return _SpreadStep(self._stage.name, plan, run, self._on_worker(calls.collect, runner))

    def _ending(self, *call: Any) -> beam.PTransform[Any, Any]:
        return _flat_map(_pass_on, self._stage.name, self._on_worker(*call))

    def _on_worker(self, function: _Call, *arguments: Any) -> _Call:
        return partial(self._pool.call, function, *arguments) if self._pool else partial(function, *arguments)


class _SpreadStep(beam.PTransform[Any, Any]):
    def __init__(self, stage: str, plan: _Call, run: _Call, collect: _Call) -> None:
        super().__init__()
        self._stage, self._plan, self._run, self._collect = stage, plan, run, collect

    def expand(self, state: beam.PCollection[Any]) -> beam.PCollection[Any]:
        # A cluster spreads the elements of a Reshuffle evenly. The local runner does so with keys, at half the cost.
        by_key = isinstance(state.pipeline.runner, FnApiRunner)
        return (
            state
            | "Plan" >> _flat_map(_numbered, self._plan)
            | "Spread" >> (beam.GroupByKey() if by_key else beam.Reshuffle())
            | "Run" >> _flat_map(_run_bundles, self._run, by_key)
            | "Gather" >> beam.GroupByKey()
            | "Collect" >> _flat_map(_collected, self._stage, self._collect)
        )


def _numbered(plan: _Call, state: Any) -> Iterable[Any]:
    """The bundles come first, since the local runner deals keys to its workers in turn."""
    return enumerate(plan(state))


def _run_bundles(run: _Call, is_grouped: bool, keyed: tuple[int, Any]) -> Iterator[Any]:
    for element in keyed[1] if is_grouped else keyed[1:]:
        yield 0, run(element) if isinstance(element, Bundle) else element


def _collected(stage: str, collect: _Call, group: tuple[int, Iterable[Any]]) -> Iterator[Any]:
    return _pass_on(stage, collect, list(group[1]))


def _pass_on(stage: str, end: Callable[[Any], Collected], element: Any) -> Iterator[Any]:
    collected = end(element)
    for name, amount in collected.counters.items():
        if amount:
            Metrics.counter(f"webtext.{stage}", name).inc(amount)
    yield collected.state


def _flat_map(function: Callable[..., Iterable[Any]], *arguments: Any) -> beam.PTransform[Any, Any]:
    return beam.ParDo(_Untyped(partial(function, *arguments)))


class _Untyped(beam.DoFn):
    """Unlike FlatMap, it has Beam infer no types, which for a graph of this length takes seconds."""

    def __init__(self, function: Callable[[Any], Iterable[Any]]) -> None:
        self._function = function

    def process(self, element: Any) -> Iterable[Any]:
        return self._function(element)

    def __dir__(self) -> list[str]:
        """Beam looks for state and timers in the signature of every method that it finds, eight times over."""
        return ["process"]

    def _inspect_process(self) -> tuple[list[str], list[Any]]:
        """Beam takes a method's arguments and defaults from here, in place of reading its signature each time."""
        return ["element"], []

    def _inspect_setup(self) -> tuple[list[str], list[Any]]:
        return [], []

    _inspect_process_batch = _inspect_process
    _inspect_start_bundle = _inspect_finish_bundle = _inspect_teardown = _inspect_setup
