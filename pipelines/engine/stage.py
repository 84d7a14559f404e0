"""A stage is a named PTransform over the one State of a run, and a list of steps.

Each step is `Plan | Spread | Run | Gather | Collect`, and the state passes through as one more element. So the graph
is linear, which Dask needs: there a second sink or a tagged output fails without an error.
"""

import functools
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self, TypeVar, cast

import apache_beam as beam
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.runners.portability.portable_runner import PortableRunner

from webtext.pipelines.engine.exchange import merge, merge_units
from webtext.pipelines.engine.failures import reporting
from webtext.pipelines.engine.processes import call_in_own_process
from webtext.pipelines.engine.state import State
from webtext.pipelines.engine.step import Bundle, Finished, Started, Step, StepRunner

Update = Callable[[State], None]  # a small step that runs on one worker
_T = TypeVar("_T")


class Stage(beam.PTransform[Any, Any]):
    name: str  # in progress lines and counters
    merges_files = True
    _condition: Callable[[State], bool] | None = None

    def named(self, label: str) -> Self:
        """Beam needs another label for a stage that stands twice in one graph."""
        self.label = label
        return self

    def only_if(self, condition: Callable[[State], bool]) -> Self:
        self._condition = condition
        return self

    def steps(self) -> Iterable[Step[Any] | Update]:
        raise NotImplementedError

    @staticmethod
    def is_needed(state: State) -> bool:
        return True

    def next_round(self, is_first: bool) -> "Stage":
        """A Beam graph cannot loop. If this stage halts its job, each round is a job until one no longer halts."""
        raise NotImplementedError

    def expand(self, state: beam.PCollection[Any]) -> beam.PCollection[Any]:
        is_due = functools.partial(_is_due, self.is_needed, self._condition)
        for step in self.steps():
            if not isinstance(step, Step):
                label = getattr(step, "func", step).__name__.strip("_").replace("_", " ")
                state |= label >> beam.ParDo(_Untyped(functools.partial(_update, is_due, step)))
                continue
            if (tables := step.exchanges) and self.merges_files:
                state |= f"merge for {step.name}" >> _RunStep(StepRunner(self.name, merging(tables)), is_due)
            state |= step.name >> _RunStep(StepRunner(self.name, step), is_due)
        return state


def merging(tables: Sequence[str]) -> Step[None]:
    return Step("merge files", "rows", functools.partial(merge_units, tables=tables), merge, minor=True)


class _RunStep(beam.PTransform[Any, Any]):
    def __init__(self, runner: StepRunner, is_needed: Callable[[State], bool]) -> None:
        super().__init__()
        self._runner, self._is_needed = runner, is_needed

    def expand(self, state: beam.PCollection[Any]) -> beam.PCollection[Any]:
        # A cluster spreads the elements of a Reshuffle evenly. The local runner does so with keys, at half the cost.
        by_key = isinstance(state.pipeline.runner, FnApiRunner)
        if isinstance(state.pipeline.runner, PortableRunner):
            run = functools.partial(call_in_own_process, _run_bundle, self._runner)
        else:
            run = functools.partial(_run_bundle, self._runner)
        return (
            state
            | "Plan" >> beam.ParDo(_Untyped(functools.partial(_plan, self._is_needed, self._runner)))
            | "Spread" >> (beam.GroupByKey() if by_key else beam.Reshuffle())
            | "Run" >> beam.ParDo(_Untyped(functools.partial(_run, run, by_key)))
            | "Gather" >> beam.GroupByKey()
            | "Collect" >> beam.ParDo(_Untyped(functools.partial(_collect, self._runner)))
        )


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


def _copy(element: _T) -> _T:
    """A DoFn must not change its input. This is far faster than copy.deepcopy."""
    return cast(_T, pickle.loads(pickle.dumps(element)))


def _is_due(is_needed: Callable[[State], bool], condition: Callable[[State], bool] | None, state: State) -> bool:
    return not state.halted_by and is_needed(state) and (condition is None or condition(state))


def _update(is_needed: Callable[[State], bool], update: Update, state: State) -> Iterator[State]:
    with reporting(state.job):
        if is_needed(state):
            update(state := _copy(state))
    yield state


def _plan(is_needed: Callable[[State], bool], runner: StepRunner, state: State) -> Iterable[tuple[int, Any]]:
    """The bundles come first, since the local runner deals keys to its workers in turn."""
    with reporting(state.job):
        return enumerate(runner.plan(_copy(state)) if is_needed(state) else [state])


def _run(run: Callable[[Bundle], Finished], is_grouped: bool, keyed: tuple[int, Any]) -> Iterator[tuple[int, Any]]:
    for element in keyed[1] if is_grouped else keyed[1:]:
        yield 0, run(element) if isinstance(element, Bundle) else element


def _run_bundle(runner: StepRunner, bundle: Bundle) -> Finished:
    with reporting(bundle.job):
        return runner.run(bundle)


def _collect(runner: StepRunner, group: tuple[int, Iterable[State | Started | Finished]]) -> Iterator[State]:
    elements = list(group[1])
    started = next(element for element in elements if not isinstance(element, Finished))
    if isinstance(started, State):  # the step was not due
        yield started
        return
    with reporting(started.state.job):
        state = runner.collect(_copy(started), [each for each in elements if isinstance(each, Finished)])
    yield state
