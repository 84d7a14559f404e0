"""A file behind an http:// or https:// address. It is streamed, and a broken transfer carries on where it broke."""

import contextlib
import errno
import hashlib
import io
import os
import re
import time
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import requests
import urllib3

from webtext.core.backoff import BUSY, Backoff, asked_wait
from webtext.core.hub_access import hub_refusal, hub_token, is_on_hub
from webtext.core.object_store import StoreError

T = TypeVar("T")
Slot = Callable[[], contextlib.AbstractContextManager[None]]  # waits until a server may get one more connection

_SILENCE_SECONDS = 60
_FEW_FAILURES = 4
_BLOCK_BYTES = 1 << 16
_GAP_BYTES = 1 << 20  # reading through this much is cheaper than another request
_WINDOW_BYTES = 1 << 18  # the least that is asked for after a jump
_PIECE_BYTES = 32 << 20  # the most that is read ahead while a slot is held
_RANGE = re.compile(r"bytes (\d+)-\d+/(\d+|\*)")
_AGAIN = "Run the same command when it is back"
_FORBIDDEN = (
    "Either you may not read it, or the server has had too many connections from your address, as Common Crawl has "
    "with more than ten. Stop other downloads or lower input.connections, and run the same command later"
)


class _Busy(Exception):
    def __init__(self, cause: str, seconds: float = 0.0) -> None:
        super().__init__(cause)
        self.seconds = seconds


class _Forbidden(_Busy):
    """Some servers say so when they are busy."""


