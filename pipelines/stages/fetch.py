"""Fetch: download in rounds, until the page store has an answer for every link.

A round asks for what the store lacks. So a rerun, a new input and a redirect to another worker's site are
all the same thing. A Beam graph cannot loop, so each round is a job of its own.
"""

import contextlib
import math
import shutil
import time
import uuid
from collections.abc import Iterator
from functools import partial
from typing import Any

from webtext.core.storage import Location
from webtext.curate.fetch.crawler import Crawler, Lane, allow_open_files
from webtext.curate.fetch.frontier import Frontier, Link
from webtext.curate.fetch.outage import StartOver
from webtext.curate.fetch.store import PageStore, SegmentWriter
from webtext.curate.settings import CurationSettings
from webtext.pipelines.cache.blobs import END, Blob
from webtext.pipelines.cache.exchange import Partition, range_units
from webtext.pipelines.cache.state import State
from webtext.pipelines.cache.units import Output, Unit
from webtext.pipelines.graph.stage import Stage, Update
from webtext.pipelines.graph.step import Step
from webtext.pipelines.stages import extract, lookup
from webtext.pipelines.stages.facts import Links
from webtext.pipelines.stages.lookup import Rounds
from webtext.pipelines.stages.schemas import TO_DO

_LINKS_PER_LANE = 200  # fewer are not worth another worker
_WAVE_BYTES = 1_000_000_000  # per lane, between two clear-outs of pages
_LEASE_SECONDS = 1.0
# From the original corpus: 8 million links leave about 270 GB of WARC and 37 GB of text.
_PAGE_BYTES_PER_LINK, _OTHER_BYTES_PER_LINK = 34_000, 12_000


class Fetch(Stage):
    """records -> records, by the hash of their page or text. It halts the job if any link needs a Download first."""

    name = "fetch"

    def __init__(self, settings: CurationSettings, retry_failed: bool, removals: Blob | None) -> None:
        super().__init__()
        self._settings, self._retry_failed, self._removals = settings, retry_failed, removals

    @staticmethod
    def is_needed(state: State) -> bool:
        return state.get(Links).to_fetch > 0

    def steps(self) -> Iterator[Step[Any] | Update]:
        yield from lookup.look_up("records", self._settings, self._retry_failed, self._removals)
        if not self._settings.fetch.keep_pages:
            yield extract.discarding(self._settings.extract, self._retry_failed)
        yield _halt_if_links_are_left
        plan = partial(range_units, tables=["answered"])
        yield Step(
            "duplicate targets", "records", plan, lookup.drop_duplicate_targets, exchanges=("answered",), minor=True
        )


class Download(Stage):
    """One round: to_do, pending -> pages in the store, and what is left of both."""

    name = "fetch"

    def __init__(
        self, settings: CurationSettings, retry_failed: bool, removals: Blob | None, workers: int, is_first: bool
    ) -> None:
        super().__init__()
        self._removals = removals
        self._settings, self._retry_failed, self._workers, self._is_first = settings, retry_failed, workers, is_first

    def steps(self) -> Iterator[Step[Any] | Update]:
        yield Step(
            "download" if self._is_first else "download, next round",
            "links",
            partial(_lanes, workers=self._workers, settings=self._settings),
            _download,
            (self._settings,),
            exchanges=("to_do",),
            finish=_end_round,
            cache="off",
        )
        yield from lookup.look_up("pending", self._settings, self._retry_failed, self._removals)
        yield _halt_if_links_are_left


def _halt_if_links_are_left(state: State) -> None:
    state.halted = state.table("to_do").rows > 0


def _lanes(state: State, workers: int, settings: CurationSettings) -> list[Unit]:
    """Give each worker one range of sites. It interleaves them all, so that its biggest site is never a long tail."""
    rounds, links = state.get(Rounds), state.table("to_do").rows
    if rounds.next == rounds.first:
        _warn_of_small_disk(state, links, settings)
    time.sleep(rounds.rest)
    parts = Partition(0, END, state.files("to_do")).split(min(workers, math.ceil(links / _LINKS_PER_LANE)))
    return [Unit((part, lane, rounds.next), part.count(state.space.store)) for lane, part in enumerate(parts)]


def _end_round(state: State, rests: list[float]) -> None:
    rounds = state.get(Rounds)
    state.put(Rounds(rounds.first, rounds.next + 1, max(rests)))


def _warn_of_small_disk(state: State, links: int, settings: CurationSettings) -> None:
    work, needed = state.space.work, links * (_OTHER_BYTES_PER_LINK + _PAGE_BYTES_PER_LINK * settings.fetch.keep_pages)
    if work.is_local and (free := shutil.disk_usage(work.path).free) < needed:
        state.say(
            f"Warning: {links:,} links may need {needed / 1e9:,.1f} GB, and {work} has {free / 1e9:,.1f} GB free. "
            "Use --work-dir on a larger disk, or --set fetch.keep_pages=false. --sample 1000 gives a better estimate."
        )


def _download(out: Output, part: Partition, number: int, round_number: int, settings: CurationSettings) -> float:
    """Return the seconds until every site may be asked again.

    Where pages are not kept, the lane stops after each wave of them, and puts their text in their place.
    """
    store, keeps_pages = PageStore(out.space.work / "pages"), settings.fetch.keep_pages
    lease = _Lease(out.job.folder / f"lane-{number}.lease", settings.fetch.host_delay)
    writer = SegmentWriter(store, round_number, number)
    allow_open_files(settings.fetch)

    def is_wave_full() -> bool:
        return not keeps_pages and writer.total_bytes >= _WAVE_BYTES

    lane = Lane(
        number,
        owns=lambda site: part.low <= lookup.site_position(site) < part.high,
        should_go_on=lambda: lease.is_held() and not is_wave_full(),
        advance=out.advance,
    )
    seen, rest_until = set[str](), 0.0
    with contextlib.closing(Frontier(_links(out, part))) as frontier:
        while True:
            new = [s for s in store.segments() if (s.round, s.lane) == (round_number, number) and s.name not in seen]
            seen.update(segment.name for segment in new)
            frontier.remove(download.url for segment in new for download in store.downloads(segment))
            for segment in () if keeps_pages else new:
                extract.discard(store, segment, settings.extract, advance=lambda _: None)
            writer.total_bytes = 0
            time.sleep(max(rest_until - time.monotonic(), 0))
            with contextlib.suppress(StartOver):
                rest = Crawler(frontier, settings, store, writer, lane).run()
                if not (is_wave_full() and lease.is_held()):
                    return rest
                rest_until = time.monotonic() + rest


def _links(out: Output, part: Partition) -> Iterator[Link]:
    for blob in part.blobs:
        with out.store.open(blob.name, TO_DO) as table:
            for batch in table.between(part.low, part.high):
                yield from map(Link, *(batch[name].to_pylist() for name in Link._fields))


class _Lease:
    """Lets one attempt at a lane ask its sites. Dask can start a second one, and an attempt can outlive its driver."""

    def __init__(self, file: Location, pause: float) -> None:
        self._file, self._token = file, uuid.uuid4().hex.encode()
        had_holder = file.exists()
        file.write_bytes(self._token, durable=False)
        if had_holder:
            time.sleep(2 * _LEASE_SECONDS + pause)
        self._held, self._checked_at = True, time.monotonic()

    def is_held(self) -> bool:
        if self._held and time.monotonic() - self._checked_at >= _LEASE_SECONDS:
            try:
                self._held = self._file.read_bytes() == self._token
            except FileNotFoundError:
                self._held = False
            self._checked_at = time.monotonic()
        return self._held
