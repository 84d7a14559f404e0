import json

import pytest

import webtext
from tests.support.runs import (
    LOOPBACK,
    UNFILTERED,
    corpus_bytes,
    dataset,
    documents,
    fates,
    ledger,
    manifest,
    steps_run,
)
from tests.support.texts import page, prose, similar_pair, warc, write_jsonl, write_lines, write_texts
from tests.support.web import redirect, response
from webtext.corpus.shards import Shard
from webtext.pipelines.engine import exchange


@pytest.mark.slow
def test_one_worker_and_two_give_the_same_bytes(mixed_inputs, tmp_path):
    for workers in (1, 2):
        arguments = [*mixed_inputs, *LOOPBACK, "--set", "output.shard_bytes=200kB"]
        assert dataset(tmp_path / str(workers), *arguments, beam=("--workers", str(workers))) == 0
    assert corpus_bytes(tmp_path / "1") == corpus_bytes(tmp_path / "2")

    out = tmp_path / "2"
    assert webtext.main(["verify", str(out)]) == 0
    counts = manifest(out)["counts"]
    assert counts["records"] == len(ledger(out)) == 447 + 30 + 300
    # 420 pages, and the texts 420 to 549, which include the 12 moved pages.
    assert len(documents(out)) == 550
    assert counts["reasons"] == {"duplicate": 212, "duplicate_url": 13, "http_error": 1, "malformed_url": 1}
    assert len(manifest(out)["shards"]) > 8
    for shard in manifest(out)["shards"]:
        assert Shard(out / shard["prefix"])[0][-1] == 256


@pytest.mark.slow
@pytest.mark.parametrize("filtered", [False, True])
def test_the_result_does_not_depend_on_the_size_of_units(mixed_inputs, every_filter, filtered, tmp_path, monkeypatch):
    arguments = *mixed_inputs, *LOOPBACK, *(every_filter if filtered else ())
    assert dataset(tmp_path / "large", *arguments) == 0
    monkeypatch.setattr(exchange, "ROWS_PER_UNIT", 100)
    monkeypatch.setattr(exchange, "_FAN_IN", 2)
    monkeypatch.setattr(exchange, "_NAMED_FILES", 3)
    monkeypatch.setattr("webtext.pipelines.engine.step._UNITS_PER_WAVE", 3)
    monkeypatch.setattr("webtext.pipelines.stages.candidates._BAND_ROWS_PER_UNIT", 2000)
    monkeypatch.setattr("webtext.pipelines.driver.SMALL_BYTES", 0)
    monkeypatch.setattr("webtext.pipelines.stages.sources._TEXTS_PER_PIECE", 70)
    monkeypatch.setattr("webtext.pipelines.stages.clean.TEXT_BYTES_PER_UNIT", 1)
    monkeypatch.setattr(exchange, "TEXT_BYTES_PER_UNIT", 100_000)
    monkeypatch.setattr("webtext.pipelines.engine.grouping._ROWS_PER_UNIT", 200)
    monkeypatch.setattr("webtext.pipelines.engine.grouping._ROWS_AS_OBJECTS", 5)
    monkeypatch.setattr("webtext.pipelines.stages.shards.GROUP_BYTES", 100_000)
    monkeypatch.setattr("webtext.pipelines.stages.against._BAND_ROWS_PER_UNIT", 2000)
    monkeypatch.setattr("webtext.pipelines.stages.against._PAIRS_PER_UNIT", 5)
    monkeypatch.setattr("webtext.pipelines.stages.score._TEXTS_PER_UNIT", 50)
    assert dataset(tmp_path / "small", *arguments) == 0
    assert "dedup: merge files" in steps_run(tmp_path / "small")
    assert ledger(tmp_path / "small") == ledger(tmp_path / "large")
    small, large = manifest(tmp_path / "small"), manifest(tmp_path / "large")
    assert (small["corpus_id"], small["counts"]) == (large["corpus_id"], large["counts"])
    assert (tmp_path / "small/report.html").read_text() == (tmp_path / "large/report.html").read_text()
    if filtered:
        assert large["counts"]["findings"].keys() == {
            "boilerplate",
            "decontaminate",
            "dedup.paragraphs",
            "mask.emails",
            "offensive.words",
        }
        assert large["counts"]["rules"].keys() >= {
            "custom.judge",
            "classifier.pareto",
            "decontaminate",
            "score.good.min",
        }
        assert {"in an earlier corpus"} < {row["rule"] for row in ledger(tmp_path / "large")}
        assert large["counts"]["reasons"]["removed"] > 2


