"""Real Prism, Flink and Spark, at their usual ports. They listen on every interface, so only loopback may exist."""

import contextlib
import os
import socket
import sys
from pathlib import Path

import pytest
import requests

from tests.support.runs import program, wait_for
from tests.support.servers import running

ROOT = Path(__file__).parents[2]
BUILT = ROOT / ".tools" / "job-servers"
POOL = "--environment_type=EXTERNAL", "--environment_config=localhost:50000"
WITH_SMALL_UNITS = """
import functools, sys, webtext
from webtext.pipelines.engine import processes
processes._start = functools.partial(processes._start, "tests.clusters.small_units")
sys.exit(webtext.main())
"""
_OPENED = "java.util", "java.lang", "java.lang.invoke", "java.nio", "sun.nio.ch"

# Without Flink's start scripts, each size must be given. Nothing here says to restart a job.
_FLINK = """
jobmanager.rpc.address: localhost
jobmanager.memory.process.size: 1600m
rest.address: localhost
classloader.resolve-order: parent-first
heartbeat.interval: 2000
heartbeat.timeout: 60000
pekko.ask.timeout: 60s
taskmanager.numberOfTaskSlots: 2
taskmanager.cpu.cores: 2
taskmanager.memory.task.heap.size: 1g
taskmanager.memory.task.off-heap.size: 64m
taskmanager.memory.framework.heap.size: 128m
taskmanager.memory.framework.off-heap.size: 128m
taskmanager.memory.managed.size: 512m
taskmanager.memory.network.min: 128m
taskmanager.memory.network.max: 128m
taskmanager.memory.jvm-metaspace.size: 256m
taskmanager.memory.jvm-overhead.min: 192m
taskmanager.memory.jvm-overhead.max: 192m
"""


def built(name):
    if [name for _, name in socket.if_nameindex()] != ["lo"] or not (BUILT / name).exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs `make test-clusters`")
    return BUILT / name


def _java(home, main, *arguments):
    opened = (f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in _OPENED)
    return [program("java"), *opened, "-cp", f"{home}/jars/*", main, *arguments]


class Prism(contextlib.ExitStack):
    """Beam starts it, and its workers are in the driver."""

    def __init__(self, folder, small_units=True):
        super().__init__()
        self.flags = "--runner=PrismRunner", f"--prism_location={built('prism')}"


class _Cluster(contextlib.ExitStack):
    """A master, and one machine: a worker with two slots, and our pool beside it."""

    def __init__(self, folder, small_units=True):
        super().__init__()
        self.folder, self.home = folder, built(self.name)
        self._webtext = ("-c", WITH_SMALL_UNITS) if small_units else ("-m", "webtext")
        self._worker, self._pool = contextlib.ExitStack(), contextlib.ExitStack()
        jar = f"--{self.name}_job_server_jar={self.home}/server.jar"
        # The cluster has the libraries already. Only the job server knows this flag.
        self.own_flags = jar, f"--files_to_stage={self.home}/server.jar"
        self.flags = *self.runner_flags, *POOL, *self.own_flags

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            stack.enter_context(self._master())
            stack.push(self._worker)
            stack.push(self._pool)
            self.replace_worker()
            self.replace_pool()
            wait_for(lambda: self._slots() == 2)
            self.push(stack.pop_all())
        return self

    def replace_worker(self):
        self._worker.close()
        self._worker.enter_context(self._start_worker())

    @contextlib.contextmanager
    def second_worker(self):
        with self._start_worker():
            wait_for(lambda: self._slots() == 4)
            yield
        wait_for(lambda: self._slots() == 2)

    def stop_pool(self):
        self._pool.close()

    def replace_pool(self):
        self._pool.close()
        command = [sys.executable, "-P", *self._webtext, "workers"]
        variables = os.environ | {"PYTHONPATH": str(ROOT)}  # a user's own pipeline needs its modules on the workers
        self._pool.enter_context(running(command, self.folder / "pool.log", 50000, env=variables))


class Flink(_Cluster):
    name, master = "flink", "localhost:8081"
    runner_flags = "--runner=FlinkRunner", f"--flink_master={master}"

    def _master(self):
        (self.folder / "config.yaml").write_text(f"{_FLINK}io.tmp.dirs: {self.folder}\n")
        return self._run("entrypoint.StandaloneSessionClusterEntrypoint", "master.log", 8081)

    def _start_worker(self):
        return self._run("taskexecutor.TaskManagerRunner", "worker.log")

    def _run(self, main, log, port=None):
        command = _java(self.home, f"org.apache.flink.runtime.{main}", "--configDir", self.folder)
        return running(command, self.folder / log, port)

    def running_jobs(self):
        return self._overview()["jobs-running"]

    def failed_jobs(self):
        return self._overview()["jobs-failed"]

    def _slots(self):
        return self._overview().get("slots-total")

    def _overview(self):
        return requests.get(f"http://{self.master}/overview", timeout=30).json()


class Spark(_Cluster):
    name, master = "spark", "spark://localhost:7077"
    runner_flags = "--runner=SparkRunner", f"--spark_master_url={master}"

    def _master(self):
        return self._run("master.Master", "master.log", port=8080)

    def _start_worker(self):
        return self._run("worker.Worker", "worker.log", "--cores", 2, "--work-dir", self.folder, self.master)

    def _run(self, main, log, *arguments, port=None):
        command = _java(self.home, f"org.apache.spark.deploy.{main}", "--host", "localhost", *arguments)
        variables = {"SPARK_HOME": self.home, "SPARK_SCALA_VERSION": "2.12", "SPARK_LOCAL_DIRS": self.folder}
        return running(command, self.folder / log, port, env=os.environ | variables)

    def _slots(self):
        with contextlib.suppress(ValueError):
            return requests.get("http://localhost:8080/json/", timeout=30).json()["cores"]
        return None
