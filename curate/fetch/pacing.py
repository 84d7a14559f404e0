"""Which site may be asked next, and when."""

from __future__ import annotations

import heapq
import itertools
import time
from collections import OrderedDict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from webtext.curate.fetch.client import Failure
from webtext.curate.fetch.frontier import Frontier, Link
from webtext.curate.fetch.keep_alive import PER_SITE
from webtext.curate.fetch.robots import Robots
from webtext.curate.links.urls import Url, parse_url

_OPEN_SITES = 2048  # each holds its parsed robots.txt
_RESTING_SITES = 512  # finished ones, remembered in case a redirect leads there
PARALLEL_WITHOUT_PAUSE = PER_SITE  # so that each request finds a connection that was kept alive


@dataclass(slots=True)
class Visit:
    """One link on its way, or one origin's robots.txt."""

    link: Link | None  # None for a robots.txt
    first: Url
    url: Url
    redirects: int = 0
    seconds: float = 0.0
    faults: int = 0


@dataclass(eq=False)
class Site:
    name: str
    pause: float
    size: int = 0
    unopened: Iterator[Link] = field(default_factory=lambda: iter(()))
    visits: deque[Visit] = field(default_factory=deque)
    robots_visits: deque[Visit] = field(default_factory=deque)
    robots: dict[str, Robots | None] = field(default_factory=dict)  # by origin; None while on its way
    last_reply: float = -float("inf")
    not_before: float = 0.0  # set by a back-off
    requests: int = 0  # under way
    failures: int = 0  # in a row
    given_up: Failure | None = None
    queued: bool = False

    @property
    def free_at(self) -> float:
        """The pause runs from the end of a reply, so that no server sees two requests any closer."""
        return max(self.last_reply + self.pause, self.not_before)

    @property
    def has_room(self) -> bool:
        return self.requests < (1 if self.pause or self.failures else PARALLEL_WITHOUT_PAUSE)

    def next_visit(self) -> Visit | None:
        """Look at the next link, without taking it."""
        if not self.visits and (link := next(self.unopened, None)):
            first = parse_url(link.url)
            target = parse_url(link.target) if link.redirects else first
            self.visits.append(Visit(link, first, target, link.redirects, link.seconds))
        return self.visits[0] if self.visits else None


class Schedule:
    """Hands out the sites whose pause is over, biggest first, and opens further ones when none is."""

    def __init__(self, frontier: Frontier, pause: float) -> None:
        self._frontier, self._pause = frontier, pause
        self._unopened = frontier.sites()
        self._open: dict[str, Site] = {}
        self._resting: OrderedDict[str, Site] = OrderedDict()
        self._waiting: list[tuple[float, int, Site]] = []  # a heap by time
        self._ready: list[tuple[int, int, Site]] = []  # a heap by size
        self._ticket = itertools.count()

    def site(self, name: str) -> Site:
        if name not in self._open:
            self._open[name] = self._resting.pop(name) if name in self._resting else Site(name, self._pause)
        return self._open[name]

    def offer(self, site: Site) -> None:
        """Note that a site may have something to do."""
        if not site.queued and site.has_room:
            site.queued = True
            heapq.heappush(self._waiting, (0.0 if site.given_up else site.free_at, next(self._ticket), site))

    def take(self) -> Site | None:
        now = time.monotonic()
        while True:
            while self._waiting and self._waiting[0][0] <= now:
                _, ticket, site = heapq.heappop(self._waiting)
                heapq.heappush(self._ready, (-site.size, ticket, site))
            if self._ready:
                site = heapq.heappop(self._ready)[2]
                site.queued = False
                if site.has_room and (site.free_at <= now or site.given_up):
                    return site
                self.offer(site)
            elif len(self._open) < _OPEN_SITES and (unopened := next(self._unopened, None)):
                site = self.site(unopened[0])
                site.size, site.unopened = unopened[1], self._frontier.links(site.name)
                self.offer(site)
            else:
                return None

    def close(self, site: Site) -> None:
        """Put away a site that has nothing left to do."""
        self._resting[site.name] = self._open.pop(site.name)
        if len(self._resting) > _RESTING_SITES:
            oldest = next(iter(self._resting.values()))
            if oldest.free_at <= time.monotonic():
                del self._resting[oldest.name]

    def seconds_to_next(self) -> float | None:
        return max(self._waiting[0][0] - time.monotonic(), 0.0) if self._waiting else None

    def is_done(self) -> bool:
        """Call it after `take` has found nothing: pauses that remain need not be waited for."""
        if len(self._open) >= _OPEN_SITES:
            return False
        return not any(site.requests or site.robots_visits or site.next_visit() for site in self._open.values())

    def rest_seconds(self) -> float:
        """Return how long it is until every site may be asked again."""
        sites = (*self._open.values(), *self._resting.values())
        return max([0.0, *(site.free_at - time.monotonic() for site in sites)])
