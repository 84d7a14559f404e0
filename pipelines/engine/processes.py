"""Worker processes. Flink, Spark and Prism run all slots of a machine as threads of one Python, and so on one core.

There, each thread hands its bundle to a process of its own. The pipes carry pickles, but only to and from our children.
"""

import contextlib
import gc
import itertools
import logging
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import psutil

from webtext.core.children import Child, how_it_ended, start_python

Answer = TypeVar("Answer")

_VARIABLES = {
    "no_grpc_proxy": "127.0.0.1",
    "GRPC_VERBOSITY": "NONE",
    "GRPC_ENABLE_FORK_SUPPORT": "0",
    "OPENBLAS_NUM_THREADS": "1",
    "MALLOC_TOP_PAD_": str(16 << 20),  # glibc would hand each document's memory back, and fault it in again
    "TOKENIZERS_PARALLELISM": "false",
}
_idle: list[Child] = []


class WorkerLost(Exception):
    """A job ended for a cause outside our code, so it may succeed if it is submitted again."""

    @classmethod
    def by_status(cls, status: int) -> "WorkerLost":
        hint = " (if memory ran out, use fewer --workers)" if status == -signal.SIGKILL else ""
        return cls(f"A worker {how_it_ended(status)}{hint}")


def start_worker(module: str, stdout: int | None = None) -> Child:
    return start_python(["-m", module], _VARIABLES, stdout=stdout)


def send(worker: Child, request: bytes) -> None:
    """If the worker has died, its exit status tells."""
    assert worker.stdin
    with contextlib.suppress(BrokenPipeError):
        pickle.dump(request, worker.stdin)
        worker.stdin.flush()


def requests() -> Iterator[bytes]:
    """In a worker: load Beam, and yield what the parent sends. The worker ends with its parent, even while it works."""
    received: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(received,), daemon=True).start()
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # we are a background process to the terminal

    gc.disable()  # collecting while Beam is imported is slow, and finds nothing
    logging.root.addHandler(logging.NullHandler())  # Beam would warn of BigQuery, which we do not use
    import apache_beam  # noqa: F401

    gc.freeze()
    gc.set_threshold(50_000)  # units import more libraries, and make many small rows
    gc.enable()
    logging.getLogger("apache_beam").setLevel(logging.CRITICAL)  # failures reach the driver as exceptions
    return (received.get() for _ in itertools.count())


def call_in_own_process(function: Callable[..., Answer], *arguments: Any) -> Answer:
    """The processes are kept between calls, since each takes seconds to start."""
    from apache_beam.internal.cloudpickle import cloudpickle

    worker = _borrow()
    assert worker.stdout
    send(worker, cloudpickle.dumps((function, arguments)))
    try:
        answer: Answer
        answer, error = pickle.load(worker.stdout)
    except (EOFError, pickle.UnpicklingError):
        worker.communicate()
        raise WorkerLost.by_status(worker.returncode) from None
    _idle.append(worker)
    if error:
        raise RuntimeError(error)
    return answer


def close_idle_processes() -> None:
    while _idle:
        _idle.pop().communicate()


def _borrow() -> Child:
    with contextlib.suppress(IndexError):
        while (worker := _idle.pop()).poll() is not None:
            worker.communicate()
        return worker
    return start_worker(__name__, stdout=subprocess.PIPE)


def _listen(received: queue.SimpleQueue[bytes]) -> None:
    with contextlib.suppress(EOFError, pickle.UnpicklingError):
        while True:
            received.put(pickle.load(sys.stdin.buffer))
    for child in psutil.Process().children():
        with contextlib.suppress(psutil.Error):
            child.kill()
            child.wait(1)  # so that `time` counts its work
    os._exit(0)


def _serve() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a filter prints must not get into the pipe
    for request in requests():
        try:
            function, arguments = pickle.loads(request)
            answer = function(*arguments), ""
        except Exception as error:
            answer = None, str(error) or repr(error)
        pickle.dump(answer, answers)
        answers.flush()


if __name__ == "__main__":
    _serve()
