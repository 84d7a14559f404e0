"""What a run needs from a Beam runner."""

import threading
from collections.abc import Callable
from typing import Protocol

import apache_beam as beam

from webtext.pipelines.engine.processes import ProcessPool
from webtext.pipelines.runners.log import RunnerLog

Build = Callable[[beam.Pipeline, ProcessPool | None], None]  # the pool is for a run on this machine


class Runner(Protocol):
    workers: int  # that download at once
    bundles: int  # the most that a step is cut into
    most_shuffles: int | None  # in one job
    is_local: bool
    advice: str  # to give before links are downloaded
    log: RunnerLog

    def open(self, log: RunnerLog) -> None:
        """Get ready for jobs, now that there is a work folder."""

    def submit(self, build: Build) -> Callable[[], None]:
        """Start a job from the calling thread. Return a function that waits for it, and raises if it fails."""

    def check_workers(self) -> None:
        """Raise if the running job can no longer finish: WorkerLost, if another might."""

    def waiting_for(self, is_late: bool) -> str:
        """What holds up a quiet job, as far as the runner knows. A late one should have started by now.

        Raise WorkerLost if it waits in vain, and another job would not.
        """

    def abort(self, waiting: threading.Thread) -> None:
        """Stop the job that this thread is waiting for, as far as the runner allows."""

    def close(self) -> None: ...
