"""The cost of idle OpenMP threads: a short run of `tiny` with libgomp's own spinning, and with ours.

    python -m benchmarks.train_busy

Each is run as the machine is, and again beside a busy process for every core but one.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.train.rig import learnable_tokens, write_corpus
from webtext.core.machine import usable_cores

VOCABULARY, TINY = 50_257, ("--model=tiny", "--steps=12")
SPINNING = {"libgomp's default": {"GOMP_SPINCOUNT": "300000"}, "webtext": {}}


def cost(corpus, variables):
    """Return the run's seconds, and its CPU seconds."""
    environment = {name: value for name, value in os.environ.items() if "OMP_" not in name} | variables
    with tempfile.TemporaryDirectory() as run:
        call = [sys.executable, "-m", "webtext", "pretrain", f"--data={corpus}", f"--out={run}", *TINY]
        started = time.perf_counter()
        process = subprocess.Popen(call, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, f"{call} failed"
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime


def main():
    with tempfile.TemporaryDirectory() as folder:
        corpus = write_corpus(Path(folder), [learnable_tokens(100_000, 0, VOCABULARY)], vocab=VOCABULARY)
        print("| Busy processes | Spinning | Seconds | CPU seconds |")
        for count in (0, usable_cores() - 1):
            busy = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
            try:
                for name, variables in SPINNING.items():
                    print("| {} | {} | {:.1f} | {:.1f} |".format(count, name, *cost(corpus, variables)), flush=True)
            finally:
                for process in busy:
                    process.kill()
                    process.wait()


if __name__ == "__main__":
    main()
