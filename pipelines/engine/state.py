"""The one element that passes from step to step. It refers to index files, so it does not grow with the corpus."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from webtext.core.storage import Location
from webtext.pipelines.engine.blobs import Blob, Blobs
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

    def groups(self, table: "Table") -> dict[str, tuple[Blob, ...]]:
        return self.scratch.read_value(table.index, dict[str, tuple[Blob, ...]]) if table.index else {}

    def files(self, table: "Table") -> tuple[Blob, ...]:
        return tuple(blob for blobs in self.groups(table).values() for blob in blobs)


@dataclass(frozen=True)
class Table:
    index: Blob | None = None  # lists its files, by the group of the unit that wrote them
    files: int = 0
    rows: int = 0
    memory: int = 0


@dataclass(frozen=True)
class Used:
    """What one step rests on, and so what the clean-up must leave."""

    results: list[str]
    blobs: list[str]


@dataclass
class State:
    space: Workspace
    job: JobStatus
    bundles: int  # the most that a step is cut into
    check_hashes: bool = False  # of all that a look-up finds in the cache
    is_small: bool = False  # then no table has so many files that it needs merging, and the graph is shorter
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

    def groups(self, name: str) -> dict[str, tuple[Blob, ...]]:
        return self.space.groups(self.table(name))

    def set_table(self, name: str, groups: Mapping[str, Sequence[Blob]]) -> None:
        blobs = [blob for group in groups.values() for blob in group]
        sizes = len(blobs), sum(blob.rows for blob in blobs), sum(blob.memory for blob in blobs)
        self.tables[name] = Table(self.space.scratch.write_value(groups), *sizes) if blobs else Table()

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
