"""Runs side by side, in processes that each have their own cores or GPUs."""

import contextlib
import functools
import os
import signal
import subprocess
import threading
from collections import deque
from collections.abc import Callable, Sequence
from multiprocessing import Pipe
from multiprocessing.connection import Connection, wait
from pathlib import Path

from webtext.compare.eval_sets import EvalSet
from webtext.compare.runs import Run
from webtext.core.children import Child, how_it_ended, start_python
from webtext.core.errors import WebtextError, plain_errors
from webtext.core.machine import usable_cores
from webtext.core.progress import Progress
from webtext.train.launch.machine import Machine
from webtext.train.launch.signals import StopRequest
from webtext.train.memory import rank_memory

LOG = "runs.log"
_PROCESS_BYTES = 600 << 20  # torch and our code, before any model
_START = "import sys; from webtext.compare.workers import serve; serve(int(sys.argv[1]))"

Slot = dict[str, str]  # the environment variables that give a worker its devices


def slots(runs: Sequence[Run], machine: Machine, most: int | None) -> list[Slot]:
    """Small models use two cores better as two runs than as two threads of one, so there are as many as fit."""
    ranks = max(run.settings.parallel.ranks for run in runs)
    if machine.gpus:
        count = machine.gpus // ranks
    else:
        needs = max(rank_memory(run.settings, False).total for run in runs) + _PROCESS_BYTES
        count = min(most or usable_cores() // ranks, int(0.8 * machine.memory / (needs * ranks)))
    count = max(1, min(count, most or count, len(runs)))
    threads = {"OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS") or str(max(1, usable_cores() // (count * ranks)))}
    if not machine.gpus:
        return [threads] * count
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = visible.split(",") if visible else list(map(str, range(machine.gpus)))
    return [threads | {"CUDA_VISIBLE_DEVICES": ",".join(names[n * ranks : (n + 1) * ranks])} for n in range(count)]


def complete_all(runs: Sequence[Run], eval_sets: Sequence[EvalSet], places: Sequence[Slot]) -> None:
    """With one slot, the runs take turns in this process."""
    reached = {run.name: run.steps_done for run in runs}
    before, finished = sum(reached.values()), set[str]()
    with Progress("training", sum(run.steps_left for run in runs), "steps") as bar:

        def tell(run: Run, step: int | None) -> None:
            if step is None:
                finished.add(run.name)
            else:
                reached[run.name] = step
            bar.update(sum(reached.values()) - before, f"{len(finished)} of {len(runs)} runs scored")

        if len(places) > 1:
            # The longest go first, so that no worker is left alone with one at the end.
            _share_out(deque(sorted(runs, key=lambda run: -run.steps_left)), eval_sets, places, tell)
            return
        for run in runs:
            _complete(run, eval_sets, functools.partial(tell, run))


def _complete(run: Run, eval_sets: Sequence[EvalSet], tell: Callable[[int | None], None]) -> None:
    """Tell each step, and None at the end."""
    run.complete(eval_sets, functools.partial(_log, run.results.out / LOG, run.name), tell)
    tell(None)


def _log(file: Path, name: str, message: str) -> None:
    with file.open("a", encoding="utf-8") as opened:
        opened.write(f"{name}: {message}\n")


def _share_out(
    waiting: deque[Run], eval_sets: Sequence[EvalSet], places: Sequence[Slot], tell: Callable[[Run, int | None], None]
) -> None:
    """After a failure or a signal no run starts, and those under way save first."""
    workers: dict[Connection, Child] = {}
    busy: dict[Connection, Run] = {}
    failures: list[WebtextError] = []

    def stop() -> None:
        failures.append(WebtextError("Stopped. Run the same command to carry on."))
        for process in workers.values():
            process.terminate()

    with contextlib.ExitStack() as cleanup, StopRequest(stop):
        workers.update(_start(slot, cleanup) for slot in places)
        while busy or (waiting and not failures):
            for pipe in (pipe for pipe in workers if pipe not in busy and waiting and not failures):
                busy[pipe] = waiting.popleft()
                with contextlib.suppress(ConnectionError):  # the next read finds that it has gone
                    pipe.send((busy[pipe], eval_sets))
            ready = wait(list(busy))
            for pipe in [pipe for pipe in busy if pipe in ready]:
                report = _report(pipe, workers[pipe], busy[pipe])
                run = busy[pipe] if isinstance(report, int) else busy.pop(pipe)
                if not isinstance(report, WebtextError):
                    tell(run, report)
                elif not failures:
                    failures.append(report)
                    stop()
        if failures:
            raise failures[0]


def _start(slot: Slot, cleanup: contextlib.ExitStack) -> tuple[Connection, Child]:
    parent_end, worker_end = Pipe()
    with worker_end:
        descriptor, quiet = worker_end.fileno(), subprocess.DEVNULL  # our standard output may be JSON
        process = start_python(["-c", _START, str(descriptor)], slot, stdout=quiet, pass_fds=[descriptor])
    cleanup.enter_context(process)  # which closes its standard input, and waits for it
    cleanup.callback(process.kill)
    return cleanup.enter_context(parent_end), process


def _report(pipe: Connection, process: Child, run: Run) -> int | WebtextError | None:
    try:
        report: int | WebtextError | None = pipe.recv()
    except (EOFError, ConnectionError):
        status = process.wait()
        how = how_it_ended(status)
        hint = " If memory ran out, lower --workers." if status == -signal.SIGKILL else ""
        return WebtextError(f"The worker of {run.title} {how}.{hint} Run the same command to carry on.")
    return report


def serve(descriptor: int) -> None:
    """A worker's whole life."""
    threading.Thread(target=_end_with_parent, daemon=True).start()
    pipe = Connection(descriptor)
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            run, eval_sets = pipe.recv()
            try:
                with plain_errors():
                    _complete(run, eval_sets, pipe.send)
            except WebtextError as error:
                pipe.send(WebtextError(str(error)))  # a subclass's arguments need not survive pickling


def _end_with_parent() -> None:
    os.read(0, 1)  # the parent never writes, so this returns only once it has gone
    os._exit(1)
