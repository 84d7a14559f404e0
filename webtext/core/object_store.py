"""S3 and Google Cloud Storage through pyarrow, with what it lacks: patient retries, whole uploads and clear errors."""

import contextlib
import datetime
import errno
import functools
import io
import os
import random
import re
import time
import urllib.parse
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

import pyarrow as pa
from pyarrow import fs

from webtext.core.errors import UsageError

T = TypeVar("T")

# The clients' own retries stay short. Ctrl-C cannot end them, and S3's skips a 429 and any error on a small read.
_S3_RETRIES = 3
_GCS_RETRY_SECONDS = 5
_PAUSES = (0.5, 1, 2, 4, 8, 16, 16, 16)  # mean seconds between our attempts
# pyarrow tells the kind of a failure only in its message.
_TRANSIENT = re.compile(
    r"AWS Error (NETWORK_CONNECTION|SERVICE_UNAVAILABLE|SLOW_DOWN|THROTTLING|INTERNAL_FAILURE|REQUEST_TIMEOUT)"
    r"|\(HTTP status (408|429|500|502|503|504)\)"
    r"|Status\((UNAVAILABLE|RESOURCE_EXHAUSTED|INTERNAL|DEADLINE_EXCEEDED|ABORTED)"
    r"(?!.*Could not create a OAuth2 access token)"  # missing credentials are UNAVAILABLE too
)
_CAUSE = re.compile(r"(?:AWS Error |cloud::Status\()(.*?)(?: error_info=|$)")
_SILENCE_SECONDS = 30  # S3's default of 3 is too little for a copy of a large file
_ONE_REQUEST_BYTES = 5 << 20  # S3's smallest part: no upload below this size is split
_UPLOAD_BYTES = 40 << 20  # in flight at once
_BLOCK_BYTES = 4 << 20
_CACHED_BLOCKS = 8  # Parquet reads its columns side by side


class StoreError(OSError):
    """The store refused a request, or kept failing. It says nothing of the file's content."""

    def __str__(self) -> str:
        return str(self.strerror)


class _TransientError(OSError):
    """A failure that pyarrow reported as something else."""


@dataclass(frozen=True)
class ObjectStore:
    """A bucket. Paths start with its name."""

    url: str  # with its options

    @property
    def is_gcs(self) -> bool:
        return self.url.startswith("gs:")

    def stat(self, path: str) -> fs.FileInfo:
        started = time.monotonic()
        info = self._retry("look up", path, lambda: self.client().get_file_info(path))
        if not self.is_gcs or info.is_file or time.monotonic() - started < _GCS_RETRY_SECONDS:
            return info
        # GCS's client finds a folder by a listing, and hides the error if that listing runs out of retries.
        # This answer came late enough for that, so ask again in a way that shows errors.
        is_folder = self.list(path, recursive=False) or self.list(path, recursive=True)
        return fs.FileInfo(path, fs.FileType.Directory if is_folder else fs.FileType.NotFound)

    def list(self, path: str, recursive: bool) -> list[fs.FileInfo]:
        """On GCS, this leaves out the folders that have no marker."""
        selector = fs.FileSelector(path, allow_not_found=True, recursive=recursive)
        return self._retry("list", path, lambda: self.client().get_file_info(selector))

    def open(self, path: str, buffered: bool) -> pa.NativeFile:
        retry = functools.partial(self._retry, "read", path)
        kind = _BufferedObject if buffered else _Object
        return pa.PythonFile(kind(lambda: self.client().open_input_file(path), retry), mode="r")

    def read(self, path: str) -> bytes:
        def attempt() -> bytes:
            # A stream takes one request on GCS, where a file takes two. On S3 they are the same.
            with self.client().open_input_stream(path, compression=None) as stream:
                return bytes(stream.read())

        return self._retry("read", path, attempt)

    def upload(self, local_path: str, path: str) -> None:
        """Store a local file whole, or leave the object as it was.

        pyarrow cannot abort an upload: after an exception it publishes what it has. So nothing but the store may fail
        between open and close. The file is mapped beforehand, and the upload has a thread that Ctrl-C does not reach.
        """
        with pa.memory_map(local_path) as file:
            data = file.read_buffer()

        def attempt() -> None:
            # A delayed open saves two requests. But if a large upload then fails to start, an empty object appears.
            client = self.client(delayed_open=data.size < _ONE_REQUEST_BYTES and not self.is_gcs)
            stream = client.open_output_stream(path, compression=None)
            try:
                with stream:
                    for start in range(0, data.size, _UPLOAD_BYTES):
                        if start:
                            stream.flush()
                        stream.write(data[start : start + _UPLOAD_BYTES])
            except FileNotFoundError as error:
                raise _TransientError("the store lost track of the upload") from error

        with ThreadPoolExecutor(1) as thread:
            try:
                self._retry("write", path, lambda: thread.submit(attempt).result())
            except FileNotFoundError as error:
                raise StoreError(errno.EIO, f"Cannot write {self._name(path)}: its bucket does not exist.") from error

    def copy(self, path: str, target: str) -> None:
        self._retry(f"copy {self._name(path)} to", target, lambda: self.client().copy_file(path, target))

    def delete(self, path: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._retry("delete", path, lambda: self.client().delete_file(path))

    def delete_folder(self, path: str) -> None:
        try:
            self._retry("delete", path, lambda: self.client().delete_dir(path))
        except FileNotFoundError:
            pass  # also once all is deleted, if the folder had no marker on GCS
        except StoreError as error:
            if "No such directory" not in str(error):
                raise

    def client(self, delayed_open: bool = False) -> fs.FileSystem:
        return _connect(_with_endpoint(self.url), delayed_open)

    def _name(self, path: str) -> str:
        return f"{self.url.partition('://')[0]}://{path}"

    def _retry(self, verb: str, path: str, attempt: Callable[[], T]) -> T:
        pauses = iter(_PAUSES)
        while True:
            try:
                return attempt()
            except FileNotFoundError as error:
                raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), self._name(path)) from error
            except (OSError, pa.ArrowException) as error:
                text = " ".join(str(error).split())
                cause = (match[1] if (match := _CAUSE.search(text)) else text).rstrip(".")
                message = f"Cannot {verb} {self._name(path)}: {cause}."
                if not (isinstance(error, _TransientError) or _TRANSIENT.search(text)):
                    raise StoreError(errno.EIO, message) from error
                if (pause := next(pauses, None)) is None:
                    remedy = f"It failed {len(_PAUSES) + 1} times. Run the same command when the store is back."
                    raise StoreError(errno.EIO, f"{message} {remedy}") from error
            time.sleep(pause * random.uniform(0.5, 1.5))


