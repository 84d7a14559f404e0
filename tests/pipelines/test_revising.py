"""select, --against, remove and --exclude."""

import json
import os
import shutil

import pytest

from tests.support.runs import (
    LOOPBACK,
    command,
    dataset,
    documents,
    fates,
    files_with,
    ledger,
    manifest,
    steps_run,
    verify,
)
from tests.support.texts import page, prose, similar_pair, write_jsonl, write_lines
from tests.support.web import response
from webtext.core.errors import UsageError
from webtext.curate.condition import check_condition
from webtext.curate.removals import Removals
from webtext.pipelines import purge

SPLIT = "--set=split.validation=0.3", "--set=filter.languages=[]"
SECRET = "The heron keeps a ledger of pike"
TAKEN = f"{SECRET}. {prose(77, 400)}"


def rows(*texts, site="a", first=0):
    return [
        {"id": f"{site}{n}", "url": f"http://{site}.example/{n}", "text": text} for n, text in enumerate(texts, first)
    ]


def sides(folder):
    return {row["id"]: row["outcome"] for row in ledger(folder) if not row["reason"]}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    top = tmp_path_factory.mktemp("built")
    dated = [
        row | {"date": f"{2015 + n % 10}-01-02", "licence": {"name": "ab"[n % 2]}}
        for n, row in enumerate(rows(*map(prose, range(30)), TAKEN))
    ]
    pairs = rows(similar_pair(1, 400, 20)[0], similar_pair(2, 400, 24)[0], site="b")
    inputs = write_jsonl(top / "a.jsonl", [*dated, *pairs, *rows(f"{TAKEN} Mirrored.", site="mirror")])
    assert dataset(top / "first", inputs, *SPLIT) == 0
    return top


@pytest.fixture
def first(built, tmp_path):
    return shutil.copytree(built / "first", tmp_path / "first")


def test_select_keeps_ids_sides_and_lineage(built, tmp_path):
    where = "date >= '2020' AND (metadata->>'$.licence.name') = 'a'"
    out = tmp_path / "cut"
    assert command("select", built / "first", "--where", where, "--out", out) == 0
    wanted = [row for row in documents(built / "first") if row["date"] in ("2021-01-02", "2023-01-02")]
    assert len(wanted) == 6 and documents(out) == wanted and verify(out)
    assert sides(out).items() <= sides(built / "first").items()
    assert [row["id"] for row in ledger(out)] == [row["id"] for row in ledger(built / "first")]
    (parent,) = manifest(out)["lineage"]
    assert (parent["corpus_id"], parent["where"]) == (manifest(built / "first")["corpus_id"], where)
    assert "Selected from corpus" in (out / "report.html").read_text()


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ("edu > 3", "edu.*The columns are id"),
        ("random() < 0.5", "uses random"),
        ("date < current_date::text", "uses current_date"),
        ("token_count > avg(token_count)", "aggregate"),
        ("rank() OVER (ORDER BY id) < 9", "window"),
        ("true; SELECT 1", "fails"),
        (f"EXISTS (SELECT * FROM read_text('{__file__}'))", "fails"),
    ],
)
def test_a_condition_sees_one_document_and_nothing_else(where, cause):
    with pytest.raises(UsageError, match=cause):
        check_condition(where, [])


def test_a_merge_removes_the_duplicates_between_corpora(built, tmp_path, capsys):
    texts = [*rows(prose(0)), *rows(prose(1), f"{prose(2)} More.", prose(100), site="c")]
    second = tmp_path / "second"
    assert dataset(second, write_jsonl(tmp_path / "b", texts), "--set=split.validation=1") == 0
    assert command("select", built / "first", second, "--out", out := tmp_path / "both") == 0
    assert len(documents(out)) == len(documents(built / "first")) + 1 and verify(out)
    assert sides(out).items() <= (sides(second) | sides(built / "first")).items()
    assert manifest(out)["counts"]["reasons"]["duplicate"] == 4
    stored = json.loads((second / "manifest.json").read_text())
    stored["tokenizer"]["end_of_text"] = 1
    (second / "manifest.json").write_text(json.dumps(stored))
    assert command("select", built / "first", second, "--out", out) == 2
    assert "another tokenizer" in capsys.readouterr().err


