"""One HTTP request, with no redirect and no retry."""

import contextlib
import errno
import re
import socket
import ssl
import time
import urllib.request
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

import requests
import urllib3

from webtext.core.errors import WebtextError, require
from webtext.curate.fetch.addresses import Resolver, is_final, is_private, is_private_name
from webtext.curate.fetch.archive import Archive
from webtext.curate.fetch.connections import Adapter, PrivateAddress, TimedSocket, Watchdog
from webtext.curate.fetch.keep_alive import IdleConnections
from webtext.curate.links.urls import Url, parse_url
from webtext.curate.records import Drop, Reason
from webtext.curate.settings import FetchSettings
from webtext.curate.sources.codings import CUT_GZIP, decompress

_BLOCK_BYTES = 1 << 17
# A body that we do not want is read if that saves the connection at little cost. Wayback's 404 pages are long.
_UNWANTED_BYTES, _UNWANTED_SECONDS = 1 << 18, 2.0
_UNKNOWN_ISSUER = 20  # OpenSSL's code; it may be our own roots that are missing
_OUT_OF_RESOURCES = (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM)


@dataclass
class Reply:
    status: int
    headers: Mapping[str, str]  # ignores case
    body: bytes = b""  # decompressed
    is_whole: bool = True  # False if the body passed the limit
    private: bool = False
    is_cut: bool = False  # its compressed data ended early


@dataclass
class Failure:
    drop: Drop
    transient: bool = False  # asking again later could succeed
    silent: bool = False  # no server answered, so the fault could be in our own network
    status: int | None = None
    at: float = field(default_factory=time.monotonic)
    is_stale: bool = False  # the server closed a connection that was kept alive, which it may do at any time


class Client:
    """Safe to share between threads."""

    def __init__(self, settings: FetchSettings) -> None:
        self._settings, self._archive = settings, Archive(settings.archive)
        self._adapter, self._watchdog = Adapter(), Watchdog()
        self._idle = IdleConnections(kept_sites(settings))
        self._proxies = {"all": settings.proxy} if settings.proxy else urllib.request.getproxies_environment()
        for scheme in ("http", "https"):
            proxy = self._proxies.get(scheme) or self._proxies.get("all", "")
            require(not proxy.startswith("socks"), "The environment names a SOCKS proxy. Only HTTP proxies work.")
        self._headers = {
            "User-Agent": settings.user_agent,
            "Accept": "text/html,application/xhtml+xml,text/plain;q=0.9,*/*;q=0.1",
            "Accept-Encoding": "gzip, deflate",
        }

    def close(self) -> None:
        self._watchdog.close()
        self._idle.close()
        self._adapter.close()

    def hang_up(self, site: str) -> None:
        self._idle.hang_up(site)

    def _proxy_for(self, url: Url) -> str | None:
        proxy = self._proxies.get(url.scheme) or self._proxies.get("all")
        if not proxy or urllib.request.proxy_bypass_environment(f"{url.host}:{url.port}", self._proxies):  # type: ignore[attr-defined]
            return None
        return proxy if "://" in proxy else f"http://{proxy}"

    def get(
        self, url: Url, seconds: float, max_bytes: int, wants_body: Callable[[Reply], bool], keep_cut: bool = False
    ) -> Reply | Failure:
        proxy = self._proxy_for(url)
        request = requests.PreparedRequest()
        request.method, request.url = "GET", str(url)
        keeps_alive = self._idle.has_place(url.site)
        request.headers = requests.structures.CaseInsensitiveDict(self._headers)
        request.headers["Connection"] = "keep-alive" if keeps_alive else "close"
        reply, is_decided = None, False
        is_archive = self._archive.serves(url)  # the user named it, so it may be in their own network
        allow_private = self._settings.allow_private or is_archive
        with self._watchdog.open(seconds, allow_private=allow_private or bool(proxy)) as timed:
            try:
                if proxy and not allow_private:
                    self._check_target(url, seconds)
                if connection := self._idle.take(url, allow_private):
                    timed.reuse(connection)
                proxies = {"all": proxy} if proxy else {}
                with self._adapter.send(request, stream=True, timeout=seconds, proxies=proxies) as response:
                    is_inside = is_private_name(url.host) if proxy else timed.private
                    reply = Reply(response.status_code, response.headers, private=is_inside and not is_archive)
                    if wants_body(reply):
                        outcome = _read_body(response.raw, reply, max_bytes, keep_cut)
                    else:
                        outcome, is_decided = reply, time.monotonic() < timed.deadline
                        if keeps_alive:
                            _skip_body(response.raw, timed)
            except PrivateAddress as address:
                return Failure(Drop(Reason.PRIVATE_ADDRESS, f"{address}; fetch.allow_private would allow it"))
            except (OSError, ValueError, urllib3.exceptions.HTTPError) as error:
                outcome = _failure(error)
                outcome.is_stale = bool(timed.reused) and reply is None
            # A socket that was shut down can look like the end of a body.
            if time.monotonic() >= timed.deadline and not is_decided:
                outcome = self._timeout()
        if timed.released:
            self._idle.put(url, allow_private, timed.released)
        refusal = outcome.drop.detail if isinstance(outcome, Failure) else str(outcome.status)
        if proxy and refusal.endswith("407"):
            raise WebtextError("The proxy wants a password (HTTP 407). Name it as http://USER:PASSWORD@HOST:PORT.")
        if isinstance(outcome, Failure) and reply:
            outcome.status, outcome.silent = reply.status, outcome.drop.reason is Reason.TIMEOUT
        return outcome

    def can_connect(self, url: Url, seconds: float) -> bool:
        """Look a site up anew and connect to it, or to its proxy. No request is sent, so no pause is broken."""
        proxy = self._proxy_for(url)
        peer = parse_url(proxy) if proxy else url
        allow_private = self._settings.allow_private or self._archive.serves(url._replace(path="/robots.txt", query=""))
        timed = TimedSocket(Resolver(), seconds, allow_private=allow_private or bool(proxy))
        try:
            with timed.connect(peer.host, peer.port) as connection:
                # A gateway without an uplink may accept, and hang up at once. A server waits for our request.
                connection.settimeout(0.2)
                with contextlib.suppress(TimeoutError):
                    return bool(connection.recv(1))
                return True
        except (OSError, PrivateAddress):
            return False
        finally:
            timed.close()

    def _timeout(self) -> Failure:
        detail = f"not done within fetch.deadline ({self._settings.deadline:g} s)"
        return Failure(Drop(Reason.TIMEOUT, detail), transient=True, silent=True)

    def _check_target(self, url: Url, seconds: float) -> None:
        """The proxy picks the address, so none may be private. A public name that only it can resolve passes."""
        if is_private_name(url.host):
            raise PrivateAddress(url.host)
        try:
            addresses = self._watchdog.resolver.resolve(url.host, seconds)
        except socket.gaierror:
            return
        for address in filter(is_private, addresses):
            raise PrivateAddress(address)


