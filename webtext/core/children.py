"""Python processes that work for this one."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence

Child = subprocess.Popen[bytes]


def start_python(
    arguments: Sequence[str],
    variables: Mapping[str, str | None] = {},
    *,
    stdout: int | None = None,
    pass_fds: Sequence[int] = (),
    own_group: bool = True,
) -> Child:
    """Start one that finds modules where we do. A variable that is None is unset.

    Its standard input is a pipe that closes when we end, however we do, and then it should end too. In a process group
    of its own it gets no Ctrl-C but the one that we pass on.
    """
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)), **variables}
    return subprocess.Popen(
        [sys.executable, "-P", *arguments],  # -P keeps a file in the current folder from shadowing a library
        stdin=subprocess.PIPE,
        stdout=stdout,
        env={name: value for name, value in environment.items() if value is not None},
        pass_fds=pass_fds,
        process_group=0 if own_group else None,
    )


def stop(child: Child, seconds: float = 0) -> None:
    """Give one that has a process group this long to end by itself. Then kill it, with all that it has started."""
    if seconds:
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.communicate(timeout=seconds)  # which closes its standard input
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGKILL)
    child.wait()


def how_it_ended(status: int) -> str:
    """Put a process's exit status into words."""
    return f"was killed by {signal.Signals(-status).name}" if status < 0 else f"exited with status {status}"
