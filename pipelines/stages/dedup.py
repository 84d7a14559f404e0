"""Dedup: exact copies first, then LSH proposes near-copies and exact Jaccard similarity decides.

Each distinct text gets a number: the first 63 bits of its hash, made unique. Of a group's best
source, the lowest number is kept, so the survivor does not depend on the order of the texts.
"""

import contextlib
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from webtext.curate.dedup.bands import (
    CROWDED,
    Banding,
    band_hashes,
    candidate_sets,
    choose_banding,
    shared_buckets,
)
from webtext.curate.dedup.matches import Match, NearestMisses, find_matches
from webtext.curate.dedup.shingles import shingles
from webtext.curate.dedup.signatures import signature
from webtext.curate.records import EXACT_COPY, NEAR_COPY, Reason
from webtext.pipelines.cache.blobs import POSITION, Blob, Positions
from webtext.pipelines.cache.exchange import Partition, file_units, range_units
from webtext.pipelines.cache.state import State, Table
from webtext.pipelines.cache.units import Output, Unit
from webtext.pipelines.graph.stage import Stage
from webtext.pipelines.graph.step import Step
from webtext.pipelines.stages.facts import Crowded, NearMisses
from webtext.pipelines.stages.kept import Left, sum_up, write_left
from webtext.pipelines.stages.schemas import BANDS, DISTINCT, RECORDS, SIGNATURES, TEXTS
from webtext.pipelines.stages.shingle_cache import ShingleCache
from webtext.pipelines.stages.tables import (
    drop_repeats,
    first_alike,
    fixed_width,
    from_rows,
    is_alive,
    join,
    mask,
    only,
    positions,
    update,
)

_CANDIDATES = pa.schema({"documents": pa.list_(pa.int64())})  # by their second number
_MATCHES = pa.schema({"first": pa.int64(), "second": pa.int64(), "similarity": pa.float64()})
_DUPLICATES = pa.schema({"matched": pa.int64(), "similarity": pa.float64(), "kept": pa.int64()})  # by number
_NUMBERED = RECORDS.append(pa.field("number", pa.int64()))

_BAND_ROWS_PER_UNIT = 1_600_000
_CANDIDATE_SETS_PER_UNIT = 20_000


class Deduplicate(Stage):
    """records, documents -> records, distinct"""

    name = "dedup"

    def __init__(self, threshold: float, priority: tuple[str, ...]) -> None:
        """`priority` names sources, the best first. Any other comes after them."""
        super().__init__()
        self._threshold, self._priority = threshold, priority

    def steps(self) -> Iterator[Step[Any]]:
        yield Step("sign", "documents", partial(file_units, table="documents"), _sign)
        yield Step(
            "exact copies",
            "records",
            partial(range_units, tables=["records", "signatures"]),
            _drop_exact_copies,
            (choose_banding(self._threshold),),
            exchanges=("records", "signatures"),
        )
        yield Step(
            "propose",
            "bands",
            lambda state: range_units(state, ["bands"], rows=_BAND_ROWS_PER_UNIT),
            _propose,
            exchanges=("bands",),
            finish=lambda state, crowded: state.put(Crowded(state.get(Crowded).buckets + sum(crowded))),
            minor=True,
        )
        yield Step(
            "check",
            "candidates",
            lambda state: range_units(state, ["candidates"], state.table("distinct"), rows=_CANDIDATE_SETS_PER_UNIT),
            _check,
            (self._threshold,),
            exchanges=("candidates",),
            finish=_keep_nearest_misses,
        )
        yield Step("group", "matches", _all_matches, _group, (self._priority,), minor=True)
        yield Step(
            "record",
            "records",
            lambda state: file_units(state, "numbered", state.table("duplicates"), state.table("distinct")),
            _record,
            finish=sum_up,
            minor=True,
        )


def _all_matches(state: State) -> list[Unit]:
    matches = state.table("matches")
    return [Unit((matches, state.table("distinct")), matches.rows)] if matches.rows else []


def _keep_nearest_misses(state: State, values: list[list[Match]]) -> None:
    misses = NearestMisses()
    for pair in (pair for pairs in values for pair in pairs):
        misses.add(pair)
    state.put(NearMisses([*misses.pairs]))


def _sign(out: Output, blob: Blob) -> None:
    documents, signatures = out.store.read([blob], TEXTS), []
    for text in documents["text"].to_pylist():
        found = shingles(text)
        signatures.append(signature(found).tobytes() if len(found) else None)
        out.advance(1)
    table = pa.table([documents["key"], pa.repeat(blob.name, len(documents)), signatures], schema=SIGNATURES)
    out.table("signatures", table, documents[POSITION].to_numpy())


