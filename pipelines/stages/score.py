"""Score: each scorer sees every extracted text, before any filter. So no other setting makes it run again."""

import copy
import functools
import hashlib
import json
import math
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import orjson
import pyarrow as pa

from webtext.core.storage import Location
from webtext.curate.document import Document
from webtext.curate.filters.selection import Files
from webtext.curate.records import Reason
from webtext.curate.scores.base import Scorer, first_failure, rounded
from webtext.curate.settings import ScoreSettings, Writing
from webtext.pipelines.cache.blobs import Blob, Blobs
from webtext.pipelines.cache.exchange import Partition, file_units, range_units
from webtext.pipelines.cache.state import State
from webtext.pipelines.cache.units import Output, Unit, batches
from webtext.pipelines.cache.versions import code_version
from webtext.pipelines.graph.stage import Stage
from webtext.pipelines.graph.step import Step
from webtext.pipelines.stages.kept import Left, sum_up, write_left
from webtext.pipelines.stages.pages import from_row
from webtext.pipelines.stages.schemas import EXTRACTED, KEY, RECORDS
from webtext.pipelines.stages.tables import is_alive, join, mask, positions, update, write_records

_TEXTS_PER_UNIT = 2048
_BATCH = 256
_SCORES = pa.schema({"key": KEY, "scores": pa.list_(pa.float64())})


@dataclass(frozen=True)
class SharedScorer:
    """A scorer as the workers get it. Two are equal if they give the same scores."""

    scorer: Scorer = field(repr=False, compare=False)
    identity: str
    files: tuple[tuple[str, Blob], ...]

    @classmethod
    def share(cls, state: State, scorer: Scorer, files: Files) -> "SharedScorer":
        shared = tuple((name, state.share(data)) for name, data in scorer.prepare(files).items())
        return cls(scorer, f"{scorer!r} {code_version(type(scorer).__module__)}", shared)

    @property
    def sha256(self) -> str:
        """For the manifest. Unlike `identity`, it stays the same in a later release."""
        described = [sorted(blob.name for _, blob in self.files), getattr(self.scorer, "recorded", None)]
        return hashlib.sha256(json.dumps(described).encode()).hexdigest()


class Score(Stage):
    """records, extracted -> records with their scores"""

    name = "score"

    def __init__(self, scorers: list[SharedScorer], writing: Writing) -> None:
        super().__init__()
        self._scorers, self._writing = scorers, writing

    def steps(self) -> Iterator[Step[Any]]:
        for shared in self._scorers:
            columns = shared.scorer.columns
            name = getattr(shared.scorer, "section", columns[0])
            yield Step(f"compute {name}", "documents", _pieces, _score, (shared, self._writing), writes=("scores",))
            plan, read = partial(range_units, tables=["records", "scores"]), ("records", "scores")
            yield Step(f"record {name}", "records", plan, _record, (columns,), read, minor=True)


class CutByScore(Stage):
    """records -> records. It follows dedup, so that a cut promotes no copy, and `select` gives the same."""

    name = "score"

    def __init__(self, limits: dict[str, ScoreSettings]) -> None:
        super().__init__()
        self._limits = {name: ScoreSettings(min=own.min, max=own.max) for name, own in limits.items()}

    def steps(self) -> Iterator[Step[Any]]:
        yield Step(
            "cut", "records", partial(file_units, table="records"), _cut, (self._limits,), finish=sum_up, minor=True
        )


def _pieces(state: State) -> Iterator[Unit]:
    for blob in state.files("extracted"):
        parts = Partition(blob.first, blob.last + 1, (blob,)).split(math.ceil(blob.rows / _TEXTS_PER_UNIT))
        yield from (Unit((part,), math.ceil(blob.rows / len(parts))) for part in parts)


def _score(out: Output, part: Partition, shared: SharedScorer, writing: Writing) -> None:
    pages = (from_row(row, Document(), writing) for row in part.read(out.store, EXTRACTED).to_pylist())
    keys, scores = [], []
    for batch in batches((page for page in pages if page.document.text.strip()), lambda _: 1, _BATCH):
        keys += [page.key for page in batch]
        found = _load(out.store, shared).score([page.document for page in batch])
        scores += [list(map(rounded, own)) for own in found]
        out.advance(len(batch))
    table = pa.table([keys, scores], schema=_SCORES)
    out.table("scores", table, positions(table["key"]))


@functools.lru_cache(maxsize=1)
def _load(store: Blobs, shared: SharedScorer) -> Scorer:
    scorer = copy.copy(shared.scorer)
    with tempfile.TemporaryDirectory(prefix="webtext-") as folder:
        for name, blob in shared.files:
            (Location(folder) / name).write_bytes(store.read_bytes(blob), durable=False)
        scorer.setup({name: f"{folder}/{name}" for name, _ in shared.files})
    return scorer


def _record(out: Output, part: Partition, score_part: Partition, columns: tuple[str, ...]) -> None:
    records = part.read(out.store, RECORDS)
    found = join(records["key"], score_part.read(out.store, _SCORES))["scores"]
    scores = [
        orjson.dumps(orjson.loads(before or "{}") | dict(zip(columns, own, strict=True))) if own else before
        for before, own in zip(records["scores"].to_pylist(), found.to_pylist(), strict=True)
    ]
    write_records(out, update(records, is_alive(records), {"scores": pa.array(scores, pa.string())}))


def _cut(out: Output, blob: Blob, limits: dict[str, ScoreSettings]) -> Left:
    records, drops = out.store.read([blob], RECORDS), []
    for text, is_kept in zip(records["scores"].to_pylist(), is_alive(records), strict=True):
        scores = orjson.loads(text or "{}")
        drops.append(first_failure(limits, scores) if is_kept else None)
    rules = pa.array([drop and drop.rule for drop in drops], pa.string())
    details = pa.array([drop and f"{drop.rule}: {drop.detail}" for drop in drops], pa.string())
    records = update(records, mask(rules.is_valid()), {"reason": Reason.LOW_QUALITY, "rule": rules, "detail": details})
    return write_left(out, records, Counter(f"rules\0{drop.rule}" for drop in drops if drop))
