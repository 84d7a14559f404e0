"""Any Beam runner that brings its own workers. As it stands, this is Dataflow's."""

import contextlib
import threading
import uuid
from collections.abc import Callable, Sequence
from typing import Any

import apache_beam as beam
import grpc
from apache_beam.options.pipeline_options import GoogleCloudOptions, PipelineOptions
from apache_beam.runners.runner import PipelineResult, PipelineState, create_runner

from webtext.core.errors import UsageError, WebtextError
from webtext.pipelines.engine.processes import WorkerLost
from webtext.pipelines.runners.log import RunnerLog
from webtext.pipelines.runners.patches import loopback_only
from webtext.pipelines.runners.runner import Build

BUNDLES = 2048  # many more than workers, so that the runner can even out the load


class Cluster:
    most_shuffles: int | None = None
    is_local = False
    log: RunnerLog

    def __init__(self, flags: Sequence[str], runner_name: str, workers: int | None, bundles: int = BUNDLES) -> None:
        self.workers, self._flags = workers or 1, list(flags)
        self.bundles = max(bundles, self.workers)
        self.advice = ""
        if not workers:
            self.advice = "One worker downloads, since the cluster's size is not known. --workers N makes it N."
        self._job: PipelineResult | None = None
        self._job_name = ""
        try:
            self._runner: Any = create_runner(runner_name)
        except (ValueError, ImportError) as error:
            raise UsageError(f"Cannot use --runner={runner_name}: {error}") from error

    def open(self, log: RunnerLog) -> None:
        self.log = log

    def submit(self, build: Build) -> Callable[[], None]:
        options, logged = PipelineOptions(self._job_flags(), pipeline_type_check=False), self.log.size()
        naming = options.view_as(GoogleCloudOptions)
        # A run can have several jobs.
        naming.job_name = self._job_name = f"{naming.job_name or 'webtext'}-{uuid.uuid4().hex[:8]}"
        try:
            build(pipeline := beam.Pipeline(self._runner, options), None)
            with loopback_only():  # --environment_type=LOOPBACK starts a worker pool in this process
                job = self._job = pipeline.run(test_runner_api=False)
        except Exception as error:
            if isinstance(error, grpc.Call) and error.code() == grpc.StatusCode.UNAVAILABLE:  # the job server is lost
                raise WorkerLost(f"Beam could not submit the job: {self.log.explain(error, logged)}") from error
            raise self._refusal(error, logged) from error

        def wait() -> None:
            if (state := job.wait_until_finish()) != PipelineState.DONE:
                raise WebtextError(f"the job ended as {state}")

        return wait

    def check_workers(self) -> None:
        """The cluster replaces a worker that dies."""

    def waiting_for(self, is_late: bool) -> str:
        return "the cluster to start the job" if is_late else ""

    def abort(self, waiting: threading.Thread) -> None:
        if self._job and waiting.is_alive():
            with contextlib.suppress(Exception):  # the first failure is the one to report
                self._job.cancel()

    def close(self) -> None:
        """The cluster is the user's."""

    def _job_flags(self) -> list[str]:
        return self._flags

    def _refusal(self, error: Exception, logged: int) -> WebtextError:
        return WebtextError(f"Beam could not submit the job: {self.log.explain(error, logged)}.{self.log.pointer()}")
