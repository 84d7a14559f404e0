"""One worker's downloads: many sites at once, each of them politely.

Every site belongs to one worker, which is why its pause holds across a whole cluster. A redirect to
another worker's site is stored as far as it got, and that worker follows it in the next round.
One thread makes all decisions, and a pool of threads makes the requests.
"""

import queue
import resource
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import NamedTuple

from webtext.core.backoff import asked_wait
from webtext.curate.extract import media
from webtext.curate.fetch import archive, replies, robots
from webtext.curate.fetch.client import Client, Failure, Reply, kept_sites
from webtext.curate.fetch.frontier import Frontier
from webtext.curate.fetch.keep_alive import PER_SITE
from webtext.curate.fetch.outage import OutageGuard
from webtext.curate.fetch.pacing import Schedule, Site, Visit
from webtext.curate.fetch.store import Download, PageStore, SegmentWriter, warc_record
from webtext.curate.links.urls import Url
from webtext.curate.records import Drop, Kind, Reason, Record
from webtext.curate.settings import CurationSettings, FetchSettings
from webtext.curate.sources.codings import CUT_NOTE

_TICK_SECONDS = 0.25
_GIVE_UP_AFTER = 30  # requests in a row that a site throttles or leaves unanswered
# All of a site's links hang on its robots.txt, so a big site gets some minutes to stop answering 5xx.
_BIG_SITE, _BIG_SITE_TRIES = 500, 6
_QUEUED_REDIRECTS = 32  # per site; more wait for the next round, on disk


@dataclass(frozen=True)
class Lane:
    """One worker's share of the sites, and its tie to the run."""

    number: int
    owns: Callable[[str], bool]
    should_go_on: Callable[[], bool]
    advance: Callable[[int], None]


class _Result(NamedTuple):
    site: Site
    visit: Visit
    outcome: Reply | Failure
    seconds: float
    record: bytes  # the page as WARC, if the reply is one to keep


def is_outdated(download: Download, settings: CurationSettings) -> bool:
    """Tell whether a failure rests on a setting that has changed, so that its link is tried again."""
    if download.reason == Reason.NOT_TEXT:  # the first release stored no setting, and did not tell PDFs from the rest
        may_be_pdf = download.detail in media.MAY_BE_PDF or (download.detail == media.BINARY and not download.setting)
        return settings.extract.pdf and may_be_pdf
    if download.reason == Reason.TRUNCATED:
        return settings.input.keep_truncated
    return download.setting != _deciding_setting(download.reason, settings.fetch)


def _deciding_setting(reason: str | None, settings: FetchSettings) -> str:
    values: dict[str | None, object] = {
        Reason.PRIVATE_ADDRESS: settings.allow_private,
        Reason.TOO_LARGE: settings.max_bytes,
        Reason.TIMEOUT: float(settings.deadline),
        Reason.ROBOTS: robots.product_token(settings.user_agent),
        Reason.NOT_TEXT: "pdf",
    }
    return str(values.get(reason, ""))


def allow_open_files(settings: FetchSettings) -> None:
    needed = 4 * settings.connections + PER_SITE * kept_sites(settings) + 256
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft != resource.RLIM_INFINITY and soft < needed:
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (needed if hard == resource.RLIM_INFINITY else min(needed, hard), hard)
        )


