"""Limits the connections to a server, for all the processes and machines that share a folder."""

import contextlib
import random
import time
import uuid
from collections.abc import Iterator

from webtext.core.claims import STALE_SECONDS, held
from webtext.core.storage import Location

_CLAIM = ".claim"


@contextlib.contextmanager
def slot(folder: Location, most: int) -> Iterator[None]:
    """Wait for one of `most` slots, and hold it."""
    claim = _claim(folder, most)
    with held(claim, lambda: claim.write_bytes(b"", durable=False)):
        yield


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


def _other_claims(claim: Location) -> int:
    oldest = (time.time() - STALE_SECONDS) * 1e9
    live = (entry.location for entry in claim.parent.entries() if entry.modified_ns > oldest)
    return sum(file.name.endswith(_CLAIM) and file != claim for file in live)
