"""A stage is a list of steps over the one State of a run. graph.py makes a PTransform of it."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

from webtext.pipelines.engine.exchange import merge, merge_units
from webtext.pipelines.engine.state import State
from webtext.pipelines.engine.step import Step

Update = Callable[[State], None]  # a small step that runs on one worker
Steps = Iterable[Step[Any] | Update]


class Stage:
    name: str  # in progress lines and counters
    _label = ""
    _condition: Callable[[State], bool] | None = None

    @property
    def label(self) -> str:
        return self._label or type(self).__name__

    def named(self, label: str) -> Self:
        """Beam needs another label for a stage that stands twice in one graph."""
        self._label = label
        return self

    def only_if(self, condition: Callable[[State], bool]) -> Self:
        self._condition = condition
        return self

    def steps(self) -> Steps:
        raise NotImplementedError

    @staticmethod
    def is_needed(state: State) -> bool:
        return True

    def due_test(self) -> Callable[[State], bool]:
        """Return a test of whether its next step should run. That travels to the workers without the stage."""
        return functools.partial(_is_due, self.is_needed, self._condition)

    def next_round(self, is_first: bool) -> "Stage":
        """A Beam graph cannot loop. If this stage halts its job, each round is a job until one no longer halts."""
        raise NotImplementedError


def merging(tables: Sequence[str]) -> Step[None]:
    return Step("merge files", "rows", functools.partial(merge_units, tables=tables), merge, minor=True)


def _is_due(is_needed: Callable[[State], bool], condition: Callable[[State], bool] | None, state: State) -> bool:
    return not state.halted_by and is_needed(state) and (condition is None or condition(state))
