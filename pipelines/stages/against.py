"""--against: drop the links and documents that an earlier corpus has. Its index proposes, and its texts decide."""

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from webtext.core.storage import Location
from webtext.corpus.ledger import EARLIER
from webtext.corpus.manifest import Manifest
from webtext.corpus.texts import read_groups
from webtext.curate.dedup.bands import CROWDED, choose_banding
from webtext.curate.dedup.shingles import jaccard, shingles
from webtext.curate.records import EXACT_COPY, NEAR_COPY, Kind, Reason
from webtext.pipelines.cache.blobs import POSITION, Blobs
from webtext.pipelines.cache.exchange import Partition, range_units
from webtext.pipelines.cache.state import State, Table
from webtext.pipelines.cache.units import Output, Unit
from webtext.pipelines.graph.stage import Stage, Update
from webtext.pipelines.graph.step import Step
from webtext.pipelines.stages.facts import Crowded, Links
from webtext.pipelines.stages.index import PLACES, URLS, Indexes, open_or_build, stored_blobs
from webtext.pipelines.stages.kept import Left, sum_up, write_left
from webtext.pipelines.stages.schemas import BANDS, DISTINCT, KEY, RECORDS
from webtext.pipelines.stages.shingle_cache import ShingleCache
from webtext.pipelines.stages.tables import from_rows, is_alive, join, mask, only, positions, update, write_records

_PAIRS = pa.schema({"new": pa.int64()})  # by the position of the old text
_MATCHES = pa.schema({"key": KEY, "id": pa.string(), "similarity": pa.float64()})  # the new key, and the old id
_BAND_ROWS_PER_UNIT = 400_000
_PAIRS_PER_UNIT = 20_000


@dataclass(frozen=True)
class Earlier:
    folder: Location
    name: str  # the start of its corpus_id


class _Against(Stage):
    name = "against"

    def __init__(self, folder: Location, manifest: Manifest, threshold: float, number: int) -> None:
        super().__init__()
        self.label = f"{type(self).__name__} {number}"
        self._earlier, self._files = Earlier(folder, manifest.corpus_id[:12]), manifest.files_in(folder)
        self._threshold = threshold


class DropEarlierLinks(_Against):
    """records -> records"""

    def steps(self) -> Iterator[Step[Any] | Update]:
        yield from open_or_build(self._earlier.folder, self._files, choose_banding(self._threshold))
        plan = partial(_link_units, earlier=self._earlier)
        yield Step("drop links", "records", plan, _drop_links, (self._earlier,), finish=_count_links, minor=True)


class DropEarlierTexts(_Against):
    """records, bands, distinct -> records"""

    def steps(self) -> Iterator[Step[Any]]:
        earlier = self._earlier
        plan = partial(_units, earlier=earlier, table="bands", of_index="bands", rows=_BAND_ROWS_PER_UNIT)
        yield Step("propose", "bands", plan, _propose, writes=("pairs",), finish=_count_crowded, minor=True)
        plan, shared = partial(_check_units, earlier=earlier), (earlier, self._threshold)
        yield Step("check", "candidates", plan, _check, shared, ("pairs",), writes=("earlier",))
        plan = partial(_units, earlier=earlier, table="records", of_index="places", others=("earlier",))
        yield Step("drop texts", "records", plan, _drop_texts, (earlier,), ("earlier",), finish=sum_up, minor=True)


def _units(
    state: State, earlier: Earlier, table: str, of_index: str, others: tuple[str, ...] = (), rows: int | None = None
) -> list[Unit]:
    """Give each unit its range of the tables, that range of a table of the index, and where the index lies."""
    indexes, name = state.get(Indexes), str(earlier.folder)
    index = indexes.stored.get(name) or indexes.built[name]
    store = stored_blobs(earlier.folder) if name in indexes.stored else None
    return [
        Unit((*unit.arguments, unit.arguments[0].of(getattr(index, of_index)), store), unit.weight)
        for unit in range_units(state, [table, *others], rows=rows)
    ]


def _link_units(state: State, earlier: Earlier) -> list[Unit]:
    return _units(state, earlier, "records", "urls") if state.get(Links).to_fetch else []


def _check_units(state: State, earlier: Earlier) -> list[Unit]:
    """A corpus is written in the order of its positions, so a range of them lies in few of its groups."""
    units = _units(state, earlier, "pairs", "places", rows=_PAIRS_PER_UNIT)
    return [Unit((*unit.arguments, state.table("distinct")), unit.weight) for unit in units]


