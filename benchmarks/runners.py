"""Ten times the real pages on Prism, Flink and Spark, beside a local run, each with two workers.

tests/clusters/on_loopback.sh python -m benchmarks.runners

Run `make test-clusters` first, which builds the servers. GPT-2's tokenizer must be in Hugging Face's cache.

The cluster shares the machine's cores, so that must be idle. The times leave out the start of the job server.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from benchmarks.generated import write_distinct_pages
from benchmarks.measure import compile_source
from tests.clusters.servers import Flink, Prism, Spark
from tests.support.runs import corpus_bytes

COPIES = 10


def seconds_of(pages: Path, out: Path, flags: Sequence[str]) -> tuple[float, float]:
    """Return those until the first job is built, which is after the job server's start, and those from then on."""
    command = [sys.executable, "-m", "webtext", "dataset", pages, "--out", out, "--workers", "2", "--", *flags]
    started = time.monotonic()
    with tempfile.TemporaryFile("w+") as log, subprocess.Popen(command, stdout=log, stderr=log) as run:
        while run.poll() is None and not any(out.glob("work/runs/*/job-*")):
            time.sleep(0.05)
        building = time.monotonic()
        if run.wait():
            log.seek(0)
            sys.exit(log.read())
    return building - started, time.monotonic() - building


def main() -> None:
    os.environ["HF_HUB_OFFLINE"] = "1"
    compile_source()
    with tempfile.TemporaryDirectory() as name:
        pages = write_distinct_pages(Path(name, "pages.warc.gz"), COPIES)
        start, local = seconds_of(pages, Path(name, "local"), [])
        print(f"local: {start:.0f} s to start, then {local:.0f} s", flush=True)
        for kind in (Prism, Flink, Spark):
            (folder := Path(name, kind.__name__)).mkdir()
            with kind(folder, small_units=False) as cluster:
                start, seconds = seconds_of(pages, folder / "out", cluster.flags)
            if corpus_bytes(folder / "out") != corpus_bytes(Path(name, "local")):
                sys.exit(f"{kind.__name__} gave other bytes than the local run.")
            ratio = f"{seconds / local:.2f} times as long"
            print(f"{kind.__name__}: {start:.0f} s to start, then {seconds:.0f} s, {ratio}", flush=True)


if __name__ == "__main__":
    main()
