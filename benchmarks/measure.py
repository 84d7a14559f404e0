"""Runs a command, and measures its whole process tree."""

import compileall
import contextlib
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from webtext.core.machine import high_water_mark

PAGE_SETS = ("news", "modern", "legacy")


class Cost(NamedTuple):
    wall: float
    cpu: float
    peak_bytes: int  # the resident memory of all processes together, shared libraries counted in each
    driver_bytes: int  # the peak of the first process alone

    def __str__(self) -> str:
        return f"{self.wall:.1f} s, {self.cpu:.1f} CPU-s, peak {self.peak_bytes / 1e6:,.0f} MB"


def data_folder() -> Path:
    folder = Path(os.environ.get("WEBTEXT_TEST_DATA") or Path(__file__).parents[2] / "shared" / "data")
    return folder if folder.is_dir() else sys.exit(f"No test data at {folder}. Set WEBTEXT_TEST_DATA.")


def compile_source() -> None:
    """Give our source the bytecode that pip gives a peer, also where PYTHONDONTWRITEBYTECODE is set."""
    for folder in ("webtext", "curate", "pipelines"):
        compileall.compile_dir(Path(__file__).parents[1] / folder, quiet=1)


def measure(command: Sequence[object]) -> Cost:
    """CPU time is the kernel's count for children that were waited for, checked against what was seen running."""
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    peak, driver, seen = 0, 0, dict[int, float]()
    with tempfile.TemporaryFile("w+") as log, psutil.Popen(list(map(str, command)), stdout=log, stderr=log) as top:
        while True:
            memory = 0
            with contextlib.suppress(psutil.Error, OSError):
                driver = max(driver, high_water_mark(top.pid))
                for process in (top, *top.children(recursive=True)):
                    memory += process.memory_info().rss
                    seen[process.pid] = sum(process.cpu_times()[:2])
            peak = max(peak, memory)
            with contextlib.suppress(psutil.TimeoutExpired, subprocess.TimeoutExpired):
                status = top.wait(0.1)
                break
        if status:
            log.seek(0)
            sys.exit(f"{command} failed:\n{log.read()[-4000:]}")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    counted = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return Cost(time.monotonic() - started, max(counted, sum(seen.values())), peak, driver)


def measure_dataset(out: Path, *arguments: object) -> tuple[Cost, dict[str, Any]]:
    """Run `webtext dataset`, and return its cost and its counts."""
    compile_source()
    cost = measure([sys.executable, "-m", "webtext", "dataset", "--out", out, *arguments])
    return cost, json.loads((out / "work" / "counts.json").read_text())
