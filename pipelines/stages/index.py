"""The index of a corpus, by which a later one finds the links and texts that it has. DIR/index/ keeps it.

It is made of tables like those of the cache: the buckets of each text, the place of each, and the hashes of its URLs.
A document that has lost paragraphs is also in the buckets of its whole text.
"""

import contextlib
import hashlib
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from webtext.core.errors import check_version
from webtext.core.storage import Location
from webtext.corpus.ledger import STATED_URL
from webtext.corpus.manifest import SPLITS, CorpusFile
from webtext.corpus.texts import read_groups
from webtext.curate.corpus import read_ledger
from webtext.curate.dedup.bands import PERMUTATIONS, Banding, band_hashes
from webtext.curate.dedup.shingles import Shingles, shingles
from webtext.curate.dedup.signatures import signature
from webtext.curate.dedup.uncut import restored
from webtext.curate.links.urls import normal_form
from webtext.curate.records import hash_key
from webtext.pipelines.engine.blobs import Blob, Blobs
from webtext.pipelines.engine.delivery import REQUESTS, ask, delivering, read_for
from webtext.pipelines.engine.schemas import BANDS, KEY, SIGNATURES
from webtext.pipelines.engine.stage import Stage, Steps, merging
from webtext.pipelines.engine.state import State, Table
from webtext.pipelines.engine.step import Step
from webtext.pipelines.engine.summaries import Ledger, Shards
from webtext.pipelines.engine.tables import from_rows, join, mask, only, sort_keys, write_by
from webtext.pipelines.engine.units import Output, Unit
from webtext.pipelines.stages.texts import keys_of

FORMAT_VERSION = 1
FOLDER = "index"
PLACES = pa.schema({"key": KEY, "id": pa.string(), "file": pa.string(), "group": pa.int32(), "row": pa.int32()})
URLS = pa.schema({"key": KEY, "id": pa.string()})
CUTS = pa.schema({"id": pa.string(), "uncut": pa.string()})  # by the hash of the id
_TABLES = ("index bands", "index places", "index urls", "index cuts")
_LIST = "index.json"


@dataclass(frozen=True)
class Index:
    of: str  # a hash of the files that it describes
    banding: Banding
    bands: tuple[Blob, ...]
    places: tuple[Blob, ...]
    urls: tuple[Blob, ...]
    cuts: tuple[Blob, ...] = ()
    format_version: int = FORMAT_VERSION

    @property
    def blobs(self) -> tuple[Blob, ...]:
        return *self.bands, *self.places, *self.urls, *self.cuts

    def publish(self, store: Blobs, corpus: Location) -> None:
        """Its list goes first and comes back last, so that half an index is none."""
        published = stored_blobs(corpus)
        with contextlib.suppress(FileNotFoundError):
            is_listed = (published.folder / _LIST).read_bytes() == msgspec.json.encode(self)
            if is_listed and all(map(published.has, self.blobs)):
                return
        delete_index(corpus)
        for name in {blob.name for blob in self.blobs}:
            store.location(name).copy_to(published.location(name))
        (published.folder / _LIST).write_bytes(msgspec.json.encode(self))


@dataclass(frozen=True)
class Indexes:
    """By the folder of an earlier corpus; "" is the one that is being made."""

    stored: dict[str, Index] = field(default_factory=dict)
    built: dict[str, Index] = field(default_factory=dict)  # by this run, in its cache


def delete_index(corpus: Location) -> None:
    """The folder may also hold files of the user's."""
    (corpus / FOLDER / _LIST).delete()
    for entry in (corpus / FOLDER).entries(recursive=True):
        if re.fullmatch("[0-9a-f]{64}", entry.location.name):
            entry.location.delete()


def stored_blobs(corpus: Location) -> Blobs:
    return Blobs(corpus / FOLDER, corpus / FOLDER)


class WriteIndex(Stage):
    """the shards, the ledger and signatures -> the index of the new corpus"""

    name = "index"

    def __init__(self, banding: Banding, may_have_cuts: bool) -> None:
        self._banding, self._may_have_cuts = banding, may_have_cuts

    @staticmethod
    def is_needed(state: State) -> bool:
        return state.has(Shards)

    def steps(self) -> Steps:
        return build("", _new_files, self._banding, self._may_have_cuts)


def open_or_build(corpus: Location, files: list[CorpusFile], banding: Banding) -> Steps:
    def open_index(state: State) -> None:
        published = stored_blobs(corpus)
        with contextlib.suppress(FileNotFoundError, msgspec.DecodeError):  # then it is built again
            stored = msgspec.json.decode((published.folder / _LIST).read_bytes(), type=dict[str, Any])
            check_version(stored.get("format_version"), FORMAT_VERSION, str(published.folder / _LIST))
            index = msgspec.convert(stored, Index)
            fits = (index.of, index.banding) == (_identity(files), banding)
            if fits and all(published.has(blob, state.check_hashes) for blob in index.blobs):
                known = state.get(Indexes)
                state.put(replace(known, stored=known.stored | {str(corpus): index}))
                return
        state.say(f"{corpus} has no index for this dedup.threshold, so one is built.")

    yield open_index
    yield from build(str(corpus), lambda state: [] if str(corpus) in state.get(Indexes).stored else files, banding)


