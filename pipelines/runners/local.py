"""Beam's FnApiRunner on this machine's cores. It reaches into Beam's internals.

As it comes, that runner
- starts its workers anew for each job, at 1.4 s of CPU each: ours stay for the whole run;
- waits for ever when a worker is killed, or when the interpreter's path has a space;
- offers its unauthenticated gRPC servers on every interface: ours are on loopback.
"""

import contextlib
import logging
import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.portability.api import beam_fn_api_pb2
from apache_beam.runners.portability.fn_api_runner import FnApiRunner, worker_handlers
from apache_beam.transforms import environments

from webtext.pipelines.engine.processes import WorkerLost, send, start_worker
from webtext.pipelines.runners.log import RunnerLog
from webtext.pipelines.runners.patches import loopback_only
from webtext.pipelines.runners.runner import Build

_BEAM_LOG = logging.getLogger("apache_beam")
_URN = "webtext:environment:local_worker"
_WORKER = "webtext.pipelines.runners.worker"
_running: dict[bytes, "LocalWorkers"] = {}  # by the payload of their environment


class LocalWorkers:
    is_local = True
    advice = ""
    log: RunnerLog

    def __init__(self, flags: Sequence[str], workers: int, in_this_process: bool = False) -> None:
        self.workers = self.bundles = workers  # it never moves a bundle to an idle worker
        self._flags = [*flags] if in_this_process else [*flags, "--direct_running_mode=in_memory"]
        self._in_this_process = in_this_process
        # They start now, so that they load Beam while the driver builds the graph.
        self._processes = [] if in_this_process else [start_worker(_WORKER) for _ in range(workers)]
        self._handlers: list[_Handler] = []
        self._is_aborted = False
        self._name = str(id(self)).encode()
        _running[self._name] = self
        self._log_level = _BEAM_LOG.level
        _BEAM_LOG.setLevel(logging.CRITICAL)  # it would warn of our own flags, and repeat the failures that we report

    def open(self, log: RunnerLog) -> None:
        self.log = log

    def submit(self, build: Build) -> Callable[[], None]:
        if self._is_aborted:
            self._close_pipes()
            self._processes, self._is_aborted = [start_worker(_WORKER) for _ in self._processes], False
        self._handlers = []
        options = PipelineOptions([*self._flags, f"--direct_num_workers={self.workers}"], pipeline_type_check=False)
        build(
            pipeline := beam.Pipeline(FnApiRunner(None if self._in_this_process else _Environment(self._name)), options)
        )

        def run() -> None:
            with loopback_only():
                pipeline.run(test_runner_api=False).wait_until_finish()

        return run

    def connect(self, handler: "_Handler") -> None:
        """Connect a worker process to the running job."""
        send(self._processes[len(self._handlers)], f"{handler.control_address} {handler.worker_id}".encode())
        self._handlers.append(handler)

    def check_workers(self) -> None:
        for process in self._processes:
            if (status := process.poll()) is not None:
                raise WorkerLost.by_status(status)

    def waiting_for(self, is_late: bool) -> str:
        return ""

    def abort(self, waiting: threading.Thread) -> None:
        """Kill the workers, then answer in their place, so that Beam's threads stop waiting."""
        give_up, self._is_aborted = time.monotonic() + 3, True
        while True:
            self._kill()
            for handler in self._handlers:
                handler.fail_requests()
            waiting.join(0.02)
            if not waiting.is_alive() or time.monotonic() > give_up:
                return

    def close(self) -> None:
        _running.pop(self._name, None)
        self._close_pipes()
        for process in self._processes:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(5)
        self._kill()
        _BEAM_LOG.setLevel(self._log_level)

    def _close_pipes(self) -> None:
        for process in self._processes:
            assert process.stdin
            with contextlib.suppress(BrokenPipeError):
                process.stdin.close()

    def _kill(self) -> None:
        for process in self._processes:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)  # with its extraction process
            process.wait()


class _Environment(environments.Environment):
    def __init__(self, name: bytes) -> None:
        super().__init__(capabilities=environments.python_sdk_capabilities())
        self._name = name

    def to_runner_api_parameter(self, context: Any) -> tuple[str, bytes]:
        return _URN, self._name


@worker_handlers.WorkerHandler.register_environment(_URN, bytes)
class _Handler(worker_handlers.GrpcWorkerHandler):
    def __init__(self, name: bytes, state: Any, provision_info: Any, grpc_server: Any) -> None:
        super().__init__(state, provision_info, grpc_server)
        self._workers = _running[name]

    def host_from_worker(self) -> str:
        return "127.0.0.1"

    def start_worker(self) -> None:
        self._workers.connect(self)

    def stop_worker(self) -> None:
        """The process stays, for the next job."""

    def fail_requests(self) -> None:
        for name, future in list(self.control_conn._futures_by_id.items()):
            future.set(beam_fn_api_pb2.InstructionResponse(instruction_id=name, error="aborted"))