@pytest.mark.parametrize("has_index", [True, False])
def test_against_drops_what_the_earlier_corpus_has_and_names_it(first, tmp_path, has_index, capsys):
    stored = (first / "index/index.json").read_bytes()
    if not has_index:
        shutil.rmtree(first / "index")
    above, below = similar_pair(1, 400, 20)[1], similar_pair(2, 400, 24)[1]  # 396/436 = 0.908, and 396/444 = 0.892
    texts = write_jsonl(tmp_path / "b", rows(prose(3), above, below, prose(200), site="c"))
    links = write_lines(tmp_path / "links", ["https://www.a.example/5#top"])
    assert dataset(out := tmp_path / "second", texts, links, *SPLIT, "--against", first) == 0
    assert ("so one is built" in capsys.readouterr().err) != has_index
    assert (first / "index/index.json").read_bytes() == stored
    old = {row["id"]: row["source_id"] for row in ledger(first)}
    assert [(row["reason"], old.get(row["duplicate_of"]), row["similarity"]) for row in ledger(out)] == [
        ("duplicate", "a3", 1),
        ("duplicate", "b0", pytest.approx(396 / 436, abs=0.003)),
        *[(None, None, None)] * 2,
        ("duplicate_url", "a5", None),
    ]
    assert verify(out) and manifest(out)["lineage"][0]["corpus_id"] == manifest(first)["corpus_id"]


@pytest.mark.slow
def test_remove_takes_a_document_and_its_mirror_out_for_good(built, first, tmp_path, capsys):
    listed = write_lines(tmp_path / "list", ["# a takedown", "https://www.a.example/30", "nobody.example"])
    before, gone = manifest(first), {"http://a.example/30": "removed", "http://mirror.example/0": "removed"}
    assert len(files_with(first, SECRET)) >= 5
    assert command("remove", first, "--list", listed, "--dry-run") == 0
    printed = capsys.readouterr()
    assert "mirror.example/0  a copy of a removed" in printed.out and "no record matches nobody.example" in printed.err
    assert manifest(first) == before and not (first / "removed.parquet").exists()

    assert command("remove", first, "--list", listed) == 0
    assert gone.items() <= fates(first).items() and not files_with(first, SECRET) and verify(first)
    assert documents(first) == [row for row in documents(built / "first") if SECRET not in row["text"]]
    removed, new_mirror = manifest(first), write_jsonl(tmp_path / "b", rows(f"Again: {TAKEN}", prose(300), site="new"))
    assert dataset(first, built / "a.jsonl", *SPLIT) == 0
    assert manifest(first)["files"] == removed["files"] and not files_with(first, SECRET)
    assert dataset(first, built / "a.jsonl", new_mirror) == 0
    assert fates(first)["http://new.example/0"] == "removed" and not files_with(first, SECRET)

    assert command("select", built / "first", first, "--out", tmp_path / "merged") == 0
    assert (
        dataset(tmp_path / "next", new_mirror, write_jsonl(tmp_path / "c", rows(prose(301))), "--against", first) == 0
    )
    for later in (tmp_path / "merged", tmp_path / "next"):
        assert verify(later) and not files_with(later, SECRET)


