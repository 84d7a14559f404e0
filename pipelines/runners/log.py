"""What Beam and its job server have to say goes to a file in the work folder, so that a failure can be one line."""

import contextlib
import logging
import os
import re
import tempfile
import threading
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path

import apache_beam as beam
import grpc

from webtext.core.storage import Location
from webtext.pipelines.runners.patches import printing_failures, replaced

RUNNER_LOG = "runner.log"
_LIBRARIES = tuple(library.__path__[0] + os.sep for library in (beam, grpc))
_TAIL_BYTES = 100_000
# The line of a traceback that names an exception, in Java or Python, or a panic in Go.
_EXCEPTION = re.compile(
    r"^(?:Caused by: |Exception in thread \S+ )?((?:(?:[\w$]+\.)*\w*(?:Error|Exception|Lost)\b|panic:).*)", re.M
)
_JOB_FAILED = re.compile(r"Pipeline \S+ failed in state \w+: ")


class RunnerLog:
    """The file holds the latest run, and is made when there is something to write."""

    def __init__(self, location: Location, local_copy: Path) -> None:
        self.location, self.file = location, local_copy

    def write(self, text: str) -> None:
        with contextlib.suppress(OSError), self.file.open("a", errors="replace") as file:
            print(text, file=file)

    def size(self) -> int:
        return self.file.stat().st_size if self.file.exists() else 0

    def since(self, size: int) -> str:
        """The end of what was written after the log had this size."""
        if self.size() <= size:
            return ""
        with self.file.open("rb") as file:
            file.seek(max(size, self.size() - _TAIL_BYTES))
            return file.read().decode(errors="replace")

    def explain(self, error: BaseException, since: int) -> str:
        """Write the traceback, and return the cause. gRPC says only that the server failed, and its log says why."""
        if not isinstance(error, grpc.Call):
            parts = _JOB_FAILED.split(str(error), 1)
            cause = root_cause(parts[1] if parts[1:] else f"{type(error).__name__}: {error}")
        elif _EXCEPTION.search(logged := self.since(since)):
            cause = root_cause(logged)
        else:
            cause = f"the job server did not answer ({root_cause(error.details() or '')})"
        self.write("".join(traceback.format_exception(error)))
        return cause

    def pointer(self) -> str:
        """A sentence for the end of a message."""
        self.save()
        return f" The runner's log is {self.location}." if self.size() else ""

    def save(self) -> None:
        if not self.location.is_local and self.size():
            with contextlib.suppress(OSError):
                self.location.write_bytes(self.file.read_bytes(), durable=False)


@contextlib.contextmanager
def runner_log(work: Location) -> Iterator[RunnerLog]:
    (location := work / RUNNER_LOG).delete()
    with tempfile.TemporaryDirectory() as scratch:
        log = RunnerLog(location, Path(location.path) if location.is_local else Path(scratch, RUNNER_LOG))
        try:
            with diverted_to(log.write):
                yield log
        finally:
            log.save()


class WritingHandler(logging.Handler):
    def __init__(self, write: Callable[[str], None]) -> None:
        super().__init__()
        self._write = write
        self.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))

    def emit(self, record: logging.LogRecord) -> None:
        self._write(self.format(record))


@contextlib.contextmanager
def diverted_to(write: Callable[[str], None]) -> Iterator[None]:
    """Take Beam's log records, the tracebacks that it prints, and those of its threads when a channel closes."""
    usual_hook = threading.excepthook

    def is_for_the_user(record: logging.LogRecord) -> bool:
        return not record.pathname.startswith(_LIBRARIES)

    def on_thread_error(failure: threading.ExceptHookArgs) -> None:
        frames = traceback.extract_tb(failure.exc_traceback)
        if frames and frames[-1].filename.startswith(_LIBRARIES):
            write("".join(traceback.format_exception(failure.exc_value)))
        else:
            usual_hook(failure)

    before = list(logging.root.handlers)
    logging.basicConfig()  # as Beam would
    shown = list(logging.root.handlers)
    for handler in shown:
        handler.addFilter(is_for_the_user)
    diverted = WritingHandler(write)
    diverted.addFilter(lambda record: not is_for_the_user(record))
    logging.root.addHandler(diverted)
    try:
        with printing_failures(write), replaced(threading, "excepthook", on_thread_error):
            yield
    finally:
        for handler in shown:
            handler.removeFilter(is_for_the_user)
        for handler in {diverted, *shown} - set(before):
            logging.root.removeHandler(handler)


def root_cause(text: str) -> str:
    """The last exception that a log or a traceback names, or else its last line."""
    lines = _EXCEPTION.findall(text) or text.strip().splitlines() or [""]
    return f"{lines[-1].strip().rstrip('.'):.400}"
