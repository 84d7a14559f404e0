"""What a worker is asked to do for a stage. It needs no Beam for that, which would take a second to import."""

import pickle
from collections.abc import Callable
from typing import Any

from webtext.pipelines.engine.failures import reporting
from webtext.pipelines.engine.stage import Update
from webtext.pipelines.engine.state import State
from webtext.pipelines.engine.step import Bundle, Collected, Finished, Started, StepRunner

IsDue = Callable[[State], bool]


def update(is_due: IsDue, change: Update, state: State) -> Collected:
    with reporting(state.job):
        if is_due(state):
            change(state := _copy(state))
        return Collected(state)


def plan(is_due: IsDue, runner: StepRunner, state: State) -> list[Any]:
    """Return the bundles and a Started, or else the state alone."""
    with reporting(state.job):
        return runner.plan(_copy(state)) if is_due(state) else [state]


def run(runner: StepRunner, bundle: Bundle) -> Finished:
    with reporting(bundle.job):
        return runner.run(bundle)


def collect(runner: StepRunner, elements: list[State | Started | Finished]) -> Collected:
    [started, *_] = (element for element in elements if not isinstance(element, Finished))
    if isinstance(started, State):  # the step was not due
        return Collected(started)
    with reporting(started.state.job):
        finished = [element for element in elements if isinstance(element, Finished)]
        return runner.collect(Started(_copy(started.state), started.timing), finished)


def whole_step(is_due: IsDue, runner: StepRunner, state: State) -> Collected:
    *bundles, started = plan(is_due, runner, state)
    return collect(runner, [started, *(run(runner, bundle) for bundle in bundles)])


def _copy(state: State) -> State:
    """A DoFn must not change its input. This is far faster than copy.deepcopy."""
    copied: State = pickle.loads(pickle.dumps(state))
    return copied
