"""Beam's FnApiRunner on this machine's cores.

Its workers are threads, which hand their work to a pool of processes. With worker processes of its own, that runner
would import Beam anew in each for every job, and wait for ever when one is killed.
"""

import logging
import threading
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner, fn_runner

from webtext.pipelines.engine.processes import ProcessPool
from webtext.pipelines.runners.log import RunnerLog
from webtext.pipelines.runners.patches import loopback_only, replaced
from webtext.pipelines.runners.runner import Build

_BEAM_LOG = logging.getLogger("apache_beam")


class LocalWorkers:
    most_shuffles: int | None = None
    is_local = True
    advice = ""
    log: RunnerLog

    def __init__(self, flags: Sequence[str], workers: int, in_this_process: bool = False) -> None:
        self.workers = self.bundles = workers  # it never moves a bundle to an idle worker
        self._flags, self._pool = [*flags, f"--direct_num_workers={workers}"], ProcessPool(uuid.uuid4().hex)
        self._in_this_process = in_this_process
        if not in_this_process:
            self._flags.append("--direct_running_mode=in_memory")
            self._pool.start_early("webtext.pipelines.recipe")
        self._log_level = _BEAM_LOG.level
        _BEAM_LOG.setLevel(logging.CRITICAL)  # it would warn of our own flags, and repeat the failures that we report

    def open(self, log: RunnerLog) -> None:
        self.log = log

    def submit(self, build: Build) -> Callable[[], None]:
        pipeline = beam.Pipeline(FnApiRunner(), PipelineOptions(self._flags, pipeline_type_check=False))
        build(pipeline, None if self._in_this_process else self._pool)

        def run() -> None:
            with (
                loopback_only(),  # --direct_running_mode=multi_threading starts gRPC servers
                replaced(fn_runner, "ParallelBundleManager", _OnlyBusyWorkers),
            ):
                pipeline.run(test_runner_api=False).wait_until_finish()

        return run

    def check_workers(self) -> None:
        self._pool.check()

    def waiting_for(self, is_late: bool) -> str:
        return ""

    def abort(self, waiting: threading.Thread) -> None:
        give_up = time.monotonic() + 3
        while True:
            waiting.join(0.02)
            self._pool.kill()
            if not waiting.is_alive() or time.monotonic() > give_up:
                return

    def close(self) -> None:
        self._pool.close()
        _BEAM_LOG.setLevel(self._log_level)


class _OnlyBusyWorkers(fn_runner.ParallelBundleManager):
    """After each shuffle, Beam would set up all its workers, at 10 ms each, even those that get no key."""

    def process_bundle(self, inputs: Mapping[str, Any], *arguments: Any, **options: Any) -> Any:
        keys = max(len(getattr(shuffled, "_table", ())) for shuffled in inputs.values())
        self._num_workers: int = max(min(self._num_workers, keys), 1)
        return super().process_bundle(inputs, *arguments, **options)
