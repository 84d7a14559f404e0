"""Real servers for the slow tests, all bound to loopback."""

import contextlib
import subprocess
import sys

import psutil

from tests.support.ports import free_port, is_listening
from tests.support.runs import program, wait_for

# Beam's job service runs the job with FnApiRunner, which would listen on every interface.
JOB_SERVICE = """
import socket, sys
from apache_beam.runners.portability import local_job_service_main
from webtext.pipelines.runners.patches import loopback_only
socket.getfqdn = lambda *_: "127.0.0.1"
with loopback_only():
    local_job_service_main.run(sys.argv[1:])
"""


@contextlib.contextmanager
def running(command, log, port=None, **options):
    with (
        open(log, "a") as output,
        subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, **options) as process,
    ):
        try:
            wait_for(lambda: port is None or is_listening(port) or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            yield process
        finally:
            with contextlib.suppress(psutil.NoSuchProcess):
                for member in [*psutil.Process(process.pid).children(recursive=True), process]:
                    member.kill()


@contextlib.contextmanager
def dask_scheduler(folder):
    port = free_port()
    options = ["--host", "127.0.0.1", "--port", port, "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with running([program("dask"), "scheduler", *options], folder / "scheduler.log", port):
        yield f"tcp://127.0.0.1:{port}"


def dask_worker(address, folder, setup="pass"):
    code = f"import sys; {setup}; from dask.__main__ import main; main()"
    options = [
        "--host",
        "127.0.0.1",
        "--nthreads",
        1,
        "--no-nanny",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
    ]
    return running([sys.executable, "-P", "-c", code, "worker", address, *options], folder / "workers.log")


@contextlib.contextmanager
def job_service(folder):
    port = free_port()
    with running([sys.executable, "-c", JOB_SERVICE, "--port", port], folder / "jobs.log", port):
        yield f"127.0.0.1:{port}"
