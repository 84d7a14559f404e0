"""Our own classifier, and fastText's, as scorers."""

import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from webtext.core.errors import UsageError, require, suggestion
from webtext.curate.classifier.model import Classifier
from webtext.curate.document import Document
from webtext.curate.filters.base import UserFiles
from webtext.curate.scores.base import Scorer, Scores

FASTTEXT_MAGIC = (793712314).to_bytes(4, "little")
_PREFIX = "__label__"


@dataclass
class OurClassifier(Scorer):
    columns: tuple[str, ...]
    path: str = field(repr=False)

    def prepare(self, files: UserFiles) -> dict[str, bytes]:
        Classifier.from_bytes(model := files.read(f"score.{self.columns[0]}.model", self.path), self.path)
        return {"model": model}

    def setup(self, files: Mapping[str, str]) -> None:
        self._classifier = Classifier.from_bytes(Path(files["model"]).read_bytes(), self.path)

    def score(self, documents: list[Document]) -> Iterable[Scores]:
        return ([self._classifier.score(document.text)] for document in documents)


@dataclass
class FastText(Scorer):
    columns: tuple[str, ...]
    path: str = field(repr=False)
    label: str

    def prepare(self, files: UserFiles) -> dict[str, bytes]:
        model = files.read(f"score.{self.columns[0]}.model", self.path)
        with tempfile.NamedTemporaryFile() as copy:
            Path(copy.name).write_bytes(model)
            labels = [label.removeprefix(_PREFIX) for label in self._load(copy.name).get_labels()]
        choose_label(self.columns[0], self.label.removeprefix(_PREFIX), labels)
        return {"model": model}

    def setup(self, files: Mapping[str, str]) -> None:
        self._model = self._load(files["model"])

    def score(self, documents: list[Document]) -> Iterable[Scores]:
        wanted, lines = self.label.removeprefix(_PREFIX), [" ".join(document.text.split()) for document in documents]
        for labels, chances in zip(*self._model.predict(lines, k=-1), strict=True):
            own = [
                float(chance)
                for label, chance in zip(labels, chances, strict=True)
                if label.removeprefix(_PREFIX) == wanted
            ]
            yield [min(sum(own), 1.0)]  # fastText adds 0.00001 to each, and leaves out the least likely

    def _load(self, path: str) -> Any:
        import fasttext

        try:
            return fasttext.load_model(path)
        except (ValueError, MemoryError) as error:
            raise UsageError(f"score.{self.columns[0]}.model: {self.path} is a damaged fastText model.") from error


def choose_label(name: str, label: str, labels: Sequence[str]) -> int:
    known = ", ".join(labels[:20]) + " and more" * (len(labels) > 20)
    remedy = suggestion(label, labels)
    require(label in labels, f"score.{name}.label must name the label whose probability is the score: {known}.{remedy}")
    return labels.index(label)
