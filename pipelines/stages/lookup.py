"""Joins links with what the page store knows of them, under today's settings."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from webtext.curate.extract.media import too_large
from webtext.curate.fetch.addresses import is_private_name
from webtext.curate.fetch.archive import Archive, is_gone
from webtext.curate.fetch.crawler import is_outdated
from webtext.curate.fetch.replies import RedirectRules
from webtext.curate.fetch.store import Download, PageStore, Segment
from webtext.curate.links.urls import MalformedUrl, parse_url
from webtext.curate.metadata import CAPTURED, from_fields, merged
from webtext.curate.records import Drop, Kind, Reason, hash_key
from webtext.curate.settings import CurationSettings, ExtractSettings, FetchSettings, FilterSettings, InputSettings
from webtext.curate.sources.codings import CUT_GZIP, CUT_NOTE
from webtext.pipelines.engine.blobs import SORT_KEY, Blob
from webtext.pipelines.engine.exchange import Partition, range_units
from webtext.pipelines.engine.schemas import KEY, RECORDS, TO_DO
from webtext.pipelines.engine.shared_removals import load_removals
from webtext.pipelines.engine.stage import Steps
from webtext.pipelines.engine.state import State
from webtext.pipelines.engine.step import Step
from webtext.pipelines.engine.summaries import Fetched
from webtext.pipelines.engine.tables import (
    Mask,
    drop_repeats,
    from_rows,
    is_alive,
    join,
    mask,
    sort_key_of,
    update,
    write_by,
    write_records,
)
from webtext.pipelines.engine.units import Output, Unit, batches

_KNOWN = pa.schema(
    {
        "key": KEY,
        "final_key": KEY,
        "segment": pa.string(),
        "round": pa.int64(),
        "url": pa.string(),
        "final_url": pa.string(),
        "http_status": pa.int32(),
        "redirects": pa.int8(),
        "seconds": pa.float32(),
        "page": KEY,
        "reason": pa.string(),
        "detail": pa.string(),
        "transient": pa.bool_(),
        "outdated": pa.bool_(),  # its reason rests on a setting that has changed
        "captured": pa.string(),
        "gone": pa.bool_(),
        "is_copy": pa.bool_(),  # the archive was asked for it. Both keys and `final_url` are then the original's
        "target": pa.string(),  # where its redirects have led
    }
)
_SEGMENTS_PER_UNIT = 200


@dataclass(frozen=True)
class Rounds:
    """Downloads go in rounds, which are numbered across all runs in a folder."""

    first: int  # of this run
    next: int
    rest: float  # seconds to wait first, since any site may have been asked a moment ago


class _Answered(NamedTuple):
    segments: list[str]
    transient: int


def look_up(settings: CurationSettings, retry_failed: bool, removals: Blob | None, table: str) -> Steps:
    """table -> answered, by the hash of their final URL; pending, the records that still need a request; to_do"""
    index = partial(_segment_units, settings=settings)
    yield Step("index pages", "segments", index, _index, (_relevant(settings),), writes=("known",), minor=True)
    yield Step(
        "look up",
        "records",
        lambda state: range_units(state, [table, "known"], state.get(Rounds).first if retry_failed else 0),
        _look_up,
        (settings.fetch.archive, removals),
        exchanges=(table, "known"),
        writes=("answered", "pending", "to_do"),
        finish=_sum_up,
        minor=True,
    )


def _segment_units(state: State, settings: CurationSettings) -> Iterator[Unit]:
    store = PageStore(state.space.work / "pages")
    segments = store.segments()
    usable = [s for s in segments if not s.pages or s.warc_bytes or settings.extract.engine in s.engines]
    if not state.has(Rounds):
        first = max((segment.round for segment in segments), default=0) + 1
        state.put(Rounds(first, first, settings.fetch.host_delay if store.folder.entries() else 0.0))
        if gone := sum(s.pages for s in segments) - sum(s.pages for s in usable):
            state.say(f"{gone:,} pages were discarded or deleted. Those that are still needed are downloaded again.")
    for _, of_round in groupby(usable, lambda segment: segment.round):
        yield from (Unit((batch,), len(batch)) for batch in batches(of_round, lambda _: 1, _SEGMENTS_PER_UNIT))


def _sum_up(state: State, values: list[_Answered]) -> None:
    segments = frozenset(name for value in values for name in value.segments)
    state.put(Fetched(segments, sum(value.transient for value in values)))


def _relevant(settings: CurationSettings) -> CurationSettings:
    """Keep only the settings that can change the fate of a stored download."""
    fetch, filters = settings.fetch, settings.filter
    return CurationSettings(
        input=InputSettings(keep_truncated=settings.input.keep_truncated),
        links=settings.links,
        fetch=FetchSettings(
            fetch.allow_private,
            deadline=fetch.deadline,
            max_bytes=fetch.max_bytes,
            user_agent=fetch.user_agent,
            archive=fetch.archive,
        ),
        extract=ExtractSettings(pdf=settings.extract.pdf),
        filter=FilterSettings(wikipedia=filters.wikipedia, dead_pages=filters.dead_pages),
    )


def site_sort_key(site: str) -> int:
    return sort_key_of(hash_key(site))


def _index(out: Output, segments: tuple[Segment, ...], settings: CurationSettings) -> None:
    rows = _known_rows(PageStore(out.space.work / "pages"), segments, settings)
    for batch in batches(rows, lambda _: 1, 100_000):
        write_by(out, "known", from_rows(batch, _KNOWN))


def _known_rows(
    store: PageStore, segments: tuple[Segment, ...], settings: CurationSettings
) -> Iterator[tuple[Any, ...]]:
    rules, archive = RedirectRules(settings), Archive(settings.fetch.archive)
    for segment in segments:
        for download in store.downloads(segment):
            drop, target = _check_stored(download, settings), download.final_url
            # An input can list the archive's own addresses, so a copy counts under both.
            for url in dict.fromkeys((download.url, archive.original(download.url))):
                is_copy = url != download.url
                final_url = archive.original(target) if is_copy and target else target
                try:  # keys are not stored, so that a later release can improve the normal form
                    first = parse_url(url)
                    final = parse_url(final_url) if download.redirects and final_url else first
                except MalformedUrl:
                    continue
                drop = (download.redirects and rules.check(first, final)) or drop
                fate = download.reason, download.detail, download.transient, is_outdated(download, settings)
                fate = (*drop[:2], False, False) if drop else fate
                keys = hash_key(first.normal_form), hash_key(final.normal_form)
                reply = final_url, download.http_status, download.redirects, download.seconds, download.page
                asked, gone = (segment.name, segment.round, download.url), is_gone(fate[0], download.http_status)
                yield *keys, *asked, *reply, *fate, download.captured, gone, is_copy, target


def _check_stored(download: Download, settings: CurationSettings) -> Drop | None:
    """Drop a stored page that today's settings would not have downloaded."""
    if download.private and not settings.fetch.allow_private:
        return Drop(Reason.PRIVATE_ADDRESS, "downloaded while fetch.allow_private was on")
    if download.page and not settings.fetch.allow_private:  # an earlier release got these through a proxy
        url = parse_url(download.final_url or download.url)
        if is_private_name(url.host) and not Archive(settings.fetch.archive).serves(url):
            return Drop(Reason.PRIVATE_ADDRESS, f"{url.host}; fetch.allow_private would allow it")
    if download.detail == CUT_NOTE and not settings.input.keep_truncated:
        return CUT_GZIP
    return too_large(settings.fetch.max_bytes) if download.size > settings.fetch.max_bytes else None


