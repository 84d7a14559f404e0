"""The one element that passes from step to step. It refers to index files, so it does not grow with the corpus."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from webtext.core.storage import Location
from webtext.pipelines.engine.blobs import Blob, Blobs, SortKeys
from webtext.pipelines.engine.status import JobStatus, Timing

Summary = TypeVar("Summary")

RUNS = "runs"
REMOVING = "removing"  # the cache of a `webtext remove`, inside the work folder. It is deleted at the end.


@dataclass(frozen=True)
class Workspace:
    """One run's view of the work folder."""

    work: Location
    run: str

    @functools.cached_property
    def folder(self) -> Location:
        """It holds what only this run needs, and goes when the run ends or the next one starts."""
        return self.work / RUNS / self.run

    @functools.cached_property
    def store(self) -> Blobs:
        return Blobs(self.work / "blobs", self.folder)

    @functools.cached_property
    def scratch(self) -> Blobs:
        return Blobs(self.folder, self.folder)

    @property
    def results(self) -> Location:
        return self.work / "results"

    def result_file(self, step: str, fingerprint: str) -> Location:
        return self.results / step / fingerprint[:2] / fingerprint

    def each_file(self, table: "Table") -> Iterator[tuple[str, Blob]]:
        """Yield its files, each with the group of the unit that wrote it. Only one list of them is held at a time."""
        for listed in self.lists(table):
            yield from self.scratch.read_value(listed.file, list[tuple[str, Blob]])

    def files(self, table: "Table") -> tuple[Blob, ...]:
        return _all_files(self, table)[0] if table.index else ()

    def files_between(self, table: "Table", low: int, high: int) -> tuple[Blob, ...]:
        blobs, firsts, lasts = _all_files(self, table)
        return tuple(blobs[number] for number in np.flatnonzero((firsts <= high - 1) & (lasts >= low)).tolist())

    def lists(self, table: "Table") -> list["FileList"]:
        return self.scratch.read_value(table.index, list[FileList]) if table.index else []

    def write_list(self, files: Sequence[tuple[str, Blob]]) -> "FileList":
        rows, memory = sum(blob.rows for _, blob in files), sum(blob.memory for _, blob in files)
        return FileList(self.scratch.write_value(files), len(files), rows, memory)

    def table_of(self, lists: Iterable["FileList"]) -> "Table":
        if not (lists := [listed for listed in lists if listed.files]):
            return Table()
        sizes = (sum(getattr(listed, size) for listed in lists) for size in ("files", "rows", "memory"))
        return Table(self.scratch.write_value(lists), *sizes)


@dataclass(frozen=True)
class FileList:
    """Some files of a table."""

    file: Blob
    files: int
    rows: int
    memory: int


@dataclass(frozen=True)
class Table:
    index: Blob | None = None  # names its FileLists
    files: int = 0
    rows: int = 0
    memory: int = 0


@functools.lru_cache(maxsize=4)
def _all_files(space: Workspace, table: Table) -> tuple[tuple[Blob, ...], SortKeys, SortKeys]:
    blobs = tuple(blob for _, blob in space.each_file(table))
    return blobs, np.array([blob.first for blob in blobs], np.int64), np.array([blob.last for blob in blobs], np.int64)


@dataclass(frozen=True)
class Used:
    """What some units rest on, and so what the clean-up must leave."""

    results: list[str]
    blobs: list[str]


@dataclass
class State:
    space: Workspace
    job: JobStatus
    bundles: int  # the most that a step is cut into
    check_hashes: bool = False  # of all that a look-up finds in the cache
    is_small: bool = False  # then the graph is shorter
    halted_by: str | None = None  # the label of a stage that needs more rounds. The rest of this job does nothing.
    tables: dict[str, Table] = field(default_factory=dict)
    summaries: dict[str, Blob] = field(default_factory=dict)
    used: list[Blob] = field(default_factory=list)
    drops: dict[str, int] = field(default_factory=dict)  # by reason, so far
    log: list[str | Timing] = field(default_factory=list)  # for the driver to show

    def table(self, name: str) -> Table:
        return self.tables.get(name, Table())

    def files(self, name: str) -> tuple[Blob, ...]:
        return self.space.files(self.table(name))

    def each_file(self, name: str) -> Iterator[Blob]:
        return (blob for _, blob in self.space.each_file(self.table(name)))

    def groups(self, name: str) -> Iterator[tuple[str, Iterator[Blob]]]:
        for group, files in itertools.groupby(self.space.each_file(self.table(name)), lambda file: file[0]):
            yield group, (blob for _, blob in files)

    def set_table(self, name: str, blobs: Iterable[Blob]) -> None:
        self.tables[name] = self.space.table_of([self.space.write_list([("", blob) for blob in blobs])])

    def concatenate(self, name: str, *tables: str) -> None:
        """Make a table of the files of others, in this order."""
        self.tables[name] = self.space.table_of(
            each for table in tables for each in self.space.lists(self.table(table))
        )

    def put(self, summary: object) -> None:
        """Leave a dataclass for later steps, in place of any earlier one of its type."""
        self.summaries[type(summary).__name__] = self.space.scratch.write_value(summary)

    def has(self, kind: type) -> bool:
        return kind.__name__ in self.summaries

    def get(self, kind: type[Summary]) -> Summary:
        """A type whose fields all have defaults needs no `put`."""
        return self.space.scratch.read_value(self.summaries[kind.__name__], kind) if self.has(kind) else kind()

    def keep(self, blobs: Iterable[Blob], results: Iterable[str] = ()) -> None:
        self.used.append(self.space.scratch.write_value(Used(list(results), [blob.name for blob in blobs])))

    def share(self, data: bytes) -> Blob:
        """Store something of the driver's where every worker can read it."""
        blob = self.space.store.write_bytes(data)
        self.keep([blob])
        return blob

    def say(self, message: str) -> None:
        self.log.append(message)
