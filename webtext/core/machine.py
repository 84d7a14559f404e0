"""What this process may use of the machine, and what it has used."""

import contextlib
import os
import re
import resource
import sys
from pathlib import Path

_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def host_memory() -> int:
    """Return the machine's memory in bytes, or the container's limit if that is less."""
    sizes = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for limit in _CGROUP_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            sizes.append(int(Path(limit).read_text()))
    return min(sizes)


def peak_resident_bytes() -> int:
    """Return the most memory that this process has held."""
    with contextlib.suppress(OSError):
        # On Linux, ru_maxrss starts at what the parent held, and this mark starts anew with each program.
        if peak := high_water_mark(os.getpid()):
            return peak
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def high_water_mark(pid: int) -> int:
    """Return a Linux process's peak resident bytes so far, or 0 once it has ended."""
    match = re.search(rb"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_bytes())
    return int(match[1]) * 1024 if match else 0
