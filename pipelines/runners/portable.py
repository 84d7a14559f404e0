"""Runners with a job server: Flink, Spark, Prism, or one that --job_endpoint names."""

import re
import threading
import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import grpc
import requests
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.portability.api import beam_job_api_pb2, beam_job_api_pb2_grpc
from apache_beam.runners.portability.flink_runner import MAGIC_HOST_NAMES, FlinkJarJobServer, FlinkRunner
from apache_beam.runners.portability.job_server import SubprocessJobServer
from apache_beam.runners.portability.portable_runner import JobServiceHandle
from apache_beam.runners.portability.prism_runner import PrismJobServer
from apache_beam.runners.portability.spark_runner import SparkJarJobServer

from webtext.core.errors import UsageError, WebtextError
from webtext.core.machine import usable_cores
from webtext.pipelines.engine.processes import WorkerLost
from webtext.pipelines.runners.cluster import Cluster
from webtext.pipelines.runners.flags import Flags
from webtext.pipelines.runners.job_server import JobServer
from webtext.pipelines.runners.log import RunnerLog
from webtext.pipelines.runners.runner import Build

_QUICK_START = (
    "--experiments=disable_logging_submission_environment",  # or Beam runs `pip freeze` for each job
    "--environment_cache_millis=60000",  # or Spark starts a Python worker for each step
)
_SPARK_PARALLELISM = "-Dspark.default.parallelism="
_SPARK_UI_PORT = 8080
_ANSWER_SECONDS = 60
_REPLACEMENT_SECONDS = 60  # for a lost machine
_ENDED_STATES = "FINISHED", "FAILED", "CANCELED"  # of a job on Flink


class Portable(Cluster):
    """--workers and the runner's own parallelism each stand in for the other."""

    # Flink and Spark walk a graph by recursion. With Java's default stack, Flink can overflow at about 75.
    most_shuffles: int | None = 44

    def __init__(self, flags: Flags, workers: int | None) -> None:
        self._given, self._options = flags, flags.options
        self._server: JobServer | None = None
        stated = workers or self._stated_size()
        self._follows_cluster, self._parallelism = not stated, stated or self._size()
        super().__init__(flags.words, flags.options.runner, self._parallelism)
        self._runner.create_job_service_handle = partial(_without_deadline, self._runner.create_job_service_handle)

    def open(self, log: RunnerLog) -> None:
        super().open(log)
        if not self._options.job_endpoint and (beams := self._job_server(PipelineOptions(self._job_flags()))):
            self._server = JobServer(beams, log)
            self._server.ensure_running()
        if self._server or self._options.job_endpoint:  # with an uber jar, there is no server to ask
            self._given.refuse_unknown(self._flags_of_server())

    def waiting_for(self, is_late: bool) -> str:
        if is_late and self._options.environment_type == "EXTERNAL":
            pool = self._options.environment_config
            return f"the job to start. If this lasts, check that `webtext workers` runs at {pool} on each machine"
        return super().waiting_for(is_late)

    def close(self) -> None:
        if self._server:
            self._server.close()

    def _stated_size(self) -> int:
        return max(int(self._options.parallelism), 0)

    def _size(self) -> int:
        """How many bundles the cluster can run at once, or 0 if it does not tell."""
        return 0

    def _job_server(self, options: PipelineOptions) -> SubprocessJobServer | None:
        raise UsageError("PortableRunner needs --job_endpoint=HOST:PORT.")

    def _size_flags(self) -> list[str]:
        return [f"--parallelism={self._parallelism}"]

    def _job_flags(self) -> list[str]:
        """The user's own come last, and win."""
        ours = [*_QUICK_START, *self._size_flags()] if self._parallelism else [*_QUICK_START]
        if self._server:
            self._server.ensure_running()
            ours.append(f"--job_endpoint={self._server.endpoint}")
        return [*ours, *self._flags]

    def _flags_of_server(self) -> Iterable[str]:
        """This is also the first call to the server, so it tells of one that is not there."""
        if self._options.job_endpoint == "embed":
            return []
        endpoint, logged = self._server.endpoint if self._server else self._options.job_endpoint, self.log.size()
        seconds = self._options.job_server_timeout if self._given.has("--job_server_timeout") else _ANSWER_SECONDS
        try:
            with grpc.insecure_channel(endpoint) as channel:
                described = beam_job_api_pb2_grpc.JobServiceStub(channel).DescribePipelineOptions(
                    beam_job_api_pb2.DescribePipelineOptionsRequest(), timeout=seconds, wait_for_ready=True
                )
        except grpc.RpcError as error:
            if error.code() == grpc.StatusCode.DEADLINE_EXCEEDED:
                silence = f"No job server has answered at {endpoint} within {seconds} s."
                raise WebtextError(silence + self.log.pointer()) from error
            raise self._refusal(error, logged) from error
        return [f"--{option.name}" for option in described.options]


