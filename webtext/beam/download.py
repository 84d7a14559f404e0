"""Download: links to pages, with the manners and the address rule of `webtext dataset`."""

import contextlib
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import apache_beam as beam

from webtext.beam.transform import Decided, DocumentTransform, checked, with_note
from webtext.core.errors import require
from webtext.core.storage import Location
from webtext.curate.document import Document, Dropped
from webtext.curate.fetch.archive import Archive, is_gone
from webtext.curate.fetch.crawler import Crawler, Lane, allow_open_files
from webtext.curate.fetch.frontier import Frontier, Link
from webtext.curate.fetch.outage import StartOver
from webtext.curate.fetch.replies import MAX_REDIRECTS, RedirectRules
from webtext.curate.fetch.store import Download as Stored
from webtext.curate.fetch.store import PageStore, SegmentWriter
from webtext.curate.links.rules import LinkRules
from webtext.curate.links.urls import MalformedUrl, normal_form, parse_url
from webtext.curate.metadata import CAPTURED
from webtext.curate.records import Drop, Kind, Reason, Record, hash_key
from webtext.curate.settings import CurationSettings

_DECIDED, _PAGES = "decided", "pages"


class _Visit(NamedTuple):
    document: Document
    url: str  # that was asked for first: the link, or the archive's copy of it
    target: str  # where its redirects have led
    redirects: int = 0
    seconds: float = 0.0
    gone: Drop | None = None  # why the archive is asked


class Download(DocumentTransform):
    """Takes links, as Documents or as plain URLs. Pages and texts pass as they are, and their URLs are not requested.

    Each site belongs to one of `workers` lanes, so that its pause holds. A redirect to another lane's site waits for
    the next round, and the graph has one round for each redirect that a link may have.
    """

    def __init__(self, workers: int = 1, **options: Any) -> None:
        super().__init__(**options)
        require(isinstance(workers, int) and workers > 0, "workers must be 1 or more.")
        self._lanes = workers

    def decide(self, links: Any) -> beam.PCollection[Decided]:
        self.refuse_dask(links.pipeline)
        checking = links | "Rules" >> beam.ParDo(_ApplyRules(self.settings)).with_outputs(_DECIDED, main="links")
        first = _first_of_each_url(checking.links, "Duplicate URLs", "")
        visits, decided, pages = first.first, [checking[_DECIDED], first[_DECIDED]], list[Any]()
        rounds = (MAX_REDIRECTS + 1) * (2 if Archive(self.settings.fetch.archive) else 1)
        for number in range(1, rounds + 1):
            crawling = beam.ParDo(_Crawl(self.settings, self._lanes)).with_outputs(_DECIDED, _PAGES, main="visits")
            results = (
                visits
                | f"Lanes {number}" >> beam.Map(_by_lane, self._lanes).with_output_types(tuple[int, Any])
                | f"Gather {number}" >> beam.GroupByKey()
                | f"Round {number}" >> crawling
            )
            visits, decided, pages = results.visits, [*decided, results[_DECIDED]], [*pages, results[_PAGES]]
        last = _first_of_each_url(pages | "Pages" >> beam.Flatten(), "Duplicate targets", "leads to the same final URL")
        downloaded = last.first | "Documents" >> beam.Map(lambda visit: visit.document).with_output_types(Any)
        return [*decided, last[_DECIDED], downloaded] | "All" >> beam.Flatten()


class _ApplyRules(beam.DoFn):
    def __init__(self, settings: CurationSettings) -> None:
        self._rules = LinkRules(settings.link_rules, settings.filter.wikipedia)

    def process(self, element: Any) -> Iterator[Any]:
        document = checked(Document(url=element, kind=Kind.LINK) if isinstance(element, str) else element)
        if document.kind is not Kind.LINK:
            is_bare = document.kind is Kind.TEXT and document.url and not (document.text or document.input)
            require(not is_bare, f'The Document of {document.url} has no text. To download it, give it kind="link".')
            yield beam.pvalue.TaggedOutput(_DECIDED, document)
            return
        try:
            drop = self._rules.check_link(parse_url(document.url or ""))
        except MalformedUrl as error:
            drop = Drop(Reason.MALFORMED_URL, str(error))
        url = document.url or ""
        yield _dropped(document, drop) if drop else _Visit(document, url, url)


def _dropped(document: Document, drop: Drop) -> Any:
    return beam.pvalue.TaggedOutput(_DECIDED, Dropped.of(document, drop))


