"""Worker processes. The local runner, Flink, Spark and Prism run a machine's slots as threads, and so on one core.

So each thread hands its work to a process. The pipes carry pickles, but only to and from our own children.
"""

import contextlib
import gc
import importlib
import logging
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import psutil

from webtext.core.children import Child, how_it_ended, start_python, stop

Answer = TypeVar("Answer")

_VARIABLES = {
    "OPENBLAS_NUM_THREADS": "1",
    "MALLOC_TOP_PAD_": str(16 << 20),  # glibc would hand each document's memory back, and fault it in again
    "ARROW_DEFAULT_MEMORY_POOL": "system",  # Arrow's own clears whole huge pages anew for each unit
    "TOKENIZERS_PARALLELISM": "false",
}
_SECONDS_TO_END = 5  # after its pipe is closed, which a fork of the user's program may hold open
_pools: dict[str, "ProcessPool"] = {}


class WorkerLost(Exception):
    """A job ended for a cause outside our code, so it may succeed if it is submitted again."""

    @classmethod
    def by_status(cls, status: int) -> "WorkerLost":
        hint = " (if memory ran out, use fewer --workers)" if status == -signal.SIGKILL else ""
        return cls(f"A worker {how_it_ended(status)}{hint}")


class ProcessPool:
    """It starts a process whenever all are busy, and keeps it for later calls. It is pickled as its name."""

    def __init__(self, name: str) -> None:
        self._name, self._idle, self._busy = name, list[Child](), set[Child]()
        self._lock = threading.Lock()  # so that no process starts behind the back of `close`
        _pools[name] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return _pool_named, (self._name,)

    def start_early(self, module: str) -> None:
        """Have one process import this module, before there is any work."""
        self._idle.append(_start(module))

    def call(self, function: Callable[..., Answer], *arguments: Any) -> Answer:
        from webtext.pipelines.engine.pickling import dumps  # which imports Beam

        request, worker = dumps((function, arguments)), self._borrow()
        assert worker.stdin
        assert worker.stdout
        try:
            pickle.dump(request, worker.stdin)
            worker.stdin.flush()
            answer: Answer
            answer, error = pickle.load(worker.stdout)
        except (BrokenPipeError, EOFError, pickle.UnpicklingError):
            worker.communicate()
            raise WorkerLost.by_status(worker.returncode) from None
        self._busy.discard(worker)
        self._idle.append(worker)
        if error:
            raise RuntimeError(error)
        return answer

    def check(self) -> None:
        """Raise if a process has died at its work."""
        for worker in list(self._busy):
            if (status := worker.poll()) is not None:
                raise WorkerLost.by_status(status)

    def kill(self) -> None:
        """End the calls that are under way, which then raise."""
        for worker in list(self._busy):
            stop(worker)
            self._busy.discard(worker)

    def close_idle(self) -> None:
        while self._idle:
            stop(self._idle.pop(), _SECONDS_TO_END)

    def close(self) -> None:
        with self._lock:
            del _pools[self._name]
        self.kill()
        self.close_idle()

    def _borrow(self) -> Child:
        with self._lock:
            if self._name not in _pools:
                raise WorkerLost("The run has ended")
            try:
                while (worker := self._idle.pop()).poll() is not None:
                    worker.communicate()
            except IndexError:
                worker = _start()
            self._busy.add(worker)
        return worker


MACHINE_POOL = ProcessPool("machine")  # on a cluster, its processes last from job to job


def _pool_named(name: str) -> ProcessPool:
    return _pools[name]


def _start(*modules: str) -> Child:
    return start_python(["-m", __name__, *modules], _VARIABLES, stdout=subprocess.PIPE)


def _listen(requests: queue.SimpleQueue[bytes]) -> None:
    """The worker ends with its parent, even while it works."""
    with contextlib.suppress(EOFError, pickle.UnpicklingError):
        while True:
            requests.put(pickle.load(sys.stdin.buffer))
    for child in psutil.Process().children():
        with contextlib.suppress(psutil.Error):
            child.kill()
            child.wait(1)  # so that `time` counts its work
    os._exit(0)


def _serve(modules: list[str]) -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a filter prints must not get into the pipe
    sys.stdout = sys.stderr
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests,), daemon=True).start()
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # we are a background process to the terminal
    logging.root.addHandler(logging.NullHandler())  # or the libraries' warnings would be printed
    gc.set_threshold(50_000)  # units import libraries, and make many small rows
    for module in modules:
        importlib.import_module(module)
    while True:
        try:
            function, arguments = pickle.loads(requests.get())
            answer = function(*arguments), ""
        except BaseException as error:  # a panic in a Rust library is no Exception
            answer = None, str(error) or repr(error)
        pickle.dump(answer, answers)
        answers.flush()


if __name__ == "__main__":
    _serve(sys.argv[1:])
