"""The files that pass between steps. Each is named by a hash, and checked against it whenever it is read.

A plain blob is named by the SHA-256 of its bytes. A table has a 63-bit sort key and is stored in blocks, so that
any range of sort keys can be read by itself. Its footer has the SHA-256 of each block, and its name is the footer's.
"""

import contextlib
import hashlib
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO, TypeVar

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from webtext.core.errors import WebtextError
from webtext.core.storage import Location

SORT_KEY = "position"  # the name of its column, also in the stored index of a corpus
END = 1 << 63  # past the last sort key
SortKeys = NDArray[np.int64]
Value = TypeVar("Value")

_BLOCK_BYTES = 64_000
_MAX_BLOCKS = 256
_READ_BYTES = 8_000_000  # neighbouring blocks are fetched together, up to this size
_MOST_COLUMNS_FOR_ZSTD = 12  # it sets itself up for each column of each block, which makes it slow on a wide table
# A footer is one of these for each block, then their number.
_BLOCK = np.dtype([("first", "<i8"), ("last", "<i8"), ("start", "<i8"), ("end", "<i8"), ("sha256", "V32")])
_COUNT = struct.Struct("<I")


class DamagedBlob(WebtextError):
    def __init__(self, location: Location) -> None:
        super().__init__(f"The cached file {location} is missing or damaged.")


@dataclass(frozen=True)
class Blob:
    name: str
    size: int
    rows: int = 0  # of a table
    memory: int = 0  # bytes, once read
    first: int = 0  # sort key
    last: int = 0


