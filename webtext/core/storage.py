"""Files on a local disk or in an object store, behind one path type whose writes are atomic."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
import shutil
import tempfile
import uuid
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, cast

import pyarrow as pa
from pyarrow import fs

from webtext.core.errors import UsageError
from webtext.core.object_store import ObjectStore, StoreError

if TYPE_CHECKING:
    from webtext.core.web_file import Slot, WebFile

DRAFT_SUFFIX = ".draft"
_COPY_BYTES = 4 << 20
_FILES_PER_LISTING = 10  # fewer of a folder's files are looked up one by one, since it may hold millions
_LOOK_UPS = 256  # that are started at a time
_OPTIONS = re.compile(r"\?\w+=[^?]*$")  # any other question mark in a URL is a wildcard
_WEB = re.compile(r"(https?)://([^/?#]*@)?([^/?#]+)([^?#]*)(\?[^#]*)?(?:#.*)?", re.IGNORECASE)
_DISK = fs.LocalFileSystem()


class Entry(NamedTuple):
    """A file or folder in a listing."""

    location: Location
    size: int
    modified_ns: int
    is_folder: bool


@dataclass(frozen=True, order=True)
class Location:
    """An absolute local path, or a URL such as s3://bucket/key. It can be sent to a worker."""

    path: str
    store: str = ""  # the URL of the bucket, with its options; empty on a local disk

    @classmethod
    def parse(cls, text: str | os.PathLike[str]) -> Location:
        text = os.fspath(text)
        scheme, is_url, rest = text.partition("://")
        if not is_url or scheme == "file":
            return cls(os.path.abspath(os.path.expanduser(rest if is_url else text)))
        if scheme not in ("s3", "gs"):
            raise UsageError(f"{text} is not a path or an s3:// or gs:// URL.")
        options = match[0] if (match := _OPTIONS.search(rest)) else ""
        path = rest.removesuffix(options)
        return cls(path.rstrip("/"), f"{scheme}://{path.partition('/')[0]}{options}")

    @classmethod
    def of_input(cls, text: str) -> Location:
        """An input can also be a file on a web server, which can be looked up and read, and no more."""
        if not (url := _WEB.fullmatch(text)):
            return cls.parse(text)
        scheme, user, host, path, query = url.groups("")
        return cls(f"{host}{path}".rstrip("/"), f"{scheme.lower()}://{user}{host}{query}")

    def __str__(self) -> str:
        return f"{self.store.partition('://')[0]}://{self.path}" if self.store else self.path

    def __truediv__(self, name: str) -> Location:
        return Location(f"{self.path.rstrip('/')}/{name}", self.store)

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def parent(self) -> Location:
        return Location(self.path.rpartition("/")[0] or "/", self.store)

    @property
    def is_local(self) -> bool:
        return not self.store

    @property
    def is_web(self) -> bool:
        return self.store.startswith("http")

    @property
    def filesystem(self) -> fs.FileSystem:
        """For a library that opens files by itself. It has only pyarrow's own few retries."""
        return _DISK if self.is_local else self._bucket.client()

    def relative_to(self, folder: Location) -> str:
        return self.path.removeprefix(folder.path.rstrip("/") + "/")

    def stat(self) -> Entry | None:
        if self.is_web:
            with contextlib.suppress(FileNotFoundError), self._web_file() as file:
                size, stamp = file.describe()
                return Entry(self, size or 0, stamp, is_folder=False)
            return None
        info = _DISK.get_file_info(self.path) if self.is_local else self._bucket.stat(self.path)
        return None if info.type == fs.FileType.NotFound else self._entry(info)

    def exists(self) -> bool:
        return self.stat() is not None

    def entries(self, recursive: bool = False) -> list[Entry]:
        """List a folder by name. A missing folder is empty. On GCS this lists all that is below it: prefer `files`."""
        if self.is_local or not self._bucket.is_gcs:
            return self._list(recursive)
        # Only the paths of its files show that a folder is there.
        by_path = {entry.location.path: entry for entry in self._list(recursive=True)}
        for entry in list(by_path.values()):
            while len((folder := entry.location.parent).path) > len(self.path) and folder.path not in by_path:
                entry = by_path[folder.path] = Entry(folder, 0, 0, is_folder=True)
        return sorted(entry for entry in by_path.values() if recursive or entry.location.parent == self)

    def files(self, suffix: str = "") -> list[Location]:
        """List the files directly inside a folder, without the drafts of unfinished writes."""
        listed = (entry.location for entry in self._list(recursive=False) if not entry.is_folder)
        return [file for file in listed if file.name.endswith(suffix) and not file.name.endswith(DRAFT_SUFFIX)]

    def open(self, buffered: bool = False, slot: Slot | None = None) -> pa.NativeFile:
        """Open for reading at any position. A store is asked for each read, or with `buffered` for megabytes."""
        if self.is_web:
            return pa.PythonFile(self._web_file(slot), mode="r")
        return _DISK.open_input_file(self.path) if self.is_local else self._bucket.open(self.path, buffered)

    def read_bytes(self) -> bytes:
        if not (self.is_local or self.is_web):
            return self._bucket.read(self.path)
        with self.open() as file:
            return bytes(file.read())

    def read_json(self) -> Any:
        return json.loads(self.read_bytes())

    def sha256(self) -> str:
        digest = hashlib.sha256()
        with self.open() as file:
            while block := file.read(_COPY_BYTES):
                digest.update(block)
        return digest.hexdigest()

    @contextlib.contextmanager
    def create(self, durable: bool = True) -> Iterator[BinaryIO]:
        """Write a file that appears whole when the block ends, or not at all if it fails."""
        with self.parent.draft() as draft:
            yield draft
            self.adopt(draft, durable)

    @contextlib.contextmanager
    def draft(self) -> Iterator[BinaryIO]:
        """Open a local scratch file that a location in this folder can `adopt`."""
        folder = self.path if self.is_local else tempfile.gettempdir()
        os.makedirs(folder, exist_ok=True)
        path = os.path.join(folder, f".{uuid.uuid4().hex}{DRAFT_SUFFIX}")
        try:
            with open(path, "w+b") as file:
                yield cast(BinaryIO, file)
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.remove(path)

    def adopt(self, draft: BinaryIO, durable: bool = True) -> None:
        """Make a finished draft this file. With `durable`, a power cut cannot leave it half written."""
        draft.flush()
        if not self.is_local:
            self._bucket.upload(draft.name, self.path)
            return
        if durable:
            os.fsync(draft.fileno())
        os.makedirs(self.parent.path, exist_ok=True)
        os.replace(draft.name, self.path)

    def write_bytes(self, data: bytes, durable: bool = True) -> None:
        with self.create(durable) as file:
            file.write(data)

    def write_json(self, value: object, durable: bool = True) -> None:
        self.write_bytes(json.dumps(value, indent=2).encode() + b"\n", durable)

    def copy_to(self, target: Location) -> None:
        """Copy by the cheapest way there is: a hard link, a copy inside the store, or a stream."""
        if self.is_local and target.is_local:
            os.makedirs(target.parent.path, exist_ok=True)
            with contextlib.suppress(OSError):  # another disk, no hard links there, or the target exists
                os.link(self.path, target.path)
                return
        elif self.store == target.store:
            self._bucket.copy(self.path, target.path)
            return
        with self.open() as source, target.create() as file:
            shutil.copyfileobj(source, file, _COPY_BYTES)

    def delete(self) -> None:
        """Delete a file, if it is there."""
        if self.is_local:
            with contextlib.suppress(FileNotFoundError):
                _DISK.delete_file(self.path)
        else:
            self._bucket.delete(self.path)

    def delete_folder(self) -> None:
        """Delete a folder with all that is in it, if it is there."""
        if self.is_local:
            shutil.rmtree(self.path, ignore_errors=True)
        else:
            self._bucket.delete_folder(self.path)

    @property
    def _bucket(self) -> ObjectStore:
        return ObjectStore(self.store)

    def _web_file(self, slot: Slot | None = None) -> WebFile:
        from webtext.core.web_file import WebFile  # a GPU host may lack requests

        server, mark, query = self.store.partition("?")
        return WebFile(f"{server}/{self.path.partition('/')[2]}{mark}{query}", slot)

    def _list(self, recursive: bool) -> list[Entry]:
        if self.is_local:
            infos = _DISK.get_file_info(fs.FileSelector(self.path, allow_not_found=True, recursive=recursive))
        else:
            infos = self._bucket.list(self.path, recursive)
        try:
            return sorted(self._entry(info) for info in infos if info.type != fs.FileType.NotFound)
        except UnicodeDecodeError as error:
            raise UsageError(f"The name of {error.object!r} is not UTF-8. Rename it.") from error

    def _entry(self, info: fs.FileInfo) -> Entry:
        is_folder = info.type == fs.FileType.Directory
        return Entry(Location(info.path, self.store), info.size or 0, info.mtime_ns or 0, is_folder)


def stat_each(files: Sequence[Location]) -> Iterator[Entry | None]:
    """Look up many files. A store tells of a thousand in one listing, and answers many other questions at once."""

    def listing(folder: Location) -> list[Entry]:
        try:
            return folder._list(recursive=False)
        except StoreError:  # a bucket may allow reading, and no listing
            return []

    folders = Counter(file.parent for file in files if not (file.is_local or file.is_web))
    with ThreadPoolExecutor(16) as pool:
        listings = pool.map(listing, [folder for folder, count in folders.items() if count >= _FILES_PER_LISTING])
        listed = {entry.location: entry for entries in listings for entry in entries}
        for start in range(0, len(files), _LOOK_UPS):
            batch = files[start : start + _LOOK_UPS]
            asked = {file: pool.submit(file.stat) for file in batch if file not in listed}
            yield from (listed.get(file) or asked[file].result() for file in batch)
