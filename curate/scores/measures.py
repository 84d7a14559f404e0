"""The values behind the published rules, and the confidence in a language, as columns."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields

from webtext.curate.document import Document
from webtext.curate.filters import c4, fineweb, gopher, gopher_repetition
from webtext.curate.filters.language import confidence
from webtext.curate.scores.base import Scorer, Scores

Measures = Iterable[tuple[str, float]]  # by the setting that limits each


@dataclass
class RuleMeasures(Scorer):
    section: str
    short_line_length: int = 0  # FineWeb's one setting that is no limit

    def __post_init__(self) -> None:
        self.columns = tuple(dict.fromkeys(map(self._column, _SECTIONS[self.section][0])))

    def score(self, documents: list[Document]) -> Iterable[Scores]:
        for document in documents:
            found = {self._column(name): value for name, value in _SECTIONS[self.section][1](self, document)}
            yield [found.get(column) for column in self.columns]

    def _column(self, setting: str) -> str:
        return f"{self.section}_{setting.removeprefix('min_').removeprefix('max_')}"


def _limits(settings: type) -> list[str]:
    return [field.name for field in fields(settings) if field.name.startswith(("min_", "max_"))]


_SECTIONS: dict[str, tuple[list[str], Callable[[RuleMeasures, Document], Measures]]] = {
    "language": (["confidence"], lambda _, document: [("confidence", confidence(document.text))]),
    "gopher": (_limits(gopher.Gopher.Settings), lambda _, document: gopher.measures(document)),
    "gopher_repetition": (
        _limits(gopher_repetition.GopherRepetition.Settings),
        lambda _, document: gopher_repetition.measures(document),
    ),
    "c4": (["min_sentences", "finished_lines"], lambda _, document: c4.measures(document)),
    "fineweb": (
        _limits(fineweb.FineWeb.Settings),
        lambda own, document: fineweb.measures(document, own.short_line_length),
    ),
}