class WebFile(io.RawIOBase):
    """Reading straight on takes one request. After a jump it asks for a range, as Parquet and ZIP need.

    With a `slot`, it is connected only while it holds that. It then reads ahead in pieces, so that the slot is free
    while they are worked on. A server that knows no ranges keeps the slot until the end.
    """

    def __init__(self, url: str, slot: Slot | None = None) -> None:
        self._url, self._name = url, re.sub(r"(?<=//)[^/]*@|\?.*", "", url)  # both parts can hold secrets
        self._target: str | None = None  # where its redirects have led
        self._session, self._slot = requests.Session(), slot
        self._connection = contextlib.ExitStack()
        self._read_body: Callable[[int], bytes] | None = None
        self._position = self._body_at = 0
        self._body_end: int | None = None
        self._window = _WINDOW_BYTES
        self._version: tuple[str, int | None] | None = None

    def describe(self) -> tuple[int | None, int]:
        """Return the size, if the server tells it, and a number that changes whenever the file does."""
        if self._version is None:
            self._retry(lambda: self._request(0, 1))
        assert self._version
        stamp = hashlib.sha256(repr(self._version).encode()).digest()[:7]
        return self._version[1], int.from_bytes(stamp) if self._version[0] else time.time_ns()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence == os.SEEK_END:
            if (size := self.describe()[0]) is None:
                raise self._failure("the server does not tell its size, which this format needs. Download it first")
            offset += size
        self._position = offset + self._position * (whence == os.SEEK_CUR)
        return self._position

    def read(self, size: int = -1) -> bytes:
        data = bytearray()
        while len(data) != size and (block := self._retry(partial(self._next, max(size - len(data), 0)))):
            data += block
        return bytes(data)

    def close(self) -> None:
        self._hang_up()
        self._session.close()
        super().close()

    def _next(self, wanted: int) -> bytes:
        """Return at most `wanted` bytes, or with 0 any number."""
        size = self._version[1] if self._version else None
        if size is not None and self._position >= size:
            return b""
        has_jumped = not 0 <= self._position - self._body_at <= _GAP_BYTES
        is_past_body = self._body_end is not None and self._position >= self._body_end
        if has_jumped or is_past_body or self._read_body is None:
            self._window = _WINDOW_BYTES if has_jumped else min(4 * self._window, _PIECE_BYTES)
            is_bounded = self._slot or (has_jumped and wanted)
            self._request(self._position, max(wanted, self._window) if is_bounded else None)
        while self._body_at < self._position:  # a gap, or a server that knows no ranges sends it all again
            if not self._take(self._position - self._body_at):
                raise _Busy("the transfer broke off")
        block = self._take(wanted or _BLOCK_BYTES)
        self._position += len(block)
        return block

    def _take(self, most: int) -> bytes:
        if self._read_body is None:
            return b""
        block = self._read_body(min(most, _BLOCK_BYTES))
        if not block and self._body_end is not None:
            raise _Busy("the transfer broke off")
        self._body_at += len(block)
        return block

    def _request(self, start: int, length: int | None) -> None:
        self._hang_up()
        if self._slot:
            self._connection.enter_context(self._slot())
            self._connection.callback(self._session.close)
        reply = self._connection.enter_context(self._get(start, length))
        self._check_status(reply)
        self._target = reply.url
        if reply.status_code == 416:  # nothing is left
            self._version, self._body_at = self._version or ("", start), start
            return self._hang_up()
        sent = _RANGE.fullmatch(reply.headers.get("content-range", ""))
        if reply.status_code != (206 if sent else 200) or (sent and int(sent[1]) != start):
            raise self._failure(f"the server answers HTTP {reply.status_code}")
        stated = reply.headers.get("content-length", "")
        size = sent[2] if sent else stated
        version = (
            reply.headers.get("etag") or reply.headers.get("last-modified", ""),
            int(size) if size.isdecimal() else None,
        )
        if self._version not in (None, version):
            raise self._failure("it changed while it was being read. Run the same command again")
        self._version, self._body_at = version, start if sent else 0
        self._body_end = self._body_at + int(stated) if stated.isdecimal() else None
        self._read_body = partial(reply.raw.read1, decode_content=False)
        if self._slot and sent and length:
            self._read_ahead(length)
        return None

    def _read_ahead(self, length: int) -> None:
        """Hold the body in memory, as far as it comes, and give up the slot."""
        assert self._read_body
        piece = io.BytesIO()
        with contextlib.suppress(urllib3.exceptions.HTTPError):
            while piece.tell() < length and (block := self._read_body(_BLOCK_BYTES)):
                piece.write(block)
        self._hang_up()
        self._read_body, self._body_end = piece.read, self._body_at + piece.tell()
        piece.seek(0)

    def _get(self, start: int, length: int | None) -> requests.Response:
        span = f"bytes={start}-{start + length - 1 if length else ''}"
        if self._target and self._target != self._url:
            reply = self._send(self._target, span)
            if reply.status_code in (206, 416, *BUSY):
                return reply
            reply.close()
            self._target = None  # its signature may have expired
        if self._target or not is_on_hub(self._url):
            return self._send(self._url, span)
        # Asked for a range, the Hub would sign its redirect for that range alone.
        reply = self._send(self._url, None)
        if not (start and reply.ok):
            return reply
        reply.close()
        return self._send(reply.url, span)

    def _send(self, url: str, span: str | None) -> requests.Response:
        headers = {"User-Agent": "webtext/0.1", "Accept-Encoding": "identity"}
        if span:
            headers["Range"] = span
        if self._slot:
            headers["Connection"] = "close"
        # The token goes to the Hub alone: requests leaves it out after a redirect to another host.
        if is_on_hub(self._url) and is_on_hub(url) and (token := hub_token()):
            headers["Authorization"] = f"Bearer {token}"
        return self._session.get(url, headers=headers, stream=True, timeout=_SILENCE_SECONDS)

    def _check_status(self, reply: requests.Response) -> None:
        status = reply.status_code
        if status in BUSY:
            raise _Busy(f"HTTP {status}", asked_wait(reply.headers))
        if status in (404, 410):
            raise FileNotFoundError(errno.ENOENT, f"The server answers HTTP {status}", self._name)
        if status in (401, 403) and is_on_hub(self._url) and is_on_hub(reply.url):
            raise self._failure(hub_refusal(status))
        if status == 403:
            raise _Forbidden("HTTP 403", asked_wait(reply.headers))

    def _hang_up(self) -> None:
        self._connection.close()
        self._read_body = None

    def _retry(self, attempt: Callable[[], T]) -> T:
        """Only attempts that bring no byte count."""
        backoff = Backoff()
        while True:
            try:
                return attempt()
            except (requests.exceptions.SSLError, requests.TooManyRedirects, ValueError) as error:
                raise self._failure(_root_cause(error)) from error
            except (_Busy, requests.RequestException, urllib3.exceptions.HTTPError) as error:
                self._hang_up()
                if backoff.failures >= _FEW_FAILURES:
                    self._target = None  # another redirect may lead to a server that is up
                # Before any byte has come, a misspelt name or a real ban is more likely than a passing fault.
                is_lasting = self._version is None and type(error) is not _Busy and backoff.failures >= _FEW_FAILURES
                if is_lasting or not backoff.wait(getattr(error, "seconds", 0)):
                    remedy = _FORBIDDEN if isinstance(error, _Forbidden) else _AGAIN
                    raise self._failure(f"{_root_cause(error)}. {remedy}") from error

    def _failure(self, cause: str) -> StoreError:
        return StoreError(errno.EIO, f"Cannot read {self._name}: {cause}.")


def _root_cause(error: BaseException) -> str:
    """The outer messages hold the whole address, with its secrets."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return str(error) if isinstance(error, _Busy) else getattr(error, "strerror", None) or type(error).__name__
