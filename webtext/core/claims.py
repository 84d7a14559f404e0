"""A claim is a file that stands in for a lock, which an object store lacks. That of a killed process goes stale."""

import contextlib
import threading
from collections.abc import Callable, Iterator

from webtext.core.storage import Location

STALE_SECONDS = 60
_RENEW_SECONDS = 10


@contextlib.contextmanager
def held(claim: Location, write: Callable[[], None]) -> Iterator[None]:
    """Write a claim again and again, and delete it at the end."""
    released = threading.Event()

    def renew() -> None:
        while not released.wait(_RENEW_SECONDS):
            with contextlib.suppress(OSError):
                write()

    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield
    finally:
        released.set()
        renewer.join()
        with contextlib.suppress(OSError):  # it lapses by itself, and the outcome of the work matters more
            claim.delete()
