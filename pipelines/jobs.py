"""The driver's side of a Beam job: submit it, show its progress, and return the state that it ends with."""

import contextlib
import dataclasses
import functools
import logging
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence

import apache_beam as beam
import msgspec
from apache_beam.options.pipeline_options import PipelineOptions

from webtext.core.display import Bar, Display
from webtext.core.errors import WebtextError
from webtext.pipelines.engine.failures import MARK, Failure, enclosed_failure, posted_failure, reporting
from webtext.pipelines.engine.stage import Stage
from webtext.pipelines.engine.state import REMOVING, State
from webtext.pipelines.engine.status import JobStatus, News, Timing
from webtext.pipelines.runners.patches import replaced, without_printed_failures
from webtext.pipelines.runners.runner import Runner

_LAST_STATE = "state"


class DamagedCache(WebtextError):
    """A job read a cached file that does not match its hash."""


def run_job(runner: Runner, stages: Sequence[Stage], state: State, display: Display) -> State:
    job = JobStatus(state.space.folder / f"job-{uuid.uuid4().hex}")

    def build(pipeline: beam.Pipeline) -> None:
        with (
            # Under IPython, Beam would load its interactive tools for each transform, and they fail with pandas 3.
            replaced(beam.pipeline, "alter_label_if_ipython", lambda *_: None),
            # It would also parse the flags anew, twice for each transform.
            replaced(PipelineOptions, "view_as", functools.cache(PipelineOptions.view_as)),
        ):
            states = pipeline | "Start" >> beam.Create([dataclasses.replace(state, job=job, halted_by=None)])
            for stage in stages:
                stage.merges_files = not state.is_small
                states |= stage
            states | "End" >> beam.Map(_post_state)

    job.open()
    try:
        with (
            _Monitor(job, display, len(state.log)) as monitor,
            _without_failure_logs() as mute,
            without_printed_failures(),
        ):
            failure = _watch(runner, runner.submit(build), job, monitor, mute)
            if failure is None:
                state = msgspec.msgpack.decode((job.folder / _LAST_STATE).read_bytes(), type=State)
                monitor.show(News(state.log, None))
                return state
            if failure.traceback:
                work = state.space.work.parent if state.space.work.name == REMOVING else state.space.work
                (log := work / "failure.txt").write_bytes(failure.traceback.encode(errors="replace"))
                raise WebtextError(f"{failure.message} The traceback is in {log}.")
            raise DamagedCache(failure.message) if failure.is_damage else failure.as_error()
    finally:
        with contextlib.suppress(OSError):
            job.close()


def _post_state(state: State) -> None:
    with reporting(state.job):
        (state.job.folder / _LAST_STATE).write_bytes(msgspec.msgpack.encode(state), durable=False)


def _watch(
    runner: Runner, wait: Callable[[], None], job: JobStatus, monitor: "_Monitor", mute: Callable[[], None]
) -> Failure | None:
    """The wait has a thread to itself: Beam reports nothing until a job ends, and cannot be interrupted."""
    errors: list[BaseException] = []

    def wait_and_catch() -> None:
        try:
            wait()
        except BaseException as error:
            errors.append(error)

    thread = threading.Thread(target=wait_and_catch, daemon=True)
    thread.start()
    try:
        while True:
            thread.join(0.25 if job.folder.is_local else 2.0)
            has_ended = not thread.is_alive()
            if has_ended and not errors:
                return None
            runner.check_workers()
            if news := job.news():
                monitor.show(news)
            if failure := posted_failure(job):
                return failure
            if has_ended:
                return enclosed_failure(errors[0]) or Failure(f"Beam could not run the job: {errors[0]!r:.2000}")
    finally:
        if thread.is_alive() or errors:
            mute()
            runner.abort(thread)


class _Monitor(contextlib.ExitStack):
    """Shows a bar for the running step, if it has work to do, and the messages and steps that came before."""

    def __init__(self, job: JobStatus, display: Display, shown: int) -> None:
        super().__init__()
        self._job, self._display, self._shown = job, display, shown
        self._bar: Bar | None = None
        self._barred: Timing | None = None  # the step that has the bar

    def show(self, news: News) -> None:
        for entry in news.log[self._shown :]:
            if isinstance(entry, str):
                self._display.say(entry)
            elif entry.units_run:
                self._update(entry, 0, entry.total, entry.seconds)
            self.close()
            self._barred = None
        self._shown = len(news.log)
        if news.running and (done := self._job.done(self._shown)).is_working:
            self._update(news.running, done.reused, done.reused + done.made, time.time() - news.running.started)

    def _update(self, step: Timing, reused: int, done: int, elapsed: float) -> None:
        if self._barred is None:
            title, self._barred = f"{step.stage}: {step.step}", step
            meter = self._display.progress(title, step.total, step.counted_in, reused, step.minor, max(elapsed, 0))
            self._bar = self.enter_context(meter)
        if self._bar:
            self._bar.update(done)


@contextlib.contextmanager
def _without_failure_logs() -> Iterator[Callable[[], None]]:
    """Beam logs a failure with its traceback, several times. Give a function that drops all its later records too."""
    muted = threading.Event()

    def is_wanted(record: logging.LogRecord) -> bool:
        return not muted.is_set() and MARK not in f"{record.getMessage()} {record.exc_info and record.exc_info[1]}"

    before = list(logging.root.handlers)
    logging.basicConfig()  # as Beam would
    handlers = list(logging.root.handlers)
    for handler in handlers:
        handler.addFilter(is_wanted)
    try:
        yield muted.set
    finally:
        for handler in handlers:
            handler.removeFilter(is_wanted)
            if handler not in before:
                logging.root.removeHandler(handler)
