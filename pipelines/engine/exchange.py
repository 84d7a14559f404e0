"""Wide steps, through files: writers sort their rows, and each reader takes one range from every file.

Beam shuffles only the references. Its local runner holds a shuffle in the driver's memory, at five times its size.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from webtext.pipelines.engine.blobs import END, SORT_KEY, Blob, Blobs
from webtext.pipelines.engine.state import State, Table, Workspace
from webtext.pipelines.engine.units import Output, Unit, batches

ROWS_PER_UNIT = 100_000
TEXT_BYTES_PER_UNIT = 16_000_000
_BYTES_PER_UNIT = 100_000_000  # only records with much metadata reach this first
_FAN_IN = 128  # a table whose ranges are spread over more files than this is merged first
_NAMED_FILES = 128  # up to here a unit names its files, so that a change to any other leaves its result alone
_MERGE_BYTES = 48_000_000


@dataclass(frozen=True)
class Partition:
    """The sort keys from `low` up to `high`, and the files of one table that have any of them."""

    low: int
    high: int
    blobs: tuple[Blob, ...]
    table: Table | None = None  # in place of the files, if it has many. The unit's worker then picks them out.

    def with_files(self, space: Workspace) -> "Partition":
        if self.table is None:
            return self
        return Partition(self.low, self.high, space.files_between(self.table, self.low, self.high))

    def of(self, blobs: Iterable[Blob]) -> "Partition":
        """Return the same range of another table."""
        return Partition(self.low, self.high, tuple(b for b in blobs if b.first < self.high and b.last >= self.low))

    def split(self, count: int) -> list["Partition"]:
        edges = [self.low + (self.high - self.low) * part // count for part in range(count + 1)] if count else []
        return [Partition(edges[part], edges[part + 1], ()).of(self.blobs) for part in range(count)]

    def read(self, store: Blobs, schema: pa.Schema) -> pa.Table:
        return store.read(self.blobs, schema, self.low, self.high)

    def batches(self, store: Blobs, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        """Read a range that may not fit in memory."""
        for blob in self.blobs:
            with store.open(blob.name, schema) as table:
                yield from table.between(self.low, self.high)

    def count(self, store: Blobs) -> int:
        return sum(len(store.read([blob], pa.schema([]), self.low, self.high)) for blob in self.blobs)

    def share(self, total: int) -> int:
        return total * self.high // END - total * self.low // END


def count_rows(blobs: Iterable[Blob]) -> int:
    return sum(blob.rows for blob in blobs)


def in_rows(blob: Blob) -> int:
    """Return a file's size for `batches` of ROWS_PER_UNIT, in which a large row counts as several."""
    return max(blob.rows, blob.memory * ROWS_PER_UNIT // _BYTES_PER_UNIT)


def file_units(state: State, table: str, *arguments: object) -> Iterator[Unit]:
    """Make a unit of each file of a table."""
    return (Unit((blob, *arguments), blob.rows) for blob in state.each_file(table))


def partitions(space: Workspace, table: Table, count: int, low: int = 0, high: int = END) -> Iterator[Partition]:
    """Cut a table into this many equal ranges."""
    if table.files <= _NAMED_FILES:
        return iter(Partition(low, high, space.files(table)).split(count))
    return (Partition(part.low, part.high, (), table) for part in Partition(low, high, ()).split(count))


def range_units(state: State, tables: Sequence[str], *arguments: object, rows: int | None = None) -> Iterator[Unit]:
    """Cut the first table into ranges of about this many rows. Each unit gets its Partition of every table.

    The ranges follow from its size alone, never from how the table came to be split into files.
    """
    first = state.table(tables[0])
    count = math.ceil(max(first.rows / (rows or ROWS_PER_UNIT), first.memory / _BYTES_PER_UNIT))
    for parts in zip(*(partitions(state.space, state.table(table), count) for table in tables), strict=True):
        yield Unit((*parts, *arguments), parts[0].share(first.rows))


def text_range_units(state: State, tables: Sequence[str], text_bytes: int, *arguments: object) -> Iterator[Unit]:
    """Cut the records into ranges whose texts fit in memory. `text_bytes` is the size of them all."""
    rows = state.table(tables[0]).rows * TEXT_BYTES_PER_UNIT // max(text_bytes, 1)
    return range_units(state, tables, *arguments, rows=min(max(rows, 1), ROWS_PER_UNIT))


def file_batches(state: State, table: str) -> Iterator[tuple[Blob, ...]]:
    """Cut a table of n files into batches of the square root of n. If a unit can read them all, yield none."""
    if (files := state.table(table).files) > _FAN_IN:
        yield from batches(state.each_file(table), lambda _: 1, max(_FAN_IN, math.isqrt(files - 1) + 1))


def merge_units(state: State, tables: Sequence[str]) -> Iterator[Unit]:
    """Merge a table's files if a range is spread over too many, so that reading all ranges is not quadratic.

    One pass is enough for any table: of n files, at most the square root of n overlap afterwards, or _FAN_IN.
    """
    space = state.space
    for name in tables:
        if state.table(name).files <= _FAN_IN or not _needs_merging(state.each_file(name)):
            continue
        for blobs in file_batches(state, name):
            some = space.table_of([space.write_list([("", blob) for blob in blobs])])
            count = math.ceil(some.memory / _MERGE_BYTES)
            # Files that were written by range cover only a part of all sort keys, which must not go to one unit.
            low, high = min(blob.first for blob in blobs), max(blob.last for blob in blobs) + 1
            yield from (Unit((name, part), some.rows // count) for part in partitions(space, some, count, low, high))


def merge(out: Output, table: str, part: Partition) -> None:
    if part.blobs:
        rows = part.read(out.store, out.store.schema(part.blobs[0]))
        out.table(table, rows, rows[SORT_KEY].to_numpy())


def into_one_file(state: State, table: str) -> None:
    """For a table that grows with a user's list and not with the corpus, and that every unit of a step looks into."""
    if len(files := state.files(table)) > 1:
        rows = state.space.store.read(files, state.space.store.schema(files[0]))
        state.keep([blob := state.space.store.write(rows, rows[SORT_KEY].to_numpy())])
        state.set_table(table, [blob])


def _needs_merging(blobs: Iterable[Blob]) -> bool:
    """Tell whether a range is spread over many more files than merging would leave."""
    ends = np.fromiter(((blob.first, blob.last) for blob in blobs), np.dtype((np.int64, 2)))
    ends.sort(axis=0)
    overlap = (np.arange(1, len(ends) + 1) - np.searchsorted(ends[:, 1], ends[:, 0])).max()
    return bool(overlap > max(_FAN_IN, 2 * math.isqrt(len(ends))))