def test_pairs_at_089_stay_and_pairs_at_091_lose_one(tmp_path):
    below = [text for seed in range(150) for text in similar_pair(seed, 178, 11)]
    above = [text for seed in range(150, 300) for text in similar_pair(seed, 182, 9)]
    assert dataset(tmp_path / "out", write_texts(tmp_path / "texts", below + above), *UNFILTERED) == 0
    rows = ledger(tmp_path / "out")
    assert not any(row["reason"] for row in rows[:300])
    for pair in zip(rows[300::2], rows[301::2], strict=True):
        kept, dropped = sorted(pair, key=lambda row: bool(row["reason"]))
        assert (kept["reason"], dropped["reason"], dropped["similarity"]) == (None, "duplicate", 0.91)
        assert dropped["duplicate_of"] == dropped["kept_id"] == kept["id"]


def test_near_copies_of_one_template_are_joined_and_counted_as_crowded(tmp_path):
    texts = [f"{prose(1, 400)} Number {n}." for n in range(400)]
    assert dataset(tmp_path / "out", write_texts(tmp_path / "texts", texts)) == 0
    assert len(documents(tmp_path / "out")) == 1
    assert manifest(tmp_path / "out")["counts"]["crowded_buckets"] == 16


def test_a_threshold_of_one_and_texts_without_words(tmp_path):
    texts = [prose(1), prose(1).upper(), prose(1) + " More.", "?!", "...", "..."]
    assert dataset(tmp_path / "out", write_texts(tmp_path / "t", texts), *UNFILTERED, "--set", "dedup.threshold=1") == 0
    reasons = [row["reason"] for row in ledger(tmp_path / "out")]
    assert (set(reasons[:2]), reasons[2:]) == ({None, "duplicate"}, [None, None, None, "duplicate"])


def test_exact_repeats_get_a_counter(tmp_path):
    inputs = [write_jsonl(tmp_path / name, [{"text": prose(1)}] * 2) for name in "ab"]
    assert dataset(tmp_path / "out", *inputs) == 0
    first, *others = ledger(tmp_path / "out")
    assert [row["id"] for row in others] == [f"{first['id']}-{n}" for n in (1, 2, 3)]
    assert [(row["input"], row["kept_id"]) for row in others] == [(name, first["id"]) for name in "abb"]


def test_a_document_keeps_its_id_and_side_as_the_corpus_grows(tmp_path):
    for name, count in (("small", 60), ("large", 200)):
        texts = write_texts(tmp_path / f"{name}.jsonl", map(prose, range(count)))
        assert dataset(tmp_path / name, texts, "--set", "split.validation=0.3") == 0
    small, large = (fates_of(tmp_path / name) for name in ("small", "large"))
    assert small.items() <= large.items()
    assert set(small.values()) == {"train", "validation"}


def fates_of(out):
    return {row["id"]: row["outcome"] for row in ledger(out)}


def test_until_links_makes_no_request_and_no_manifest(web, tmp_path):
    first = web.url(0, "/a?utm_source=x")
    inputs = [write_lines(tmp_path / "a", [first, "a.example/x.png"]), write_lines(tmp_path / "b", [web.url(0, "/a")])]
    assert dataset(tmp_path / "out", *inputs, "--until", "links", *LOOPBACK) == 0
    expected = {first: "pending", "a.example/x.png": "blocked_extension", web.url(0, "/a"): "duplicate_url"}
    assert (fates(tmp_path / "out"), web.log) == (expected, [])
    assert json.loads((tmp_path / "out" / "work" / "counts.json").read_text())["outcomes"]["pending"] == 1
    assert not (tmp_path / "out" / "manifest.json").exists()


