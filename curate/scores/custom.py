"""A user's function or Filter as a scorer."""

import copy
import numbers
from collections.abc import Iterable, Mapping
from typing import Any

from webtext.core.errors import WebtextError
from webtext.curate.document import Document
from webtext.curate.filters.base import UserFiles
from webtext.curate.filters.custom import CustomFilter
from webtext.curate.scores.base import Scorer, Scores


class CustomScorer(Scorer):
    def __init__(self, name: str, custom: CustomFilter) -> None:
        super().__init__((name,))
        self.filter = custom

    def prepare(self, files: UserFiles) -> dict[str, bytes]:
        prepared = self.filter.prepare(files)
        self.recorded = self.filter.name, self.filter.recorded
        return prepared

    def setup(self, files: Mapping[str, bytes]) -> None:
        self.filter = copy.copy(self.filter)
        self.filter.setup(files)

    def score(self, documents: list[Document]) -> Iterable[Scores]:
        results: list[Any] = list(self.filter.apply_batch(documents))
        if len(results) != len(documents):
            raise WebtextError(f"The scorer {self.filter.name} gave {len(results)} scores for {len(documents)} texts.")
        for result in results:
            score = result.metadata.get(self.name, result) if isinstance(result, Document) else result
            if not isinstance(score, numbers.Real | None):
                raise WebtextError(
                    f"The scorer {self.filter.name} returned {score!r:.60}. It must return a number, None, "
                    f'or the document with a number under "{self.name}" in its metadata.'
                )
            yield [None if score is None else float(score)]
