"""Starting ranks on this machine. Their parent only watches them, and ends them all when one fails."""

import contextlib
import io
import multiprocessing
import os
import signal
import sys
import tempfile
import threading
import types
from collections.abc import Callable, Iterator, Sequence
from multiprocessing import forkserver, resource_tracker
from multiprocessing.connection import Connection, wait
from multiprocessing.context import ForkServerContext
from multiprocessing.process import BaseProcess
from typing import Any, TypeVar

import torch.distributed as dist

from webtext.core.children import how_it_ended
from webtext.core.errors import WebtextError
from webtext.train.launch.failure import explain
from webtext.train.launch.machine import Machine, join, use_loopback
from webtext.train.launch.signals import SAVING, StopRequest
from webtext.train.parallel.mesh import Mesh
from webtext.train.settings import Layout

Result = TypeVar("Result")


def run_local(work: Callable[[Mesh], Result], layout: Layout, machine: Machine, notice: str = SAVING) -> list[Result]:
    """Call `work` on every rank, and return the results in rank order.

    `notice` tells what the ranks do about a signal that is passed on. With none, a signal ends them at once.
    """
    processes: list[BaseProcess] = []
    pipes: list[Connection] = []

    def pass_on() -> None:
        for process in processes:
            process.terminate()

    # Meeting through a file in a private folder opens no port.
    with tempfile.TemporaryDirectory(prefix="webtext-") as folder, _fork_server() as context:
        try:
            for rank in range(layout.ranks):
                parent_end, child_end = context.Pipe()
                arguments = (work, rank, layout, machine, f"{folder}/store", child_end, dict(os.environ))
                process = context.Process(target=_rank, args=arguments)
                with child_end, _without_user_code(work):
                    process.start()
                processes.append(process)
                pipes.append(parent_end)
            with StopRequest(pass_on, notice) if notice else contextlib.nullcontext():
                return _collect(processes, pipes)
        finally:
            for started, pipe in zip(processes, pipes, strict=True):
                started.kill()
                pipe.close()
            for started in processes:
                started.join()


@contextlib.contextmanager
def _fork_server() -> Iterator[ForkServerContext]:
    """Ranks are forked from one clean process that has imported torch, which is far quicker than each doing so.

    multiprocessing would keep that process and its resource tracker until Python exits, and has no public way to end
    them. Those that the caller had started stay.
    """
    server: Any = forkserver._forkserver
    tracker: Any = resource_tracker._resource_tracker
    had_server, had_tracker, preloaded = server._forkserver_pid, tracker._fd is not None, server._preload_modules
    forkserver.set_forkserver_preload(["webtext.train.loop"])
    try:
        yield multiprocessing.get_context("forkserver")
    finally:
        forkserver.set_forkserver_preload(preloaded)
        if not had_server:
            server._stop()
        if not (had_server or had_tracker):
            tracker._stop()


@contextlib.contextmanager
def _without_user_code(work: Callable[[Mesh], Any]) -> Iterator[None]:
    """Keep a new rank from importing a user's train.py in place of ours, and from running the calling script again."""
    main, was_safe = sys.modules["__main__"], "PYTHONSAFEPATH" in os.environ
    os.environ.setdefault("PYTHONSAFEPATH", "1")
    if getattr(work, "func", work).__module__ != "__main__":
        sys.modules["__main__"] = types.ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main
        if not was_safe:
            del os.environ["PYTHONSAFEPATH"]


def _collect(processes: Sequence[BaseProcess], pipes: Sequence[Connection]) -> list[Any]:
    reports: dict[int, Any] = {}
    failures: list[WebtextError] = []
    while waiting := [pipe for rank, pipe in enumerate(pipes) if rank not in reports]:
        # A rank that is killed breaks its peers' connections. Wait a moment, so as to blame it and not them.
        ready = wait(waiting, timeout=0.2 if failures else None)
        if not ready:
            break
        for rank in [rank for rank, pipe in enumerate(pipes) if pipe in ready]:
            try:
                report = pipes[rank].recv()
            except (EOFError, ConnectionError):
                raise _death(rank, processes[rank]) from None
            if isinstance(report, _Printed):
                print(report, end="", flush=True)
                continue
            reports[rank] = report
            if isinstance(report, WebtextError):
                failures.append(report)
    if failures:
        raise failures[0]
    return [reports[rank] for rank in range(len(pipes))]


def _death(rank: int, process: BaseProcess) -> WebtextError:
    process.join(5)
    status = process.exitcode or 0
    how = how_it_ended(status)
    guess = ", perhaps for lack of memory" if status == -signal.SIGKILL else ""
    return WebtextError(f"Rank {rank} {how}{guess}, so all ranks were stopped. Run the same command to carry on.")


def _rank(
    work: Callable[[Mesh], Any],
    rank: int,
    layout: Layout,
    machine: Machine,
    store: str,
    pipe: Connection,
    environment: dict[str, str],
) -> None:
    os.environ.clear()  # the fork server may be older than the caller's variables
    os.environ.update(environment)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent passes Ctrl-C on
    # A rank starts no process, and with any other method a lock such as tqdm's is reported as leaked when it is ended.
    multiprocessing.set_start_method("fork", force=True)
    guard = threading.Thread(target=_end_with_parent, args=(pipe,), daemon=True)
    guard.start()
    sys.stdout = _ThroughParent(pipe)
    try:
        use_loopback()
        device = machine.take_device(rank, layout.ranks)
        report = work(join(dist.FileStore(store, layout.ranks), rank, layout, device))
    except Exception as error:
        report = explain(error, rank)
    pipe.send(report)
    guard.join()  # leaving now would break connections that slower ranks still use


class _Printed(str):
    pass


class _ThroughParent(io.TextIOBase):
    """A rank inherits the fork server's standard output, which need not be the caller's any more."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe

    def write(self, text: str) -> int:
        self._pipe.send(_Printed(text))
        return len(text)


def _end_with_parent(pipe: Connection) -> None:
    wait([pipe])  # the parent never writes, so this returns only once it has gone
    os._exit(1)
