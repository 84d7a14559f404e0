"""Tells dead links from a dead network.

A failure that no server took part in is held back until something proves that the network was up
after it: any other reply, or a connection to a site that has answered before. No third party is asked.
"""

import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

from curate.errors import WebtextError
from curate.fetch.client import Client, Failure
from curate.fetch.store import Download, PageStore
from curate.links.urls import Url, parse_url
from curate.records import Reason
from curate.settings import FetchSettings

_WITNESSES = 8
_SITES_WITHOUT_WITNESS = 20
_PROBE_SECONDS = 5.0
_SAVE_SECONDS = 60.0


class StartOver(Exception):
    """The wait for the network is over. The links that were held back are still to do."""


class OutageGuard:
    def __init__(self, settings: FetchSettings, client: Client, store: PageStore, lane: int) -> None:
        self._settings, self._client, self._store, self._lane = settings, client, store, lane
        self._held: list[Download] = []
        self._silent: dict[str, Url] = {}  # by origin
        self._witnesses: dict[str, None] = {}  # origins that answered, the latest last
        self._alive_at = self._saved_at = -float("inf")

    def hold(self, download: Download, failure: Failure, url: Url) -> bool:
        """Take a download that cannot be believed yet. Return False if it can."""
        if not self._settings.outage_links or not failure.silent or failure.at <= self._alive_at:
            return False
        self._held.append(download)
        self._silent[url.origin] = url
        return True

    def heard_from(self, url: Url) -> list[Download]:
        """Note a reply, and return the downloads that it confirms."""
        self._witnesses.pop(url.origin, None)
        self._witnesses[url.origin] = None
        if len(self._witnesses) > _WITNESSES:
            del self._witnesses[next(iter(self._witnesses))]
        if time.monotonic() - self._saved_at > _SAVE_SECONDS:
            self._saved_at = time.monotonic()
            self._store.save_witnesses(self._lane, list(self._witnesses))
        return self._release()

    @property
    def is_suspicious(self) -> bool:
        return 0 < self._settings.outage_links <= len(self._held)

    def settle(self, keep_waiting: Callable[[], bool]) -> list[Download]:
        """Return the held downloads if the network is up. Otherwise wait for it, and raise either way."""
        by_proxy = any("proxy: " in (download.detail or "") for download in self._held)
        if not (self.is_suspicious or by_proxy) or self._is_up():
            return self._release()
        if not (by_proxy or self._known_origins()) and len(self._silent) < _SITES_WITHOUT_WITNESS:
            return self._release()  # a few dead sites, and no sign that the fault is ours
        give_up = time.monotonic() + self._settings.outage_wait
        while time.monotonic() < give_up:
            time.sleep(min(2.0, self._settings.outage_wait))
            if not keep_waiting() or self._is_up():
                raise StartOver
        example = next((d for d in self._held if d.reason == Reason.UNREACHABLE), self._held[0])
        raise WebtextError(
            f"The network seems to be down: {len(self._held):,} links in a row got no answer ({example.detail}), "
            f"and no site could be reached for {self._settings.outage_wait:g} s. Those links are still to do: run the "
            "same command when the network is back. If they really are all dead, add --set fetch.outage_links=0."
        )

    def _release(self) -> list[Download]:
        held, self._held, self._silent, self._alive_at = self._held, [], {}, time.monotonic()
        return held

    def _known_origins(self) -> list[str]:
        return list(dict.fromkeys([*self._witnesses, *self._store.witnesses()]))[: 2 * _WITNESSES]

    def _is_up(self) -> bool:
        urls: Iterable[Url] = [*map(parse_url, self._known_origins())] or list(self._silent.values())[:_WITNESSES]
        with ThreadPoolExecutor(2 * _WITNESSES) as pool:
            return any(pool.map(lambda url: self._client.can_connect(url, _PROBE_SECONDS), urls))
