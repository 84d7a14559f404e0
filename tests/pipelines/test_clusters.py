"""Dask and Beam's own job service give the bytes of a local run. tests/clusters has Prism, Flink and Spark."""

import asyncio
import os
import shutil
import signal
import time
from collections import defaultdict

import distributed
import pytest

import webtext
from tests.support.runs import LOOPBACK, corpus_bytes, dataset, error_line, finish, start_dataset, steps_run, wait_for
from tests.support.servers import dask_scheduler, dask_worker, job_service
from tests.support.texts import page, prose, warc, write_lines, write_texts

pytestmark = pytest.mark.slow

PAUSE = 0.2
SETTINGS = (*LOOPBACK, "--set", f"fetch.host_delay={PAUSE}", "--set", "output.shard_bytes=200kB")


@pytest.fixture
def expected(web, mixed_inputs, tmp_path):
    assert dataset(tmp_path / "local", *mixed_inputs, *SETTINGS) == 0
    web.log.clear()
    return corpus_bytes(tmp_path / "local")


def on_dask(address):
    return "--workers", "2", "--", "--runner=DaskRunner", f"--dask_client_address={address}"


@pytest.fixture
def cluster(tmp_path):
    """The flags of a running cluster."""
    with dask_scheduler(tmp_path) as address, dask_worker(address, tmp_path), dask_worker(address, tmp_path):
        yield on_dask(address)


@pytest.fixture(scope="module")
def local_demo(tmp_path_factory):
    out = tmp_path_factory.mktemp("demo") / "out"
    assert dataset(out) == 0
    return corpus_bytes(out)


def test_jobs_bytes_and_failures_on_a_cluster(cluster, local_demo, jobs, tmp_path, monkeypatch):
    monkeypatch.setattr("dask.optimization.hash", lambda _: 0, raising=False)  # every shortened task name would collide
    assert dataset(tmp_path / "demo", beam=cluster) == 0
    assert corpus_bytes(tmp_path / "demo") == local_demo
    assert len(jobs) <= 4

    jobs.clear()
    (tmp_path / "pages").write_bytes(warc([("http://a.example/x", page(prose(2)))]))
    assert dataset(tmp_path / "out", write_texts(tmp_path / "texts", [prose(1)]), tmp_path / "pages", beam=cluster) == 0
    assert len(jobs) == 1

    (tmp_path / "pages").write_bytes((tmp_path / "pages").read_bytes()[:-9])
    line = error_line(start_dataset(tmp_path / "out", tmp_path / "pages", "--replace", *cluster))
    assert line.startswith(f"webtext: {tmp_path / 'pages'} is damaged")


def test_a_failed_job_is_not_cancelled_through_a_client_that_is_closing(jobs, tmp_path, monkeypatch, capsys):
    """Dask would print a traceback, or wait for ever."""
    cancel, close, statuses = distributed.Client.cancel, distributed.Client._close, []

    def late_cancel(client, futures):
        wait_for(lambda: all(future.done() for future in futures))
        time.sleep(0.5)
        statuses.append(client.status)
        if client.status == "running":
            cancel(client, futures)

    async def slow_close(client, **options):
        await asyncio.sleep(2)
        await close(client, **options)

    monkeypatch.setattr(distributed.Client, "cancel", late_cancel)
    monkeypatch.setattr(distributed.Client, "_close", slow_close)
    (tmp_path / "pages").write_bytes(warc([("http://a.example/x", page(prose(2)))])[:-9])
    with dask_scheduler(tmp_path) as address, dask_worker(address, tmp_path):
        assert dataset(tmp_path / "out", tmp_path / "pages", beam=on_dask(address)) == 1
    assert "is damaged" in capsys.readouterr().err
    assert set(statuses) <= {"running"}  # a job that has ended in time needs no cancelling
    assert [job.client.status for _, job in jobs] == ["closed"]


def test_a_lost_dask_scheduler_is_named(web, tmp_path):
    links = write_lines(tmp_path / "links", [web.url(0, f"/{n}") for n in range(500)])
    with dask_scheduler(tmp_path) as address, dask_worker(address, tmp_path):
        with distributed.Client(address, set_as_default=False) as client:
            scheduler = client.run_on_scheduler(os.getpid)
        run = start_dataset(tmp_path / "out", links, *SETTINGS, *on_dask(address))
        wait_for(web.pages_asked)
        os.kill(scheduler, signal.SIGKILL)
        printed = finish(run, status=1)
    assert printed.splitlines()[-1].startswith("webtext: The Dask scheduler is gone."), printed
    assert "Traceback" not in printed


def test_dask_with_a_worker_killed(web, mixed_inputs, expected, tmp_path):
    with dask_scheduler(tmp_path) as address, dask_worker(address, tmp_path), dask_worker(address, tmp_path) as victim:
        run = start_dataset(tmp_path / "killed", *mixed_inputs, *SETTINGS, *on_dask(address))
        wait_for(lambda: len(web.pages_asked()) > 150)
        victim.kill()
        assert "fetch: download: " in finish(run)
        assert corpus_bytes(tmp_path / "killed") == expected
        assert len(web.pages_asked()) > len(set(web.pages_asked())), "the killed worker had no download to repeat"
        assert web.shortest_gap() >= PAUSE