def build(name: str, files: Callable[[State], list[CorpusFile]], banding: Banding, may_have_cuts: bool = True) -> Steps:
    def shard_units(state: State, *arguments: object) -> Iterable[Unit]:
        return [Unit((file, *arguments), 1) for file in files(state) if file.path.startswith(SPLITS)]

    def id_units(state: State) -> Iterable[Unit]:
        return shard_units(state) if state.table("index cuts").rows else []

    def text_units(state: State) -> Iterable[Unit]:
        return shard_units(state, Table() if name else state.table("signatures"), state.table("cuts by shard"))

    def ledger_units(state: State) -> Iterable[Unit]:
        return [Unit((file,), 1) for file in files(state) if file.path.startswith("ledger/")]

    def note_index(state: State, _: object) -> None:
        if indexed := files(state):
            bands, places, urls, cuts = map(state.files, _TABLES)
            known, index = state.get(Indexes), Index(_identity(indexed), banding, bands, places, urls, cuts)
            state.put(replace(known, built=known.built | {name: index}))

    yield Step("index the ledger", "files", ledger_units, _index_ledger, writes=(*_TABLES, "cuts by shard"), minor=True)
    read = ("cuts by shard",) if may_have_cuts else ()
    if may_have_cuts:  # the ledger has them in the order of the inputs, so a shard's are in all of its files
        yield Step("list ids", "files", id_units, _ask_for_cuts, writes=(REQUESTS,), minor=True)
        yield delivering("index cuts", into="cuts by shard")
    yield Step("index", "files", text_units, _index_texts, (banding,), read, minor=not name)
    yield replace(merging(_TABLES), finish=note_index)


def _new_files(state: State) -> list[CorpusFile]:
    files = state.get(Shards).files | state.get(Ledger).files
    return [CorpusFile(path, blob.name, state.space.store.location(blob.name)) for path, blob in sorted(files.items())]


def _identity(files: list[CorpusFile]) -> str:
    hashes = sorted((file.path, file.sha256) for file in files if not file.path.startswith("tokens"))
    return hashlib.sha256(repr(hashes).encode()).hexdigest()


def _ask_for_cuts(out: Output, file: CorpusFile) -> None:
    ask(out, file.path, pa.concat_tables(table for _, table in read_groups(file.checked(), ["id"]))["id"])


def _index_texts(out: Output, file: CorpusFile, signatures: Table, cuts: Table, banding: Banding) -> None:
    """A text that dedup has signed is not signed again."""
    of_shard = read_for(out, file.path, cuts, CUTS)
    for group, table in read_groups(file.checked(), ["id", "text"]):
        texts, count, keys = table["text"].to_pylist(), len(table), keys_of(table["text"])
        where = sort_keys(keys)
        columns = [keys, table["id"], pa.repeat(file.path, count), np.full(count, group), np.arange(count)]
        out.table("index places", pa.table(columns, schema=PLACES), where)
        cut = join(table["id"], of_shard, on="id")["uncut"].to_pylist()
        # The texts of a shard lie in one range of hashes, but for those that were cut.
        whole = where[[not uncut for uncut in cut]]
        known = out.store.pick(out.space.files(signatures), only(SIGNATURES, "key", "signature"), whole)
        known = join(keys, known)["signature"]
        signed = [values or _sign(shingles(text)) for values, text in zip(known.to_pylist(), texts, strict=True)]
        rows = list(range(count))
        for row, uncut in enumerate(cut):
            if uncut:
                signed.append(_sign(restored(shingles(texts[row]), uncut)))
                rows.append(row)
        where = where[rows][np.array([bool(values) for values in signed])]
        matrix = np.frombuffer(b"".join(signed), np.uint32).reshape(-1, PERMUTATIONS)
        buckets = (band_hashes(matrix, banding) >> 1).astype(np.int64)
        out.table("index bands", pa.table([np.repeat(where, banding.bands)], schema=BANDS), buckets.ravel())


def _sign(text: Shingles) -> bytes:
    return signature(text).tobytes() if len(text) else b""


def _index_ledger(out: Output, file: CorpusFile) -> None:
    rows = pa.concat_tables(read_ledger(file.checked(), ["id", "url", "final_url", "outcome", "detail", "uncut"]))
    kept = rows.filter(pc.is_in(rows["outcome"], pa.array(SPLITS)))
    write_by(out, "index cuts", kept.select(CUTS.names).drop_null(), "id")
    # A page can claim any address, so its claim keeps no link from being downloaded.
    has_link = mask(kept["url"].is_valid()) & ~mask(pc.match_substring(kept["detail"], STATED_URL))
    linked = kept.select(["id", "url", "final_url"]).filter(has_link).to_pylist()
    forms = (
        (normal_form(url), row["id"]) for row in linked for url in dict.fromkeys((row["url"], row["final_url"])) if url
    )
    write_by(out, "index urls", from_rows([(hash_key(form), name) for form, name in forms if form], URLS))