@dataclass(frozen=True)
class Blobs:
    folder: Location
    drafts: Location  # where unfinished files lie, on the same disk

    def location(self, name: str) -> Location:
        return self.folder / name[:2] / name

    def commit(self, draft: BinaryIO, durable: bool = True) -> Blob:
        """Store a file that was opened with `drafts.draft()`. One that will be published must be durable."""
        draft.seek(0)
        name = hashlib.file_digest(draft, "sha256").hexdigest()  # type: ignore[call-overload]
        size = draft.tell()
        self.location(name).adopt(draft, durable)
        return Blob(name, size)

    def write_bytes(self, data: bytes, durable: bool = True) -> Blob:
        with self.drafts.draft() as draft:
            draft.write(data)
            return self.commit(draft, durable)

    def read_bytes(self, blob: Blob) -> bytes:
        with contextlib.suppress(FileNotFoundError):
            data = self.location(blob.name).read_bytes()
            if hashlib.sha256(data).hexdigest() == blob.name:
                return data
        raise DamagedBlob(self.location(blob.name))

    def write_value(self, value: object) -> Blob:
        return self.write_bytes(msgspec.msgpack.encode(value), durable=False)

    def read_value(self, blob: Blob, kind: type[Value]) -> Value:
        return msgspec.msgpack.decode(self.read_bytes(blob), type=kind)

    def write(self, table: pa.Table, sort_keys: SortKeys | None = None) -> Blob:
        """Store a table with at least one row. Without sort keys, it keeps its order and can only be read whole."""
        if sort_keys is None:
            sort_keys = np.zeros(len(table), np.int64)
        order = np.argsort(sort_keys, kind="stable")
        sort_keys = sort_keys[order]
        if SORT_KEY in table.column_names:
            table = table.drop_columns(SORT_KEY)
        table = table.combine_chunks()
        schema = table.schema.append(pa.field(SORT_KEY, pa.int64()))
        count = min(table.nbytes // _BLOCK_BYTES + 1, _MAX_BLOCKS) if sort_keys[-1] else 1
        rows, blocks = -(-len(table) // count), []
        codec = "zstd" if len(schema) <= _MOST_COLUMNS_FOR_ZSTD else "lz4"
        options = pa.ipc.IpcWriteOptions(compression=codec, use_threads=False)
        with self.drafts.draft() as draft:
            for start in range(0, len(table), rows):
                part = sort_keys[start : start + rows]
                with pa.ipc.new_stream(sink := pa.BufferOutputStream(), schema, options=options) as writer:
                    writer.write(pa.table([*table.take(order[start : start + rows]).columns, part], schema=schema))
                data, offset = sink.getvalue(), draft.tell()
                blocks.append((part[0], part[-1], offset, offset + draft.write(data), hashlib.sha256(data).digest()))
            draft.write(footer := np.array(blocks, _BLOCK).tobytes() + _COUNT.pack(len(blocks)))
            name, size = hashlib.sha256(footer).hexdigest(), draft.tell()
            self.location(name).adopt(draft, durable=False)  # the hashes show what a power cut tore
        return Blob(name, size, len(table), table.nbytes + sort_keys.nbytes, int(sort_keys[0]), int(sort_keys[-1]))

    def schema(self, blob: Blob) -> pa.Schema:
        with self.open(blob.name, pa.schema([])) as table:
            stored = pa.ipc.read_schema(next(table.blocks(np.array([0]))))
        return pa.schema(field for field in stored if field.name != SORT_KEY)

    def read(self, blobs: Iterable[Blob], schema: pa.Schema, low: int = 0, high: int = END) -> pa.Table:
        """Return the rows with low <= sort key < high, file after file. `schema` names the columns to read."""
        parts: list[pa.RecordBatch] = []
        for blob in blobs:
            if blob.first < high and blob.last >= low:
                with self.open(blob.name, schema) as table:
                    parts += table.between(low, high)
        return _join(parts, schema)

    def pick(self, blobs: Iterable[Blob], schema: pa.Schema, sort_keys: SortKeys) -> pa.Table:
        """Return the rows at these sort keys, reading only the files and blocks that can hold them."""
        sort_keys, parts = np.unique(sort_keys), list[pa.RecordBatch]()
        for blob in blobs:
            if sort_keys.searchsorted(blob.first) < sort_keys.searchsorted(blob.last, "right"):
                with self.open(blob.name, schema) as table:
                    parts += table.at(sort_keys)
        return _join(parts, schema)

    @contextlib.contextmanager
    def open(self, name: str, schema: pa.Schema) -> Iterator["SortedTable"]:
        location = self.location(name)
        try:
            file = location.open()
        except FileNotFoundError:
            raise DamagedBlob(location) from None
        with file:
            yield SortedTable(location, file, schema)

    def has(self, blob: Blob, check_hash: bool = False) -> bool:
        location = self.location(blob.name)
        if not ((entry := location.stat()) and entry.size == blob.size):
            return False
        if not check_hash:
            return True
        if not blob.rows:
            return location.sha256() == blob.name
        with contextlib.suppress(DamagedBlob), self.open(blob.name, pa.schema([])) as table:
            return all(table.blocks(np.arange(len(table.footer))))
        return False


class SortedTable:
    def __init__(self, location: Location, file: Any, wanted: pa.Schema) -> None:
        self._location, self._file, self._columns = location, file, [*wanted.names, SORT_KEY]
        self._options: pa.ipc.IpcReadOptions | None = None
        size = min(file.size(), _MAX_BLOCKS * _BLOCK.itemsize + _COUNT.size)
        tail = bytes(file.read_at(size, file.size() - size)).rjust(_COUNT.size, b"\0")
        footer = tail[-_COUNT.size - _COUNT.unpack(tail[-_COUNT.size :])[0] * _BLOCK.itemsize :]
        if hashlib.sha256(footer).hexdigest() != location.name:
            raise DamagedBlob(location)
        self.footer = np.frombuffer(footer[: -_COUNT.size], _BLOCK)

    def between(self, low: int, high: int) -> Iterator[pa.RecordBatch]:
        for batch, sort_keys in self._batches((self.footer["first"] <= high - 1) & (self.footer["last"] >= low)):
            start, end = np.searchsorted(sort_keys, low), np.searchsorted(sort_keys, high - 1, "right")
            # A slice would keep its whole block in memory.
            yield batch if end - start == len(batch) else batch.take(np.arange(start, end))

    def at(self, wanted: SortKeys) -> Iterator[pa.RecordBatch]:
        """`wanted` is sorted."""
        starts = np.searchsorted(wanted, self.footer["first"])
        for batch, sort_keys in self._batches(np.searchsorted(wanted, self.footer["last"], "right") > starts):
            nearest = np.searchsorted(wanted, sort_keys).clip(max=len(wanted) - 1)
            yield batch.filter(wanted[nearest] == sort_keys)

    def blocks(self, numbers: NDArray[np.intp]) -> Iterator[pa.Buffer]:
        """Yield the checked bytes of these blocks, which ascend."""
        blocks = self.footer[numbers]
        is_cut = (np.diff(numbers) > 1) | (np.diff(blocks["start"] // _READ_BYTES) > 0)
        for run in np.split(blocks, np.flatnonzero(is_cut) + 1) if len(blocks) else ():
            offset = int(run["start"][0])
            data = memoryview(self._file.read_at(int(run["end"][-1]) - offset, offset))
            for _, _, start, end, sha256 in run.tolist():
                if hashlib.sha256(block := data[start - offset : end - offset]).digest() != sha256:
                    raise DamagedBlob(self._location)
                yield pa.py_buffer(block)

    def _batches(self, is_wanted: NDArray[np.bool_]) -> Iterator[tuple[pa.RecordBatch, SortKeys]]:
        for block in self.blocks(np.flatnonzero(is_wanted)):
            if self._options is None:
                fields = sorted(map(pa.ipc.read_schema(block).get_field_index, self._columns))
                self._options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=fields)
            for batch in pa.ipc.open_stream(block, options=self._options):
                yield batch.select(self._columns), batch[SORT_KEY].to_numpy()


def _join(parts: list[pa.RecordBatch], schema: pa.Schema) -> pa.Table:
    table = pa.Table.from_batches(parts, schema.append(pa.field(SORT_KEY, pa.int64())))
    parts.clear()
    return table.combine_chunks()
