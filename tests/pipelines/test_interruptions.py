"""Real worker processes, and what happens when they or their driver are stopped."""

import contextlib
import os
import random
import resource
import signal
import sys
import time
from pathlib import Path

import psutil
import pytest

from tests.support.runs import LOOPBACK, corpus_bytes, dataset, finish, is_gone, start_dataset, steps_run, wait_for
from tests.support.texts import prose, write_lines, write_texts
from tests.support.web import drip
from webtext.pipelines.engine import processes


@pytest.fixture
def stuck(web, tmp_path):
    """A run whose worker is in the middle of a download, with that worker."""
    links = write_lines(tmp_path / "links", [web.add(0, "/x", drip(b"HTTP/1.1 200 "))])
    with start_dataset(tmp_path / "out", links, *LOOPBACK) as driver:
        try:
            wait_for(web.pages_asked)
            yield driver, psutil.Process(driver.pid).children()[0]
        finally:
            driver.kill()


def test_a_run_listens_on_no_port_and_a_second_run_is_refused(stuck, tmp_path, capsys):
    driver, worker = stuck
    family = [psutil.Process(driver.pid), *psutil.Process(driver.pid).children()]
    statuses = {socket.status for process in family for socket in process.net_connections()}
    assert psutil.CONN_ESTABLISHED in statuses  # the download
    assert psutil.CONN_LISTEN not in statuses
    assert dataset(tmp_path / "out", tmp_path / "links") == 1
    assert "Another run is using" in capsys.readouterr().err

    driver.kill()
    driver.wait()
    assert dataset(tmp_path / "out", tmp_path / "links", "--until", "links") == 0
    wait_for(lambda: is_gone(worker), seconds=10)


def test_ctrl_c_ends_the_run_with_one_line(stuck):
    driver, worker = stuck
    driver.send_signal(signal.SIGINT)
    error = finish(driver, status=1)
    assert error.splitlines()[-1].startswith("webtext: Interrupted")
    assert "Traceback" not in error
    assert is_gone(worker)


TELLING = """
import os, sys
def judge(document):
    print("worker", os.getpid(), "apache_beam" in sys.modules)
"""


def test_a_worker_imports_no_beam_and_prints_to_standard_error(tmp_path):
    (tmp_path / "telling.py").write_text(TELLING)
    texts = write_texts(tmp_path / "texts", [prose(1)])
    run = start_dataset(tmp_path / "out", texts, "--set", f"filter.custom={tmp_path}/telling.py:judge")
    [(_, process, has_beam)] = (line.split() for line in finish(run).splitlines() if line.startswith("worker"))
    assert (int(process) != run.pid, has_beam) == (True, "False")


def test_a_worker_starts_only_if_there_is_work_for_it(tmp_path, monkeypatch):
    started, start = [], processes._start
    monkeypatch.setattr(processes, "_start", lambda *modules: started.append(start(*modules)) or started[-1])
    inputs = [write_texts(tmp_path / f"texts{number}", [prose(number)]) for number in range(2)]
    assert dataset(tmp_path / "out", *inputs, beam=("--workers", "64")) == 0
    assert [worker.returncode for worker in started] in ([0], [0, 0])


# It kills its worker at the text that ends in "Poison.", for as long as there are doses left.
POISON = """
import os, pathlib, signal
def judge(document):
    if document.text.endswith("Poison.") and (dose := next(pathlib.Path({folder!r}).glob("dose*"), None)):
        dose.unlink()
        os.kill(os.getpid(), signal.SIGKILL)
"""


def poisoned(folder, doses):
    (folder / "poison.py").write_text(POISON.format(folder=str(folder)))
    for number in range(doses):
        (folder / f"dose{number}").touch()
    texts = write_texts(folder / "texts", [prose(1), f"{prose(2)} Poison."])
    return texts, "--workers", 1, "--set", f"filter.custom={folder}/poison.py:judge"