def _look_up(
    out: Output, part: Partition, known_part: Partition, retry_before: int, server: str, removals: Blob | None
) -> _Answered:
    """Transient failures from rounds before `retry_before` count as still to do."""
    records = part.read(out.store, RECORDS)
    every = out.store.pick(known_part.blobs, _KNOWN, records[SORT_KEY].to_numpy())
    # A stored page beats any failure, and otherwise the latest word counts.
    every = every.append_column("failed", every["page"].is_null())
    every = every.sort_by([("failed", "ascending"), ("round", "descending"), ("segment", "ascending")])
    links = mask(pc.equal(records["kind"], Kind.LINK)) & is_alive(records)
    known, urls = join(records["key"], every.filter(~mask(every["is_copy"]))), records["url"]
    applies = links & _applies(known, urls, retry_before)
    transient = applies & mask(known["transient"])

    if archive := Archive(server):
        gone = applies & mask(known["gone"])
        asked = zip(urls.to_pylist(), records["posted"].to_pylist(), gone, strict=True)
        requests = pa.array([archive.request_for(*link) if is_lost else None for *link, is_lost in asked], pa.string())
        gone, copy = mask(requests.is_valid()), join(records["key"], every.filter(every["is_copy"]))
        urls = pc.coalesce(requests, urls)
        applies = np.where(gone, _applies(copy, urls, retry_before), applies)
        # If there is no copy, the link keeps its own reason.
        lacking = gone & ~is_alive(copy) & ~mask(pc.equal(copy["reason"], Reason.OPTED_OUT))
        both = pc.binary_join_element_wise(known["detail"], copy["detail"], "; the archive: ")
        known = update(known, gone & ~lacking, {name: copy[name] for name in _KNOWN.names})
        known = update(known, lacking, {"detail": both})
        transient = np.where(gone & ~lacking, False, transient) | (lacking & applies & mask(copy["transient"]))

    redirected = applies & ~mask(known["page"].is_valid()) & is_alive(known)
    settled = applies & ~redirected
    if removals:  # a listed link is not requested. If its page is stored, that goes on, to show what its copies are.
        rows = zip(
            *(records[name].to_pylist() for name in ("id", "source_id", "url")),
            known["final_url"].to_pylist(),
            strict=True,
        )
        lists = load_removals(out.store, removals)
        lines = (lists.entry_for(*row) if is_due else None for row, is_due in zip(rows, links & ~settled, strict=True))
        detail = pa.array([line and lists.listed_as(line) for line in lines], pa.string())
        listed = mask(detail.is_valid())
        records, links = update(records, listed, {"reason": Reason.REMOVED, "detail": detail}), links & ~listed
    _write_to_do(out, urls, records["order"], known, links & ~settled, redirected)
    out.table("pending", records.filter(links & ~settled), records[SORT_KEY].to_numpy()[links & ~settled])

    has_page = settled & is_alive(known)
    records = update(records, settled, {name: known[name] for name in ("final_url", "http_status", "reason", "detail")})
    records = update(records, has_page, {"key": known["final_key"], "page": known["page"]})
    days = zip(records["metadata"].to_pylist(), known["captured"].to_pylist(), strict=True)
    dated = pa.array(
        [merged(fields, from_fields({CAPTURED: day})) if day else fields for fields, day in days], pa.string()
    )
    records = update(records, has_page, {"metadata": dated})
    records = records.append_column("redirects", pc.if_else(has_page, known["redirects"], pa.scalar(0, pa.int8())))
    write_by(out, "answered", records)
    segments = pc.unique(known["segment"].filter(has_page)).to_pylist()
    return _Answered(segments, int((settled & transient).sum()))


