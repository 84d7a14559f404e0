"""Work units, and the cache of their results.

A unit writes blobs, then commits by writing a small result file under its fingerprint. A unit whose
result exists is never run again, which is all that resuming takes.
"""

import contextlib
import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec
import pyarrow as pa

from webtext.core.storage import Location
from webtext.pipelines.engine.blobs import Blob, Blobs, SortKeys
from webtext.pipelines.engine.state import Workspace
from webtext.pipelines.engine.status import JobStatus

Item = TypeVar("Item")
Value = TypeVar("Value")

# A fingerprint hashes the repr of a unit's arguments. This is for a field that the unit's result does not depend on.
OUTSIDE_FINGERPRINT = False
_HASH_BYTES = 32


class Unit(NamedTuple):
    """The arguments of one call of a step's function. Their repr must hold all that the result depends on."""

    arguments: tuple[Any, ...]
    weight: int  # in the step's progress
    group: str = ""  # under which its files are listed
    chain: int | None = None  # units of one chain run one after another
    about: str = ""  # the input that its records come from, if there is one


@dataclass
class Result(Generic[Value]):
    value: Value  # what the step's function returned
    blobs: dict[str, list[Blob]]  # by table
    seconds: float
    rests_on: dict[str, str]  # the conditions that made a difference
    drops: dict[str, int] | None  # by reason, if it wrote records

    def all_blobs(self) -> list[Blob]:
        return [blob for blobs in self.blobs.values() for blob in blobs]


@dataclass
class Output:
    """A running unit's view of the work folder, and what it has written there."""

    space: Workspace
    job: JobStatus
    advance: Callable[[int], None]
    blobs: dict[str, list[Blob]] = field(default_factory=dict)
    rests_on: dict[str, str] = field(default_factory=dict)
    drops: dict[str, int] | None = None

    @property
    def store(self) -> Blobs:
        return self.space.store

    def add(self, name: str, blob: Blob) -> Blob:
        self.blobs.setdefault(name, []).append(blob)
        return blob

    def table(self, name: str, table: pa.Table, sort_keys: SortKeys | None = None) -> None:
        if len(table):
            self.add(name, self.store.write(table, sort_keys))


@dataclass(frozen=True)
class Conditions:
    """Settings that few units depend on. They are no part of a fingerprint: a result lists those that it rests on."""

    values: dict[str, Any] = field(repr=OUTSIDE_FINGERPRINT)

    def hold_for(self, result: Result[Any]) -> bool:
        return all(repr(self.values[name]) == value for name, value in result.rests_on.items() if name in self.values)

    def record(self, out: Output, **mattered: object) -> None:
        out.rests_on |= {name: repr(self.values[name]) for name, did in mattered.items() if did}


def save_result(file: Location, result: Result[Any]) -> None:
    data = msgspec.msgpack.encode(result)
    file.write_bytes(hashlib.sha256(data).digest() + data, durable=False)


def load_result(file: Location, kind: type[Result[Value]], store: Blobs, check_hashes: bool) -> Result[Value] | None:
    """Return the result if it is whole, and so are its blobs."""
    with contextlib.suppress(FileNotFoundError):
        stored = file.read_bytes()
        if hashlib.sha256(stored[_HASH_BYTES:]).digest() == stored[:_HASH_BYTES]:
            result = msgspec.msgpack.decode(stored[_HASH_BYTES:], type=kind)
            return result if all(store.has(blob, check_hashes) for blob in result.all_blobs()) else None
    return None


def listed_blobs(file: Location) -> list[Blob]:
    """Return those that a result names, whatever its step."""
    try:
        return msgspec.msgpack.decode(file.read_bytes()[_HASH_BYTES:], type=Result[Any]).all_blobs()
    except msgspec.DecodeError:
        return []


def batches(items: Iterable[Item], size: Callable[[Item], int], limit: int) -> Iterator[tuple[Item, ...]]:
    """Group neighbours up to a total size. Adding items at the end changes only the last group."""
    batch: list[Item] = []
    total = 0
    for item in items:
        if batch and total + size(item) > limit:
            yield tuple(batch)
            batch, total = [], 0
        batch.append(item)
        total += size(item)
    if batch:
        yield tuple(batch)
