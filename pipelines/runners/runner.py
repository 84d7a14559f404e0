"""What a run needs from a Beam runner."""

import threading
from typing import Any, Protocol

import apache_beam as beam


class Runner(Protocol):
    workers: int
    is_local: bool

    def run(self, graph: beam.PTransform[Any, Any], elements: int) -> None:
        """Run one job to its end."""

    def check_workers(self) -> None:
        """Raise if the running job can no longer finish."""

    def abort(self, job: threading.Thread) -> None:
        """Stop the job that this thread is running, as far as the runner allows."""

    def close(self) -> None: ...