@pytest.mark.slow
@pytest.mark.parametrize("keep_pages", ["true", "false"])
def test_remove_clears_stored_pages_and_spares_the_others(web, tmp_path, keep_pages):
    texts = [TAKEN, f"{TAKEN} Mirrored.", prose(1), prose(2)]
    links = [web.add(n, "/a", response(page(text, f"<title>{text[:40]}</title>"))) for n, text in enumerate(texts)]
    call = out, *_ = (
        tmp_path / "out",
        write_lines(tmp_path / "links", links),
        *LOOPBACK,
        f"--set=fetch.keep_pages={keep_pages}",
    )
    assert dataset(*call) == 0
    assert files_with(out / "work/pages", SECRET)
    assert command("remove", out, "--list", write_lines(tmp_path / "list", [ledger(out)[1]["id"]])) == 0
    requests, after = len(web.log), ledger(out)
    assert dataset(*call) == 0
    assert [row["reason"] for row in after] == ["removed", "removed", None, None] and ledger(out) == after
    assert len(web.log) == requests and not files_with(out, SECRET)


def test_exclude_does_the_same_while_building_and_requests_nothing_listed(built, web, tmp_path):
    listed = write_lines(tmp_path / "list", ["mirror.example", "a7", link := web.url(0, "/a")])
    other = write_jsonl(tmp_path / "other", rows(prose(400), site="d"))
    call = tmp_path / "out", built / "a.jsonl", other, write_lines(tmp_path / "links", [link]), *LOOPBACK
    assert dataset(*call, "--exclude", listed) == 0
    removed = {url for url, fate in fates(call[0]).items() if fate == "removed"}
    assert removed == {"http://a.example/7", "http://a.example/30", "http://mirror.example/0", link}
    assert not web.log and not files_with(call[0], SECRET) and verify(call[0])
    before = ledger(call[0])
    assert dataset(*call) == 0
    assert ledger(call[0]) == before
    assert steps_run(call[0])["sources: read"] == steps_run(call[0])["clean: extract inputs"] == 1


@pytest.mark.parametrize("moment", ["swap", "purge"])
def test_remove_carries_on_after_it_was_cut_short(first, tmp_path, monkeypatch, moment):
    listed, replace = write_lines(tmp_path / "list", ["mirror.example"]), os.replace

    def stop(*_):
        raise KeyboardInterrupt

    def stop_before_the_last_file(source, target):
        (stop if str(target) == str(first / "README.md") else replace)(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(
            *((purge, "_purge_cache", stop) if moment == "purge" else (os, "replace", stop_before_the_last_file))
        )
        assert command("remove", first, "--list", listed) == 1
    assert (first / "manifest.json").exists() == (moment == "purge")
    assert command("remove", first, "--list", listed) == 0
    assert verify(first) and not files_with(first, SECRET)


@pytest.mark.parametrize(
    ("line", "url", "is_named"),
    [
        ("a.example", "http://news.A.example/x", True),
        ("*.a.example", "http://a.example/x", True),
        ("a.example", "http://ba.example/x", False),
        ("http://a.example/", "http://a.example/x", False),
        ("a.example/x?utm_source=y", "https://www.a.example/x", True),
    ],
)
def test_what_a_line_names(tmp_path, line, url, is_named):
    assert Removals.from_list(str(write_lines(tmp_path / "list", [line])), "--list").entry_for("", None, url) == (
        line if is_named else None
    )


def test_a_table_is_no_list(tmp_path):
    with pytest.raises(UsageError, match="line 2 is not one URL"):
        Removals.from_list(str(write_lines(tmp_path / "list", ["id,url", "1,http://a.example/"])), "--list")


@pytest.mark.slow
def test_an_added_score_sees_the_title_of_each_copy(tmp_path):
    for name, title in (("a", "No"), ("b", "A long title")):
        source = write_jsonl(tmp_path / f"{name}.jsonl", [{"id": name, "text": prose(1), "title": title}])
        assert dataset(tmp_path / name, source) == 0
    scorer = write_lines(tmp_path / "size.py", ["def size(document):", "    return len(document.metadata['title'])"])
    options = f"--set=score.size.model={scorer}:size", "--where=size > 5"
    assert command("select", tmp_path / "a", tmp_path / "b", *options, "--out", tmp_path / "out") == 0
    assert [row["title"] for row in documents(tmp_path / "out")] == ["A long title"]
