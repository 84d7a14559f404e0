"""The values behind the published rules, and the confidence in a language, as columns."""

from collections.abc import Callable, Iterable
from dataclasses import fields

from webtext.curate.document import Document
from webtext.curate.filters import c4, fineweb, gopher, gopher_repetition
from webtext.curate.filters.language import confidence
from webtext.curate.scores.base import Scorer, Scores

Measures = Iterable[tuple[str, float]]  # by the setting that limits each


class RuleMeasures(Scorer):
    def __init__(self, section: str, short_line_length: int = 0) -> None:
        """`short_line_length` is FineWeb's one setting that is no limit."""
        super().__init__(tuple(dict.fromkeys(_column(section, setting) for setting in _SECTIONS[section][0])))
        self.name, self.short_line_length = section, short_line_length
        self.recorded = short_line_length

    def score(self, documents: list[Document]) -> Iterable[Scores]:
        for document in documents:
            values = {_column(self.name, setting): value for setting, value in _SECTIONS[self.name][1](self, document)}
            yield [values.get(column) for column in self.columns]


def _column(section: str, setting: str) -> str:
    return f"{section}_{setting.removeprefix('min_').removeprefix('max_')}"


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
        lambda scorer, document: fineweb.measures(document, scorer.short_line_length),
    ),
}
