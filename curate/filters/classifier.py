"""Keeps a document by the score that the classifier gives it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from webtext.core.errors import require
from webtext.core.settings import PATH
from webtext.curate.classifier.model import Classifier
from webtext.curate.document import Document
from webtext.curate.filters.base import Filter, UserFiles, Verdict
from webtext.curate.filters.rules import beyond, low_quality
from webtext.curate.records import hash_key


class QualityClassifier(Filter):
    needs_origin = False

    @dataclass(frozen=True)
    class Settings:
        model: str = field(default="", metadata=PATH)
        """A file from `webtext classifier`. Setting it turns the filter on."""
        keep: Literal["threshold", "pareto"] = "threshold"
        """`threshold` keeps all documents from a score upward. `pareto` keeps documents at random, and those with
        higher scores more often, as GPT-3 did."""
        threshold: float = 0.5
        """The lowest score that stays, from 0 to 1."""
        shape: float = 3.0
        """With `pareto`, a document with score s stays with the chance `(2 - s) ** -shape`. By default that is 12.5%
        at 0, 30% at 0.5 and 100% at 1."""
        seed: int = 0
        """With `pareto`, the draw is a hash of this seed and the text, so one text always gets the same result."""

        def __post_init__(self) -> None:
            require(0 <= self.threshold <= 1, f"classifier.threshold is a score from 0 to 1, not {self.threshold}.")
            require(0 < self.shape < math.inf, "classifier.shape must be more than 0.")

    settings: Settings

    def __init__(self, settings: Settings | None = None) -> None:
        """The settings alone may lack the model, since `webtext classifier` takes them to train it."""
        super().__init__(settings)
        require(
            self.is_on or self.settings.keep == "threshold",
            "classifier.keep needs a classifier. Train one with `webtext classifier --good INPUT --ordinary INPUT "
            "--out FILE`, then add --set classifier.model=FILE.",
        )

    @property
    def is_on(self) -> bool:
        return bool(self.settings.model)

    def prepare(self, files: UserFiles) -> dict[str, bytes]:
        model = files.read("classifier.model", self.settings.model)
        require(
            not Classifier.from_bytes(model, self.settings.model).span,
            f"classifier.model: {self.settings.model} imitates a score. Give it as score.NAME.model.",
        )
        return {"model": model}

    def setup(self, files: Mapping[str, bytes]) -> None:
        self._classifier = Classifier.from_bytes(files["model"], "classifier.model")

    def apply(self, document: Document) -> Verdict:
        settings, score = self.settings, self._classifier.score(document.text)
        needed = settings.threshold if settings.keep == "threshold" else 1 - _pareto(document.text, settings)
        if score < needed:
            return low_quality(f"classifier.{settings.keep}", beyond(score, round(needed, 6)))
        return replace(document, metadata=document.metadata | {"classifier": score})


def _pareto(text: str, settings: QualityClassifier.Settings) -> float:
    """Draw as numpy.random.pareto would, but from the text. A score s then stays with chance (2 - s) ** -shape."""
    uniform = (int.from_bytes(hash_key(f"pareto {settings.seed}\0{text}")) + 1) / 2**128
    return float(max(uniform, 2**-settings.shape) ** (-1 / settings.shape)) - 1  # from 1 on, every document stays