def test_only_the_host_rules_apply_to_pages_and_texts_and_their_urls_are_never_asked(web, tmp_path):
    expected = {
        web.url(0, "/scan.jpg"): "kept",
        "odd address": "kept",
        "https://en.wikipedia.org/wiki/X": "wikipedia",
        "https://imgur.com/x": "blocked_domain",
    }
    texts = write_jsonl(tmp_path / "texts", [{"url": url, "text": prose(url)} for url in expected])
    (tmp_path / "pages").write_bytes(warc([(url.replace(" ", "-"), page(prose(url * 2))) for url in expected]))
    assert dataset(tmp_path / "out", texts, tmp_path / "pages", *LOOPBACK) == 0
    assert (fates(tmp_path / "out"), web.log) == (expected | {"odd-address": "kept"}, [])


def test_the_rules_and_url_dedup_apply_to_where_a_redirect_leads(web, tmp_path):
    story = web.add(1, "/story", response(page(prose(1))))
    web.add(1, "/story?utm_medium=x", response(page(prose(2))))
    targets = {
        f"{story}?utm_medium=x": "duplicate_url",
        web.url(1, "/photo.jpg"): "blocked_extension",
        web.url(2, "/story"): "blocked_domain",
        web.url(1, "/"): "dead_page",
    }
    expected = {web.add(0, f"/{n}", redirect(target)): reason for n, (target, reason) in enumerate(targets.items())}
    links = write_lines(tmp_path / "links", [*expected, story])
    assert dataset(tmp_path / "out", links, *LOOPBACK, "--set", "links.extra_blocked_domains=127.0.2.3") == 0
    assert fates(tmp_path / "out") == expected | {story: "kept"}
    assert [row["final_url"] for row in ledger(tmp_path / "out")] == [*targets, story]
    assert (sorted(web.paths(1)), web.paths(2)) == (["/robots.txt", "/story", "/story?utm_medium=x"], [])


@pytest.mark.slow
def test_the_pause_holds_across_workers_and_redirects(web, tmp_path):
    links = [web.url(host, f"/{n}") for host in range(64) for n in range(4)]
    moved = [web.add(host, "/hop", redirect(web.add(0, f"/from/{host}", response("x")))) for host in range(1, 17)]
    arguments = [write_lines(tmp_path / "links", moved + links), *LOOPBACK, "--set", "fetch.host_delay=0.25"]
    assert dataset(tmp_path / "out", *arguments, "--until", "fetch", beam=("--workers", "2")) == 0
    assert {file.name.split("-")[1] for file in tmp_path.glob("out/work/pages/*.parquet")} == {"0000", "0001"}
    assert web.shortest_gap() >= 0.25
    assert [fates(tmp_path / "out")[url] for url in moved] == ["pending"] * 16
    assert len(web.pages_asked()) == len(set(web.pages_asked())) == 256 + 32


def test_everything_filtered_out(tmp_path, capsys):
    assert dataset(tmp_path / "out", write_texts(tmp_path / "texts", ["The story is far too short.", ""])) == 1
    printed = capsys.readouterr()
    assert "too_short" in printed.out
    assert "No document is left" in printed.err
    assert fates(tmp_path / "out", by="source_id") == {"0": "too_short", "1": "no_text"}
    assert not (tmp_path / "out" / "manifest.json").exists()


@pytest.mark.parametrize(("until", "status"), [((), 1), (("--until", "links"), 0)])
def test_an_empty_input(tmp_path, until, status):
    assert dataset(tmp_path / "out", write_lines(tmp_path / "empty", []), *until) == status


def test_a_damaged_input_stops_the_run_unless_its_readable_part_is_wanted(tmp_path, capfd):
    data = warc([(f"http://a.example/{n}", page(prose(n))) for n in range(10)])
    (tmp_path / "cut.warc.gz").write_bytes(data[:-200])
    assert dataset(tmp_path / "out", tmp_path / "cut.warc.gz", beam=("--workers", "1")) == 1
    _, error = capfd.readouterr().err.splitlines()
    assert f"cut.warc.gz is damaged: its gzip data is cut off at byte {len(data) - 200:,}, at record 10" in error

    assert dataset(tmp_path / "out", tmp_path / "cut.warc.gz", "--set", "input.keep_damaged=true") == 0
    assert len(documents(tmp_path / "out")) == 9
    assert manifest(tmp_path / "out")["counts"]["damaged_inputs"][0]["input"] == "cut.warc.gz"
