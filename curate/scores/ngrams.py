"""Our own classifier, and fastText's, as scorers."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from webtext.core.errors import require, suggestion
from webtext.curate.classifier.model import Classifier
from webtext.curate.document import Document
from webtext.curate.filters.base import UserFiles
from webtext.curate.model_files import load_fasttext
from webtext.curate.scores.base import Scorer, Scores

_PREFIX = "__label__"


class OurClassifier(Scorer):
    def prepare(self, files: UserFiles) -> dict[str, bytes]:
        Classifier.from_bytes(model := files.read(f"score.{self.name}.model", self.model), self.model)
        return {"model": model}

    def setup(self, files: Mapping[str, bytes]) -> None:
        self._classifier = Classifier.from_bytes(files["model"], f"score.{self.name}.model")

    def score(self, documents: list[Document]) -> Iterable[Scores]:
        return ([score] for score in self._classifier.scores([document.text for document in documents]))


class FastText(Scorer):
    def prepare(self, files: UserFiles) -> dict[str, bytes]:
        model = {"model": files.read(f"score.{self.name}.model", self.model)}
        labels = [label.removeprefix(_PREFIX) for label in self._load(model).get_labels()]
        choose_label(self.name, self.settings.label.removeprefix(_PREFIX), labels)
        return model

    def setup(self, files: Mapping[str, bytes]) -> None:
        self._model = self._load(files)

    def score(self, documents: list[Document]) -> Iterable[Scores]:
        wanted = self.settings.label.removeprefix(_PREFIX)
        lines = [" ".join(document.text.split()) for document in documents]
        for labels, chances in zip(*self._model.predict(lines, k=-1), strict=True):
            by_label = {label.removeprefix(_PREFIX): chance for label, chance in zip(labels, chances, strict=True)}
            yield [min(float(by_label.get(wanted, 0)), 1.0)]  # fastText adds 0.00001, and leaves out the least likely

    def _load(self, files: Mapping[str, bytes]) -> Any:
        return load_fasttext(files["model"], f"score.{self.name}.model", self.model)


def choose_label(name: str, label: str, labels: Sequence[str]) -> int:
    known = ", ".join(labels[:20]) + (" and more" if len(labels) > 20 else "")
    remedy = suggestion(label, labels)
    require(label in labels, f"score.{name}.label must name the label whose probability is the score: {known}.{remedy}")
    return labels.index(label)
