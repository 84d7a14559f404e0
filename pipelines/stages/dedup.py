"""Dedup: LSH proposes near-copies, and exact Jaccard similarity decides.

Matches and crowded buckets join texts into groups. In each, the texts are taken by source and then by hash, and one is
dropped only if it matches one that is kept. So the result does not depend on the order of the texts.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from webtext.curate.dedup.bands import CROWDED, shared_buckets
from webtext.curate.dedup.matches import Match, NearestMisses, find_matches
from webtext.curate.dedup.shingles import mix
from webtext.curate.dedup.survivors import find_duplicates
from webtext.curate.records import NEAR_COPY, Reason
from webtext.pipelines.cache.blobs import POSITION, Blob
from webtext.pipelines.cache.exchange import Partition, file_units, range_units
from webtext.pipelines.cache.state import State, Table
from webtext.pipelines.cache.units import Output, Unit
from webtext.pipelines.graph.stage import Stage, Update
from webtext.pipelines.graph.step import Step
from webtext.pipelines.stages.facts import Crowded, NearMisses
from webtext.pipelines.stages.kept import Left, sum_up, write_left
from webtext.pipelines.stages.schemas import BANDS, DISTINCT, RECORDS
from webtext.pipelines.stages.shingle_cache import PLACE, ShingleCache
from webtext.pipelines.stages.signatures import bring_back_first_pass, bucket_step, has_cuts
from webtext.pipelines.stages.tables import from_rows, join, mask, update

_CANDIDATES = pa.schema({"documents": pa.list_(pa.int64())})  # by their second number
_LINKS = pa.schema({"first": pa.int64(), "second": pa.int64()})  # "matches" and "crowds"
_GROUPS = pa.schema({"document": pa.int64()})  # by a hash of their group
_DUPLICATES = pa.schema({"kept_id": pa.string(), "similarity": pa.float64()})  # by number
_NUMBERED = RECORDS.append(pa.field("number", pa.int64()))

_BAND_ROWS_PER_UNIT = 1_600_000
_CANDIDATE_SETS_PER_UNIT = 20_000
_GROUPED_PER_UNIT = 20_000


class Deduplicate(Stage):
    """records, documents, signatures -> records, distinct"""

    name = "dedup"

    def __init__(self, threshold: float, priority: tuple[str, ...]) -> None:
        """`priority` names sources, the best first. Any other comes after them."""
        super().__init__()
        self._threshold, self._priority = threshold, priority

    def steps(self) -> Iterator[Step[Any] | Update]:
        yield bucket_step(self._threshold)
        yield Step(
            "propose",
            "bands",
            lambda state: range_units(state, ["bands"], rows=_BAND_ROWS_PER_UNIT),
            _propose,
            exchanges=("bands",),
            writes=("candidates", "crowds"),
            finish=_count_crowded,
            minor=True,
        )
        yield Step(
            "check",
            "candidates",
            lambda state: range_units(state, ["candidates"], state.table("distinct"), rows=_CANDIDATE_SETS_PER_UNIT),
            _check,
            (self._threshold,),
            exchanges=("candidates",),
            writes=("matches",),
            finish=_keep_nearest_misses,
        )
        yield Step("group", "matches", _all_links, _group, writes=("groups",), minor=True)
        yield Step(
            "decide",
            "documents",
            lambda state: range_units(state, ["groups"], state.table("distinct"), rows=_GROUPED_PER_UNIT),
            _decide,
            (self._threshold, self._priority),
            writes=("duplicates",),
        )
        yield Step(
            "record",
            "records",
            lambda state: file_units(state, "numbered", state.table("duplicates")),
            _record,
            finish=sum_up,
            minor=True,
        )


class DeduplicateCutTexts(Deduplicate):
    """Documents can become alike by losing paragraphs. This follows SignCutTexts."""

    @staticmethod
    def is_needed(state: State) -> bool:
        return has_cuts(state)

    def steps(self) -> Iterator[Step[Any] | Update]:
        yield from super().steps()
        yield bring_back_first_pass


def _all_links(state: State) -> list[Unit]:
    matches, crowds = state.table("matches"), state.table("crowds")
    return [Unit((matches, crowds), matches.rows + crowds.rows)] if matches.rows or crowds.rows else []


def _count_crowded(state: State, buckets: list[int]) -> None:
    state.put(Crowded(sum(buckets)))


def _keep_nearest_misses(state: State, values: list[list[Match]]) -> None:
    misses = NearestMisses()
    for pair in (pair for pairs in values for pair in pairs):
        misses.add(pair)
    state.put(NearMisses([*misses.pairs]))


def _propose(out: Output, part: Partition) -> int:
    """Return the number of crowded buckets. To check their pairs would take too long, so each joins one group whole."""
    bands = part.read(out.store, BANDS)
    candidates, crowds = set[tuple[int, ...]](), []
    for bucket in shared_buckets(bands[POSITION].to_numpy(), bands["document"].to_numpy()):
        if len(bucket) > CROWDED:
            crowds.append(pa.table([np.full(len(bucket), bucket[0]), bucket], schema=_LINKS))
        else:
            candidates.add(tuple(bucket.tolist()))
    ordered = sorted(candidates)
    out.table("candidates", pa.table([ordered], schema=_CANDIDATES), np.array([s[1] for s in ordered], np.int64))
    if crowds:
        out.table("crowds", pa.concat_tables(crowds))
    return len(crowds)


def _check(out: Output, part: Partition, distinct: Table, threshold: float) -> list[Match]:
    candidates = part.read(out.store, _CANDIDATES)["documents"]
    documents = out.store.pick(out.space.files(distinct), PLACE, np.asarray(pc.list_flatten(candidates)))
    sets = sorted(set(map(tuple, candidates.to_pylist())), key=lambda members: (members[1], members))
    misses = NearestMisses()
    with contextlib.closing(ShingleCache(out.store, documents)) as cache:
        matches = find_matches(sets, cache.load, threshold, misses.add)
        out.table("matches", from_rows([match[:2] for match in matches], _LINKS))
    return misses.pairs


def _group(out: Output, matches: Table, crowds: Table) -> None:
    from webtext.curate.dedup.groups import find_groups  # SciPy is slow to import, and only this step needs it

    links = out.store.read((*out.space.files(matches), *out.space.files(crowds)), _LINKS)
    documents, lowest = find_groups(links["first"].to_numpy(), links["second"].to_numpy())
    out.table("groups", pa.table([documents], schema=_GROUPS), (mix(lowest.astype(np.uint64)) >> 1).astype(np.int64))


def _decide(out: Output, part: Partition, distinct: Table, threshold: float, priority: tuple[str, ...]) -> None:
    members = part.read(out.store, _GROUPS)
    numbers, groups = members["document"].to_numpy(), members[POSITION].to_numpy()
    texts = join(members["document"], out.store.pick(out.space.files(distinct), DISTINCT, numbers), on=POSITION)
    ranks = np.asarray(pc.fill_null(pc.index_in(texts["source"], pa.array(priority, pa.string())), len(priority)))
    order = np.lexsort((numbers, ranks, groups))
    ids, found = dict(zip(numbers.tolist(), texts["id"].to_pylist(), strict=True)), list[Match]()
    with contextlib.closing(ShingleCache(out.store, texts)) as cache:
        for group in np.split(numbers[order], np.flatnonzero(np.diff(groups[order])) + 1):
            found += find_duplicates(group.tolist(), cache.load, threshold)
            out.advance(len(group))
    duplicates = from_rows([(ids[match.first], match.similarity) for match in found], _DUPLICATES)
    out.table("duplicates", duplicates, np.array([match.second for match in found], np.int64))


def _record(out: Output, blob: Blob, duplicates: Table) -> Left:
    """The exact copies of a near-copy have its number, so they too name the document that is kept."""
    records = out.store.read([blob], _NUMBERED)
    found = out.store.pick(out.space.files(duplicates), _DUPLICATES, records["number"].to_numpy())
    found = join(records["number"], found, on=POSITION)
    drop = {"reason": Reason.DUPLICATE, "rule": NEAR_COPY, "detail": NEAR_COPY, "similarity": found["similarity"]}
    drop |= {"duplicate_of": found["kept_id"], "kept_id": found["kept_id"]}
    return write_left(out, update(records, mask(found["kept_id"].is_valid()), drop).drop_columns("number"))
