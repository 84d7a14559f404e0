"""Commands as processes of their own."""

import subprocess
import sys
import time

ON_ONE_CPU = {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
ENDLESS = {"train__steps": 100_000, "train__validate_every": 0, "train__save_every": 0}
# The child tells its own peak, since the ru_maxrss that a parent is told starts at the parent's.
_MEASURED = """
import sys, webtext, webtext.core.machine
status = webtext.main(sys.argv[1:])
print(f"\\n{webtext.core.machine.peak_resident_bytes()}", end="")
sys.exit(status)
"""


def output_and_peak(*arguments):
    """Run `webtext`, and return its standard output and its peak resident bytes."""
    printed = subprocess.check_output([sys.executable, "-c", _MEASURED, *map(str, arguments)], text=True)
    output, _, peak = printed.rpartition("\n")
    return output, int(peak)


def finish(process, status=0):
    """Wait until it has ended, and so has every rank that shares its output."""
    output = process.communicate(timeout=120)[0]
    assert process.returncode == status, output
    return output


def wait_for(condition, process):
    deadline = time.monotonic() + 120
    while not condition():
        assert process.poll() is None, process.communicate()[0]
        assert time.monotonic() < deadline
        time.sleep(0.02)