def _count_links(state: State, to_fetch: list[int]) -> None:
    state.put(Links(sum(to_fetch)))


def _count_crowded(state: State, buckets: list[int]) -> None:
    state.put(Crowded(state.get(Crowded).buckets + sum(buckets)))


def _drop_links(out: Output, part: Partition, urls: Partition, store: Blobs | None, earlier: Earlier) -> int:
    records = part.read(out.store, RECORDS)
    links = mask(pc.equal(records["kind"], Kind.LINK)) & is_alive(records)
    known = (store or out.store).pick(urls.blobs, URLS, records[POSITION].to_numpy()[links])
    found = join(records["key"], known.sort_by("id"))["id"]
    drop = {"reason": Reason.DUPLICATE_URL, "rule": EARLIER, "detail": f"the same URL, in corpus {earlier.name}"}
    records = update(records, links & mask(found.is_valid()), drop | {"duplicate_of": found})
    write_records(out, records)
    return int((links & is_alive(records)).sum())


def _propose(out: Output, part: Partition, old_part: Partition, store: Blobs | None) -> int:
    """Return the number of crowded buckets, of which only the first texts are checked."""
    new = part.read(out.store, BANDS)
    buckets = new[POSITION].to_numpy()
    old = (
        (store or out.store)
        .pick(old_part.blobs, BANDS, buckets)
        .sort_by([(POSITION, "ascending"), ("document", "ascending")])
    )
    starts, ends = (np.searchsorted(old[POSITION].to_numpy(), buckets, side) for side in ("left", "right"))
    sizes = ends - starts
    crowded, counts = len(np.unique(buckets[sizes > CROWDED])), np.where(sizes > CROWDED, 10, sizes)
    members = np.repeat(starts - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())
    pairs = np.unique(
        np.stack([old["document"].to_numpy()[members], np.repeat(new["document"].to_numpy(), counts)]), axis=1
    )
    out.table("pairs", pa.table([pairs[1]], schema=_PAIRS), pairs[0])
    return crowded


def _check(
    out: Output,
    part: Partition,
    old_part: Partition,
    store: Blobs | None,
    distinct: Table,
    earlier: Earlier,
    threshold: float,
) -> None:
    pairs, matches = part.read(out.store, _PAIRS), []
    new = out.store.pick(out.space.files(distinct), only(DISTINCT, "key", "blob"), pairs["new"].to_numpy())
    keys = dict(zip(new[POSITION].to_pylist(), new["key"].to_pylist(), strict=True))
    proposed: dict[int, set[int]] = {}
    for row in pairs.to_pylist():
        proposed.setdefault(row[POSITION], set()).add(row["new"])
    places = (store or out.store).pick(old_part.blobs, PLACES, pairs[POSITION].to_numpy()).sort_by("file").to_pylist()
    with contextlib.closing(ShingleCache(out.store, new)) as cache:
        for path, of_file in itertools.groupby(places, lambda place: place["file"]):
            groups: dict[int, list[dict[str, Any]]] = {}
            for place in of_file:
                groups.setdefault(place["group"], []).append(place)
            for number, texts in read_groups(earlier.folder / path, ["text"], only=groups):
                for place in groups[number]:
                    old = shingles(texts["text"][place["row"]].as_py())
                    found = ((keys[own], jaccard(old, cache.load(own))) for own in sorted(proposed[place[POSITION]]))
                    matches += [(key, place["id"], similarity) for key, similarity in found if similarity >= threshold]
    table = from_rows(matches, _MATCHES)
    out.table("earlier", table, positions(table["key"]))


def _drop_texts(
    out: Output, part: Partition, match_part: Partition, old_part: Partition, store: Blobs | None, earlier: Earlier
) -> Left:
    records = part.read(out.store, RECORDS)
    alive = is_alive(records)
    places = (store or out.store).pick(old_part.blobs, only(PLACES, "key", "id"), records[POSITION].to_numpy()[alive])
    same = join(records["key"], places.sort_by("id"))["id"]
    near = join(
        records["key"],
        match_part.read(out.store, _MATCHES).sort_by([("similarity", "descending"), ("id", "ascending")]),
    )
    for how, old_id, similarity in ((NEAR_COPY, near["id"], near["similarity"]), (EXACT_COPY, same, 1.0)):
        drop = {"reason": Reason.DUPLICATE, "rule": EARLIER, "detail": f"{how}, in corpus {earlier.name}"}
        records = update(
            records, alive & mask(old_id.is_valid()), drop | {"duplicate_of": old_id, "similarity": similarity}
        )
    return write_left(out, records)
