"""The documents that only one corpus kept, and why the other did not.

Records are matched by their ids, which hash what the input held. They pass through the pipeline's sorted exchange, in
temporary files, so that only one part of them is ever in memory.
"""

import heapq
import math
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from webtext.compare import SIDES
from webtext.core.inert import cut
from webtext.core.storage import Location
from webtext.corpus.manifest import SPLITS
from webtext.curate.corpus import Corpus
from webtext.curate.report.differences import differences
from webtext.pipelines.engine.blobs import END, Blobs
from webtext.pipelines.engine.exchange import Partition, count_rows
from webtext.pipelines.engine.units import batches

ABSENT = "absent"  # in place of a reason: the other corpus has no such record

_FATES = pa.schema(
    {"id": pa.string(), "side": pa.string(), "text_hash": pa.int64(), "reason": pa.string(), "rule": pa.string()}
)
_ROWS_PER_PART = 400_000
_EXCERPT = 200  # characters
_EDITS = 3  # shown of one document


def compare_documents(corpora: dict[str, Corpus], examples: int, show: Callable[[float], None]) -> dict[str, Any]:
    """Each cause comes with the examples that have the lowest ids. `show` is told the share that is done."""
    shared = Counter(both=0, different_text=0)
    counts = {side: Counter[tuple[str, str]]() for side in SIDES}
    lowest = {side: defaultdict[tuple[str, str], list[str]](list) for side in SIDES}
    edited: list[str] = []
    for part in _parts(corpora, show):
        kept = {side: _with_other_fate(part, side) for side in SIDES}
        differs = kept["a"]["differs"].drop_null()
        shared.update(both=len(differs), different_text=int(np.count_nonzero(differs)))
        edited = heapq.nsmallest(examples, edited + kept["a"].filter(pc.field("differs"))["id"].to_pylist())
        for side, rows in kept.items():
            lost = rows.filter(rows["differs"].is_null()).sort_by("id")
            causes = lost.group_by(["reason", "rule"], use_threads=False).aggregate([("id", "list")])
            for reason, rule, ids in zip(*(causes[name] for name in ("reason", "rule", "id_list")), strict=True):
                cause = reason.as_py(), rule.as_py()
                counts[side][cause] += len(ids)
                lowest[side][cause] = sorted(lowest[side][cause] + ids.values[:examples].to_pylist())[:examples]
    return {**shared, "edited": _edits(corpora, edited)} | {
        f"only_{side}": _causes(corpora[side], corpora[other], counts[side], lowest[side])
        for side, other in (SIDES, SIDES[::-1])
    }


def _with_other_fate(part: pa.Table, side: str) -> pa.Table:
    """Return what one side kept, with the other's reason. `differs` is null unless that kept it too."""
    kept = part.filter((pc.field("side") == side) & pc.field("reason").is_null())
    other = part.filter(pc.field("side") != side)
    other = other.take(pc.index_in(kept["id"], other["id"].combine_chunks()))
    cause = {"reason": pc.fill_null(other["reason"], ABSENT), "rule": pc.fill_null(other["rule"], "")}
    return pa.table({"id": kept["id"], "differs": pc.not_equal(kept["text_hash"], other["text_hash"]), **cause})


def _causes(
    keeper: Corpus, other: Corpus, counts: Counter[tuple[str, str]], examples: dict[tuple[str, str], list[str]]
) -> list[dict[str, Any]]:
    ids = [name for names in examples.values() for name in names]
    details = {row["id"]: row["detail"] for row in other.look_up(["ledger"], ["detail"], ids)}
    documents = {
        row["id"]: row | {"text": row["text"][:_EXCERPT], "detail": details.get(row["id"])}
        for row in keeper.look_up(SPLITS, ["source", "source_id", "url", "text"], ids)
    }
    return [
        {
            "reason": reason,
            "rule": rule or None,
            "count": count,
            "examples": [documents[name] for name in examples[reason, rule]],
        }
        for (reason, rule), count in sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    ]


def _edits(corpora: dict[str, Corpus], ids: list[str]) -> list[dict[str, Any]]:
    """Give the longest places where both texts of each document differ in more than case, spacing and punctuation."""
    columns = ["source", "source_id", "url", "text"]
    a, b = ({row["id"]: row for row in corpora[side].look_up(SPLITS, columns, ids)} for side in SIDES)
    edits = []
    for name in ids:
        places = differences(a[name].pop("text"), b[name]["text"])
        longest = heapq.nlargest(_EDITS, places, key=lambda sides: sum(len(side.own) for side in sides))
        shown = [[side._asdict() | {"own": cut(side.own, _EXCERPT)} for side in sides] for sides in longest]
        edits.append(a[name] | {"places": [dict(zip(SIDES, sides, strict=True)) for sides in shown]})
    return edits


def _parts(corpora: dict[str, Corpus], show: Callable[[float], None]) -> Iterator[pa.Table]:
    """Yield the fates of all records, in parts that keep the two of one id together."""
    records = sum(corpus.manifest.counts["records"] for corpus in corpora.values())
    count = math.ceil(records / _ROWS_PER_PART)
    with tempfile.TemporaryDirectory(prefix="webtext-") as scratch:
        store, blobs = Blobs(Location(scratch), Location(scratch)), []
        fates = (table for side, corpus in corpora.items() for table in _fates(side, corpus) if len(table))
        for table in map(pa.concat_tables, batches(fates, len, _ROWS_PER_PART)):
            blobs.append(store.write(table, _hashes(table["id"]) & (END - 1)))
            show(count_rows(blobs) / records)
        for part in Partition(0, END, tuple(blobs)).split(count):
            yield part.read(store, _FATES)


def _fates(side: str, corpus: Corpus) -> Iterator[pa.Table]:
    """A kept record has the hash of its text, and any other its reason."""
    for kept in corpus.tables(SPLITS, ["id", "text"]):
        nothing = pa.nulls(len(kept), pa.string())
        yield pa.table([kept["id"], pa.repeat(side, len(kept)), _hashes(kept["text"]), nothing, nothing], schema=_FATES)
    for rows in corpus.tables(["ledger"], ["id", "reason", "rule"]):
        lost = rows.filter(rows["reason"].is_valid())
        sides, no_text = pa.repeat(side, len(lost)), pa.nulls(len(lost), pa.int64())
        yield pa.table([lost["id"], sides, no_text, lost["reason"], lost["rule"]], schema=_FATES)


def _hashes(texts: pa.ChunkedArray) -> Any:
    """Python's hashes change from process to process, and no result depends on them."""
    return np.fromiter(map(hash, texts.to_pylist()), np.int64, len(texts))
