"""The connections that wait for their site's next request. Wayback refuses a client that opens many new ones."""

import threading
import time
from typing import NamedTuple

from webtext.curate.fetch.addresses import DNS_SECONDS
from webtext.curate.fetch.connections import Connection
from webtext.curate.links.urls import Url

PER_SITE = 4
_IDLE_SECONDS = 60.0  # a router may forget a connection that is silent for longer, and tell neither end


class _Idle(NamedTuple):
    origin: str
    allow_private: bool  # the address rule under which it was opened
    connection: Connection
    expires: float


class IdleConnections:
    """The first sites to ask get a place, and keep it until they are done. Safe to share between threads."""

    def __init__(self, most_sites: int) -> None:
        self._most_sites = most_sites
        self._sites: dict[str, list[_Idle]] = {}
        self._lock = threading.Lock()

    def has_place(self, site: str) -> bool:
        with self._lock:
            if len(self._sites) < self._most_sites:
                self._sites.setdefault(site, [])
            return site in self._sites

    def take(self, url: Url, allow_private: bool) -> Connection | None:
        """Return a connection that has passed the same address rule as this request must."""
        with self._lock:
            waiting = self._sites.get(url.site, [])
            for idle in waiting[::-1]:
                if (idle.origin, idle.allow_private) == (url.origin, allow_private):
                    waiting.remove(idle)
                    if time.monotonic() < idle.expires and idle.connection.is_connected:
                        return idle.connection
                    idle.connection.close()
        return None

    def put(self, url: Url, allow_private: bool, connection: Connection) -> None:
        expires = min(time.monotonic() + _IDLE_SECONDS, connection.opened_at + DNS_SECONDS)
        with self._lock:
            if url.site not in self._sites or connection.is_closed:
                connection.close()
                return
            waiting = self._sites[url.site]
            waiting.append(_Idle(url.origin, allow_private, connection, expires))
            if len(waiting) > PER_SITE:
                waiting.pop(0).connection.close()

    def hang_up(self, site: str) -> None:
        with self._lock:
            for idle in self._sites.pop(site, []):
                idle.connection.close()

    def close(self) -> None:
        with self._lock:
            self._most_sites, sites = 0, list(self._sites)
        for site in sites:
            self.hang_up(site)