@pytest.mark.slow
def test_a_run_outlives_a_worker_and_says_each_thing_once(tmp_path):
    arguments = poisoned(tmp_path, doses=2)
    lines = finish(start_dataset(tmp_path / "out", *arguments)).splitlines()
    assert sum(line.startswith("Warning: A worker was killed by SIGKILL") for line in lines) == 2
    finished = [line.rpartition(": ")[0] for line in lines if " took " in line]
    assert finished.count("clean: filter") == finished.count("sources: read") == 1
    assert "sources: read" not in steps_run(tmp_path / "out")
    assert dataset(tmp_path / "unbroken", *arguments) == 0
    assert corpus_bytes(tmp_path / "out") == corpus_bytes(tmp_path / "unbroken")


@pytest.mark.slow
def test_a_unit_that_kills_its_worker_each_time_is_named(tmp_path):
    last = finish(start_dataset(tmp_path / "out", *poisoned(tmp_path, doses=5)), status=1).splitlines()[-1]
    assert last.startswith("webtext: A worker was killed by SIGKILL")
    assert 'That happened 3 times in a row, each time during unit 1 of "clean: filter".' in last
    assert len(list(tmp_path.glob("dose*"))) == 2


@pytest.mark.slow
def test_a_full_disk_is_named_and_the_same_command_carries_on(tmp_path):
    texts = write_texts(tmp_path / "texts", map(prose, range(300)))
    full = start_dataset(
        tmp_path / "out", texts, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (300_000,) * 2)
    )
    assert "The disk is full" in full.communicate(timeout=90)[1].splitlines()[-1]
    assert dataset(tmp_path / "out", texts) == dataset(tmp_path / "unbroken", texts) == 0
    assert corpus_bytes(tmp_path / "out") == corpus_bytes(tmp_path / "unbroken")


@pytest.mark.slow
def test_a_space_in_the_interpreter_s_path_a_proxy_and_a_user_s_own_modules(web, tmp_path):
    (tmp_path / "my env").symlink_to(sys.prefix)
    python = tmp_path / "my env" / Path(sys.executable).relative_to(sys.prefix)
    for name in ("train", "curate", "pipelines"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('shadowed')")
    environment = os.environ | {"http_proxy": web.url(0, ""), "https_proxy": web.url(0, ""), "no_proxy": ""}
    links = write_lines(tmp_path / "links", ["http://a.example/x"])
    run = start_dataset("out", links, "--until", "links", python=python, cwd=tmp_path, env=environment)
    assert "pending" in run.communicate(timeout=90)[0]
    assert not web.log


@pytest.mark.slow
def test_runs_killed_at_random_moments_resume_to_the_same_bytes(mixed_inputs, tmp_path):
    arguments = [*mixed_inputs, *LOOPBACK, "--workers", 2, "--set", "output.shard_bytes=200kB"]
    started = time.monotonic()
    start_dataset(tmp_path / "unbroken", *arguments).communicate(timeout=300)
    seconds, expected = time.monotonic() - started, corpus_bytes(tmp_path / "unbroken")

    runs = int(os.environ.get("WEBTEXT_KILLED_RUNS", 3))
    for seed in range(runs):
        chance, out = random.Random(seed), tmp_path / str(seed)
        driver = start_dataset(out, *arguments)
        time.sleep(seconds * 0.9 * (seed + chance.random()) / runs)
        family = psutil.Process(driver.pid).children(recursive=True)
        with contextlib.suppress(psutil.NoSuchProcess):
            (chance.choice(family) if seed % 2 and family else driver).kill()
        driver.communicate(timeout=300)
        wait_for(lambda family=family: all(map(is_gone, family)), seconds=10)
        rerun = start_dataset(out, *arguments)
        error = rerun.communicate(timeout=300)[1]
        assert rerun.returncode == 0, error
        assert corpus_bytes(out) == expected, seed
