"""Scores a text, and stores the weights as a Parquet table. A change of a hash needs a new format version."""

import json
import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from webtext.core.arrays import distinct
from webtext.core.errors import UsageError, check_version
from webtext.core.storage import Location
from webtext.curate.classifier.sketch import BUCKETS, Sketch, sketch
from webtext.curate.dedup.shingles import mix
from webtext.curate.text.words import whole_words

FORMAT_VERSION = 2
_HEADER = b"webtext.classifier"


def features(text: str) -> NDArray[np.int32]:
    """Return the distinct buckets of a text's caseless words, word pairs and character 3-grams.

    All spacing is alike, or the classifier would learn how each set was extracted.
    """
    words = _word_hashes(text)
    codes = np.frombuffer(" ".join(text.split()).encode("utf-32-le"), np.uint32).astype(np.uint64)
    pairs, triples = words[:-1] * np.uint64(3) + words[1:], codes[:-2] << 42 | codes[1:-1] << 21 | codes[2:]
    return distinct((np.concatenate([words, mix(pairs), mix(triples)]) % BUCKETS).astype(np.int32))


def _word_hashes(text: str) -> NDArray[np.uint64]:
    return mix(np.fromiter(map(zlib.crc32, map(str.encode, whole_words(text))), np.uint64))


def is_classifier(file: Location) -> bool:
    try:
        with file.open() as opened:
            return _HEADER in (pq.read_schema(opened).metadata or {})
    except (OSError, pa.ArrowException):
        return False


def fold_of(text: str, folds: int, run_words: int) -> int:
    """Go by the lowest hash of any run of words, so that near-copies mostly share a fold. 0 takes all words."""
    words = _word_hashes(text)
    width = min(run_words or len(words), len(words))
    weights = mix(np.arange(1, width + 1, dtype=np.uint64))
    return int(mix(np.correlate(words, weights)).min()) % folds if width else 0


@dataclass(frozen=True)
class Regression:
    """A text is a vector of length 1, which has each bucket's inverse document frequency, so size matters little."""

    idf: NDArray[np.float32]  # [bucket]; 0 for those that training met too seldom
    weights: NDArray[np.float32]  # [bucket]
    bias: float
    shape_weights: Sequence[float] = ()

    def score(self, text: Sketch) -> float:
        """Return a number from 0 to 1: of two kinds that are equally common, the chance of the good one."""
        idf = self.idf.take(text.buckets).astype(np.float64)
        logit = self.bias + (idf * self.weights.take(text.buckets)).sum() / (math.sqrt((idf * idf).sum()) or 1)
        logit += (text.shape * self.shape_weights).sum()
        return round(0.5 + math.tanh(logit / 2) / 2, 6)  # the last digits could differ between processors


@dataclass(frozen=True)
class Classifier:
    """One regression for each fold of all texts, which has learnt from the other folds alone (cross-fitting).

    So a text gets the score of a new one, even if it was among the examples. One that has learnt from scores, and not
    from two kinds of text, has a single regression, which reads only a sketch.
    """

    folds: Sequence[Regression]
    run_words: int = 0  # of `fold_of`
    span: tuple[float, float] | None = None  # of the scores that it has learnt from

    def score(self, text: str) -> float:
        return self.scores([text])[0]

    def scores(self, texts: Sequence[str]) -> list[float]:
        if not self.span:
            folds = (self.folds[fold_of(text, len(self.folds), self.run_words)] for text in texts)
            return [fold.score(Sketch(features(text))) for fold, text in zip(folds, texts, strict=True)]
        sketches = [sketch(text) for text in texts]  # all first, so that the weights then stay in the processor's cache
        lowest, highest = self.span
        return [lowest + (highest - lowest) * self.folds[0].score(each) for each in sketches]

    def to_bytes(self, training: dict[str, Any]) -> bytes:
        header = {"format_version": FORMAT_VERSION, "bias": [regression.bias for regression in self.folds]}
        header |= {"run_words": self.run_words, "training": training}
        if self.span:
            header |= {"span": self.span, "shape_weights": self.folds[0].shape_weights}
        parts = []
        for number, regression in enumerate(self.folds):
            known = np.flatnonzero(regression.idf).astype(np.int32)
            fold = np.full(len(known), number, np.int8)
            idf, weights = regression.idf[known], regression.weights[known]
            parts.append(pa.table({"fold": fold, "bucket": known, "rarity": idf, "weight": weights}))
        table = pa.concat_tables(parts).replace_schema_metadata({_HEADER: json.dumps(header)})
        pq.write_table(table, sink := pa.BufferOutputStream(), compression="zstd", write_page_checksum=True)
        return bytes(sink.getvalue())

    @classmethod
    def from_bytes(cls, data: bytes, name: str) -> "Classifier":
        try:
            table = pq.ParquetFile(pa.BufferReader(data), page_checksum_verification=True).read()
            header = json.loads(table.schema.metadata[_HEADER])
            check_version(header["format_version"], FORMAT_VERSION, name)
            if header["format_version"] == 1:  # one regression, for all texts
                biases, fold, run_words = [header["bias"]], 0, 0
            else:
                biases, fold, run_words = header["bias"], table["fold"].to_numpy(), int(header["run_words"])
            idf, weights = np.zeros((2, len(biases), BUCKETS), np.float32)
            places = fold, table["bucket"].to_numpy()
            idf[places], weights[places] = table["rarity"].to_numpy(), table["weight"].to_numpy()
            if "span" in header:
                lowest, highest = map(float, header["span"])
                shape_weights = list(map(float, header["shape_weights"]))
                return cls([Regression(idf[0], weights[0], float(biases[0]), shape_weights)], span=(lowest, highest))
            return cls(list(map(Regression, idf, weights, map(float, biases))), run_words)
        except (OSError, pa.ArrowException, KeyError, TypeError, ValueError, IndexError) as error:
            raise UsageError(f"{name} is damaged, or is no file from `webtext classifier` ({error!r:.200}).") from error
