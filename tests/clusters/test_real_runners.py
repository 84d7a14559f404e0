"""Prism, Flink and Spark give a local run's bytes, also when they lose a machine."""

import contextlib
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from tests.clusters.servers import POOL, ROOT, WITH_SMALL_UNITS, Flink, Prism, Spark, built
from tests.support.beam import as_flags, assert_same_corpus, assert_same_documents, build_with_transforms
from tests.support.runs import (
    BYTES,
    LOOPBACK,
    PROGRESS,
    corpus_bytes,
    dataset,
    error_line,
    finish,
    is_gone,
    program,
    start_dataset,
    wait_for,
)
from tests.support.servers import running
from tests.support.stores import proxied_bucket
from tests.support.texts import page, prose, warc, write_lines, write_texts
from tests.support.web import response
from webtext.core.storage import Location
from webtext.pipelines.driver import SMALL_BYTES

pytestmark = pytest.mark.cluster

PAUSE = 0.3
# It notes who saw each text. While the file `hold` exists, each process stops at its hundredth.
WATCHING = """
import os, pathlib, time
def judge(document):
    folder = pathlib.Path({folder!r})
    with open(folder / f"seen-{{os.getpid()}}", "a") as file:
        print(document.id, file=file)
    while (folder / "hold").exists() and len(pathlib.Path(file.name).read_text().split()) == 100:
        (folder / f"held-{{os.getpid()}}").touch()
        time.sleep(0.1)
"""
# The driver stops before and after it counts the slots for its first job.
STOPPING = """
import os, signal, sys, webtext
from webtext.pipelines import jobs
from webtext.pipelines.runners import cluster, portable

def stop_at_first_submit(runner):
    def stop_first(*arguments, submit=runner.submit):
        runner.submit = submit
        os.kill(os.getpid(), signal.SIGSTOP)
        return submit(*arguments)
    runner.submit = stop_first

stop_at_first_submit(portable.Flink)
stop_at_first_submit(cluster.Cluster)
jobs._START_SECONDS = 0
sys.exit(webtext.main())
"""


@pytest.fixture(scope="module")
def cluster(request, tmp_path_factory):
    with request.param(tmp_path_factory.mktemp("cluster")) as started:
        yield started


def on(*kinds):
    return pytest.mark.parametrize("cluster", kinds, indirect=True, ids=lambda kind: kind.__name__, scope="module")


@pytest.fixture
def arguments(web, tmp_path):
    """Links, pages and texts, with duplicates across them."""
    links = write_lines(tmp_path / "links", [web.add(n % 8, f"/{n}", response(page(prose(n)))) for n in range(240)])
    (tmp_path / "pages").write_bytes(warc([(f"http://a.example/{n}", page(prose(n))) for n in range(235, 250)]))
    texts = write_texts(tmp_path / "texts", map(prose, range(245, 365)))
    (tmp_path / "watching.py").write_text(WATCHING.format(folder=str(tmp_path)))
    settings = "--set", f"filter.custom={tmp_path}/watching.py:judge", "--set", f"fetch.host_delay={PAUSE}"
    return links, tmp_path / "pages", texts, *LOOPBACK, *settings


@pytest.fixture
def expected(arguments, web, tmp_path):
    assert dataset(tmp_path / "local", *arguments, "--set", "fetch.host_delay=0", "--until", "fetch") == 0
    assert dataset(tmp_path / "local", *arguments) == 0
    web.log.clear()
    for file in tmp_path.glob("seen-*"):
        file.unlink()
    (tmp_path / "hold").touch()
    yield corpus_bytes(tmp_path / "local")
    (tmp_path / "hold").unlink(missing_ok=True)  # or a failed test's run would keep the slots from the next tests


def start(*command, **variables):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(list(map(str, command)), env=os.environ | variables | {"PATH": path}, text=True, **pipes)


def wait_for_two_filters(run, folder):
    """Both can be held only if two processes filter at once."""
    wait_for(lambda: len(list(folder.glob("held-*"))) == 2 or run.poll() is not None, seconds=400)
    assert run.poll() is None, run.communicate()[1]


def assert_is_plain(error):
    ours = re.compile(rf"{PROGRESS.pattern}|[\d,]+ links will|Warning: .* submitted again|Waiting for |The corpus ")
    assert [line for line in error.splitlines() if not ours.match(line)] == []


@on(Prism)
def test_two_processes_give_a_local_run_s_bytes(cluster, arguments, expected, tmp_path):
    command = "python", "-c", WITH_SMALL_UNITS, "dataset", "--out", tmp_path / "out", *BYTES
    run = start(*command, *arguments, "--workers", 2, "--", *cluster.flags, "--job_server_timeout=5")
    wait_for_two_filters(run, tmp_path)
    time.sleep(5)  # so that the job outlasts the time-out, which is only for the server's answer
    (tmp_path / "hold").unlink()
    assert_is_plain(error := finish(run))
    assert "Warning" not in error
    assert corpus_bytes(tmp_path / "out") == expected


