"""The recipe as Beam sees it: its jobs, its counters, what passes between its stages, and its failures."""

import dataclasses
import pickle
import resource
import time

import pytest
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from tests.support.runs import LOOPBACK, UNFILTERED, dataset, documents, manifest, start_dataset
from tests.support.texts import page, prose, warc, write_lines, write_texts
from tests.support.web import response
from webtext.core.display import Display
from webtext.core.progress import Progress, say
from webtext.core.storage import Location
from webtext.curate.sources import reader
from webtext.pipelines import driver
from webtext.pipelines.engine import exchange
from webtext.pipelines.engine.status import Done, JobStatus, News, ProgressBoard, Timing
from webtext.pipelines.monitor import Monitor
from webtext.pipelines.stages import clean, signatures, sources


def test_text_and_pages_take_one_job_which_counts_each_stage_s_work_and_drops(jobs, tmp_path):
    texts = write_texts(tmp_path / "texts", [prose(1), prose(1), prose(2), "Far too short, the story."])
    texts.write_text(texts.read_text() + "{broken\n")
    (tmp_path / "pages").write_bytes(warc([("http://en.wikipedia.org/wiki/X", page(prose(3)))]))
    for _ in range(2):
        assert dataset(tmp_path / "out", texts, tmp_path / "pages", "--set", "extract.engine=resiliparse") == 0
    first, again = ({} for _ in jobs)
    for counters, (_, result) in zip((first, again), jobs, strict=True):
        for counter in result.metrics().query()["counters"]:
            name = counter.key.metric.namespace.removeprefix("webtext."), counter.key.metric.name
            counters[name] = counters.get(name, 0) + counter.committed
    drops = {"sources": "bad_record", "links": "wikipedia", "clean": "too_short", "dedup": "duplicate"}
    for counters in (first, again):
        found = {name: count for name, count in counters.items() if name[1].startswith("dropped")}
        assert found == {(stage, f"dropped_{reason}"): 1 for stage, reason in drops.items()}
    assert first["sources", "units_run"] == again["sources", "units_reused"] == 2
    assert "units_run" not in {name for _, name in again}
    assert [part.full_label for part in jobs[0][0].transforms_stack[0].parts][2:9] == [
        "ReadSources",
        "FilterLinks",
        "Fetch",
        "Extract",
        "Clean",
        "Sign",
        "ProposeGroups",
    ]


def test_links_take_two_jobs_and_one_for_each_round_and_a_rerun_takes_one(jobs, web, tmp_path):
    links = write_lines(tmp_path / "links", [web.add(n, "/x", response(page(prose(n)))) for n in range(3)])
    for total in (3, 4):
        assert dataset(tmp_path / "out", links, *LOOPBACK, "--until", "fetch") == 0
        assert len(jobs) == total


@pytest.mark.slow
def test_the_state_does_not_grow_with_the_corpus(tmp_path, monkeypatch):
    sizes, run_job = [], driver.run_job

    def measured(*arguments):
        sizes.append(len(pickle.dumps(state := run_job(*arguments))))
        return state

    monkeypatch.setattr(driver, "run_job", measured)
    monkeypatch.setattr(sources, "_TEXTS_PER_PIECE", 4)
    monkeypatch.setattr(exchange, "ROWS_PER_UNIT", 4)
    for count in (4, 120):
        texts = write_texts(tmp_path / f"{count:03}.jsonl", (prose(n, 20) for n in range(count)))
        assert dataset(tmp_path / f"{count:03}", texts, *UNFILTERED, "--set", "output.shard_bytes=1000") == 0
    assert len(manifest(tmp_path / "120")["shards"]) > 10
    assert sizes[1] < 1.1 * sizes[0]


def test_no_step_lists_all_blobs_at_once(tmp_path, monkeypatch):
    longest, entries = [0], Location.entries

    def listing(folder, *arguments, **options):
        found = entries(folder, *arguments, **options)
        longest.append(sum(not entry.is_folder and "/blobs/" in entry.location.path for entry in found))
        return found

    monkeypatch.setattr(Location, "entries", listing)
    monkeypatch.setattr(sources, "_TEXTS_PER_PIECE", 1)
    assert dataset(tmp_path / "out", write_texts(tmp_path / "texts", map(prose, range(100)))) == 0
    assert 0 < max(longest) < 10 < len(list(tmp_path.glob("out/work/blobs/*/*"))) / 20


@pytest.mark.slow
def test_500_sources_need_no_more_than_256_open_files(tmp_path):
    inputs = [f"s{n}={write_texts(tmp_path / str(n), [prose(n, 20)])}" for n in range(500)]
    run = start_dataset(
        tmp_path / "out",
        *(*inputs, *UNFILTERED, "--workers", 1),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256)),
    )
    error = run.communicate(timeout=300)[1]
    assert run.returncode == 0, error
    assert len(manifest(tmp_path / "out")["shards"]) == len(documents(tmp_path / "out")) == 500


