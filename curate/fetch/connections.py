"""A requests adapter whose sockets obey the address rule and a deadline.

requests' own time-out starts again with every byte, so a server that drips could hold us for ever.
Here a watchdog thread shuts each request's socket down when its time is up.
"""

import contextlib
import http.client
import os
import socket
import ssl
import threading
import time
from collections.abc import Iterator
from typing import Any

import requests.adapters
import urllib3

from webtext.core.errors import UsageError
from webtext.curate.fetch.addresses import Resolver, is_private

_WATCH_SECONDS = 0.05
_current = threading.local()


class PrivateAddress(Exception):
    """Its message is the address. It is no OSError, so that urllib3 lets it through."""


class TimedSocket:
    """The one connection of one request: a new one, or one that was kept alive."""

    def __init__(self, resolver: Resolver, seconds: float, allow_private: bool) -> None:
        self._resolver, self._allow_private = resolver, allow_private
        self.deadline = time.monotonic() + seconds
        self.private = False  # whether the connection went to a private address
        self.handle: socket.socket | None = None  # a duplicate, since TLS takes over the original
        self.reused: Connection | None = None
        self.released: Connection | None = None  # once its reply has been read to the end

    def reuse(self, connection: "Connection") -> None:
        self.handle = socket.socket(fileno=os.dup(connection.sock.fileno()))
        self.reused, self.private = connection, connection.private

    def connect(self, host: str, port: int) -> socket.socket:
        """Connect to the very addresses that were checked, so that a second DNS answer cannot slip in."""
        addresses = self._resolver.resolve(host, self._seconds_left())
        allowed = [address for address in addresses if self._allow_private or not is_private(address)][:4]
        if not allowed:
            raise PrivateAddress(addresses[0])
        for untried, address in zip(range(len(allowed), 0, -1), allowed, strict=True):
            try:
                connection = socket.create_connection((address, port), self._seconds_left() / untried)
                break
            except OSError:
                if untried == 1:
                    raise
        connection.settimeout(self._seconds_left())
        self.handle, self.private = connection.dup(), is_private(address)
        return connection

    def close(self) -> None:
        if self.handle:
            self.handle.close()

    def _seconds_left(self) -> float:
        return max(self.deadline - time.monotonic(), 0.001)


class Watchdog:
    """Opens sockets, and shuts down those that pass their deadline."""

    def __init__(self) -> None:
        self.resolver = Resolver()
        self._open: set[TimedSocket] = set()
        self._lock = threading.Lock()
        self._closed = threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    @contextlib.contextmanager
    def open(self, seconds: float, allow_private: bool) -> Iterator[TimedSocket]:
        """Give this thread's next connection a deadline."""
        _current.timed = timed = TimedSocket(self.resolver, seconds, allow_private)
        with self._lock:
            self._open.add(timed)
        try:
            yield timed
        finally:
            with self._lock:
                self._open.remove(timed)
            timed.close()

    def close(self) -> None:
        self._closed.set()
        self._cut(due=float("inf"))

    def _watch(self) -> None:
        while not self._closed.wait(_WATCH_SECONDS):
            self._cut(due=time.monotonic())

    def _cut(self, due: float) -> None:
        with self._lock:
            for timed in self._open:
                if timed.deadline <= due and timed.handle:
                    with contextlib.suppress(OSError):
                        timed.handle.shutdown(socket.SHUT_RDWR)


class _Response(http.client.HTTPResponse):
    def _read_status(self) -> tuple[str, int, str]:
        """Of the answers that come before the real one, such as 103 Early Hints, Python skips only 100."""
        version, status, reason = super()._read_status()  # type: ignore[misc]
        return version, 100 if status < 200 else status, reason


class Connection(urllib3.connection.HTTPConnection):
    response_class = _Response
    private = False
    opened_at = 0.0

    def _new_conn(self) -> socket.socket:
        timed: TimedSocket = _current.timed
        try:
            opened = timed.connect(self.host.strip("[]"), self.port)
        except OSError as error:  # urllib3 would take a bare reset for one while sending, and read from no socket
            raise urllib3.exceptions.NewConnectionError(self, str(error)) from error
        self.private, self.opened_at = timed.private, time.monotonic()
        return opened


class _TlsConnection(Connection, urllib3.connection.HTTPSConnection):
    pass


class _Pool(urllib3.HTTPConnectionPool):
    """It holds no connection itself, since it would hand one to any request, whatever its address rule and deadline."""

    ConnectionCls: Any = Connection

    def _get_conn(self, timeout: float | None = None) -> Any:
        return _current.timed.reused or self._new_conn()

    def _put_conn(self, conn: Any) -> None:
        _current.timed.released = conn


class _TlsPool(_Pool, urllib3.HTTPSConnectionPool):
    ConnectionCls: Any = _TlsConnection


class Adapter(requests.adapters.HTTPAdapter):
    """Used without a Session, which would follow redirects and add credentials from .netrc."""

    def __init__(self) -> None:
        self._tls = _tls_context()
        super().__init__(pool_connections=512)

    def init_poolmanager(self, *args: Any, **options: Any) -> None:
        super().init_poolmanager(*args, **options, ssl_context=self._tls)
        self.poolmanager.pool_classes_by_scheme = {"http": _Pool, "https": _TlsPool}

    def proxy_manager_for(self, proxy: str, **options: Any) -> Any:
        manager = super().proxy_manager_for(proxy, **options, ssl_context=self._tls, proxy_ssl_context=self._tls)
        manager.pool_classes_by_scheme = {"http": _Pool, "https": _TlsPool}
        return manager

    def cert_verify(self, *_: Any, **__: Any) -> None:
        """The shared context verifies. requests would load every root certificate again for each connection."""


def _tls_context() -> ssl.SSLContext:
    variables = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE")
    bundle = next(filter(None, map(os.environ.get, variables)), requests.utils.DEFAULT_CA_BUNDLE_PATH)
    context = urllib3.util.create_urllib3_context(cert_reqs=ssl.CERT_REQUIRED)
    try:
        context.load_verify_locations(*((None, bundle) if os.path.isdir(bundle) else (bundle,)))
    except OSError as error:
        raise UsageError(
            f"Cannot load the certificates in {bundle} ({error}). Check {', '.join(variables)}."
        ) from error
    return context
