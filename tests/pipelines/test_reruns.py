"""Promise: a rerun redoes only what a change affects, and stale output never passes as current."""

import json
import os
import re
import shutil

import pytest

import webtext
from tests.support.runs import LOOPBACK, corpus_bytes, dataset, documents, fates, ledger, manifest, steps_run
from tests.support.texts import page, prose, warc, write_lines, write_texts
from tests.support.web import in_turn, redirect, response
from webtext.curate.sources.inputs import find_inputs
from webtext.curate.sources.streams import zstd
from webtext.pipelines.stages import sources


@pytest.fixture
def links(web, tmp_path):
    return write_lines(tmp_path / "links", [web.add(n, "/x", response(page(prose(n)))) for n in range(20)])


def stages_run(out):
    return {step.partition(":")[0] for step in steps_run(out)}


@pytest.mark.slow
def test_each_change_redoes_only_what_follows_from_it(web, links, out, tmp_path):
    (tmp_path / "pages").write_bytes(warc([("http://a.example/x", page(prose(30)))]))
    arguments = [links, tmp_path / "pages", *LOOPBACK]
    assert dataset(out, *arguments) == 0
    first, asked = corpus_bytes(out), len(web.log)

    assert dataset(out, *arguments) == 0
    assert (steps_run(out), corpus_bytes(out)) == ({}, first)
    assert dataset(out, *arguments, "--set", "dedup.threshold=0.7") == 0
    assert "dedup" in stages_run(out)
    assert not {"sources", "links", "fetch", "clean"} & stages_run(out)
    assert manifest(out)["settings"]["dedup"]["threshold"] == 0.7
    assert dataset(out, *arguments, "--set", f"filter.min_tokens={len(prose(0))}") == 0
    assert [step for step in steps_run(out) if "extract" in step or "filter" in step] == ["clean: filter"]
    assert 0 < len(documents(out)) < 21

    more = write_lines(tmp_path / "more", [web.add(0, "/new", response(page(prose(31)))), web.url(1, "/x#again")])
    assert dataset(out, more, *arguments) == 0
    assert web.paths()[asked:] == ["/robots.txt", "/new"]
    assert {step: n for step, n in steps_run(out).items() if "extract" in step} == {"clean: extract pages": 1}

    assert dataset(out, *arguments, "--replace") == 0
    assert corpus_bytes(out) == first


@pytest.mark.slow
def test_a_setting_redoes_only_the_units_that_it_made_a_difference_to(links, out, tmp_path):
    (tmp_path / "pages").write_bytes(warc([("http://a.example/x", page(prose(30)))]))
    arguments = [links, tmp_path / "pages", write_texts(tmp_path / "texts", [prose(31)]), *LOOPBACK, "--until", "clean"]
    assert dataset(out, *arguments) == 0
    changes = {
        "extract.watchdog=90": None,
        "input.keep_damaged=true": None,
        "links.min_score=9": 1,
        "fetch.max_bytes=1MB": 1,
    }
    for change, files_read in changes.items():
        arguments += ["--set", change]
        assert dataset(out, *arguments) == 0
        assert steps_run(out).get("sources: read") == files_read
        assert not [step for step in steps_run(out) if "extract" in step]


