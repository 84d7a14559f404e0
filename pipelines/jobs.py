"""The driver's side of a Beam job: submit it, again if a worker is lost, and return the state that it ends with."""

import contextlib
import dataclasses
import functools
import threading
import time
import uuid
from collections.abc import Callable, Sequence

import apache_beam as beam
import msgspec
from apache_beam.options.pipeline_options import PipelineOptions

from webtext.core.display import Display
from webtext.core.errors import WebtextError
from webtext.pipelines.engine.failures import Failure, enclosed_failure, posted_failure, reporting
from webtext.pipelines.engine.graph import RunStage
from webtext.pipelines.engine.processes import ProcessPool, WorkerLost
from webtext.pipelines.engine.stage import Stage
from webtext.pipelines.engine.state import REMOVING, State
from webtext.pipelines.engine.status import Done, JobStatus, News
from webtext.pipelines.monitor import Monitor
from webtext.pipelines.runners.patches import replaced
from webtext.pipelines.runners.runner import Runner

_LAST_STATE = "state"
_MOST_ATTEMPTS = 10
_ALIKE = 3  # so many failures in a row, with the same unit under way or with no work done, are no accident
_QUIET_SECONDS = 10.0  # without news, before the runner is asked what it waits for
_START_SECONDS = 45.0


class DamagedCache(WebtextError):
    """A job read a cached file that does not match its hash."""


def run_job(runner: Runner, stages: Sequence[Stage], state: State, display: Display) -> State:
    failed: list[_Attempt] = []
    with Monitor(display, len(state.log)) as monitor:
        while True:
            attempt = _Attempt(runner, state, monitor, display.say)
            try:
                return attempt.run(stages)
            except WorkerLost as cause:
                failed.append(attempt)
                if verdict := _why_to_give_up(failed):
                    raise WebtextError(f"{cause}. {verdict}{runner.log.pointer()}") from None
                display.say(f"Warning: {cause}. The job is submitted again, and keeps what it has finished.")


def _why_to_give_up(failed: list["_Attempt"]) -> str:
    if len(latest := failed[-_ALIKE:]) == _ALIKE:
        if units := sorted(frozenset.intersection(*(attempt.done.under_way for attempt in latest))):
            named = "; ".join(units[:3]) + (f"; and {len(units) - 3} more" if len(units) > 3 else "")
            return f"That happened {_ALIKE} times in a row, each time during {named}."
        if not any(attempt.has_worked for attempt in latest):
            return f"The job failed {_ALIKE} times in a row before it had done any work."
    if len(failed) == _MOST_ATTEMPTS:
        return f"The job has failed {_MOST_ATTEMPTS} times. Run the same command to carry on."
    return ""


class _Attempt:
    """Each has a folder of its own. When that is closed, the workers that outlived the attempt stop."""

    def __init__(self, runner: Runner, state: State, monitor: Monitor, say: Callable[[str], None]) -> None:
        self._job = JobStatus(state.space.folder / f"job-{uuid.uuid4().hex}")
        self._runner, self._monitor, self._say = runner, monitor, say
        self._state = dataclasses.replace(state, job=self._job, halted_by=None)
        self._news: News | None = None
        self._submitted_at = self._heard_at = 0.0
        self._waiting_for = ""
        self.done = Done()  # of the running step
        self.has_worked = False

    def run(self, stages: Sequence[Stage]) -> State:
        self._job.open()
        try:
            logged = self._runner.log.size()
            if failure := self._watch(self._runner.submit(functools.partial(_build, stages, self._state)), logged):
                raise self._error(failure)
            state = msgspec.msgpack.decode((self._job.folder / _LAST_STATE).read_bytes(), type=State)
            self._monitor.show(News(state.log, None), Done())
            return state
        finally:
            with contextlib.suppress(OSError):
                self._job.close()

    def _watch(self, wait: Callable[[], None], logged: int) -> Failure | None:
        """The wait has a thread to itself: Beam reports nothing until a job ends, and cannot be interrupted."""
        errors: list[BaseException] = []
        ended = threading.Event()  # after a Ctrl-C during its `join`, a thread would pass for ended

        def wait_and_catch() -> None:
            try:
                wait()
            except BaseException as error:
                errors.append(error)
            ended.set()

        self._submitted_at = self._heard_at = time.monotonic()
        thread = threading.Thread(target=wait_and_catch, daemon=True)
        thread.start()
        try:
            while True:
                has_ended = ended.wait(0.25 if self._job.folder.is_local else 2.0)
                if has_ended and not errors:
                    return None
                self._read_news()
                if failure := posted_failure(self._job) or (has_ended and enclosed_failure(errors[0])):
                    return failure
                self._runner.check_workers()
                if has_ended:
                    raise WorkerLost(f"Beam could not run the job: {self._runner.log.explain(errors[0], logged)}")
                self._tell_of_waiting()
        finally:
            if errors or not ended.is_set():
                self._runner.abort(thread)

    def _read_news(self) -> None:
        if news := self._job.news():
            done = self._job.done(news.running) if news.running else Done()
            if (news, done) != (self._news, self.done):
                self._news, self.done, self._heard_at = news, done, time.monotonic()
            self.has_worked |= done.made > 0
            self._monitor.show(news, done)

    def _tell_of_waiting(self) -> None:
        if time.monotonic() - self._heard_at > _QUIET_SECONDS:
            is_late = self._news is None and time.monotonic() - self._submitted_at > _START_SECONDS
            cause = self._runner.waiting_for(is_late)
            if cause and cause != self._waiting_for:
                self._say(f"Waiting for {cause}.{self._runner.log.pointer()}")
            self._heard_at, self._waiting_for = time.monotonic(), cause

    def _error(self, failure: Failure) -> WebtextError:
        if failure.traceback:
            work = self._state.space.work
            log = (work.parent if work.name == REMOVING else work) / "failure.txt"
            log.write_bytes(failure.traceback.encode(errors="replace"))
            return WebtextError(f"{failure.message} The traceback is in {log}.")
        return DamagedCache(failure.message) if failure.is_damage else failure.as_error()


def _build(stages: Sequence[Stage], state: State, pipeline: beam.Pipeline, pool: ProcessPool | None) -> None:
    with (
        # Under IPython, Beam would load its interactive tools for each transform, and they fail with pandas 3.
        replaced(beam.pipeline, "alter_label_if_ipython", lambda *_: None),
        # It would also parse the flags anew, twice for each transform.
        replaced(PipelineOptions, "view_as", functools.cache(PipelineOptions.view_as)),
    ):
        states = pipeline | "Start" >> beam.Create([state]) | "Begin" >> beam.Map(_post_start)
        for stage in stages:
            states |= RunStage(stage, state.is_small, pool)
        states | "End" >> beam.Map(_post_state)


def _post_start(state: State) -> State:
    state.job.post_news(News(state.log, None))
    return state


def _post_state(state: State) -> None:
    with reporting(state.job):
        (state.job.folder / _LAST_STATE).write_bytes(msgspec.msgpack.encode(state), durable=False)