class _Object(io.RawIOBase):
    """An object that is open for reading. Each read asks for exactly its bytes."""

    def __init__(self, open_file: Callable[[], pa.NativeFile], retry: Callable[..., Any]) -> None:
        self._open_file, self._retry = open_file, retry
        self._file: pa.NativeFile | None = None
        self._size, self._position = -1, 0
        retry(self._open)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        end = self._size if size < 0 else min(self._size, self._position + size)
        data = self._between(self._position, end) if self._position < end else b""
        self._position += len(data)
        return data

    def close(self) -> None:
        self._file = None
        super().close()

    def _open(self) -> pa.NativeFile:
        file = self._open_file()
        if file.closed:  # GCS starts a download in order to answer, and says yes if that fails
            raise _TransientError("its download does not start")
        if self._size not in (-1, file.size()):
            raise OSError("it changed while it was being read")
        self._file, self._size = file, file.size()
        return file

    def _between(self, start: int, end: int) -> bytes:
        def attempt() -> bytes:
            # After a failure it is opened again, since a small read from S3 has no room for the real error.
            file, self._file = self._file or self._open(), None
            data = file.read_at(end - start, start)
            if len(data) < end - start:
                raise _TransientError("its download was cut short")
            self._file = file
            return data

        return self._retry(attempt)


class _BufferedObject(_Object):
    """Reads megabytes at a time, and keeps the blocks that were used last."""

    @functools.cached_property
    def _block(self) -> Callable[[int], bytes]:
        fetch = super()._between
        return functools.lru_cache(_CACHED_BLOCKS)(lambda start: fetch(start, min(start + _BLOCK_BYTES, self._size)))

    def close(self) -> None:
        vars(self).pop("_block", None)
        super().close()

    def _between(self, start: int, end: int) -> bytes:
        firsts = range(start - start % _BLOCK_BYTES, end, _BLOCK_BYTES)
        return b"".join(self._block(first)[max(start - first, 0) : end - first] for first in firsts)


def _with_endpoint(url: str) -> str:
    """Add the server that the environment names to a bucket's URL. The URL's own options win."""
    bucket, _, query = url.partition("?")
    if bucket.startswith("gs:") and (emulator := os.environ.get("STORAGE_EMULATOR_HOST")):
        scheme, _, host = emulator.rstrip("/").rpartition("://")
        bucket = bucket.replace("://", "://anonymous@")  # so that no credentials are looked for
        options = {"endpoint_override": host, "scheme": scheme or "http"}
    elif bucket.startswith("s3:") and (
        endpoint := os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    ):
        # Without a region, pyarrow would ask Amazon for the bucket's, though the bucket is elsewhere.
        region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or "us-east-1"
        options = {"endpoint_override": endpoint, "region": region}
    else:
        return url
    return f"{bucket}?{urllib.parse.urlencode(options | dict(urllib.parse.parse_qsl(query)))}"


@functools.cache
def _connect(url: str, delayed_open: bool) -> fs.FileSystem:
    try:
        parsed = fs.FileSystem.from_uri(url)[0]
    except pa.ArrowInvalid as error:
        raise UsageError(f"Cannot use {url.partition('?')[0]}: {error}") from error
    # A URL cannot carry all the settings that we need, so the client is built again, as unpickling would do it.
    build, (settings,) = parsed.__reduce__()
    if url.startswith("gs:"):
        return build(settings | {"retry_time_limit": datetime.timedelta(seconds=_GCS_RETRY_SECONDS)})
    ours = {
        "retry_strategy": fs.AwsDefaultS3RetryStrategy(_S3_RETRIES),
        "request_timeout": _SILENCE_SECONDS,
        "allow_delayed_open": delayed_open,
        "background_writes": True,  # only then does a failed part keep the upload from being completed
    }
    return build(settings | ours)
