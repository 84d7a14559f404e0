"""What a scorer is, and what its limits drop."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from webtext.curate.document import Document
from webtext.curate.filters.base import Filter
from webtext.curate.filters.rules import beyond, low_quality
from webtext.curate.records import Drop
from webtext.curate.settings import ScoreSettings

BATCH = 256  # documents
Scores = Sequence[float | None]  # of one document, in the order of the scorer's columns


def first_failure(limits: Mapping[str, ScoreSettings], scores: Mapping[str, float | None]) -> Drop | None:
    """A document without a score fails any limit, as it does in SQL, unless the settings keep it."""
    for name, settings in limits.items():
        score = scores.get(name)
        if score is None and settings.keep_unscored:
            continue
        for end, limit in (("min", settings.min), ("max", settings.max)):
            if limit is not None and (score is None or (score < limit if end == "min" else score > limit)):
                return low_quality(f"score.{name}.{end}", "no score" if score is None else beyond(score, limit))
    return None


class Scorer(Filter):
    """A filter that drops nothing, and adds to the scores. It knows no limit, so a new limit reuses its work."""

    needs_origin = False
    recorded: object = None  # what the manifest's hash of it covers besides its files

    @dataclass(frozen=True)
    class Settings:
        columns: tuple[str, ...]
        label: str = ""

    def __init__(self, columns: tuple[str, ...], model: str = "", label: str = "") -> None:
        """`model` says where its files are, which makes no difference to the scores."""
        super().__init__(self.Settings(columns, label))
        self.name, self.columns, self.model = columns[0], columns, model

    def score(self, documents: list[Document]) -> Iterable[Scores]:
        raise NotImplementedError

    def apply_batch(self, documents: list[Document]) -> Iterator[Document]:
        for document, scores in zip(documents, self.score(documents), strict=True):
            yield replace(
                document, scores=document.scores | dict(zip(self.columns, map(_rounded, scores), strict=True))
            )


def _rounded(score: float | None) -> float | None:
    """The last digits differ between processors. JSON has no infinity."""
    return round(float(score), 6) if score is not None and math.isfinite(score) else None
