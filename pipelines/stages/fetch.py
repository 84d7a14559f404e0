"""Fetch: download in rounds, until the page store has an answer for every link.

A round asks for what the store lacks. So a rerun, a new input and a redirect to another worker's site are
all the same thing.
"""

import contextlib
import math
import shutil
import time
import uuid
from collections.abc import Iterable, Iterator
from functools import partial

from webtext.core.errors import WebtextError
from webtext.core.storage import Location
from webtext.curate.fetch.crawler import Crawler, Lane, allow_open_files
from webtext.curate.fetch.frontier import Frontier, Link
from webtext.curate.fetch.outage import StartOver
from webtext.curate.fetch.store import PageStore, SegmentWriter
from webtext.curate.settings import CurationSettings
from webtext.pipelines.engine.blobs import END, Blob
from webtext.pipelines.engine.exchange import Partition
from webtext.pipelines.engine.plans import Ranges
from webtext.pipelines.engine.schemas import TO_DO
from webtext.pipelines.engine.stage import Stage, Steps
from webtext.pipelines.engine.state import State
from webtext.pipelines.engine.step import Step
from webtext.pipelines.engine.summaries import Links
from webtext.pipelines.engine.units import Output, Unit
from webtext.pipelines.stages import extract, lookup
from webtext.pipelines.stages.lookup import Rounds

_LINKS_PER_LANE = 200  # fewer are not worth another worker
_WAVE_BYTES = 1_000_000_000  # per lane, between two clear-outs of pages
_LEASE_SECONDS = 1.0
# From the original corpus: 8 million links leave about 270 GB of WARC and 37 GB of text.
_PAGE_BYTES_PER_LINK, _OTHER_BYTES_PER_LINK = 34_000, 12_000


class Fetch(Stage):
    """records -> records, by the hash of their page or text. It halts the job if any link needs a Download first."""

    name = "fetch"

    def __init__(
        self, settings: CurationSettings, retry_failed: bool, removals: Blob | None, workers: int, advice: str
    ) -> None:
        """`advice` is the runner's, on the number of workers."""
        self._settings, self._workers, self._advice = settings, workers, advice
        self._retry_failed, self._look_up = retry_failed, partial(lookup.look_up, settings, retry_failed, removals)

    @staticmethod
    def is_needed(state: State) -> bool:
        return state.get(Links).to_fetch > 0

    def steps(self) -> Steps:
        yield from self._look_up("records")
        if not self._settings.fetch.keep_pages:
            yield extract.discarding(self._settings.extract, self._retry_failed)
        yield partial(_halt_for_downloads, advice=self._advice)
        yield Step("duplicate targets", "records", Ranges("answered"), lookup.drop_duplicate_targets, minor=True)

    def next_round(self, is_first: bool) -> Stage:
        download = Step(
            "download" if is_first else "download, next round",
            "links",
            partial(_lanes, workers=self._workers, settings=self._settings),
            _download,
            (self._settings,),
            exchanges=("to_do",),
            finish=_end_round,
            cache="off",
        )
        return Download([download, *self._look_up("pending"), _halt_for_next_round])


class Download(Stage):
    """One round: to_do, pending -> pages in the store, and what is left of both."""

    name = "fetch"

    def __init__(self, steps: Steps) -> None:
        self._steps = steps

    def steps(self) -> Steps:
        return self._steps


def _halt_for_downloads(state: State, advice: str) -> None:
    if links := state.table("to_do").rows:
        state.halted_by = Fetch.__name__
        for message in filter(None, (f"{links:,} links will be requested.", advice)):
            state.say(message)


def _halt_for_next_round(state: State) -> None:
    if (to_do := state.table("to_do")) == state.table("asked for"):
        raise WebtextError(f"A round of downloads settled none of {to_do.rows:,} links. Run the command again.")
    state.halted_by = Fetch.__name__ if to_do.rows else None


def _lanes(state: State, workers: int, settings: CurationSettings) -> Iterable[Unit]:
    """Give each worker one range of sites. It interleaves them all, so that its biggest site is never a long tail."""
    rounds, links = state.get(Rounds), state.table("to_do").rows
    if rounds.next == rounds.first:
        _warn_of_small_disk(state, links, settings)
    time.sleep(rounds.rest)
    parts = Partition(0, END, state.files("to_do")).split(min(workers, math.ceil(links / _LINKS_PER_LANE)))
    return [Unit((part, lane, rounds.next), part.count(state.space.store)) for lane, part in enumerate(parts)]


def _end_round(state: State, rests: list[float]) -> None:
    rounds, state.tables["asked for"] = state.get(Rounds), state.table("to_do")
    state.put(Rounds(rounds.first, rounds.next + 1, max(rests)))


def _warn_of_small_disk(state: State, links: int, settings: CurationSettings) -> None:
    work, needed = state.space.work, links * _OTHER_BYTES_PER_LINK
    if settings.fetch.keep_pages:
        needed += links * _PAGE_BYTES_PER_LINK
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
    lease = _Lease(out.space.folder / f"lane-{round_number}-{number}.lease", settings.fetch.host_delay)
    writer = SegmentWriter(store, round_number, number)
    allow_open_files(settings.fetch)

    def is_wave_full() -> bool:
        return not keeps_pages and writer.total_bytes >= _WAVE_BYTES

    lane = Lane(
        number,
        owns=lambda site: part.low <= lookup.site_sort_key(site) < part.high,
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
    for batch in part.batches(out.store, TO_DO):
        yield from map(Link, *(batch[name].to_pylist() for name in Link._fields))


class _Lease:
    """Lets one attempt at a lane ask its sites. One can outlive its job or its driver, and run beside the next."""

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