class Prism(Portable):
    most_shuffles = None

    def __init__(self, flags: Flags, workers: int | None) -> None:
        super().__init__(flags, workers)
        self.bundles = self.workers  # it has no parallelism, and runs side by side what bundles there are

    def _size(self) -> int:
        return usable_cores()

    def _job_server(self, options: PipelineOptions) -> SubprocessJobServer:
        return PrismJobServer(options)


class Flink(Portable):
    def __init__(self, flags: Flags, workers: int | None) -> None:
        super().__init__(flags, workers)
        self._aborted_names = set[str]()

    def submit(self, build: Build) -> Callable[[], None]:
        if self._follows_cluster and self._parallelism:  # a job that asks for more slots than are left never starts
            give_up = time.monotonic() + _REPLACEMENT_SECONDS
            while (slots := self._size()) < self._parallelism and time.monotonic() < give_up:
                time.sleep(1)
            # Never more than at the start: for a while, Flink counts a dead task manager beside its replacement.
            self._parallelism = min(slots, self.workers) or self._parallelism
        return super().submit(build)

    def waiting_for(self, is_late: bool) -> str:
        self._cancel_aborted_jobs()  # one that was still on its way to Flink may have arrived by now
        needed, slots = self._stated_size() or self._parallelism, self._slots()
        if is_late and self._follows_cluster and slots and slots < needed:  # Flink would wait for five minutes
            self._parallelism = slots
            raise WorkerLost(f"The job needs {needed} slots, and Flink now has {slots}")
        if slots is not None and slots < max(needed, 1):
            return f"{max(needed, 1)} slots, and Flink has {slots}. Add task managers, or use fewer --workers"
        return super().waiting_for(is_late)

    def abort(self, waiting: threading.Thread) -> None:
        """Beam only stops waiting for the job. One that lacks slots would hold those that it has for five minutes."""
        super().abort(waiting)
        self._aborted_names.add(self._job_name)
        self._cancel_aborted_jobs()

    def _cancel_aborted_jobs(self) -> None:
        for job in self._rest("GET", "jobs/overview").get("jobs", []):
            if job["name"] in self._aborted_names and job["state"] not in _ENDED_STATES:
                self._rest("PATCH", f"jobs/{job['jid']}?mode=cancel")

    def _size(self) -> int:
        return usable_cores() if self._options.flink_master in MAGIC_HOST_NAMES else self._slots() or 0

    def _slots(self) -> int | None:
        return self._rest("GET", "overview").get("slots-total")

    def _rest(self, method: str, path: str) -> dict[str, Any]:
        if self._options.flink_master in MAGIC_HOST_NAMES:
            return {}
        master = FlinkRunner.add_http_scheme(self._options.flink_master)
        return _ask(method, f"{master}/{path}", seconds=60)  # it answers late while it sets up a job

    def _job_server(self, options: PipelineOptions) -> SubprocessJobServer | None:
        is_uber_jar = self._options.flink_submit_uber_jar and self._options.flink_master not in MAGIC_HOST_NAMES
        return None if is_uber_jar else FlinkJarJobServer(options)


class Spark(Portable):
    def waiting_for(self, is_late: bool) -> str:
        if self._cores() == 0:
            return f"a Spark worker, since {self._options.spark_master_url} has none"
        return super().waiting_for(is_late)

    def _stated_size(self) -> int:
        stated = " ".join([*self._options.job_server_jvm_properties, *self._given.words])
        match = re.search(rf"(?:{re.escape(_SPARK_PARALLELISM)}|\blocal\[)(\d+)", stated)
        return int(match[1]) if match else 0

    def _size(self) -> int:
        return usable_cores() if self._options.spark_master_url.startswith("local") else self._cores() or 0

    def _cores(self) -> int | None:
        """A standalone master tells them on its web page, if that is at the usual port."""
        master = urlsplit(self._options.spark_master_url)
        if master.scheme != "spark" or "," in master.netloc:
            return None
        host, _, port = master.netloc.rpartition(":")
        state = _ask("GET", f"http://{host}:{_SPARK_UI_PORT}/json/", seconds=5)
        return state.get("cores") if str(state.get("url")).endswith(f":{port}") else None

    def _size_flags(self) -> list[str]:
        """The job server is Spark's driver, which takes its settings from the JVM's properties."""
        size = self._parallelism
        return [f"--job_server_jvm_property={_SPARK_PARALLELISM}{size}", f"--spark_master_url=local[{size}]"]

    def _job_server(self, options: PipelineOptions) -> SubprocessJobServer | None:
        return None if self._options.spark_submit_uber_jar else SparkJarJobServer(options)


def _without_deadline(make_handle: Callable[..., JobServiceHandle], *arguments: object) -> JobServiceHandle:
    """Beam would apply --job_server_timeout to the wait for the job's end. On Prism, no job could take five minutes."""
    handle = make_handle(*arguments)
    handle.timeout = None
    return handle


def _ask(method: str, url: str, seconds: float) -> dict[str, Any]:
    try:
        return dict(requests.request(method, url, timeout=seconds).json())
    except (requests.RequestException, ValueError, TypeError):
        return {}
