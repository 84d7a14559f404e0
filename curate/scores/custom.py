"""A user's function or Filter as a scorer."""

import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from webtext.core.errors import WebtextError
from webtext.curate.document import Document
from webtext.curate.filters.base import UserFiles
from webtext.curate.filters.custom import CustomFilter
from webtext.curate.scores.base import Scorer, Scores


@dataclass
class CustomScorer(Scorer):
    columns: tuple[str, ...]
    filter: CustomFilter = field(repr=False)
    recorded: tuple[str, dict[str, Any]] | None = None  # its name, version and settings, once prepared

    def prepare(self, files: UserFiles) -> dict[str, bytes]:
        found = self.filter.prepare(files)
        self.recorded, self._names = (self.filter.name, self.filter.recorded), list(found)
        return {str(number): data for number, data in enumerate(found.values())}

    def setup(self, files: Mapping[str, str]) -> None:
        self.filter.setup({name: Path(files[str(number)]).read_bytes() for number, name in enumerate(self._names)})

    def score(self, documents: list[Document]) -> Iterable[Scores]:
        results: list[Any] = list(self.filter.apply_batch(documents))
        if len(results) != len(documents):
            raise WebtextError(f"The scorer {self.filter.name} gave {len(results)} scores for {len(documents)} texts.")
        for result in results:
            score = result.metadata.get(self.columns[0], result) if isinstance(result, Document) else result
            if not isinstance(score, numbers.Real | None):
                raise WebtextError(
                    f"The scorer {self.filter.name} returned {score!r:.60}. It must return a number, None, "
                    f'or the document with a number under "{self.columns[0]}" in its metadata.'
                )
            yield [None if score is None else float(score)]
