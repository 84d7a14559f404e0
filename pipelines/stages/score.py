"""Score: each scorer sees every extracted text, before any filter. So no other setting makes it run again."""

import hashlib
import json
import math
from collections import Counter
from collections.abc import Iterator

import orjson
import pyarrow as pa

from webtext.curate.document import Document
from webtext.curate.metadata import merged, parse
from webtext.curate.records import Reason
from webtext.curate.scores.base import BATCH, Scorer, first_failure
from webtext.curate.scores.choice import for_manifest
from webtext.curate.settings import CurationSettings, ScoreSettings, Writing
from webtext.pipelines.engine.blobs import Blob
from webtext.pipelines.engine.exchange import Partition
from webtext.pipelines.engine.kept import Left, sum_up, write_left
from webtext.pipelines.engine.plans import Files, Ranges
from webtext.pipelines.engine.schemas import EXTRACTED, RECORDS
from webtext.pipelines.engine.shared_filters import SharedFilter
from webtext.pipelines.engine.stage import Stage, Steps
from webtext.pipelines.engine.state import State
from webtext.pipelines.engine.step import Step
from webtext.pipelines.engine.tables import from_rows, is_alive, join, mask, only, update, write_by, write_records
from webtext.pipelines.engine.units import Output, Unit, batches
from webtext.pipelines.stages.pages import from_row

_TEXTS_PER_UNIT = 2048
_SCORES = only(RECORDS, "key", "scores")


def described(settings: CurationSettings, scorers: list[SharedFilter[Scorer]]) -> dict[str, dict[str, object]]:
    """Return the section `score` of the manifest's settings."""
    hashes = {scorer.filter.columns[0]: _sha256_of(scorer) for scorer in scorers}
    return {name: score | {"sha256": hashes.get(name)} for name, score in for_manifest(settings).items()}


def _sha256_of(shared: SharedFilter[Scorer]) -> str:
    """Unlike its identity in the cache, it stays the same in a later release."""
    parts = [sorted(blob.name for _, blob in shared.files), shared.filter.recorded]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


class ComputeScores(Stage):
    """records, extracted -> records with their scores"""

    name = "score"

    def __init__(self, scorers: list[SharedFilter[Scorer]], writing: Writing) -> None:
        self._scorers, self._writing = scorers, writing

    def steps(self) -> Steps:
        for shared in self._scorers:
            name = shared.filter.name
            yield Step(f"compute {name}", "documents", _pieces, _score, (shared, self._writing), writes=("scores",))
            yield Step(f"record {name}", "records", Ranges("records", "scores"), _record, minor=True)


class CutByScore(Stage):
    """records -> records. It follows dedup, so that a cut promotes no copy, and `select` gives the same."""

    name = "score"

    def __init__(self, limits: dict[str, ScoreSettings]) -> None:
        self._limits = limits

    def steps(self) -> Steps:
        yield Step("cut", "records", Files("records"), _cut, (self._limits,), finish=sum_up, minor=True)


def _pieces(state: State) -> Iterator[Unit]:
    for blob in state.each_file("extracted"):
        parts = Partition(blob.first, blob.last + 1, (blob,)).split(math.ceil(blob.rows / _TEXTS_PER_UNIT))
        yield from (Unit((part,), math.ceil(blob.rows / len(parts))) for part in parts)


def _score(out: Output, part: Partition, shared: SharedFilter[Scorer], writing: Writing) -> None:
    pages = (from_row(row, Document(), writing) for row in part.read(out.store, EXTRACTED).to_pylist())
    rows = []
    for batch in batches((page for page in pages if page.document.text.strip()), lambda _: 1, BATCH):
        scored = shared.load(out.store).apply_batch([page.document for page in batch])
        rows += [(page.key, orjson.dumps(document.scores)) for page, document in zip(batch, scored, strict=True)]
        out.advance(len(batch))
    write_by(out, "scores", from_rows(rows, _SCORES))


def _record(out: Output, part: Partition, score_part: Partition) -> None:
    records = part.read(out.store, RECORDS)
    new = join(records["key"], score_part.read(out.store, _SCORES))["scores"]
    scores = pa.array(map(merged, records["scores"].to_pylist(), new.to_pylist()), pa.string())
    write_records(out, update(records, is_alive(records), {"scores": scores}))


def _cut(out: Output, blob: Blob, limits: dict[str, ScoreSettings]) -> Left:
    records = out.store.read([blob], RECORDS)
    rows = zip(records["scores"].to_pylist(), is_alive(records), strict=True)
    drops = [first_failure(limits, parse(scores)) if is_kept else None for scores, is_kept in rows]
    rules = pa.array([drop and drop.rule for drop in drops], pa.string())
    details = pa.array([drop and f"{drop.rule}: {drop.detail}" for drop in drops], pa.string())
    records = update(records, mask(rules.is_valid()), {"reason": Reason.LOW_QUALITY, "rule": rules, "detail": details})
    return write_left(out, records, {"rules": Counter(drop.rule for drop in drops if drop)})
