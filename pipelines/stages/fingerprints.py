"""Gives each dropped text its fingerprint, so that a later `webtext remove` can find its copies without the inputs."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from webtext.curate.dedup.fingerprints import for_ledger
from webtext.curate.dedup.shingles import shingles
from webtext.curate.dedup.uncut import restored
from webtext.curate.records import Reason
from webtext.pipelines.engine.exchange import TEXT_BYTES_PER_UNIT, Partition
from webtext.pipelines.engine.plans import Ranges
from webtext.pipelines.engine.schemas import KEY, RECORDS, TEXTS
from webtext.pipelines.engine.stage import Stage, Steps
from webtext.pipelines.engine.step import Step
from webtext.pipelines.engine.tables import find_rows, mask, update, write_records
from webtext.pipelines.engine.units import Output, batches


class _Text(NamedTuple):
    key: bytes
    uncut: str | None
    size: int


class FingerprintDrops(Stage):
    """records, documents -> records. What a filter dropped has its fingerprint already."""

    name = "ledger"

    def steps(self) -> Steps:
        yield Step("fingerprints", "records", Ranges("records", "documents"), _fingerprint, minor=True)


def _fingerprint(out: Output, part: Partition, documents: Partition) -> None:
    records = part.read(out.store, RECORDS)
    is_due = mask(pc.not_equal(records["reason"], Reason.REMOVED))
    is_due &= mask(records["text_bytes"].is_valid()) & mask(records["fingerprint"].is_null())
    due = list(map(_Text, *(records[name].filter(is_due).to_pylist() for name in ("key", "uncut", "text_bytes"))))
    fingerprints: dict[tuple[bytes, str | None], str | None] = {}
    for batch in batches(sorted(set(due), key=lambda text: text.key), lambda text: text.size, TEXT_BYTES_PER_UNIT):
        keys = pa.chunked_array([[text.key for text in batch]], KEY)
        texts = find_rows(out.store, documents.blobs, TEXTS, keys)["text"].to_pylist()
        for (key, uncut, _), text in zip(batch, texts, strict=True):
            fingerprints[key, uncut] = for_ledger(restored(shingles(text), uncut))
    column = pa.array([fingerprints[text.key, text.uncut] for text in due], pa.string())
    column = column.take(pa.array(np.cumsum(is_due) - 1, mask=~is_due))
    write_records(out, update(records, is_due, {"fingerprint": column, "uncut": None}))
