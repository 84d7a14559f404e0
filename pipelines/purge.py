"""Clears removed documents from a work folder: their stored pages, and every cached file that can hold their words."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from webtext.core.columns import each_value
from webtext.core.html.frame import PAGE
from webtext.core.storage import Location
from webtext.corpus.manifest import MANIFEST, Manifest
from webtext.curate.fetch.archive import ANY_COPY
from webtext.curate.fetch.store import Download, PageStore
from webtext.curate.links.secrets import public_form
from webtext.curate.records import Reason
from webtext.curate.removals import Removals, first_ids
from webtext.pipelines.engine.blobs import Blob, Blobs, DamagedBlob
from webtext.pipelines.engine.schemas import KEY
from webtext.pipelines.engine.tables import Mask, mask
from webtext.pipelines.engine.units import listed_blobs
from webtext.pipelines.runners.log import RUNNER_LOG

_PENDING = "purge"
# The columns that can hold words, or the hashes of all. The last three are a corpus stage's.
_WORDS = {"text", "body", "excerpt", "metadata", "uncut", "shingles", "group", "value", "decision", "rank"}


def save_removals(removals: Removals, out: Location, purge: bool) -> None:
    """A mark comes first, so that after a kill the next run still purges."""
    if purge:
        (out / "work" / _PENDING).write_bytes(b"")
    removals.save(out)


def purge_if_pending(out: Location, work: Location, removals: Removals) -> None:
    if not (out / "work" / _PENDING).exists():
        return
    published = set(Manifest.read(out).files.values()) if (out / MANIFEST).exists() else set()
    for folder in dict.fromkeys((work, out / "work")):  # the second has what was cached before any --work-dir
        hashes = _page_hashes(pages := PageStore(folder / "pages"), removals)
        _purge_cache(folder, removals, hashes, published)
        for segment in pages.segments():
            pages.remove(segment, hashes)
        for log in ("failure.txt", RUNNER_LOG):
            (folder / log).delete()
    (out / "work" / PAGE).delete()  # of a sample
    (out / "work" / _PENDING).delete()


def _page_hashes(store: PageStore, removals: Removals) -> set[bytes]:
    if not store.segments():
        return set()
    urls = {hash(form) for url in each_value(removals.records["url"]) if url and (form := public_form(url))}

    def is_removed(download: Download) -> bool:
        links = [ANY_COPY.sub("", url) for url in (download.url, download.final_url) if url]
        return any(hash(public_form(url)) in urls for url in links) or bool(removals.entry_for("", None, *links))

    return {
        one.page for segment in store.segments() for one in store.downloads(segment) if one.page and is_removed(one)
    }


def _purge_cache(work: Location, removals: Removals, pages: set[bytes], published: set[str]) -> None:
    """A unit whose file is gone runs again, and no other. So only the pieces that held a removed text are redone."""
    store, ids = Blobs(work / "blobs", work), removals.records["value"].combine_chunks()
    results = (entry.location for entry in (work / "results").entries(recursive=True) if not entry.is_folder)
    tables = {blob.name: blob for result in results for blob in listed_blobs(result) if blob.rows}

    def columns(blob: Blob, *names: str) -> pa.Table:
        return store.read([blob], pa.schema(field for field in store.schema(blob) if field.name in names))

    def has_id(table: pa.Table) -> Mask:
        return mask(pc.is_in(first_ids(table["id"]), ids))

    def keys_in(blob: Blob) -> list[bytes]:
        with contextlib.suppress(DamagedBlob):
            if {"id", "key"} <= set(store.schema(blob).names):
                table = columns(blob, "id", "key", "page")
                removed = table.filter(has_id(table)).to_pylist()
                return [row[name] for row in removed for name in ("key", "page") if row.get(name)]
        return []

    def is_clean(blob: Blob) -> bool:
        with contextlib.suppress(DamagedBlob):
            schema = store.schema(blob)
            names = [field.name for field in schema if not pa.types.is_integer(field.type)]  # not a text's hash
            if not _WORDS & set(names):
                return "passage" not in names
            if "shingles" in names or not {"id", "key"} & set(names):
                return False
            if "id" in names:  # a record that is marked as removed has no metadata
                table = columns(blob, "id", "reason")
                is_marked = mask(pc.equal(table["reason"], Reason.REMOVED)) if "reason" in names else np.False_
                return not (has_id(table) & ~is_marked).any()
            return not mask(pc.is_in(columns(blob, "key")["key"], keys)).any()
        return False

    with ThreadPoolExecutor(8) as pool:
        keys = pa.array(pages.union(*pool.map(keys_in, tables.values())), KEY)
        clean = {
            blob.name for blob, stays in zip(tables.values(), pool.map(is_clean, tables.values()), strict=True) if stays
        }
    for entry in store.folder.entries(recursive=True):
        if not entry.is_folder and entry.location.name not in clean and entry.location.name not in published:
            entry.location.delete()
