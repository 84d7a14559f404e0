"""Any Beam runner that brings its own workers: Flink, Spark, Prism, a job endpoint, Dataflow."""

import argparse
import contextlib
import functools
import re
import signal
import threading
import uuid
from collections.abc import Callable, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import GoogleCloudOptions, PipelineOptions
from apache_beam.runners.portability.job_server import JobServer, StopOnExitJobServer
from apache_beam.runners.runner import PipelineResult, PipelineState, create_runner

from webtext.core.errors import UsageError, WebtextError
from webtext.pipelines.runners.patches import loopback_only
from webtext.pipelines.runners.runner import Build

_BUNDLES = 2048  # many more than workers, so that the runner can even out the load
_SPARK_PARALLELISM = "-Dspark.default.parallelism="


class Cluster:
    is_local = False
    advice = ""

    def __init__(self, flags: Sequence[str], runner_name: str, workers: int, bundles: int = _BUNDLES) -> None:
        self.workers, self.bundles, self._flags = workers, max(bundles, workers), list(flags)
        self._job: PipelineResult | None = None
        self._server: JobServer | None = None
        try:
            self._runner: Any = create_runner(runner_name)
        except (ValueError, ImportError) as error:
            raise UsageError(f"Cannot use --runner={runner_name}: {error}") from error
        if hasattr(self._runner, "default_job_server"):
            self._runner.default_job_server = functools.partial(self._job_server, self._runner.default_job_server)

    @classmethod
    def of(cls, kind: str, flags: Sequence[str], options: argparse.Namespace, workers: int | None) -> "Cluster":
        """--workers and the runner's own parallelism each stand in for the other."""
        stated = _stated_parallelism(kind, options)
        flags = [*_parallelism_flags(kind, workers), *flags] if workers else flags  # the user's own come last, and win
        # Prism has no such setting. It runs what bundles there are side by side.
        bundles = workers if workers and kind == "prism" else _BUNDLES
        cluster = cls(flags, options.runner, workers or stated or 1, bundles)
        if not (workers or stated):
            cluster.advice = "One worker downloads, since the cluster's size is not known. --workers N makes it N."
        return cluster

    def submit(self, build: Build) -> Callable[[], None]:
        options = PipelineOptions(self._flags, pipeline_type_check=False)
        naming = options.view_as(GoogleCloudOptions)
        naming.job_name = f"{naming.job_name or 'webtext'}-{uuid.uuid4().hex[:8]}"  # a run can have several jobs
        try:
            build(pipeline := beam.Pipeline(self._runner, options))
            with loopback_only():  # --environment_type=LOOPBACK starts a worker pool in this process
                job = self._job = pipeline.run(test_runner_api=False)
        except Exception as error:
            raise WebtextError(f"Beam could not submit the job: {error!r:.2000}") from error

        def wait() -> None:
            if (state := job.wait_until_finish()) != PipelineState.DONE:
                raise WebtextError(f"the job ended as {state}")

        return wait

    def check_workers(self) -> None:
        """The cluster replaces a worker that dies."""

    def abort(self, waiting: threading.Thread) -> None:
        if self._job and waiting.is_alive():
            with contextlib.suppress(Exception):  # the first failure is the one to report
                self._job.cancel()

    def close(self) -> None:
        """The cluster is the user's, but a job server that Beam started is ours."""
        if self._server:
            self._server.stop()

    def _job_server(self, make: Callable[[PipelineOptions], JobServer], options: PipelineOptions) -> JobServer:
        """Start one server for the whole run. Beam would start a JVM for each job, and stop none until we exit."""
        server = make(options)
        if not isinstance(server, StopOnExitJobServer):
            return server
        if self._server is None:
            self._server, handler = server, signal.getsignal(signal.SIGINT)
            server.start()
            signal.signal(signal.SIGINT, handler)  # Beam's would stop the server before we have cancelled the job
        return self._server


def _stated_parallelism(kind: str, options: argparse.Namespace) -> int | None:
    if kind == "spark":
        stated = " ".join([*options.job_server_jvm_properties, options.spark_master_url])
        match = re.search(rf"(?:{re.escape(_SPARK_PARALLELISM)}|local\[)(\d+)", stated)
        return int(match[1]) if match else None
    return max(options.parallelism, options.max_num_workers or options.num_workers or 0, 0) or None


def _parallelism_flags(kind: str, workers: int) -> list[str]:
    if kind == "spark":  # the job server is Spark's driver, which takes its settings from the JVM's properties
        return [f"--job_server_jvm_property={_SPARK_PARALLELISM}{workers}", f"--spark_master_url=local[{workers}]"]
    return [f"--parallelism={workers}"] if kind in ("flink", "portable") else []