def _first_of_each_url(visits: Any, label: str, detail: str) -> Any:
    """Of the links that lead to one URL, keep the one that goes there most directly."""

    def choose(group: Any) -> Iterator[Any]:
        first, *others = sorted(group[1], key=lambda visit: (visit.redirects, visit.document.order, visit.document.id))
        yield first
        kept, reason = first.document.id, str(Reason.DUPLICATE_URL)
        for other in others:
            dropped = Dropped(document=other.document, reason=reason, detail=detail, duplicate_of=kept, kept_id=kept)
            yield beam.pvalue.TaggedOutput(_DECIDED, dropped)

    return (
        visits
        | f"{label}: key" >> beam.Map(lambda v: (normal_form(v.target), v)).with_output_types(tuple[str, Any])
        | f"{label}: group" >> beam.GroupByKey()
        | label >> beam.FlatMap(choose).with_outputs(_DECIDED, main="first")
    )


def _lane_of(site: str, lanes: int) -> int:
    return int.from_bytes(hash_key(site)) % lanes


def _by_lane(visit: Any, lanes: int) -> Any:
    return _lane_of(parse_url(visit.target).site, lanes), visit


class _Crawl(beam.DoFn):
    """A lane's pages wait in the worker's temporary folder until it has asked all its sites."""

    def __init__(self, settings: CurationSettings, lanes: int) -> None:
        self._settings, self._lanes, self._rules = settings, lanes, RedirectRules(settings)
        self._archive = Archive(settings.fetch.archive)

    def process(self, lane: Any) -> Iterator[Any]:
        visits: dict[str, _Visit] = {visit.url: visit for visit in lane[1]}
        with tempfile.TemporaryDirectory(prefix="webtext-") as folder:
            self._crawl(lane[0], visits, store := PageStore(Location(folder)))
            for segment in store.segments():
                with contextlib.closing(store.pages(segment)) as pages:
                    for stored in store.downloads(segment):
                        yield self._result(visits[stored.url], stored, next(pages)[1] if stored.page else None)

    def _crawl(self, number: int, visits: dict[str, _Visit], store: PageStore) -> None:
        lane = Lane(number, lambda site: _lane_of(site, self._lanes) == number, lambda: True, lambda _: None)
        links = (Link(parse_url(v.target).site, v.url, v.target, v.redirects, v.seconds) for v in visits.values())
        allow_open_files(self._settings.fetch)
        with contextlib.closing(Frontier(links)) as frontier:
            while True:
                with contextlib.suppress(StartOver):
                    # Another lane may send these sites a redirect in the next round, so their pauses must be over.
                    time.sleep(Crawler(frontier, self._settings, store, SegmentWriter(store, 1, number), lane).run())
                    return
                frontier.remove(stored.url for segment in store.segments() for stored in store.downloads(segment))

    def _result(self, visit: _Visit, stored: Stored, page: Record | None) -> Any:
        target = stored.final_url or visit.target
        final_url = self._archive.original(target) if visit.gone else stored.final_url
        document = replace(visit.document, final_url=final_url, http_status=stored.http_status)
        drop = (
            self._rules.check(parse_url(document.url or ""), parse_url(final_url or "")) if stored.redirects else None
        )
        if not drop and stored.reason:
            drop = Drop(Reason(stored.reason), stored.detail or "")
        if drop:
            return self._failed(visit, document, drop)
        if page is None:
            return visit._replace(target=target, redirects=stored.redirects, seconds=stored.seconds)
        document = replace(document, kind=Kind.PAGE, body=page.body, content_type=page.content_type)
        document = with_note(replace(document, metadata=document.metadata | {CAPTURED: stored.captured}), stored.detail)
        return beam.pvalue.TaggedOutput(_PAGES, _Visit(document, visit.url, final_url or target, stored.redirects))

    def _failed(self, visit: _Visit, document: Document, drop: Drop) -> Any:
        """A link that is gone goes on to the archive. If that has no copy, the link keeps its own reason."""
        if visit.gone and drop.reason is not Reason.OPTED_OUT:
            return _dropped(visit.document, Drop(visit.gone.reason, f"{visit.gone.detail}; the archive: {drop.detail}"))
        is_due = self._archive and not visit.gone and is_gone(drop.reason, document.http_status)
        if is_due and (request := self._archive.request_for(visit.url, document.posted)):
            return _Visit(document, request, request, gone=drop)
        return _dropped(document, drop)