def _drop_exact_copies(out: Output, part: Partition, signature_part: Partition, banding: Banding) -> None:
    records = part.read(out.store, RECORDS).sort_by([("key", "ascending"), ("order", "ascending")])
    alive = is_alive(records)
    first = first_alike(records["key"], alive)
    records = drop_repeats(
        records, alive, {"reason": Reason.DUPLICATE, "rule": EXACT_COPY, "detail": EXACT_COPY, "similarity": 1.0}
    )
    distinct = np.flatnonzero(is_alive(records))
    numbers = np.full(len(records), -1)
    numbers[distinct] = _make_unique(records[POSITION].to_numpy()[distinct])
    out.table("numbered", records.append_column("number", pa.array(numbers[first])), records[POSITION].to_numpy())

    numbers, survivors = numbers[distinct], records.select(["key", "id", "source"]).take(distinct)
    signed = join(survivors["key"], out.store.pick(signature_part.blobs, SIGNATURES, positions(survivors["key"])))
    out.table("distinct", survivors.append_column("blob", signed["blob"]), numbers)
    has_words = mask(signed["signature"].is_valid())
    buckets = band_hashes(fixed_width(signed["signature"], np.uint32), banding)[has_words]
    for start in range(0, banding.bands, 16):
        some = (buckets[:, start : start + 16] >> 1).astype(np.int64)
        out.table("bands", pa.table({"document": np.repeat(numbers[has_words], some.shape[1])}), some.ravel())


def _make_unique(ascending: Positions) -> Positions:
    """Raise any number that equals the one before it."""
    steps = np.arange(len(ascending))
    return np.maximum.accumulate(ascending - steps) + steps


def _propose(out: Output, part: Partition) -> int:
    """Return the number of crowded buckets."""
    bands = part.read(out.store, BANDS)
    candidates, crowded = set[tuple[int, ...]](), 0
    for bucket in shared_buckets(bands[POSITION].to_numpy(), bands["document"].to_numpy()):
        crowded += len(bucket) > CROWDED
        candidates.update(map(tuple, candidate_sets(bucket.tolist())))
    # The first member of a crowded bucket is in all of its sets, so it is the second that spreads them out.
    ordered = sorted(candidates)
    out.table("candidates", pa.table([ordered], schema=_CANDIDATES), np.array([s[1] for s in ordered], np.int64))
    return crowded


def _check(out: Output, part: Partition, distinct: Table, threshold: float) -> list[Match]:
    candidates = part.read(out.store, _CANDIDATES)["documents"]
    documents = out.store.pick(
        out.space.files(distinct), only(DISTINCT, "key", "blob"), np.asarray(pc.list_flatten(candidates))
    )
    sets = sorted(set(map(tuple, candidates.to_pylist())), key=lambda members: (members[1], members))
    misses = NearestMisses()
    with contextlib.closing(ShingleCache(out.store, documents)) as cache:
        out.table("matches", from_rows(list(find_matches(sets, cache.load, threshold, misses.add)), _MATCHES))
    return misses.pairs


def _group(out: Output, matches: Table, distinct: Table, priority: tuple[str, ...]) -> None:
    from webtext.curate.dedup.groups import find_duplicates  # SciPy is slow to import, and only this step needs it

    def rank(numbers: Positions) -> Positions:
        found = out.store.pick(out.space.files(distinct), only(DISTINCT, "source"), numbers)
        sources = join(pa.chunked_array([numbers]), found, on=POSITION)["source"]
        return np.asarray(pc.fill_null(pc.index_in(sources, pa.array(priority, pa.string())), len(priority)))

    table = out.store.read(out.space.files(matches), _MATCHES)
    first, second, similarity = (table[name].to_numpy() for name in _MATCHES.names)
    duplicates = find_duplicates(first, second, similarity, rank if priority else np.zeros_like)
    out.table("duplicates", pa.table(list(duplicates[1:]), schema=_DUPLICATES), duplicates.document)


def _record(out: Output, blob: Blob, duplicates: Table, distinct: Table) -> Left:
    records = out.store.read([blob], _NUMBERED)
    found = out.store.pick(out.space.files(duplicates), _DUPLICATES, records["number"].to_numpy())
    ids = out.store.pick(
        out.space.files(distinct),
        only(DISTINCT, "id"),
        np.concatenate([found["matched"], found["kept"]]).astype(np.int64),
    )
    found = join(records["number"], found, on=POSITION)
    matched, kept = (join(found[name], ids, on=POSITION)["id"] for name in ("matched", "kept"))
    in_group = mask(found["kept"].is_valid())
    near_copy = {"reason": Reason.DUPLICATE, "rule": NEAR_COPY, "detail": NEAR_COPY, "similarity": found["similarity"]}
    records = update(records, in_group & is_alive(records), {**near_copy, "duplicate_of": matched})
    records = update(records, in_group, {"kept_id": kept})  # the exact copies of a near-copy too
    return write_left(out, records.drop_columns("number"))
