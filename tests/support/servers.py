"""Real servers for the slow tests, all bound to loopback."""

import contextlib
import json
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import psutil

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


def free_ports(count):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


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
    (port,) = free_ports(1)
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
    (port,) = free_ports(1)
    with running([sys.executable, "-c", JOB_SERVICE, "--port", port], folder / "jobs.log", port):
        yield f"127.0.0.1:{port}"


# The same service, under the command line of a JVM or of Prism. It logs its arguments, and each job's options.
JOB_SERVER = """#!{python}
import json, os, sys
from apache_beam.runners.portability.local_job_service import LocalJobServicer as Servicer
def log(name, value):
    with open(sys.argv[0] + name, "a") as file:
        print(json.dumps(value), file=file)
log(".servers", {{"pid": os.getpid(), "arguments": sys.argv[1:]}})
def prepare(self, request, context=None, real=Servicer.Prepare):
    log(".options", {{key.split(":")[2]: str(value) for key, value in request.pipeline_options.items()}})
    return real(self, request, context)
Servicer.Prepare = prepare
port = next(after for flag, after in zip(sys.argv, sys.argv[1:]) if flag in ("--job-port", "--job_port"))
sys.argv[1:] = "--port", port
"""


def _is_running(pid):
    """Beam may kill a server and not wait for it, which leaves a zombie."""
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def job_server_script(folder):
    def logged(name):
        return [json.loads(line) for line in Path(f"{path}.{name}").read_text().splitlines()]

    (path := folder / "server").write_text(JOB_SERVER.format(python=sys.executable) + JOB_SERVICE)
    path.chmod(0o755)
    return SimpleNamespace(
        path=path,
        servers=lambda: [server | {"is_running": _is_running(server["pid"])} for server in logged("servers")],
        options=lambda: logged("options"),
    )
