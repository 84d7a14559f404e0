"""How a running job tells its driver of progress and failure: through small files, which work on every runner."""

import contextlib
import os
import socket
import threading
import time
from dataclasses import dataclass
from typing import TypeVar

import msgspec

from webtext.core.storage import Location

Post = TypeVar("Post")

_POST_SECONDS = 1.0


@dataclass(frozen=True)
class Timing:
    """One step. The last four are known once it has ended."""

    stage: str
    step: str
    total: int
    counted_in: str
    minor: bool  # it is shown only if it takes a while
    started: float
    units: int
    units_run: int = 0  # the others were done before
    seconds: float = 0.0
    unit_seconds: float = 0.0  # summed over all units, whenever they ran
    bytes_written: int = 0


@dataclass(frozen=True)
class News:
    log: list[str | Timing]  # messages, and the steps that have ended
    running: Timing | None


@dataclass(frozen=True)
class Done:
    """How far a bundle or a step is, in the weights of its units."""

    reused: int = 0
    made: int = 0
    is_working: bool = False  # not all of it was in the cache
    under_way: frozenset[str] = frozenset()  # units, in words

    def __add__(self, other: "Done") -> "Done":
        is_working, under_way = self.is_working or other.is_working, self.under_way | other.under_way
        return Done(self.reused + other.reused, self.made + other.made, is_working, under_way)


@dataclass(frozen=True)
class JobStatus:
    """One job's folder. Its workers stop when it is closed: by its driver, or by the next run."""

    folder: Location

    def open(self) -> None:
        (self.folder / "open").write_bytes(b"open", durable=False)

    def is_open(self) -> bool:
        return (self.folder / "open").exists()

    def close(self) -> None:
        self.folder.delete_folder()

    def post(self, name: str, data: bytes) -> bool:
        """Return whether the driver can find it. A report that cannot be written must not end the work."""
        with contextlib.suppress(OSError):
            if self.is_open():
                (self.folder / name).write_bytes(data, durable=False)
                return True
        return False

    def read(self, name: str) -> bytes | None:
        """Likewise, the next poll may have more luck."""
        with contextlib.suppress(OSError):
            return (self.folder / name).read_bytes()
        return None

    def post_news(self, news: News) -> None:
        self.post("news", msgspec.msgpack.encode(news))

    def news(self) -> News | None:
        return self._latest("news", News)

    def done(self, step: Timing) -> Done:
        """A runner may run a bundle twice. The attempt that has got furthest counts."""
        bundles: dict[int, Done] = {}
        with contextlib.suppress(OSError):
            for file in (self.folder / str(step.started)).files():
                for number, done in (self._latest(f"{step.started}/{file.name}", dict[int, Done]) or {}).items():
                    bundles[number] = max(done, bundles.get(number, done), key=_furthest)
        return sum(bundles.values(), Done())

    def _latest(self, name: str, kind: type[Post]) -> Post | None:
        """A store gives a cut or padded post if it is replaced between the two requests of a read."""
        with contextlib.suppress(ValueError):
            return msgspec.msgpack.decode(self.read(name) or b"", type=kind)
        return None


def _furthest(done: Done) -> tuple[int, bool]:
    return done.reused + done.made, not done.under_way


class ProgressBoard:
    """What this process has done of each bundle of one step. It is posted now and then."""

    _latest: "ProgressBoard | None" = None
    _lock = threading.Lock()

    def __init__(self, job: JobStatus, started: float) -> None:
        self._job, self._started, self._posted_at = job, started, 0.0
        self._bundles: dict[int, Done] = {}

    @classmethod
    def of(cls, job: JobStatus, started: float) -> "ProgressBoard":
        """A step is known by when it started, so one that a runner starts again is counted afresh."""
        with cls._lock:
            if not (cls._latest and (cls._latest._job, cls._latest._started) == (job, started)):
                cls._latest = cls(job, started)
            return cls._latest

    def set(self, bundle: int, done: Done, post: bool = False) -> None:
        with self._lock:
            self._bundles[bundle] = done
            if post or time.monotonic() - self._posted_at >= _POST_SECONDS:
                self._posted_at = time.monotonic()
                name = f"{self._started}/{socket.gethostname()}-{os.getpid()}"
                self._job.post(name, msgspec.msgpack.encode(self._bundles))
