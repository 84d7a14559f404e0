"""Keeps a second run out of a folder in an object store, but never the rerun of one that was killed."""

import contextlib
import os
import socket
import time
import uuid
from collections.abc import Iterator
from typing import Any

import psutil

from webtext.core.claims import STALE_SECONDS, held
from webtext.core.errors import WebtextError
from webtext.core.storage import Location


@contextlib.contextmanager
def lease(folder: Location) -> Iterator[None]:
    """An object store has no locks. Each run writes a claim of its own, and yields if it then sees a live one."""
    me = {"host": socket.gethostname(), "pid": os.getpid(), "started": psutil.Process().create_time()}
    claim = folder / "claims" / f"{uuid.uuid4().hex}.json"

    def write() -> None:
        claim.write_json(me | {"renewed": time.time()})

    with held(claim, write):
        write()
        for other in (file for file in claim.parent.files(".json") if file != claim):
            if (holder := _holder(other)) and _is_live(holder):
                raise WebtextError(
                    f"Another run is using {folder} (process {holder['pid']} on {holder['host']}). "
                    f"If it has died on another machine, its claim lapses within {STALE_SECONDS} s."
                )
            other.delete()
        yield


def _holder(claim: Location) -> dict[str, Any] | None:
    """Return None for a claim that is gone, or that an interrupted upload left incomplete."""
    for _ in range(2):  # a claim that is renewed between the two requests of a read can seem cut
        with contextlib.suppress(FileNotFoundError, ValueError):
            return dict(claim.read_json())
    return None


def _is_live(holder: dict[str, Any]) -> bool:
    if holder["host"] != socket.gethostname():
        return bool(time.time() - holder["renewed"] < STALE_SECONDS)
    try:
        process = psutil.Process(holder["pid"])
        return bool(abs(process.create_time() - holder["started"]) < 2 and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.Error:
        return False
