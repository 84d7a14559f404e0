"""Keeps the ledger true when a document that has duplicates is dropped later: by a cut, a condition or a merge.

A duplicate then names the document that stays instead, if its similarity to that is known. If not, it is no longer
called a duplicate.
"""

import itertools
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from webtext.corpus.ledger import EARLIER
from webtext.curate.records import EXACT_COPY, Reason
from webtext.pipelines.engine.blobs import Blob
from webtext.pipelines.engine.exchange import file_units
from webtext.pipelines.engine.schemas import RECORDS
from webtext.pipelines.engine.stage import Stage
from webtext.pipelines.engine.state import State, Table
from webtext.pipelines.engine.step import Step
from webtext.pipelines.engine.tables import is_alive, join, mask, only, sort_keys, update, write_records
from webtext.pipelines.engine.units import Output, Unit

_VERDICT = ("rule", "detail", "duplicate_of", "similarity", "kept_id")
_MOST_HOPS = 100  # in the merges of earlier releases, ids could name each other in a circle
_DROPS = only(RECORDS, "id", "reason", *_VERDICT)  # by the hash of their id
_AFTER_DEDUP = (Reason.DUPLICATE, Reason.COPY_OF_DROPPED, Reason.LOW_QUALITY, Reason.TOO_SHORT, Reason.REMOVED)


class RelinkDuplicates(Stage):
    """records -> records"""

    name = "ledger"

    @staticmethod
    def is_needed(state: State) -> bool:
        return Reason.DUPLICATE in state.drops

    def steps(self) -> Iterator[Step[Any]]:
        yield Step("list drops", "records", partial(file_units, table="records"), _list, writes=("drops",), minor=True)
        yield Step("relink", "records", _units, _relink, exchanges=("drops",), minor=True)


def _units(state: State) -> Iterable[Unit]:
    return file_units(state, "records", state.table("drops"))


def _list(out: Output, blob: Blob) -> None:
    records = out.store.read([blob], _DROPS.append(RECORDS.field("text_bytes")))
    was_kept = mask(pc.is_in(records["reason"], pa.array(_AFTER_DEDUP, pa.string())))
    was_kept |= mask(records["text_bytes"].is_valid())  # a corpus stage can give any reason
    drops = records.filter(was_kept & ~is_alive(records)).select(_DROPS.names)
    out.table("drops", drops, sort_keys(drops["id"]))


def _relink(out: Output, blob: Blob, drops: Table) -> None:
    records = out.store.read([blob], RECORDS)
    for hop in itertools.count():
        is_duplicate = mask(pc.equal(records["reason"], Reason.DUPLICATE)) & ~mask(pc.equal(records["rule"], EARLIER))
        named = pc.if_else(is_duplicate, records["duplicate_of"], None)
        match = join(named, out.store.pick(out.space.files(drops), _DROPS, sort_keys(named.drop_null())), on="id")
        if not (is_stale := mask(match["id"].is_valid())).any():
            break
        has_successor = is_stale & mask(pc.equal(match["reason"], Reason.DUPLICATE)) & (hop < _MOST_HOPS)
        # The detail is another if two texts are the same only since they lost paragraphs.
        is_exact = has_successor & mask(pc.equal(records["detail"], EXACT_COPY))
        successor_is_exact = has_successor & mask(pc.equal(match["detail"], EXACT_COPY))
        records = update(records, is_exact, {name: match[name] for name in _VERDICT})
        records = update(records, successor_is_exact, {name: match[name] for name in ("duplicate_of", "kept_id")})
        is_lost = is_stale & ~is_exact & ~successor_is_exact
        records = update(records, is_lost, {"reason": Reason.COPY_OF_DROPPED, "kept_id": None})
    write_records(out, records)
