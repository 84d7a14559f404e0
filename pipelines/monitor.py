"""Shows the progress of a job, through all attempts at it."""

import contextlib
import time

from webtext.core.display import Bar, Display
from webtext.pipelines.engine.status import Done, News, Timing


class Monitor(contextlib.ExitStack):
    """Shows a bar for the running step, if it has work to do, and the messages and steps that came before."""

    def __init__(self, display: Display, shown: int) -> None:
        super().__init__()
        self._display, self._shown = display, shown
        self._bar: Bar | None = None
        self._has_bar = False

    def show(self, news: News, done: Done) -> None:
        if len(news.log) < self._shown:  # the job has started again, and passes through steps that are in the cache
            return
        for entry in news.log[self._shown :]:
            if isinstance(entry, str):
                self._display.say(entry)
            elif entry.units_run or self._has_bar:
                self._update(entry, 0, entry.total, entry.seconds)
            self.close()
            self._has_bar = False
        self._shown = len(news.log)
        if news.running and done.is_working:
            self._update(news.running, done.reused, done.reused + done.made, time.time() - news.running.started)

    def _update(self, step: Timing, reused: int, done: int, elapsed: float) -> None:
        if not self._has_bar:
            title, self._has_bar = f"{step.stage}: {step.step}", True
            meter = self._display.progress(title, step.total, step.counted_in, reused, step.minor, max(elapsed, 0))
            self._bar = self.enter_context(meter)
        if self._bar:
            self._bar.update(done)
