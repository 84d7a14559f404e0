"""What a scorer is, and what its limits drop."""

import math
from collections.abc import Iterable, Mapping, Sequence

from webtext.curate.document import Document
from webtext.curate.filters.base import UserFiles
from webtext.curate.filters.rules import beyond, low_quality
from webtext.curate.records import Drop
from webtext.curate.settings import ScoreSettings

Scores = Sequence[float | None]  # of one document, in the order of the scorer's columns


def first_failure(limits: Mapping[str, ScoreSettings], scores: Mapping[str, float | None]) -> Drop | None:
    """A document without a score fails any limit, as it does in SQL."""
    for name, settings in limits.items():
        score = scores.get(name)
        for end, limit in (("min", settings.min), ("max", settings.max)):
            if limit is not None and (score is None or (score < limit if end == "min" else score > limit)):
                return low_quality(f"score.{name}.{end}", "no score" if score is None else beyond(score, limit))
    return None


class Scorer:
    """Its results are cached under its repr and its files, so neither holds a threshold."""

    columns: tuple[str, ...]

    def prepare(self, files: UserFiles) -> dict[str, bytes]:
        """Return what `setup` needs. This runs once, on the machine that has the user's files."""
        return {}

    def setup(self, files: Mapping[str, str]) -> None:
        """Get ready, once in each worker. `files` has the local path of each, until this returns."""

    def score(self, documents: list[Document]) -> Iterable[Scores]:
        raise NotImplementedError


def rounded(score: float | None) -> float | None:
    """The last digits differ between processors. JSON has no infinity."""
    return round(float(score), 6) if score is not None and math.isfinite(score) else None
