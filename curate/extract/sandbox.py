"""Extraction in a child process, so that no page can hang or crash a worker."""

import contextlib
import gc
import os
import pickle
import resource
import signal
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace

from webtext.core.children import Child, how_it_ended, start_python
from webtext.core.errors import WebtextError
from webtext.curate.extract.extracted import Extracted, from_plain_text
from webtext.curate.extract.watchdog import limited_to
from webtext.curate.records import Drop, Kind, Reason, Record
from webtext.curate.settings import ExtractSettings

_MEMORY_BYTES = 6 << 30  # of address space
_VARIABLES = {
    "PYTHONHASHSEED": "0",  # keeps the order of sets inside the extractor the same on every run
    "OPENBLAS_NUM_THREADS": "1",
    # glibc would hand each page's memory back, and fault it in again.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(128 << 20),
    "MALLOC_TOP_PAD_": None,  # a worker's padding of the heap makes pages with large strings many times slower
}
_OWN_FAULTS = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL)
_idle: list["Sandbox"] = []


class Sandbox:
    """The pipes carry pickles, but only between this process and its own child."""

    def __init__(self) -> None:
        self._child: Child | None = None

    def extract(self, record: Record, settings: ExtractSettings, with_blocks: bool = False) -> Extracted:
        if record.kind is Kind.TEXT:  # a ready text needs no child
            return from_plain_text(record.body.decode(errors="replace"), record.content_type)
        for last_try in (False, True):
            child = self._child = self._child or _start_child()
            assert child.stdin
            assert child.stdout
            try:
                pickle.dump((record.body, record.content_type, settings, with_blocks), child.stdin)
                child.stdin.flush()
                extracted: Extracted = pickle.load(child.stdout)
                return extracted
            except (BrokenPipeError, EOFError, pickle.UnpicklingError):
                self._child = None
                child.communicate()
            if child.returncode == -signal.SIGPROF:
                return _stopped(f"stopped by the watchdog after {settings.watchdog:g} s of CPU time")
            if last_try and -child.returncode in (*_OWN_FAULTS, signal.SIGKILL):  # SIGKILL: out of memory
                return _stopped(f"the extractor crashed with {signal.Signals(-child.returncode).name}")
        raise WebtextError(f"The extraction process {how_it_ended(child.returncode)}. Run the same command again.")

    def close(self) -> None:
        if self._child:
            self._child.communicate()  # it ends when its pipe closes
        self._child = None


def _stopped(detail: str) -> Extracted:
    return Extracted(drop=Drop(Reason.EXTRACT_FAILED, detail))


@contextlib.contextmanager
def borrow_sandbox() -> Iterator[Sandbox]:
    """Children are kept between units, since each takes a second to start. They end when their pipe closes."""
    try:
        sandbox = _idle.pop()
    except IndexError:
        sandbox = Sandbox()
    yield sandbox
    _idle.append(sandbox)


def close_idle_sandboxes() -> None:
    while _idle:
        _idle.pop().close()


def _start_child() -> Child:
    """It stays in our process group, so that it is killed with a worker."""
    return start_python(["-m", __name__], _VARIABLES, stdout=subprocess.PIPE, own_group=False)


def _serve() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not get into the pipe
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_BYTES, _MEMORY_BYTES))

    from webtext.curate.extract.page import extract_page

    extract_page(b"<p>Loads the model.", "text/html", "blocks")
    gc.freeze()
    gc.set_threshold(50_000)  # a page makes thousands of tuples, and hardly a cycle
    while True:
        try:
            body, content_type, settings, with_blocks = pickle.load(sys.stdin.buffer)
        except (EOFError, pickle.UnpicklingError):  # the worker has ended
            return
        try:
            with limited_to(settings.watchdog):
                extracted = extract_page(body, content_type, settings.engine, settings.pdf)
        except Exception as error:  # the page's fault, whatever it is
            extracted = _stopped(f"the extractor raised {type(error).__name__}")
        pickle.dump(extracted if with_blocks else replace(extracted, blocks=[]), answers)
        answers.flush()


if __name__ == "__main__":
    _serve()
