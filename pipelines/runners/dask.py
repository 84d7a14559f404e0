"""Beam's Dask runner, with the flags and checks that it needs."""

import argparse
import contextlib
import functools
import logging
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import distributed
from apache_beam.runners.dask import dask_runner, overrides
from apache_beam.runners.dask.dask_runner import DaskRunner, DaskRunnerResult
from apache_beam.runners.dask.transform_evaluator import DaskBagOp, GroupByKey
from dask import optimization

from webtext.core.errors import WebtextError, require
from webtext.pipelines.runners.cluster import Cluster
from webtext.pipelines.runners.log import RunnerLog, WritingHandler
from webtext.pipelines.runners.patches import replaced
from webtext.pipelines.runners.runner import Build

_PATIENCE_SECONDS = 60  # for a cluster without workers
_BUNDLES_PER_THREAD = 4
_LOGGERS = ("distributed", "distributed.client", "tornado.application")  # Dask makes each print by itself


@dataclass
class _Spread(DaskBagOp):
    """Beam's own Reshuffle does nothing on Dask, so all of a step would run on the worker that planned it."""

    partitions: int = 1

    def apply(self, input_bag: Any, side_inputs: Any = None) -> Any:
        return input_bag.repartition(npartitions=self.partitions)


class _Gather(GroupByKey):
    """Our graphs group by one key. Dask's general shuffle would take a task for each pair of partitions."""

    def apply(self, input_bag: Any, side_inputs: Any = None) -> Any:
        return super().apply(input_bag.repartition(npartitions=1))


class DaskCluster(Cluster):
    """Only the driver's thread cancels a job or closes a client. If the two overlap, Dask can wait for ever."""

    _job: DaskRunnerResult | None

    def __init__(self, flags: Sequence[str], options: argparse.Namespace, workers: int | None) -> None:
        has_scheduler = bool(options.address or options.scheduler_file)
        require(has_scheduler, "DaskRunner needs --dask_client_address=tcp://HOST:PORT or --dask_scheduler_file.")
        timeout = options.timeout or 15
        try:
            self._client = distributed.Client(
                options.address, timeout=timeout, scheduler_file=options.scheduler_file, set_as_default=False
            )
        except OSError as error:
            raise WebtextError(f"Cannot reach the Dask scheduler: {error}") from error
        try:
            self._client.wait_for_workers(1, _PATIENCE_SECONDS)
            self._check_package()
        except BaseException as error:
            self._client.close()
            if isinstance(error, TimeoutError):
                raise _no_workers() from error
            raise
        threads = sum(self._client.nthreads().values())
        runner = f"{DaskRunner.__module__}.{DaskRunner.__name__}"
        quiet = [] if options.npartitions or options.partition_size else ["--dask_partition_size=1"]  # or Beam warns
        super().__init__([*flags, *quiet], runner, workers or threads, _BUNDLES_PER_THREAD * threads)
        self._staffed_at = time.monotonic()
        self._diversions = contextlib.ExitStack()

    def open(self, log: RunnerLog) -> None:
        super().open(log)
        for logger in map(logging.getLogger, _LOGGERS):
            self._diversions.enter_context(replaced(logger, "handlers", [WritingHandler(log.write)]))
            self._diversions.enter_context(replaced(logger, "propagate", False))

    def submit(self, build: Build) -> Callable[[], None]:
        self._close_job_client()
        spread = functools.partial(_Spread, partitions=self.bundles + 1)  # one more for the state
        translations = dask_runner.TRANSLATIONS | {overrides._Reshuffle: spread, overrides._GroupByKeyOnly: _Gather}
        # Dask cuts a long task name down to four digits of a hash. In a graph of our length, two then pass as one.
        whole_names = functools.partial(optimization.default_fused_keys_renamer, max_fused_key_length=None)
        with (
            replaced(dask_runner, "TRANSLATIONS", translations),
            # It would refuse a notebook, though only Beam's interactive tools need more there.
            replaced(dask_runner, "is_in_notebook", lambda: False),
            replaced(optimization, "default_fused_keys_renamer", whole_names),
        ):
            wait_for_job = super().submit(build)
        futures = self._job.futures  # type: ignore[union-attr]

        def wait() -> None:
            wait_for_job()
            for future in futures:
                if future.cancelled():  # as when the scheduler is lost. Beam takes that for success.
                    future.result()

        return wait

    def check_workers(self) -> None:
        if self._client.status == "closed":
            raise _no_scheduler()
        if self._has_workers():
            self._staffed_at = time.monotonic()
        elif time.monotonic() - self._staffed_at > _PATIENCE_SECONDS:
            raise _no_workers()

    def abort(self, waiting: threading.Thread) -> None:
        super().abort(waiting)
        waiting.join(5)  # it needs the job's client until it has seen the job end

    def close(self) -> None:
        with self._diversions, contextlib.closing(self._client):
            self._close_job_client()

    def _close_job_client(self) -> None:
        """Beam opens one for each job, and never closes it."""
        if self._job:
            self._job.client.close()

    def _has_workers(self) -> bool:
        with contextlib.suppress(OSError):  # the client has yet to notice that its scheduler is lost
            return self._client.status == "running" and bool(self._client.nthreads())
        return False

    def _refusal(self, error: Exception, logged: int) -> WebtextError:
        return super()._refusal(error, logged) if self._client.status == "running" else _no_scheduler()

    def _check_package(self) -> None:
        def has_package() -> bool:  # a local function is sent by value, so it runs where we are not installed
            import importlib.util

            return all(importlib.util.find_spec(name) for name in ("apache_beam", "webtext"))

        answers = {"the scheduler": self._client.run_on_scheduler(has_package), **self._client.run(has_package)}
        if lacking := [name for name, has in answers.items() if not has]:
            raise WebtextError(
                f"webtext is not installed on {', '.join(lacking)}. Dask does not ship it: install it there."
            )


def _no_scheduler() -> WebtextError:
    return WebtextError("The Dask scheduler is gone. Start it, then run the same command to carry on.")


def _no_workers() -> WebtextError:
    return WebtextError(f"The Dask cluster has had no worker for {_PATIENCE_SECONDS} s. Start one with `dask worker`.")
