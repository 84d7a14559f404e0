"""A file behind an http:// or https:// address. It is streamed, and a broken transfer carries on where it broke."""

import contextlib
import email.utils
import errno
import hashlib
import io
import os
import random
import re
import time
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import requests
import urllib3

from webtext.core.object_store import StoreError

T = TypeVar("T")

_PAUSES = (0.5, 1, 2, 4, 8, 16, 32, 60, 60, 60)  # mean seconds between attempts that bring no byte
_LONGEST_WAIT = 600.0
_SILENCE_SECONDS = 60
_BUSY = (408, 425, 429, 500, 502, 503, 504)
_WINDOW_BYTES = 1 << 18  # the least that is asked for after a jump
_BLOCK_BYTES = 1 << 16
_RANGE = re.compile(r"bytes (\d+)-\d+/(\d+|\*)")


def retry_after(value: str) -> float:
    """Return the seconds that a server asks us to stay away, given as a number or as a date."""
    try:
        if value.strip()[:1].isdecimal():
            return float(value)
        return max(email.utils.parsedate_to_datetime(value).timestamp() - time.time(), 0.0)
    except (ValueError, OverflowError):
        return 0.0


class _Busy(Exception):
    def __init__(self, cause: str, seconds: float = 0.0) -> None:
        super().__init__(cause)
        self.seconds = seconds


class WebFile(io.RawIOBase):
    """Reading straight on takes one request. After a jump it asks for a range, as Parquet and ZIP need."""

    def __init__(self, url: str) -> None:
        self._url, self._name = url, re.sub(r"(?<=//)[^/]*@|\?.*", "", url)  # both parts can hold secrets
        self._session = requests.Session()
        self._body: requests.Response | None = None
        self._position = self._body_at = 0
        self._body_end: int | None = None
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
        has_jumped = self._position != self._body_at
        if has_jumped or self._body is None or self._body_at == self._body_end:
            self._request(self._position, max(wanted, _WINDOW_BYTES) if has_jumped and wanted else None)
        if self._body is None:
            return b""
        block = self._body.raw.read1(min(wanted or _BLOCK_BYTES, _BLOCK_BYTES), decode_content=False)
        if not block and self._body_end is not None:
            raise _Busy("the transfer broke off")
        self._position = self._body_at = self._position + len(block)
        return bytes(block)

    def _request(self, start: int, length: int | None) -> None:
        self._hang_up()
        headers = {"User-Agent": "webtext/0.1", "Accept-Encoding": "identity", **_hub_token(self._url)}
        headers["Range"] = f"bytes={start}-{start + length - 1 if length else ''}"
        body = self._body = self._session.get(self._url, headers=headers, stream=True, timeout=_SILENCE_SECONDS)
        if body.status_code in _BUSY:
            raise _Busy(f"HTTP {body.status_code}", retry_after(body.headers.get("retry-after", "")))
        if body.status_code in (404, 410):
            raise FileNotFoundError(errno.ENOENT, f"The server answers HTTP {body.status_code}", self._name)
        if body.status_code == 416:  # nothing is left
            self._version, self._body_at = self._version or ("", start), start
            return self._hang_up()
        sent, stated = _RANGE.fullmatch(body.headers.get("content-range", "")), body.headers.get("content-length", "")
        if body.status_code != (206 if sent else 200) or (sent and int(sent[1]) != start):
            raise self._failure(f"the server answers HTTP {body.status_code}")
        size = sent[2] if sent else stated
        version = (
            body.headers.get("etag") or body.headers.get("last-modified", ""),
            int(size) if size.isdecimal() else None,
        )
        if self._version not in (None, version):
            raise self._failure("it changed while it was being read. Run the same command again")
        self._version, self._body_at = version, start if sent else 0
        self._body_end = self._body_at + int(stated) if stated.isdecimal() else None
        while self._body_at < start:  # a server that knows no ranges sends it all again
            if not (skipped := body.raw.read(min(start - self._body_at, _BLOCK_BYTES), decode_content=False)):
                raise _Busy("the transfer broke off")
            self._body_at += len(skipped)
        return None

    def _hang_up(self) -> None:
        if self._body is not None:
            self._body.close()
        self._body = None

    def _retry(self, attempt: Callable[[], T]) -> T:
        pauses = iter(_PAUSES)
        while True:
            try:
                return attempt()
            except (requests.exceptions.SSLError, requests.TooManyRedirects, ValueError) as error:
                raise self._failure(_root_cause(error)) from error
            except (_Busy, requests.RequestException, urllib3.exceptions.HTTPError) as error:
                self._hang_up()
                # A server that has never answered is more likely a misspelt name than a passing fault.
                is_unknown = self._version is None and not isinstance(error, _Busy)
                if (pause := next(pauses, None)) is None or (is_unknown and pause > _PAUSES[3]):
                    raise self._failure(f"{_root_cause(error)}. Run the same command when it is back") from error
                time.sleep(min(getattr(error, "seconds", 0), _LONGEST_WAIT) + pause * random.uniform(0.5, 1.5))

    def _failure(self, cause: str) -> StoreError:
        return StoreError(errno.EIO, f"Cannot read {self._name}: {cause}.")


def _root_cause(error: BaseException) -> str:
    """The outer messages hold the whole address, with its secrets."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return str(error) if isinstance(error, _Busy) else getattr(error, "strerror", None) or type(error).__name__


def hub_address() -> str:
    return os.environ.get("HF_ENDPOINT", "https://huggingface.co").rstrip("/")


def _hub_token(url: str) -> dict[str, str]:
    """It goes to the Hub alone: requests leaves it out after a redirect to another host."""
    if url.startswith(f"{hub_address()}/datasets/"):
        from huggingface_hub import get_token

        with contextlib.suppress(OSError):
            if token := get_token():
                return {"Authorization": f"Bearer {token}"}
    return {}