def kept_sites(settings: FetchSettings) -> int:
    """Return how many sites may have connections that wait. As a rule, half of those under way are in their pause."""
    return 2 * settings.connections


def _skip_body(raw: urllib3.BaseHTTPResponse, timed: TimedSocket) -> None:
    """Read a short body to its end, so that its connection can serve again. A failure costs only that."""
    may_be_long = raw.length_remaining is None and raw.status < 300
    if may_be_long or (raw.length_remaining or 0) > _UNWANTED_BYTES or raw.headers.get("connection") == "close":
        return
    timed.deadline, left = min(timed.deadline, time.monotonic() + _UNWANTED_SECONDS), _UNWANTED_BYTES
    with contextlib.suppress(OSError, ValueError, urllib3.exceptions.HTTPError):
        while left >= 0 and (block := raw.read(_BLOCK_BYTES, decode_content=False)):
            left -= len(block)


def _read_body(raw: urllib3.BaseHTTPResponse, reply: Reply, max_bytes: int, keep_cut: bool) -> Reply | Failure:
    sent = bytearray()
    while len(sent) <= max_bytes and (block := raw.read(_BLOCK_BYTES, decode_content=False)):
        sent += block
    body, is_cut = decompress(bytes(sent), reply.headers.get("content-encoding", ""), max_bytes + 1)
    reply.body, reply.is_whole = body[:max_bytes], max(len(sent), len(body)) <= max_bytes
    reply.is_cut = is_cut and reply.is_whole
    return Failure(CUT_GZIP, transient=True) if reply.is_cut and not keep_cut else reply


def _failure(error: BaseException) -> Failure:
    """Name a failure by its root cause. requests' own messages hold memory addresses, which differ by run."""
    causes = list(_causes(error))
    root = causes[-1]
    words = str(getattr(root, "strerror", None) or type(root).__name__)
    if getattr(root, "errno", None) in _OUT_OF_RESOURCES and not isinstance(root, socket.gaierror | ssl.SSLError):
        raise WebtextError(f"This machine cannot open more connections ({words}). Lower fetch.connections.")
    if any(isinstance(cause, urllib3.exceptions.ProxyError) for cause in causes):
        tunnel = re.match(r"Tunnel connection failed: (\d+)", str(root))  # the proxy did answer, for a TLS site
        detail = f"the proxy answered HTTP {tunnel[1]}" if tunnel else f"proxy: {words}"
        return Failure(Drop(Reason.UNREACHABLE, detail), transient=True, silent=True)
    if isinstance(root, socket.gaierror):
        return Failure(Drop(Reason.UNREACHABLE, f"DNS: {words}"), transient=not is_final(root), silent=True)
    if isinstance(root, ssl.SSLError | urllib3.util.ssl_match_hostname.CertificateError):
        words = getattr(root, "verify_message", None) or getattr(root, "reason", None) or type(root).__name__
        transient = isinstance(root, ssl.SSLEOFError) or getattr(root, "verify_code", None) == _UNKNOWN_ISSUER
        return Failure(Drop(Reason.UNREACHABLE, f"TLS: {words}"), transient)
    if any(isinstance(cause, urllib3.exceptions.DecodeError) for cause in causes):
        return Failure(Drop(Reason.HTTP_ERROR, "the body does not fit its Content-Encoding"))
    if isinstance(root, OSError):
        reason = Reason.TIMEOUT if isinstance(root, TimeoutError) else Reason.UNREACHABLE
        return Failure(Drop(reason, words), transient=True, silent=True)
    return Failure(Drop(Reason.UNREACHABLE, f"a broken reply: {words}"), transient=True)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(10):
        if error is None:
            return
        yield error
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