@on(Flink, Spark)
def test_a_worker_is_killed_during_downloading_and_during_filtering(cluster, arguments, expected, web, tmp_path):
    example = ROOT / "examples" / f"on_{cluster.name}.sh", cluster.master, "--out", tmp_path / "out", *BYTES
    run = start(*example, *arguments, BEAM_FLAGS=" ".join(cluster.own_flags))
    wait_for(lambda: len(web.pages_asked()) > 40 or run.poll() is not None, seconds=400)
    cluster.replace_worker()  # its Python workers live on, and must not download beside their successors

    wait_for_two_filters(run, tmp_path)
    cluster.stop_pool()
    cluster.replace_worker()
    (tmp_path / "hold").unlink()
    cluster.replace_pool()

    error = finish(run)
    assert_is_plain(error)
    assert corpus_bytes(tmp_path / "out") == expected
    assert web.shortest_gap() >= PAUSE
    seen = [line for file in tmp_path.glob("seen-*") for line in file.read_text().split()]
    assert 0 < len(seen) - len(set(seen)) < 80, "of 200 texts before the kill, only two units' are filtered again"
    assert error.count("links will be requested") == error.count("clean: filter: 375/375") == 1


@on(Flink)
def test_a_run_says_that_it_waits_for_slots_and_ctrl_c_frees_them(cluster, tmp_path):
    texts = write_texts(tmp_path / "texts", [prose(1)])
    with start_dataset(tmp_path / "out", texts, "--workers", 4, "--", *cluster.flags) as run:
        try:
            line = next(line for line in run.stderr if " is read as " not in line)
            wait_for(cluster.running_jobs, seconds=200)
        finally:
            run.send_signal(signal.SIGINT)
    assert line.startswith("Waiting for 4 slots, and Flink has 2.")
    wait_for(lambda: not cluster.running_jobs(), seconds=60)


@on(Flink)
@pytest.mark.parametrize("is_counted_at_start", [False, True])
def test_a_run_does_not_wait_for_slots_that_flink_counted_but_has_lost(cluster, is_counted_at_start, tmp_path):
    """Flink counts a dead task manager for some seconds, even beside its replacement."""
    texts = write_texts(tmp_path / "texts", map(prose, range(3)))
    failed_before = cluster.failed_jobs()
    with contextlib.ExitStack() as machines:
        if is_counted_at_start:
            machines.enter_context(cluster.second_worker())
        run = start("python", "-c", STOPPING, "dataset", texts, "--out", tmp_path / "out", *BYTES, "--", *cluster.flags)
        assert os.WIFSTOPPED(os.waitpid(run.pid, os.WUNTRACED)[1])
        if not is_counted_at_start:
            machines.enter_context(cluster.second_worker())
        run.send_signal(signal.SIGCONT)
        assert os.WIFSTOPPED(os.waitpid(run.pid, os.WUNTRACED)[1])
    run.send_signal(signal.SIGCONT)

    causes = re.findall(r"Warning: (.*)\. The job is submitted again", finish(run))
    assert causes == (["The job needs 4 slots, and Flink now has 2"] if is_counted_at_start else [])
    assert cluster.failed_jobs() == failed_before, "a job held its slots until Flink gave it up"
    assert dataset(tmp_path / "local", texts) == 0
    assert corpus_bytes(tmp_path / "out") == corpus_bytes(tmp_path / "local")


@on(Prism)
def test_a_run_says_that_it_waits_for_a_pool_whose_workers_die(cluster, tmp_path):
    (tmp_path / "python").symlink_to(program("false"))
    pool = [sys.executable, "-m", "apache_beam.runners.worker.worker_pool_main", "--service_port=50001"]
    impatient = "import sys, webtext.pipelines.jobs as jobs, webtext; jobs._START_SECONDS = 0; sys.exit(webtext.main())"
    arguments = "dataset", write_texts(tmp_path / "texts", [prose(1)]), "--out", tmp_path / "out", *BYTES
    flags = *cluster.flags, "--environment_type=EXTERNAL", "--environment_config=localhost:50001"
    with (
        running(pool, tmp_path / "pool.log", 50001, env=os.environ | {"PATH": str(tmp_path)}),
        start("python", "-c", impatient, *arguments, "--", *flags) as run,
    ):
        try:
            line = next(line for line in run.stderr if line.startswith("Waiting"))
            [server] = [child for child in psutil.Process(run.pid).children() if "prism" in child.name()]
        finally:
            run.kill()
    assert "check that `webtext workers` runs at localhost:50001" in line
    wait_for(lambda: is_gone(server), seconds=30)


