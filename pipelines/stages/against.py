"""--against: drop the links and documents that an earlier corpus has. Its index proposes, and its texts decide."""

import itertools
import math
from collections.abc import Iterable, Iterator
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
from webtext.curate.dedup.shingle_file import ShingleFile
from webtext.curate.dedup.shingles import Shingles, jaccard, shingles
from webtext.curate.dedup.survivors import Kept
from webtext.curate.dedup.uncut import restored, versions
from webtext.curate.records import EXACT_COPY, NEAR_COPY, Kind, Reason
from webtext.pipelines.engine.blobs import SORT_KEY, Blobs, SortKeys
from webtext.pipelines.engine.exchange import Partition, partitions, range_units
from webtext.pipelines.engine.kept import Left, sum_up, write_left
from webtext.pipelines.engine.plans import Ranges
from webtext.pipelines.engine.schemas import BANDS, DISTINCT, KEY, RECORDS, TEXTS
from webtext.pipelines.engine.stage import Stage, Steps
from webtext.pipelines.engine.state import State, Table
from webtext.pipelines.engine.step import Step
from webtext.pipelines.engine.summaries import Links
from webtext.pipelines.engine.tables import (
    find_rows,
    from_rows,
    is_alive,
    join,
    mask,
    only,
    sort_key_of,
    sort_keys,
    update,
    write_by,
    write_records,
)
from webtext.pipelines.engine.units import Output, Unit
from webtext.pipelines.stages.index import CUTS, PLACES, URLS, Indexes, open_or_build, stored_blobs
from webtext.pipelines.stages.signatures import bucket_step

_PAIRS = pa.schema({"new": pa.int64()})  # by the sort key of the old text
_PLACE = only(DISTINCT, "key", "blob", "uncut")  # of a new text
_CROWD = -1  # in place of a new text: the old one is in a crowded bucket
# A pair with the place of its old text: by the hash of that text's id, and then of the group of rows that holds it.
_LOCATED = pa.schema([*_PAIRS, *PLACES])  # its key tells the cache when that text has changed
_CANDIDATES = _LOCATED.append(CUTS.field("uncut"))
_OLD_CROWD = pa.schema({"id": pa.string(), "shingles": pa.large_binary()})
_MATCHES = pa.schema({"key": KEY, "id": pa.string(), "similarity": pa.float64()})  # the new key, and the old id
_BAND_ROWS_PER_UNIT = 400_000
_PAIRS_PER_UNIT = 5_000
_CROWD_PER_UNIT = 250_000  # texts of either corpus


@dataclass(frozen=True)
class Earlier:
    folder: Location
    name: str  # the start of its corpus_id


@dataclass(frozen=True)
class _OldIndex:
    """Where the files of the tables "old bands", "old places", "old urls" and "old cuts" lie, unless in the cache."""

    store: Blobs | None


class _Against(Stage):
    name = "against"

    def __init__(self, folder: Location, manifest: Manifest, threshold: float) -> None:
        self._earlier, self._files = Earlier(folder, manifest.corpus_id[:12]), manifest.files_in(folder)
        self._threshold = threshold


class DropEarlierLinks(_Against):
    """records -> records"""

    def steps(self) -> Steps:
        yield from open_or_build(self._earlier.folder, self._files, choose_banding(self._threshold))
        yield partial(_use_index, self._earlier)
        yield Step("drop links", "records", _link_units, _drop_links, (self._earlier,), finish=_count_links, minor=True)


class DropEarlierTexts(_Against):
    """records, signatures -> records. It comes before dedup, so that no duplicate names a text that goes here."""

    def steps(self) -> Steps:
        earlier, threshold = self._earlier, self._threshold
        yield partial(_use_index, earlier)
        yield bucket_step(threshold)
        # The index may lie outside the cache, so a step that reads it has only its other tables merged.
        plan = Ranges("bands", "old bands", given=[_OldIndex], rows=_BAND_ROWS_PER_UNIT)
        yield Step("propose", "bands", plan, _propose, exchanges=("bands",), writes=("pairs", "new crowd"), minor=True)
        plan = Ranges("pairs", "old places", given=[_OldIndex])
        yield Step("locate", "candidates", plan, _locate, exchanges=("pairs",), writes=("located",), minor=True)
        plan = Ranges("located", "old cuts", given=[_OldIndex])
        yield Step(
            "add cuts", "candidates", plan, _add_cuts, exchanges=("located",), writes=("candidates",), minor=True
        )
        plan = Ranges("candidates", given=["distinct"], rows=_PAIRS_PER_UNIT)
        yield Step("check", "candidates", plan, _check, (earlier, threshold), writes=("earlier", "old crowd"))
        yield Step("list the crowd", "documents", Ranges("new crowd"), _list_once, minor=True)
        read = ("old crowd",)
        yield Step("check crowds", "documents", _crowd_units, _check_crowds, (threshold,), read, writes=("in crowds",))
        matches = ("earlier", "in crowds")
        plan = Ranges("records", *matches, "old places", given=[_OldIndex])
        yield Step("drop texts", "records", plan, _drop_texts, (earlier,), matches, finish=sum_up, minor=True)