def test_an_edited_input_is_read_again_even_with_its_size_and_time_kept(out, tmp_path):
    texts = write_texts(tmp_path / "texts", [prose(1) + " Old."])
    assert dataset(out, texts) == 0
    before = texts.stat()
    write_texts(texts, [prose(1) + " New."])
    os.utime(texts, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert dataset(out, texts) == 0
    assert documents(out)[0]["text"].endswith("New.")


@pytest.mark.slow
def test_a_failure_that_rests_on_a_setting_is_tried_again_when_it_changes(web, out, tmp_path):
    large, moved = web.add(0, "/x", response(page(prose(1, 2000)))), web.add(1, "/x", redirect("/story.pdf"))
    web.add(1, "/story.pdf", response(page(prose(2))))
    arguments = [write_lines(tmp_path / "links", [large, moved]), "--until", "fetch", "--set", "fetch.host_delay=0"]
    small = ["--set", "fetch.max_bytes=5kB"]
    for settings, expected in [
        ([], ["private_address"] * 2),
        ([*LOOPBACK, *small], ["too_large", "blocked_extension"]),
        ([*LOOPBACK, "--set", "links.blocked_extensions=[]"], ["pending"] * 2),
        ([*LOOPBACK, *small], ["too_large", "blocked_extension"]),
    ]:
        assert dataset(out, *arguments, *settings) == 0
        assert list(fates(out).values()) == expected
    assert (web.paths(0).count("/x"), web.paths(1).count("/x")) == (2, 1)


@pytest.mark.slow
def test_retry_failed_asks_again_for_transient_failures_alone(web, links, out, tmp_path):
    flaky = web.add(30, "/x", in_turn(response(status=502), response(page(prose(30)))))
    arguments = [
        links,
        write_lines(tmp_path / "more", [flaky, web.url(31, "/gone")]),
        *LOOPBACK,
        "--set",
        "fetch.retries=0",
    ]
    for _ in range(2):
        assert dataset(out, *arguments) == 0
        assert fates(out)[flaky] == "http_error"
    web.log.clear()
    assert dataset(out, *arguments, "--retry-failed") == 0
    assert (fates(out)[flaky], len(web.pages_asked())) == ("kept", 1)


@pytest.mark.slow
def test_retry_failed_covers_pages_that_the_watchdog_stopped(out, tmp_path):
    (tmp_path / "pages").write_bytes(warc([("http://a.example/x", page("\n".join(prose(n, 20) for n in range(5000))))]))
    arguments = [tmp_path / "pages", "--until", "clean", "--set", "extract.watchdog=0.02"]
    for flags, runs in (([], 1), ([], None), (["--retry-failed"], 1)):
        assert dataset(out, *arguments, *flags) == 0
        assert (steps_run(out).get("clean: extract inputs"), ledger(out)[0]["reason"]) == (runs, "extract_failed")


@pytest.mark.slow
def test_a_sample_is_repeatable_predicts_and_is_reused(web, links, out, tmp_path, capsys):
    assert dataset(out, links, *LOOPBACK, "--sample", 5) == 0
    assert re.search(r"full run of 20 records:\n +yield +20 .*\n +time .*\n +disk ", capsys.readouterr().out)
    assert (len(ledger(out)), len(web.pages_asked())) == (5, 5)
    assert manifest(out)["counts"]["skipped"] == {"outside_sample": 15}
    backwards = write_lines(tmp_path / "backwards", links.read_text().split()[::-1])
    assert dataset(tmp_path / "other", backwards, "--sample", 5, "--until", "links") == 0
    assert fates(tmp_path / "other").keys() == fates(out).keys()
    assert dataset(out, links, *LOOPBACK) == 0
    assert len(documents(out)) == len(web.pages_asked()) == 20


@pytest.mark.slow
def test_discarded_pages_are_not_needed_again(web, links, out, tmp_path, monkeypatch, capsys):
    assert dataset(tmp_path / "kept", links, *LOOPBACK) == 0
    web.log.clear()
    monkeypatch.setattr("webtext.pipelines.stages.fetch._WAVE_BYTES", 3000)
    arguments = [links, *LOOPBACK, "--set", "fetch.keep_pages=false", "--set", "fetch.connections=2"]
    assert dataset(out, *arguments) == 0
    assert len(list(out.glob("work/pages/*.text.parquet"))) > 1
    assert not list(out.glob("work/pages/*.warc.gz"))
    assert "fetch: download, next round" not in steps_run(out), "a wave of pages needs no round of its own"
    shutil.rmtree(out / "work" / "blobs")
    assert dataset(out, *arguments) == 0
    assert (corpus_bytes(out), len(web.pages_asked())) == (corpus_bytes(tmp_path / "kept"), 20)
    assert "another version" not in capsys.readouterr().err

    monkeypatch.setattr("webtext.pipelines.stages.extract._extractor_version", lambda: "the next")
    shutil.rmtree(out / "work" / "results")
    assert dataset(out, *arguments) == 0
    assert "the text of 20 discarded pages is from another version of the extractor" in capsys.readouterr().err
    assert dataset(out, *arguments, "--set", "extract.engine=resiliparse") == 0
    assert len(web.pages_asked()) == 40


@pytest.mark.slow
def test_a_failed_or_partial_rerun_leaves_the_corpus_whole(links, out, tmp_path):
    assert dataset(out, links, *LOOPBACK) == 0
    first = corpus_bytes(out)
    (tmp_path / "cut").write_bytes(warc([("http://a.example/x", "words")])[:-9])
    assert dataset(out, links, tmp_path / "cut", *LOOPBACK) == 1
    assert dataset(out, links, *LOOPBACK, "--set", "filter.min_tokens=9999") == 1
    assert dataset(out, links, "--until", "links") == 0
    assert corpus_bytes(out) == first
    assert set(fates(out / "work").values()) == {"pending"}


@pytest.mark.slow
def test_a_rerun_repairs_the_corpus_and_deletes_only_what_it_wrote(links, out):
    assert dataset(out, links, *LOOPBACK, "--set", "output.shard_bytes=5kB") == 0
    stale = [*out.glob("work/results/shards.write/*/*")]
    assert dataset(out, links, *LOOPBACK) == 0
    assert len(stale) > 1
    assert not any(file.exists() for file in stale)
    first = corpus_bytes(out)
    assert len(list(out.glob("train/*"))) == 1
    with (out / "tokens" / "train-00000.bin").open("r+b") as file:
        file.write(b"oops")
    (out / "ledger" / "ledger-00000.parquet").unlink()
    for folder in (out, out / "tokens", out / "work" / "blobs"):
        (folder / "notes.txt").write_text("mine")
    assert dataset(out, links, *LOOPBACK) == 0
    assert len(list(out.rglob("notes.txt"))) == 3
    (out / "tokens" / "notes.txt").unlink()
    assert corpus_bytes(out) == first


@pytest.mark.slow
def test_a_work_dir_is_remembered(web, links, out, tmp_path, capsys):
    assert dataset(out, links, *LOOPBACK, "--work-dir", tmp_path / "big") == 0
    assert list(tmp_path.glob("big/pages/*.warc.gz"))
    assert dataset(out, links, *LOOPBACK) == 0
    assert dataset(out, links, *LOOPBACK, "--work-dir", tmp_path / "other") == 2
    assert "Move its pages" in capsys.readouterr().err
    assert len(web.pages_asked()) == 20
    shutil.rmtree(tmp_path / "big")
    assert dataset(out, links, *LOOPBACK) == 2
    assert "is missing" in capsys.readouterr().err
    shutil.rmtree(out / "work")
    assert webtext.main(["verify", str(out)]) == 0


@pytest.mark.parametrize("foreign", ["thesis.tex", "work/notes.txt", "manifest.json"])
def test_someone_else_s_folder_is_refused_and_left_as_it_is(links, out, foreign, capsys):
    (out / foreign).parent.mkdir(parents=True)
    (out / foreign).write_text("{}")
    assert dataset(out, links) == 2
    assert "did not write" in capsys.readouterr().err
    assert [path for path in out.rglob("*") if path.is_file()] == [out / foreign]


@pytest.mark.parametrize(("name", "version"), [("manifest.json", 3), ("work/webtext.json", 2)])
def test_a_newer_format_is_refused(out, tmp_path, name, version, capsys):
    assert dataset(out, texts := write_texts(tmp_path / "texts", [prose(1)])) == 0
    (out / name).write_text(json.dumps(json.loads((out / name).read_text()) | {"format_version": version}))
    assert dataset(out, texts) == 1
    assert "Upgrade webtext" in capsys.readouterr().err


def test_a_small_disk_is_warned_of(links, out, monkeypatch, capsys):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: type("Usage", (), {"free": 1000}))
    assert dataset(out, links, *LOOPBACK, "--until", "fetch") == 0
    assert re.search("Warning: 20 links may need .*--work-dir", capsys.readouterr().err)


def test_dumps_with_a_big_window_are_decoded_a_few_at_a_time(tmp_path, monkeypatch):
    for name in "abcde":
        compressor = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 20 if name == "e" else 31})
        (tmp_path / name).write_bytes(compressor.compress(os.urandom(200_000)) + compressor.flush())
    groups = [(file,) for file in find_inputs([str(tmp_path)])]
    for memory, chains in ((1 << 30, [0, 0, 0, 0]), (7 << 30, [0, 1, 0, 1])):
        monkeypatch.setattr(sources, "memory_at_hand", lambda memory=memory: memory)
        assert list(sources._chains(groups).values()) == chains
