"""The job server of Flink, Spark or Prism, as one process for the whole run.

Beam would start a JVM for each job, hide its output, and leave it running when the driver is killed.
"""

import contextlib
import socket
import subprocess
import tempfile
import time

from apache_beam.runners.portability.job_server import SubprocessJobServer

from webtext.core.children import Child, how_it_ended, stop
from webtext.core.errors import WebtextError
from webtext.pipelines.runners.log import RunnerLog, root_cause

# Its standard input closes when the driver ends, however it does. The server then ends too.
_UNTIL_INPUT_CLOSES = 'exec 3<&0; (read -r _ <&3; kill $$) & exec "$@"'
_START_SECONDS = 300
_STOP_SECONDS = 10


class JobServer:
    def __init__(self, beams: SubprocessJobServer, log: RunnerLog) -> None:
        """Beam's own server object knows the command, and downloads the program if no flag names it."""
        self._log, self._scratch = log, tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        beams._local_temp_root = self._scratch.name
        try:
            command, self.endpoint = beams.subprocess_cmd_and_endpoint()
        except Exception as error:
            self._scratch.cleanup()
            raise WebtextError(f"Cannot get the job server: {root_cause(str(error))}.") from error
        self._command = ["sh", "-c", _UNTIL_INPUT_CLOSES, "sh", *map(str, command)]
        self._process: Child | None = None

    def ensure_running(self) -> None:
        if self._process and self._is_listening():  # one that is ending has no exit status yet
            return
        self._stop()
        logged, give_up = self._log.size(), time.monotonic() + _START_SECONDS
        with self._log.file.open("ab") as output:
            # In a group of its own it gets no Ctrl-C, so it is still there to cancel the job.
            process = self._process = subprocess.Popen(
                self._command, stdin=subprocess.PIPE, stdout=output, stderr=output, process_group=0
            )
        while not self._is_listening():
            if (status := process.poll()) is not None or time.monotonic() > give_up:
                what = f"did not answer in {_START_SECONDS} s" if status is None else how_it_ended(status)
                cause = root_cause(self._log.since(logged))
                raise WebtextError(f"The job server {what}: {cause}.{self._log.pointer()}")
            time.sleep(0.1)

    def close(self) -> None:
        self._stop()
        self._scratch.cleanup()

    def _is_listening(self) -> bool:
        host, _, port = self.endpoint.rpartition(":")
        with contextlib.suppress(OSError), socket.create_connection((host, int(port)), timeout=1):
            return True
        return False

    def _stop(self) -> None:
        if process := self._process:
            self._process = None
            stop(process, _STOP_SECONDS)
