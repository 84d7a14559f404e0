"""Keeps the ledger true when a document that has duplicates is dropped later: by a cut, a condition or a merge.

A duplicate then names the document that stays instead, if its similarity to that is known. If not, it is no longer
called a duplicate.
"""

import pyarrow as pa
import pyarrow.compute as pc

from webtext.corpus.ledger import EARLIER
from webtext.curate.records import EXACT_COPY, Reason
from webtext.pipelines.engine.blobs import Blob
from webtext.pipelines.engine.exchange import Partition
from webtext.pipelines.engine.plans import Files, Ranges
from webtext.pipelines.engine.schemas import RECORDS
from webtext.pipelines.engine.stage import Stage, Steps
from webtext.pipelines.engine.state import State, Table
from webtext.pipelines.engine.step import Step
from webtext.pipelines.engine.tables import find_rows, is_alive, join, mask, only, update, write_by, write_records
from webtext.pipelines.engine.units import Output

_VERDICT = ("rule", "detail", "duplicate_of", "similarity", "kept_id")
_MOST_HOPS = 100  # in the merges of earlier releases, ids could name each other in a circle
# Each is a step, whose units read one range of the drops for their first hop. Chains of more than three are rare.
_HOPS = ([0], [1], list(range(2, _MOST_HOPS + 1)))
_DROPS = only(RECORDS, "id", "reason", *_VERDICT)  # by the hash of their id
_LINKS = _DROPS.append(RECORDS.field("key"))  # duplicates, by the hash of the id that they name
_MOVED = _LINKS.append(pa.field("hop", pa.int64()))  # by their key
_AFTER_DEDUP = (Reason.DUPLICATE, Reason.COPY_OF_DROPPED, Reason.LOW_QUALITY, Reason.TOO_SHORT, Reason.REMOVED)


class RelinkDuplicates(Stage):
    """records -> records"""

    name = "ledger"

    @staticmethod
    def is_needed(state: State) -> bool:
        return Reason.DUPLICATE in state.drops

    def steps(self) -> Steps:
        yield Step("list drops", "records", Files("records"), _list, writes=("drops", "to follow"), minor=True)
        plan, read, written = Ranges("to follow", given=["drops"]), ("to follow", "drops"), ("to follow", "moved")
        for hops in _HOPS:
            name = f"follow links {hops[0] + 1}"
            yield Step(name, "records", plan, _follow, (hops,), read, written, finish=_note_moves, minor=True)
        yield Step("relink", "records", Ranges("records", "all moved"), _relink, writes=("all moved",), minor=True)


def _note_moves(state: State, _: object) -> None:
    state.concatenate("all moved", "all moved", "moved")


def _list(out: Output, blob: Blob) -> None:
    records = out.store.read([blob], _LINKS.append(RECORDS.field("text_bytes")))
    was_kept = mask(pc.is_in(records["reason"], pa.array(_AFTER_DEDUP, pa.string())))
    was_kept |= mask(records["text_bytes"].is_valid())  # a corpus stage can give any reason
    write_by(out, "drops", records.filter(was_kept & ~is_alive(records)).select(_DROPS.names), "id")
    write_by(out, "to follow", _links_in(records), "duplicate_of")


def _links_in(records: pa.Table) -> pa.Table:
    is_duplicate = mask(pc.equal(records["reason"], Reason.DUPLICATE)) & ~mask(pc.equal(records["rule"], EARLIER))
    return records.filter(is_duplicate & mask(records["duplicate_of"].is_valid())).select(_LINKS.names)


def _follow(out: Output, part: Partition, drops: Table, hops: list[int]) -> None:
    links = part.read(out.store, _LINKS).select(_LINKS.names)
    for hop in hops:
        match = find_rows(out.store, out.space.files(drops), _DROPS, links["duplicate_of"], on="id")
        if not (is_stale := mask(match["id"].is_valid())).any():
            return
        moved = _moved(links.filter(is_stale), match.filter(is_stale), may_go_on=hop < _MOST_HOPS)
        write_by(out, "moved", moved.append_column("hop", pa.repeat(hop, len(moved))))
        links = _links_in(moved)
    write_by(out, "to follow", links, "duplicate_of")


def _moved(links: pa.Table, match: pa.Table, may_go_on: bool) -> pa.Table:
    """Row i of `match` is the dropped record that row i of `links` names."""
    has_successor = mask(pc.equal(match["reason"], Reason.DUPLICATE)) & may_go_on
    # The detail is another if two texts are the same only since they lost paragraphs.
    is_exact = has_successor & mask(pc.equal(links["detail"], EXACT_COPY))
    successor_is_exact = has_successor & mask(pc.equal(match["detail"], EXACT_COPY))
    links = update(links, is_exact, {name: match[name] for name in _VERDICT})
    links = update(links, successor_is_exact, {name: match[name] for name in ("duplicate_of", "kept_id")})
    return update(links, ~is_exact & ~successor_is_exact, {"reason": Reason.COPY_OF_DROPPED, "kept_id": None})


def _relink(out: Output, part: Partition, moves: Partition) -> None:
    records = part.read(out.store, RECORDS)
    last = join(records["id"], moves.read(out.store, _MOVED).sort_by([("hop", "descending")]), on="id")
    changes = {name: last[name] for name in ("reason", *_VERDICT)}
    write_records(out, update(records, mask(last["id"].is_valid()), changes))