# Small units that each take a moment, as those of a large corpus would.
SLOW_SMALL_UNITS = """
import os, time
import webtext.pipelines.driver  # or one worker could do a whole step while the other imports Beam
from webtext.pipelines.engine import exchange
from webtext.pipelines.engine.step import StepRunner
from webtext.pipelines.stages import sources
exchange.ROWS_PER_UNIT, sources._TEXTS_PER_PIECE = 150, 70
run_unit = StepRunner._run_unit
def logged(self, *arguments):
    with open({log!r}, "a") as file:
        print(self._stage + ": " + self._step.name, os.getpid(), sep="\\t", file=file)
    time.sleep(0.2)
    return run_unit(self, *arguments)
StepRunner._run_unit = logged
"""


def test_every_wide_step_uses_both_dask_workers(web, mixed_inputs, tmp_path, monkeypatch):
    monkeypatch.setattr("webtext.pipelines.driver.SMALL_BYTES", 0)
    setup = f"exec({SLOW_SMALL_UNITS.format(log=str(tmp_path / 'units'))!r})"
    with dask_scheduler(tmp_path) as at, dask_worker(at, tmp_path, setup), dask_worker(at, tmp_path, setup):
        with distributed.Client(at, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        assert dataset(tmp_path / "out", *mixed_inputs, *SETTINGS, beam=on_dask(at)) == 0
    workers = defaultdict(set)
    for line in (tmp_path / "units").read_text().splitlines():
        workers[line.partition("\t")[0]].add(line.partition("\t")[2])
    wide = [step for step, units in steps_run(tmp_path / "out").items() if units > 1]
    assert {"sources: read", "fetch: download", "clean: filter", "dedup: sign", "split: shards"} <= set(wide)
    assert [step for step in wide if len(workers[step]) < 2] == []
    assert web.shortest_gap() >= PAUSE


def test_every_filter_on_dask(mixed_inputs, every_filter, tmp_path):
    arguments = *mixed_inputs[1:], *every_filter
    assert (
        dataset(tmp_path / "local", *arguments) == dataset(tmp_path / "two", *arguments, beam=("--workers", "2")) == 0
    )
    listed = write_lines(tmp_path / "listed", ["site.example"])

    def revise(name, *flags):
        corpora, out = (tmp_path / name, tmp_path / "first"), tmp_path / f"{name}-cut"
        mixture = "--where=size % 3 > 0", "--tokens=300k", "--order-by=size DESC", "--copies=copies * 0.75"
        assert webtext.main([*map(str, ("select", *corpora, *mixture, "--out", out, *flags))]) == 0
        assert webtext.main([*map(str, ("remove", out, "--list", listed, *flags))]) == 0
        return corpus_bytes(out)

    shutil.copytree(tmp_path / "local", tmp_path / "first")
    with dask_scheduler(tmp_path) as address, dask_worker(address, tmp_path), dask_worker(address, tmp_path):
        run = start_dataset(tmp_path / "dask", *arguments, *on_dask(address))
        wait_for((tmp_path / "dask/work/results").exists)
        (tmp_path / "mine.py").unlink()  # the workers of a real cluster would not have it either
        finish(run)
        assert revise("dask", *on_dask(address)) == revise("local", "--workers", "1") == revise("two", "--workers", "2")
    assert corpus_bytes(tmp_path / "dask") == corpus_bytes(tmp_path / "local") == corpus_bytes(tmp_path / "two")


def test_dask_workers_stop_downloading_when_their_driver_is_interrupted(web, tmp_path):
    links = write_lines(tmp_path / "links", [web.url(0, f"/{n}") for n in range(500)])
    with dask_scheduler(tmp_path) as address, dask_worker(address, tmp_path):
        run = start_dataset(tmp_path / "out", links, *SETTINGS, *on_dask(address))
        wait_for(web.pages_asked)
        run.send_signal(signal.SIGINT)
        assert "Interrupted" in finish(run, status=1)
        wait_for(lambda: time.monotonic() - web.log[-1].at > 2, seconds=15)


@pytest.mark.parametrize(
    ("setup", "message"),
    [
        ("sys.modules['webtext'] = None", "webtext is not installed on tcp://"),
        ("from webtext.core.storage import Location; Location.stat = lambda _: None", "A worker cannot see"),
        ("from webtext.pipelines.engine import versions; versions._installed = str", "other versions of webtext"),
    ],
    ids=["package", "folder", "version"],
)
def test_unfit_dask_workers_are_refused(tmp_path, setup, message):
    texts = write_texts(tmp_path / "texts", [prose(1)])
    with dask_scheduler(tmp_path) as address, dask_worker(address, tmp_path, setup):
        assert message in error_line(start_dataset(tmp_path / "out", texts, *on_dask(address)))


def test_a_job_outlives_its_driver_and_the_rerun_uses_its_work(tmp_path):
    texts, out = write_texts(tmp_path / "texts", map(prose, range(50))), tmp_path / "out"
    with job_service(tmp_path) as endpoint:  # with this environment, the service is its own worker
        flags = (
            "--runner=PortableRunner",
            f"--job_endpoint={endpoint}",
            "--environment_type=beam:env:embedded_python:v1",
        )
        driver = start_dataset(out, texts, "--workers", "2", "--", *flags)
        wait_for((out / "work" / "results").exists)
        driver.kill()
        driver.communicate()
        assert not (out / "work" / "results" / "ledger.write").exists()
        wait_for(lambda: list(out.glob("work/runs/*/job-*/state")))
    assert dataset(out, texts) == 0
    assert steps_run(out) == {}
    assert webtext.main(["verify", str(out)]) == 0