@pytest.mark.parametrize("moment", ["while it is read", "after it was read"])
def test_an_input_that_changes_during_the_run_is_an_error(moment, tmp_path, monkeypatch, capsys):
    texts = write_texts(tmp_path / "texts", [prose(1), prose(2)])
    owner, name = (reader, "open_stream") if moment == "while it is read" else (signatures, "signature")
    real = getattr(owner, name)

    def change_first(*arguments):
        write_texts(texts, [prose(3)])
        return real(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(owner, name, change_first)
        assert dataset(tmp_path / "out", texts) == 1
    assert f"{texts} changed during the run" in capsys.readouterr().err
    assert not (tmp_path / "out" / "manifest.json").exists()
    assert dataset(tmp_path / "out", texts) == 0
    assert [document["text"] for document in documents(tmp_path / "out")] == [prose(3)]


def test_a_bug_in_a_worker_is_one_line_and_its_traceback_a_file(tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(signatures, "signature", lambda _: {}["missing"])
    assert dataset(tmp_path / "out", write_texts(tmp_path / "texts", [prose(1)])) == 1
    _, *progress, last = capfd.readouterr().err.splitlines()
    log = tmp_path / "out" / "work" / "failure.txt"
    assert last == f"webtext: A worker failed with KeyError('missing'). The traceback is in {log}."
    assert all(" took " in line for line in progress)
    assert "in _sign" in log.read_text()


def test_a_progress_poll_outlives_a_fault_of_the_store(tmp_path, monkeypatch):
    read, faults = Location.read_bytes, []

    def faulty(file):
        if file.name == "news":
            faults.append(file)
            raise OSError("503 Slow Down")
        return read(file)

    monkeypatch.setattr(Location, "read_bytes", faulty)
    assert dataset(tmp_path / "out", write_texts(tmp_path / "texts", [prose(1)])) == 0
    assert faults


def test_progress_counts_a_bundle_that_runs_twice_once(tmp_path, monkeypatch):
    job, step = JobStatus(Location.parse(tmp_path)), Timing("clean", "filter", 100, "documents", False, 1.5, 4)
    job.open()
    ProgressBoard(job, step.started).set(0, Done(made=30, under_way=frozenset(["unit 2"])), post=True)
    monkeypatch.setattr("os.getpid", lambda: 0)
    successor = ProgressBoard(job, step.started)
    successor.set(0, Done(reused=25, made=25))
    successor.set(1, Done(made=5, under_way=frozenset(["unit 3"])), post=True)
    assert job.done(step) == Done(reused=25, made=30, under_way=frozenset(["unit 3"]))
    assert job.done(dataclasses.replace(step, started=2.5)) == Done()


def test_a_job_that_starts_again_finishes_no_bar_early(capsys):
    read, filtering = (Timing("a", name, 100, "documents", False, time.time(), 4, 4) for name in ("read", "filter"))
    with Monitor(Display(say, Progress), 0) as monitor:
        monitor.show(News(["Hello.", read], filtering), Done(made=30, is_working=True))
        monitor.show(News([], read), Done(reused=100))
        monitor.show(News(["Hello.", read], filtering), Done(reused=30, is_working=True))
        assert [line.partition(",")[0] for line in capsys.readouterr().err.splitlines()] == [
            "Hello.",
            "a: read: 100/100 documents",
        ]
        monitor.show(News(["Hello.", read, filtering], None), Done())
        assert capsys.readouterr().err.startswith("a: filter: 100/100 documents")


def test_a_job_that_cannot_work_is_submitted_three_times(tmp_path, monkeypatch, jobs, capsys):
    monkeypatch.setattr(FnApiRunner, "run_pipeline", lambda *_: jobs.append(None) or {}["missing"])
    assert dataset(tmp_path / "out", write_texts(tmp_path / "texts", [prose(1)])) == 1
    assert len(jobs) == 3
    assert (
        "KeyError: 'missing'. The job failed 3 times in a row before it had done any work." in capsys.readouterr().err
    )


def test_a_unit_that_ends_each_attempt_is_named_with_its_input(tmp_path, monkeypatch, capsys):
    class Lost(BaseException):
        """No worker reports it, as none reports its own death."""

    def lose_worker(*_):
        raise Lost

    monkeypatch.setattr(clean, "load_chain", lose_worker)
    texts = write_texts(tmp_path / "texts", [prose(1)])
    assert dataset(tmp_path / "out", texts) == 1
    assert f'each time during unit 1 of "clean: filter" (from {texts}).' in capsys.readouterr().err