def _applies(known: pa.Table, urls: Any, retry_before: int) -> Mask:
    """A page serves any spelling of its URL. A failure may have been the spelling's fault."""
    is_stale = mask(known["outdated"]) | (mask(known["transient"]) & mask(pc.less(known["round"], retry_before)))
    return (mask(known["page"].is_valid()) | mask(pc.equal(known["url"], urls))) & ~is_stale


def _write_to_do(out: Output, urls: Any, order: Any, known: pa.Table, to_do: Mask, redirected: Mask) -> None:
    columns = {
        "url": urls,
        "target": pc.if_else(redirected, known["target"], urls),
        "redirects": pc.if_else(redirected, known["redirects"], 0),
        "seconds": pc.if_else(redirected, known["seconds"], 0),
        "order": order,
    }
    links = pa.table(columns).filter(to_do).sort_by("order")
    sites = [parse_url(target).site for target in links["target"].to_pylist()]
    where = {site: site_sort_key(site) for site in set(sites)}
    links = links.append_column("site", pa.array(sites, pa.string())).select(TO_DO.names).cast(TO_DO)
    out.table("to_do", links, np.array([where[site] for site in sites], np.int64))


def drop_duplicate_targets(out: Output, part: Partition) -> None:
    """Of the links that led to one URL, keep the one that went there most directly."""
    records = part.read(out.store, RECORDS.append(pa.field("redirects", pa.int8())))
    records = records.sort_by([("redirects", "ascending"), ("order", "ascending")]).drop_columns("redirects")
    has_page = mask(records["page"].is_valid())
    records = drop_repeats(records, has_page, {"reason": Reason.DUPLICATE_URL, "detail": "leads to the same final URL"})
    records = update(records, has_page, {"key": records["page"]})
    write_records(out, records)