def _use_index(earlier: Earlier, state: State) -> None:
    indexes, name = state.get(Indexes), str(earlier.folder)
    index = (indexes.built | indexes.stored)[name]
    for table in ("bands", "places", "urls", "cuts"):
        state.set_table(f"old {table}", getattr(index, table))
    state.put(_OldIndex(stored_blobs(earlier.folder) if name in indexes.stored else None))


def _link_units(state: State) -> Iterable[Unit]:
    return range_units(state, ["records", "old urls"], state.get(_OldIndex)) if state.get(Links).to_fetch else []


def _crowd_units(state: State) -> Iterator[Unit]:
    """Each part of the old crowd meets each part of the new."""
    old, new = state.table("old crowd"), state.table("new crowd")
    parts = (partitions(state.space, crowd, math.ceil(crowd.rows / _CROWD_PER_UNIT)) for crowd in (old, new))
    for old_part, new_part in itertools.product(*parts):
        yield Unit((old_part, new_part, state.table("distinct")), old_part.share(old.rows) + new_part.share(new.rows))


def _count_links(state: State, to_fetch: list[int]) -> None:
    state.put(Links(sum(to_fetch)))


def _drop_links(out: Output, part: Partition, urls: Partition, index: _OldIndex, earlier: Earlier) -> int:
    records = part.read(out.store, RECORDS)
    links = mask(pc.equal(records["kind"], Kind.LINK)) & is_alive(records)
    known = (index.store or out.store).pick(urls.blobs, URLS, records[SORT_KEY].to_numpy()[links])
    earlier_id = join(records["key"], known.sort_by("id"))["id"]
    drop = {"reason": Reason.DUPLICATE_URL, "rule": EARLIER, "detail": f"the same URL, in corpus {earlier.name}"}
    records = update(records, links & mask(earlier_id.is_valid()), drop | {"duplicate_of": earlier_id})
    write_records(out, records)
    return int((links & is_alive(records)).sum())


def _propose(out: Output, part: Partition, old_part: Partition, index: _OldIndex) -> None:
    """The texts of a crowded bucket are not paired. They join one crowd of old texts, and one of new."""
    new = part.read(out.store, BANDS)
    buckets, new_texts = new[SORT_KEY].to_numpy(), new["document"].to_numpy()
    old = (index.store or out.store).pick(old_part.blobs, BANDS, buckets).sort_by(SORT_KEY)
    old_buckets, old_texts = old[SORT_KEY].to_numpy(), old["document"].to_numpy()
    starts, ends = (np.searchsorted(old_buckets, buckets, side) for side in ("left", "right"))
    _, bucket, new_sizes = np.unique(buckets, return_inverse=True, return_counts=True)
    sizes = ends - starts
    is_crowded = (sizes > 1) & (sizes * new_sizes[bucket] > CROWDED)
    _write_new_crowd(out, new_texts[is_crowded])
    crowd = np.unique(old_texts[np.isin(old_buckets, buckets[is_crowded])])
    out.table("pairs", pa.table([np.full(len(crowd), _CROWD)], schema=_PAIRS), crowd)

    counts = np.where(is_crowded, 0, sizes)
    members = np.repeat(starts - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())
    pairs = np.unique(np.stack([old_texts[members], np.repeat(new_texts, counts)]), axis=1)
    out.table("pairs", pa.table([pairs[1]], schema=_PAIRS), pairs[0])


def _write_new_crowd(out: Output, texts: SortKeys) -> None:
    texts = np.unique(texts)
    out.table("new crowd", pa.table([texts], schema=BANDS), texts)


def _list_once(out: Output, part: Partition) -> None:
    """A text has joined the crowd once for each of its buckets."""
    _write_new_crowd(out, part.read(out.store, BANDS)["document"].to_numpy())


def _locate(out: Output, part: Partition, old_part: Partition, index: _OldIndex) -> None:
    """A pair is proposed once for each bucket that it shares, and an old text can stand in several places."""
    pairs = part.read(out.store, _PAIRS).group_by(["new", SORT_KEY], use_threads=False).aggregate([])
    places = (index.store or out.store).pick(old_part.blobs, PLACES, pairs[SORT_KEY].to_numpy())
    located = pairs.join(places, SORT_KEY, join_type="inner", use_threads=False).select(_LOCATED.names)
    write_by(out, "located", located.sort_by("new"), "id")


def _add_cuts(out: Output, part: Partition, cuts: Partition, index: _OldIndex) -> None:
    pairs = part.read(out.store, _LOCATED)
    uncut = find_rows(index.store or out.store, cuts.blobs, CUTS, pairs["id"], on="id")["uncut"]
    groups = pc.binary_join_element_wise(pairs["file"], pc.cast(pairs["group"], pa.string()), " ")
    out.table("candidates", pairs.append_column("uncut", uncut), sort_keys(groups))


