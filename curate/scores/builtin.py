"""The quality model that comes with webtext. benchmarks/quality_model.py trains it."""

from collections.abc import Iterable
from pathlib import Path

from webtext.curate.document import Document
from webtext.curate.filters.base import UserFiles
from webtext.curate.languages.detection import detect_language
from webtext.curate.scores.base import Scores
from webtext.curate.scores.ngrams import OurClassifier

BUILTIN = "builtin"
MODEL_FILE = Path(__file__).with_name("quality.parquet")


class BuiltinQuality(OurClassifier):
    """It has learnt from English alone."""

    def prepare(self, files: UserFiles) -> dict[str, bytes]:
        return {"model": MODEL_FILE.read_bytes()}

    def score(self, documents: list[Document]) -> Iterable[Scores]:
        for document, scores in zip(documents, super().score(documents), strict=True):
            yield scores if detect_language(document.text) == "en" else [None]