class Crawler:
    def __init__(
        self, frontier: Frontier, settings: CurationSettings, store: PageStore, writer: SegmentWriter, lane: Lane
    ) -> None:
        self._settings, self._writer, self._lane = settings.fetch, writer, lane
        self._limits = settings.fetch.max_bytes, settings.extract.pdf
        self._keep_cut = settings.input.keep_truncated
        self._rules = replies.RedirectRules(settings)
        self._schedule = Schedule(frontier, settings.fetch.host_delay)
        self._client = Client(settings.fetch)
        self._guard = OutageGuard(settings.fetch, self._client, store, lane.number)
        self._pool = ThreadPoolExecutor(settings.fetch.connections)
        self._results: queue.SimpleQueue[Future[_Result]] = queue.SimpleQueue()
        self._under_way = 0

    def run(self) -> float:
        """Download until all is done or the lane ends. Return the seconds until every site may be asked again."""
        try:
            while self._step():
                self._writer.commit_if_old()
            self._settle_silence()
        finally:
            self._client.close()
            self._pool.shutdown(cancel_futures=True)
            self._writer.commit()
        return self._schedule.rest_seconds()

    def _step(self) -> bool:
        if self._guard.is_suspicious and not self._under_way:
            self._settle_silence()
        going_on = self._lane.should_go_on()
        while going_on and not self._guard.is_suspicious and self._under_way < self._settings.connections:
            if (site := self._schedule.take()) is None:
                if not self._under_way and self._schedule.is_done():
                    return False
                break
            self._serve(site)
        if not self._under_way and (self._guard.is_suspicious or not going_on):
            return going_on

        has_room = going_on and self._under_way < self._settings.connections and not self._guard.is_suspicious
        due = self._schedule.seconds_to_next() if has_room else None
        try:
            result = self._results.get(timeout=_TICK_SECONDS if due is None else min(due, _TICK_SECONDS))
        except queue.Empty:
            return True
        self._under_way -= 1
        self._handle(result.result())
        return True

    def _settle_silence(self) -> None:
        self._writer.commit()
        for download in self._guard.settle(self._lane.should_go_on):
            self._writer.add(download)

    def _serve(self, site: Site) -> None:
        """Start a site's next request, or settle a link that needs none."""
        if site.robots_visits:
            visit = site.robots_visits.popleft()
            return self._conclude_robots(site, visit, site.given_up) if site.given_up else self._start(site, visit)
        if (next_visit := site.next_visit()) is None:
            if not site.requests and None not in site.robots.values():
                self._schedule.close(site)
                self._client.hang_up(site.name)
            return None
        origin = next_visit.url.origin
        rules = site.robots.get(origin)
        if origin not in site.robots or (rules and rules.is_stale):
            url = next_visit.url._replace(path="/robots.txt", query="")
            site.robots[origin] = None
            site.robots_visits.append(Visit(None, url, url))
            return self._serve(site)
        if rules is None:
            return None  # the site is offered again when its robots.txt arrives
        visit = site.visits.popleft()
        if failure := rules.check(visit.url) or site.given_up:
            self._fail(visit, failure)
            return self._schedule.offer(site)
        return self._start(site, visit)

    def _start(self, site: Site, visit: Visit) -> None:
        site.requests += 1
        self._under_way += 1
        self._pool.submit(self._request, site, visit).add_done_callback(self._results.put)
        self._schedule.offer(site)

    def _request(self, site: Site, visit: Visit) -> _Result:
        """Runs in the pool, and changes nothing that is shared."""
        started, limit, record = time.monotonic(), self._settings.max_bytes, b""
        seconds = max(self._settings.deadline - visit.seconds, 0.001)
        if visit.link is None:
            outcome = self._client.get(visit.url, seconds, robots.MAX_BYTES, lambda reply: reply.status < 300)
        else:
            limits = self._limits
            outcome = self._client.get(
                visit.url, seconds, limit, lambda reply: not replies.check_head(reply, *limits), self._keep_cut
            )
            if isinstance(outcome, Reply) and not replies.check_reply(outcome, *limits):
                record = warc_record(str(visit.url), outcome)
        return _Result(site, visit, outcome, time.monotonic() - started, record)

    def _handle(self, result: _Result) -> None:
        site, visit, outcome, seconds, record = result
        site.requests -= 1
        site.last_reply = time.monotonic()
        if isinstance(outcome, Failure) and outcome.is_stale:  # no fault, but the server may have seen the request
            return self._ask_again(site, visit)
        failure, target = outcome if isinstance(outcome, Failure) else None, None
        if isinstance(outcome, Reply):
            for confirmed in self._guard.heard_from(visit.url):
                self._writer.add(confirmed)
            target = replies.redirect_target(visit.url, outcome)
            failure = None if record or target else replies.check_reply(outcome, *self._limits)
        elif outcome.silent:
            self._guard.note_silence(visit.url, outcome)

        if self._back_off(site, visit, outcome, failure):
            return self._ask_again(site, visit)
        visit.seconds += seconds
        if isinstance(outcome, Reply) and target:
            self._follow(site, visit, outcome, target)
        elif visit.link is None:
            self._conclude_robots(site, visit, outcome)
        elif failure:
            self._fail(visit, failure)
        elif isinstance(outcome, Reply):
            page = Record(Kind.PAGE, body=outcome.body, content_type=outcome.headers.get("content-type", ""))
            download = self._download(visit, outcome.status)
            download.page, download.size, download.private = page.body_hash(), len(page.body), outcome.private
            copied = archive.day_of_copy(outcome.headers)
            download.detail = CUT_NOTE if outcome.is_cut else copied and f"archived copy of {copied}"
            download.captured = copied or time.strftime("%Y-%m-%d", time.gmtime())
            self._writer.add(download, record)
        return self._schedule.offer(site)

    def _ask_again(self, site: Site, visit: Visit) -> None:
        (site.visits if visit.link else site.robots_visits).appendleft(visit)
        self._schedule.offer(site)

    def _back_off(self, site: Site, visit: Visit, outcome: Reply | Failure, failure: Failure | None) -> bool:
        """Make a site wait after a transient fault. Return whether to try this visit again."""
        if not (failure and failure.transient):
            site.failures = 0
            return False
        # A time-out has held a connection for the whole deadline, so it uses up two tries.
        visit.faults += 2 if failure.drop.reason is Reason.TIMEOUT else 1
        is_vital = visit.link is None and site.size >= _BIG_SITE and self._settings.retries > 0
        again = visit.faults <= self._settings.retries + _BIG_SITE_TRIES * (is_vital and not failure.silent)
        wait = 2.0 ** min(visit.faults - 1, 20) if again else 0.0
        throttled = isinstance(outcome, Reply) and outcome.status in replies.THROTTLED
        site.failures = site.failures + 1 if throttled or failure.silent else 0
        if isinstance(outcome, Reply) and throttled:
            wait = asked_wait(outcome.headers) or 2.0 ** min(site.failures - 1, 20)
        site.not_before = max(site.not_before, time.monotonic() + min(wait, self._settings.max_retry_after))
        if site.failures >= _GIVE_UP_AFTER:
            detail = f"not asked: the site had failed {_GIVE_UP_AFTER} times in a row, last with {failure.drop.detail}"
            site.given_up = replace(failure, drop=Drop(failure.drop.reason, detail), status=None)
        return again and not site.given_up

    def _follow(self, site: Site, visit: Visit, reply: Reply, target: Url | Failure) -> None:
        limit = replies.MAX_REDIRECTS if visit.link else robots.MAX_REDIRECTS
        if isinstance(target, Url) and visit.redirects >= limit:
            target = Failure(Drop(Reason.HTTP_ERROR, f"more than {limit} redirects"), status=reply.status)
        if isinstance(target, Failure):
            return self._fail(visit, target) if visit.link else self._conclude_robots(site, visit, reply)
        visit.url, visit.redirects = target, visit.redirects + 1
        # The rules' verdict is not stored: they are applied to the stored target, so they can change later.
        if visit.link and (self._rules.check(visit.first, target) or not self._lane.owns(target.site)):
            return self._writer.add(self._download(visit, reply.status))
        other = self._schedule.site(target.site)
        if visit.link is None:
            other.robots_visits.append(visit)
        elif len(other.visits) < _QUEUED_REDIRECTS:
            other.visits.appendleft(visit)
        else:
            self._writer.add(self._download(visit, reply.status))
        return self._schedule.offer(other)

    def _conclude_robots(self, asked: Site, visit: Visit, outcome: Reply | Failure) -> None:
        site = self._schedule.site(visit.first.site)
        site.robots[visit.first.origin] = rules = robots.Robots.from_outcome(outcome, self._settings.user_agent)
        site.pause = max(site.pause, min(rules.crawl_delay, self._settings.max_crawl_delay))
        self._schedule.offer(site)
        self._schedule.offer(asked)

    def _fail(self, visit: Visit, failure: Failure) -> None:
        download = self._download(visit, failure.status)
        if failure.drop.reason is Reason.TIMEOUT:
            download.seconds = self._settings.deadline  # also if it was the robots.txt that took it
        download.reason, download.detail = failure.drop.reason, failure.drop.detail
        download.transient = failure.transient
        download.setting = _deciding_setting(download.reason, self._settings)
        if not self._guard.hold(download, failure):
            self._writer.add(download)

    def _download(self, visit: Visit, status: int | None) -> Download:
        assert visit.link
        self._lane.advance(1)
        final_url = str(visit.url) if status or visit.redirects else None
        return Download(visit.link.url, final_url, status, visit.redirects, visit.seconds)