def _check(out: Output, part: Partition, distinct: Table, earlier: Earlier, threshold: float) -> None:
    pairs, matches, crowd = part.read(out.store, _CANDIDATES), [], []
    new = out.store.pick(out.space.files(distinct), _PLACE, pairs["new"].to_numpy())
    keys = dict(zip(new[SORT_KEY].to_pylist(), new["key"].to_pylist(), strict=True))
    places = pairs.group_by(["id", "file", "group", "row", "uncut"], use_threads=False).aggregate([("new", "list")])
    with ShingleFile(_new_shingles(out.store, new)) as file:
        for place, old in _old_shingles(earlier.folder, places):
            for number in place["new_list"]:
                if number == _CROWD:
                    crowd.append((place["id"], old.tobytes()))
                elif (similarity := jaccard(old, file.load(number))) >= threshold:
                    matches.append((keys[number], place["id"], similarity))
    write_by(out, "old crowd", from_rows(crowd, _OLD_CROWD), "id")
    write_by(out, "earlier", from_rows(matches, _MATCHES))


def _new_shingles(store: Blobs, distinct: pa.Table) -> Iterator[tuple[int, Shingles]]:
    for blob, of_blob in itertools.groupby(distinct.sort_by("blob").to_pylist(), lambda text: text["blob"]):
        wanted = {text["key"]: text for text in of_blob}
        with store.open(blob, TEXTS) as table:
            for batch in table.at(np.array(sorted(map(sort_key_of, wanted)), np.int64)):
                for key, text in zip(batch["key"].to_pylist(), batch["text"].to_pylist(), strict=True):
                    if place := wanted.pop(key, None):
                        yield place[SORT_KEY], restored(shingles(text), place["uncut"])


def _old_shingles(corpus: Location, places: pa.Table) -> Iterator[tuple[dict[str, Any], Shingles]]:
    """A text that has lost paragraphs comes twice: as it is stored, and whole."""
    for path, of_file in itertools.groupby(places.sort_by("file").to_pylist(), lambda place: place["file"]):
        groups: dict[int, list[dict[str, Any]]] = {}
        for place in of_file:
            groups.setdefault(place["group"], []).append(place)
        for number, texts in read_groups(corpus / path, ["text"], only=groups):
            for place in groups[number]:
                for version in versions(texts["text"][place["row"]].as_py(), place["uncut"]):
                    yield place, version


def _check_crowds(out: Output, old_part: Partition, new_part: Partition, distinct: Table, threshold: float) -> None:
    """A new text is known by its number, and an old one by the complement of its row."""
    old_ids = old_part.read(out.store, only(_OLD_CROWD, "id"))["id"].to_pylist()
    stored = (row for batch in old_part.batches(out.store, _OLD_CROWD) for row in batch["shingles"].to_pylist())
    old_shingles = ((~row, np.frombuffer(data, np.uint64)) for row, data in enumerate(stored))
    new = out.store.pick(out.space.files(distinct), _PLACE, new_part.read(out.store, BANDS)["document"].to_numpy())
    with ShingleFile(itertools.chain(old_shingles, _new_shingles(out.store, new))) as file:
        kept = Kept([*(~row for row in range(len(old_ids))), *new[SORT_KEY].to_pylist()], file.load, threshold)
        for place in range(len(old_ids)):
            kept.add(place)
        matches = [
            (key, old_ids[~match.first], match.similarity)
            for place, key in enumerate(new["key"].to_pylist(), len(old_ids))
            for match in kept.compare(place)
            if match.similarity >= threshold
        ]
    write_by(out, "in crowds", from_rows(matches, _MATCHES))


def _drop_texts(
    out: Output,
    part: Partition,
    match_part: Partition,
    crowd_part: Partition,
    old_part: Partition,
    index: _OldIndex,
    earlier: Earlier,
) -> Left:
    records = part.read(out.store, RECORDS)
    alive, store = is_alive(records), index.store or out.store
    places = store.pick(old_part.blobs, only(PLACES, "key", "id"), records[SORT_KEY].to_numpy()[alive])
    same = join(records["key"], places.sort_by("id"))["id"]
    matches = pa.concat_tables(each.read(out.store, _MATCHES) for each in (match_part, crowd_part))
    near = join(records["key"], matches.sort_by([("similarity", "descending"), ("id", "ascending")]))
    for how, old_id, similarity in ((NEAR_COPY, near["id"], near["similarity"]), (EXACT_COPY, same, 1.0)):
        drop = {"reason": Reason.DUPLICATE, "rule": EARLIER, "detail": f"{how}, in corpus {earlier.name}"}
        records = update(
            records, alive & mask(old_id.is_valid()), drop | {"duplicate_of": old_id, "similarity": similarity}
        )
    return write_left(out, records)