@on(Prism)
def test_a_job_server_that_dies_is_started_again_and_its_last_words_are_the_cause(cluster, tmp_path):
    """Prism ends when it cannot reach a pool."""
    texts = write_texts(tmp_path / "texts", [prose(1)])
    flags = *cluster.flags, "--environment_type=EXTERNAL", "--environment_config=localhost:50002"
    _, *warnings, last = finish(start_dataset(tmp_path / "out", texts, "--", *flags), status=1).splitlines()
    assert len(warnings) == 2
    assert "50002" in last
    assert (tmp_path / "out" / "work" / "runner.log").read_text().count("Serving JobManagement") == 3


@on(Prism)
def test_a_job_server_that_dies_while_the_job_is_submitted_is_started_again(cluster, tmp_path):
    killing = """if True:
        import sys, psutil, webtext
        from apache_beam.runners.portability.portable_runner import JobServiceHandle

        def kill_the_server_first(*arguments, run=JobServiceHandle.run):
            JobServiceHandle.run = run
            [server] = [child for child in psutil.Process().children() if "prism" in child.name()]
            server.kill()
            return run(*arguments)

        JobServiceHandle.run = kill_the_server_first
        sys.exit(webtext.main())"""
    texts = write_texts(tmp_path / "texts", map(prose, range(3)))
    run = start("python", "-c", killing, "dataset", texts, "--out", tmp_path / "out", *BYTES, "--", *cluster.flags)
    assert finish(run).count("The job is submitted again") == 1
    assert dataset(tmp_path / "local", texts) == 0
    assert corpus_bytes(tmp_path / "out") == corpus_bytes(tmp_path / "local")


@on(Flink)
def test_a_misspelt_flag_of_the_job_server_is_refused(cluster, tmp_path):
    run = start_dataset(tmp_path / "out", "--", *cluster.flags, "--number_of_execution_retires", 3)
    assert "Did you mean --number_of_execution_retries" in error_line(run, status=2)


@on(Flink)
def test_a_long_recipe_does_not_overflow_flink_s_stack(cluster, tmp_path):
    texts = write_texts(tmp_path / "texts", map(prose, range(1700)))
    assert texts.stat().st_size > SMALL_BYTES  # or the graph would be short
    arguments = texts, "--set=dedup.paragraphs=true"
    assert "Warning" not in finish(start_dataset(tmp_path / "out", *arguments, "--", *cluster.flags))
    assert dataset(tmp_path / "local", *arguments) == 0
    assert corpus_bytes(tmp_path / "out") == corpus_bytes(tmp_path / "local")


@on(Flink)
def test_the_transforms(cluster, tmp_path):
    texts = write_texts(tmp_path / "texts", [prose(n % 9) + " More." * (n % 4) for n in range(40)])
    build_with_transforms(texts, tmp_path / "ours", {"tokenizer.name": "bytes"}, *cluster.flags, "--parallelism=2")
    assert dataset(tmp_path / "command", texts) == 0
    assert_same_corpus(tmp_path / "ours", tmp_path / "command")


@on(Flink)
def test_the_transforms_with_the_stages_that_branch_the_most(cluster, tmp_path):
    """Each branch takes some of Flink's network buffers."""
    texts = write_texts(tmp_path / "texts", [f"{prose(n % 9)}{' More.' * (n % 4)}\n{prose(9, 40)}" for n in range(40)])
    settings = {"tokenizer.name": "bytes", "dedup.paragraphs": True, "boilerplate.enabled": True}
    build_with_transforms(texts, tmp_path / "ours", settings, *cluster.flags, "--parallelism=2")
    assert dataset(tmp_path / "command", texts, *as_flags(settings)) == 0
    assert_same_documents(tmp_path / "ours", tmp_path / "command")


@on(Prism)
def test_a_corpus_on_s3(cluster, tmp_path):
    texts = write_texts(tmp_path / "texts.jsonl", [prose(n % 9) + " More." * (n % 4) for n in range(40)])
    assert dataset(tmp_path / "local", texts) == 0
    with proxied_bucket("s3", tmp_path) as (bucket, _):
        Location.parse(texts).copy_to(Location.parse(f"{bucket}/texts.jsonl"))
        assert_is_plain(finish(start_dataset(f"{bucket}/out", f"{bucket}/texts.jsonl", "--", *cluster.flags)))
        assert corpus_bytes(f"{bucket}/out") == corpus_bytes(tmp_path / "local")
        assert Location.parse(f"{bucket}/out/work/runner.log").exists()


def test_a_job_server_s_own_failure_is_one_line(tmp_path):
    (tmp_path / "server.jar").write_bytes(built("flink/server.jar").read_bytes())  # away from its libraries
    flags = "--runner=FlinkRunner", f"--flink_job_server_jar={tmp_path}/server.jar", *POOL
    line = error_line(start_dataset(tmp_path / "out", "--", *flags))
    assert "ClassNotFoundException: org.apache.beam.runners.flink.FlinkJobServerDriver" in line
    assert line.endswith(f"The runner's log is {tmp_path}/out/work/runner.log.")
