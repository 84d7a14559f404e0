"""SIGTERM and Ctrl-C ask a run to save and exit, and a server to finish its requests."""

import os
import signal
import threading
from collections.abc import Callable
from typing import Any

SAVING = "Saving after this step."


class StopRequest:
    """While it is entered, a signal only sets `requested`. Ctrl-C takes effect on leaving, or when it is repeated."""

    def __init__(self, on_request: Callable[[], None] | None = None, notice: str = SAVING) -> None:
        self.requested = self._interrupted = False
        self._on_request, self._notice = on_request, notice
        self._earlier: dict[int, Any] = {}

    def __enter__(self) -> "StopRequest":
        if threading.current_thread() is threading.main_thread():  # no other thread may set handlers
            self._earlier[signal.SIGTERM] = signal.signal(signal.SIGTERM, self._handle)
            if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
                self._earlier[signal.SIGINT] = signal.signal(signal.SIGINT, self._handle)
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        for number, handler in self._earlier.items():
            signal.signal(number, handler)
        if self._interrupted and failure is None:
            raise KeyboardInterrupt

    def _handle(self, number: int, _: object) -> None:
        if number == signal.SIGINT:
            if self._interrupted:
                raise KeyboardInterrupt
            self._interrupted = True
            # The signal may have come in the middle of a print, which cannot be entered twice.
            os.write(2, f"\n{self._notice} Press Ctrl-C again to stop at once.\n".encode())
        self.requested = True
        if self._on_request:
            self._on_request()
