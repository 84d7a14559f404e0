"""Limits the connections to a server, for all the processes and machines that share a folder."""

import contextlib
import random
import threading
import time
import uuid
from collections.abc import Iterator

from webtext.core.storage import Location

_RENEW_SECONDS = 10
_STALE_SECONDS = 60  # then the claim of a worker that was killed no longer counts
_CLAIM = ".claim"


@contextlib.contextmanager
def slot(folder: Location, most: int) -> Iterator[None]:
    """Wait for one of `most` slots, and hold it."""
    claim, released = _claim(folder, most), threading.Event()

    def renew() -> None:
        while not released.wait(_RENEW_SECONDS):
            with contextlib.suppress(OSError):
                claim.write_bytes(b"", durable=False)

    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield
    finally:
        released.set()
        renewer.join()
        claim.delete()


def _claim(folder: Location, most: int) -> Location:
    """An object store has no locks. Each writes a claim and then counts them, so the last to come sees all others."""
    claim = folder / f"{uuid.uuid4().hex}{_CLAIM}"
    while True:
        if _other_claims(claim) < most:
            claim.write_bytes(b"", durable=False)
            if _other_claims(claim) < most:
                return claim
            claim.delete()
        time.sleep(random.uniform(0, 0.2 if folder.is_local else 2.0))


def _other_claims(own: Location) -> int:
    oldest = (time.time() - _STALE_SECONDS) * 1e9
    live = (entry.location for entry in own.parent.entries() if entry.modified_ns > oldest)
    return sum(file.name.endswith(_CLAIM) and file != own for file in live)
