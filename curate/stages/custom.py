"""The user's own corpus stages. They are found, set up and sent to the workers as the user's filters are."""

from collections.abc import Iterable
from typing import Any, cast

from webtext.core.errors import require
from webtext.curate.document import Document
from webtext.curate.filters.base import Filter, Verdict
from webtext.curate.filters.custom import CustomFilter, name_of
from webtext.curate.stages.base import CorpusStage, Member, Members


class CustomStage(CustomFilter, CorpusStage):
    setting, noun = "filter.stages", "stage"

    def emit(self, document: Document) -> Iterable[tuple[Any, Any]]:
        with self.reporting(f"failed to emit a key and a value for {name_of(document)}"):
            return [(key, value) for key, value in self._stage.emit(document)]

    def decide(self, key: Any, members: Members) -> Iterable[tuple[Member, Any]]:
        with self.reporting(f"failed to give a member and a decision for the key {key!r:.60}"):
            for member, decision in self._stage.decide(key, members):
                yield Member(*member), decision

    def emit_again(self, decisions: list[Any]) -> Iterable[tuple[Any, Any]]:
        with self.reporting(f"failed to emit a key and a value for the decisions {decisions!r:.60}"):
            return [(key, value) for key, value in self._stage.emit_again(decisions)]

    def apply_decisions(self, document: Document, decisions: list[Any]) -> Verdict:
        with self.reporting(f"failed on {name_of(document)}"):
            return self._stage.apply_decisions(document, decisions)

    @property
    def has_second_round(self) -> bool:
        return self._has_second_round

    @property
    def _stage(self) -> CorpusStage:
        return cast(CorpusStage, self.loaded)

    def _take_after(self, loaded: Filter) -> None:
        require(isinstance(loaded, CorpusStage), f"{self.setting}: {self.name} is no webtext.CorpusStage.")
        assert isinstance(loaded, CorpusStage)
        self.fewest_members, self._has_second_round = loaded.fewest_members, loaded.has_second_round
