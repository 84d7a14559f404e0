"""Between the requests and the engine. A step runs in another thread, and all else in the event loop."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from webtext.train.infer.completion import Completion, Delta
from webtext.train.infer.engine import Engine
from webtext.train.serve.fields import ApiError

_IDLE_SECONDS = 5.0  # between the empty steps that keep the other ranks waiting

Inbox = asyncio.Queue[tuple[int, Delta] | None]  # None: the engine has failed


class Scheduler:
    def __init__(self, engine: Engine, capacity: int) -> None:
        self.engine, self.capacity = engine, capacity
        self.places_taken = 0
        self._arrived: list[Completion] = []
        self._has_arrivals = asyncio.Event()
        self._readers: dict[Completion, tuple[Inbox, int]] = {}
        self._has_failed = False

    @contextlib.contextmanager
    def places(self, count: int) -> Iterator[None]:
        """Hold places, or refuse at once. A request holds its own from before its body is read until it is answered."""
        if self.places_taken + count > self.capacity:
            message = f"The server is full: it takes {self.capacity} completions at a time. Try again shortly."
            raise ApiError(message, code="queue_full", status=429)
        self.places_taken += count
        try:
            yield
        finally:
            self.places_taken -= count

    @contextlib.contextmanager
    def submitted(self, completions: Sequence[Completion]) -> Iterator[AsyncIterator[tuple[int, Delta]]]:
        """Give the deltas as they come, each with its completion's index. Leaving early frees the slots."""
        inbox: Inbox = asyncio.Queue()
        self._readers |= {completion: (inbox, index) for index, completion in enumerate(completions)}
        self._arrived += completions
        self._has_arrivals.set()
        try:
            yield self._read(inbox, len(completions))
        finally:
            for completion in completions:
                completion.cancelled = True
                del self._readers[completion]
            self._arrived = [completion for completion in self._arrived if not completion.cancelled]

    async def _read(self, inbox: Inbox, unfinished: int) -> AsyncIterator[tuple[int, Delta]]:
        while unfinished:
            if self._has_failed or (indexed_delta := await inbox.get()) is None:
                raise ApiError("The model has failed, and the server is stopping. See its log.", status=500)
            unfinished -= indexed_delta[1].finish is not None
            yield indexed_delta

    async def run(self) -> None:
        """Step until it is cancelled or the engine fails."""
        try:
            with ThreadPoolExecutor(1, "engine") as thread:
                while True:
                    await self._wait_for_work()
                    for completion, delta in await asyncio.wrap_future(thread.submit(self.engine.step)):
                        if completion in self._readers:
                            inbox, index = self._readers[completion]
                            inbox.put_nowait((index, delta))
        finally:
            self._has_failed = True
            for inbox, _ in self._readers.values():
                inbox.put_nowait(None)

    async def _wait_for_work(self) -> None:
        if not (self.engine.running or self.engine.waiting):
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_IDLE_SECONDS):
                    await self._has_arrivals.wait()
        self._has_arrivals.clear()
        self.engine.waiting += self._arrived
        self._arrived = []
