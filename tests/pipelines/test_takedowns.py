"""What `remove` finds, what it spares, and what it tells."""

import json
import shutil

import pytest

import webtext
from tests.support.runs import LOOPBACK, command, dataset, documents, fates, files_with, ledger, manifest, verify
from tests.support.texts import page, prose, prose_in, write_jsonl, write_lines
from tests.support.web import response
from webtext.curate.records import hash_key

STORY = prose(77, 300)


def records(path, **texts):
    return write_jsonl(
        path, ({"id": name, "url": f"http://{name}.example/", "text": own} for name, own in texts.items())
    )


def remove(corpus, *lines, flags=()):
    return command("remove", corpus, "--list", write_lines(corpus.parent / "list", lines), *flags)


def removed(corpus):
    return {row["source_id"] for row in ledger(corpus) if row["reason"] == "removed"}


@pytest.mark.slow
def test_a_text_goes_by_the_url_that_a_later_month_had_for_it(tmp_path, capsys):
    january, february, both = (tmp_path / name for name in ("january", "february", "both"))
    assert dataset(january, records(tmp_path / "a", first=STORY, a=prose(1))) == 0
    assert dataset(february, records(tmp_path / "b", second=STORY, b=prose(2)), "--against", january) == 0
    assert command("select", january, february, "--out", both) == 0
    capsys.readouterr()
    assert remove(both, "http://second.example/") == 0
    assert removed(both) == {"first", "second"} and not files_with(both, STORY[:60]) and verify(both)
    printed = capsys.readouterr()
    assert "Removed 2 records, with 1 document" in printed.out
    assert f"corpus {manifest(january)['corpus_id'][:12]} in {january}" in printed.err


@pytest.mark.slow
def test_a_text_goes_after_any_number_of_merges(tmp_path):
    merged = tmp_path / "0"
    assert dataset(merged, records(tmp_path / "0.jsonl", m0=STORY)) == 0
    for month in range(1, 6):
        texts = records(tmp_path / f"{month}.jsonl", **{f"m{month}": STORY, f"other{month}": prose(month)})
        assert dataset(tmp_path / str(month), texts) == 0
        earlier, merged = merged, tmp_path / f"up to {month}"
        assert command("select", tmp_path / str(month), earlier, "--out", merged) == 0
    *copies, kept = sorted(
        (row for row in ledger(merged) if row["source_id"][0] == "m"), key=lambda row: row["source_id"]
    )
    assert {(row["reason"], row["duplicate_of"], row["kept_id"]) for row in copies} == {
        ("duplicate", *[kept["id"]] * 2)
    }
    assert remove(merged, "m0") == 0
    assert removed(merged) == {f"m{month}" for month in range(6)} and verify(merged)


@pytest.mark.slow
def test_a_merge_tells_the_two_texts_of_one_link_apart(web, tmp_path):
    for month in (1, 2):
        links = [web.add(site, "/", response(page(prose(month)))) for site in (0, month)]
        assert dataset(tmp_path / str(month), write_lines(tmp_path / "links", links), *LOOPBACK) == 0
    out = tmp_path / "both"
    assert command("select", tmp_path / "1", tmp_path / "2", "--out", out) == 0
    texts = {row["id"]: row["text"] for row in documents(out)}
    assert [texts[row["duplicate_of"]] for row in ledger(out) if row["reason"]] == [prose(1), prose(2)]


@pytest.mark.slow
def test_a_document_that_lost_paragraphs_is_still_known_whole(tmp_path):
    texts = {f"s{n}": f"{prose(n)}\n{prose(50, 100)}" for n in range(6)}
    twins = {f"twin{n}": f"{prose(60)}\n{prose(70 + n, 100)}" for n in range(2)}
    holders = {f"h{n}": f"{prose(180 + n)}\n{prose(70, 100)}\n{prose(71, 100)}" for n in range(12)}
    assert min(map(hash_key, holders.values())) < min(map(hash_key, twins.values()))  # so both twins lose theirs
    source, flags = records(tmp_path / "a", **texts, **twins, **holders), ["--set=dedup.paragraphs=true"]
    out = tmp_path / "out"
    assert dataset(out, source, *flags, "--set=split.validation=0") == 0
    kept = [row["text"] for row in documents(out)]
    assert kept.count(prose(60)) == 1 and len(kept) == 19

    mirrors = {f"mirror-{name}": f"{text} Mirrored." for name, text in texts.items()}
    assert dataset(tmp_path / "next", records(tmp_path / "b", **mirrors, new=prose(99)), "--against", out) == 0
    assert [row["source_id"] for row in documents(tmp_path / "next")] == ["new"]

    cut = next(row["source_id"] for row in documents(out) if row["source_id"] in texts and "\n" not in row["text"])
    assert remove(out, cut) == 0
    assert dataset(out, source, records(tmp_path / "c", mirror=texts[cut]), *flags) == 0
    assert removed(out) == {cut, "mirror"} and verify(out)


@pytest.mark.parametrize(
    "rule",
    [
        "links.extra_blocked_domains=[listed.example]",
        pytest.param("sources.strict.filter.min_tokens=9999", marks=pytest.mark.slow),
    ],
)
def test_mirrors_of_a_dropped_record_go_though_inputs_and_cache_are_gone(tmp_path, rule):
    listed = records(tmp_path / "a", listed=STORY)
    others = {"mirror": f"{STORY} Mirrored.", "digest": f"{prose(1)}\n{STORY}\n{prose(2)}"}
    others |= {"quoting": f"{STORY[:700]} {prose(3)}", "foreign": prose_in("es", 1)}
    out = tmp_path / "out"
    assert dataset(out, f"strict={listed}", records(tmp_path / "b", **others), "--set", rule) == 0
    assert fates(out, "source_id")["mirror"] == "kept" != fates(out, "source_id")["listed"]
    listed.unlink()
    shutil.rmtree(out / "work")
    assert remove(out, "listed.example") == 0
    assert removed(out) == {"listed", "mirror", "digest"} and verify(out)


@pytest.mark.parametrize("name", [17, pytest.param("17.txt", marks=pytest.mark.slow)])
def test_an_id_that_two_inputs_use_is_refused(tmp_path, name, capsys):
    inputs = [write_jsonl(tmp_path / f"{n}.jsonl", [{"id": name, "text": prose(n)}]) for n in range(2)]
    out = tmp_path / "out"
    assert dataset(out, *inputs) == 0
    before = manifest(out)
    assert remove(out, name) == 2
    error = capsys.readouterr().err
    assert all(f"{row['id']} in {row['input']}" in error for row in ledger(out))
    assert manifest(out) == before and not (out / "removed.parquet").exists()


@pytest.mark.slow
def test_a_link_that_is_excluded_by_its_own_id_stays_out(web, tmp_path):
    links = [{"id": f"n{n}", "url": web.add(n, "/", response(page(prose(n))))} for n in range(2)]
    call = tmp_path / "out", write_jsonl(tmp_path / "links.jsonl", links), *LOOPBACK
    assert dataset(*call, "--exclude", write_lines(tmp_path / "list", ["n0"])) == 0
    before = ledger(call[0])
    assert dataset(*call) == 0
    assert removed(call[0]) == {"n0"} and ledger(call[0]) == before


@pytest.mark.slow
def test_a_copy_of_a_corpus_leaves_the_work_folder_of_its_original_alone(web, tmp_path, capsys):
    links = write_lines(tmp_path / "links", [web.add(n, "/", response(page(prose(n)))) for n in range(3)])
    out, work, moved = tmp_path / "out", tmp_path / "work", tmp_path / "moved"
    assert dataset(out, links, *LOOPBACK, "--work-dir", work) == 0
    copy, before = shutil.copytree(out, tmp_path / "copy"), sorted(work.rglob("*"))
    assert remove(copy, web.url(0, "/")) == 0
    assert sorted(work.rglob("*")) == before and not files_with(copy, prose(0)[:60])
    assert f"the work folder {work}" in capsys.readouterr().err
    assert dataset(copy, links, *LOOPBACK) == 2
    assert f"is a copy of {out}" in capsys.readouterr().err

    renamed = out.rename(tmp_path / "renamed")
    assert remove(renamed, web.url(1, "/")) == 0
    assert not files_with(work, prose(1)[:60])
    work.rename(moved)
    assert remove(renamed, web.url(0, "/")) == 2
    assert "--work-dir" in capsys.readouterr().err
    assert remove(renamed, web.url(0, "/"), flags=["--work-dir", moved]) == 0
    assert not files_with(moved, prose(0)[:60]) and files_with(moved / "pages", prose(2)[:60])


@pytest.mark.parametrize("form", ["parquet", pytest.param("jsonl", marks=pytest.mark.slow)])
def test_only_the_shards_that_lose_a_document_are_written_and_an_edited_card_stays(tmp_path, form, capsys):
    flags = "--set=output.shard_bytes=4000", f"--set=output.format={form}", "--set=split.validation=0"
    flags += "--set=tokenizer.train=true", "--set=tokenizer.vocab_size=300"
    out = tmp_path / "out"
    assert dataset(out, records(tmp_path / "a", **{f"s{n}": prose(n) for n in range(20)}), *flags) == 0
    first, second, *_ = manifest(out)["shards"]
    ids = [document.source_id for document in webtext.Corpus(out).documents()]
    assert second["documents"] > 1
    inodes = {file.stat().st_ino for file in (*out.glob("train/*"), *out.glob("tokens/train*"))}
    (out / "README.md").write_text(card := f"Ask Jo.\n{(out / 'README.md').read_text()}")

    assert remove(out, *ids[: first["documents"] + 1]) == 0  # the whole of one shard, and a part of the next
    assert [document.source_id for document in webtext.Corpus(out).documents()] == ids[first["documents"] + 1 :]
    written = [file for file in (*out.glob("train/*"), *out.glob("tokens/train*")) if file.stat().st_ino not in inodes]
    assert {file.stem for file in written} == {"train-00000"} and verify(out)
    assert (out / "README.md").read_text() == card
    assert json.loads((out / "manifest.json").read_text())["corpus_id"] in (out / "README.new.md").read_text()
    assert "the tokenizer, which was trained on the text" in capsys.readouterr().err


@pytest.mark.slow
def test_a_link_that_only_its_secret_tells_from_others_takes_no_other_page(tmp_path, capsys):
    links = [f"http://a.example/talk?session_id={n}" for n in range(3)]
    source = write_jsonl(tmp_path / "a", ({"url": link, "text": prose(n)} for n, link in enumerate(links)))
    out = tmp_path / "out"
    assert dataset(out, source) == 0
    assert remove(out, links[0]) == 2
    assert "is ambiguous" in capsys.readouterr().err
    for flags in (["--exclude", tmp_path / "list"], []):
        assert dataset(out, source, *flags) == 0
        assert [row["reason"] for row in ledger(out)] == ["removed", None, None]


@pytest.mark.slow
def test_a_dropped_notice_takes_no_other_page_and_a_dropped_digest_is_cleared(tmp_path):
    notice, foreign = prose(50, 60), prose_in("es", 1, 100)
    texts = {"shop": notice, "story": STORY, "other": f"{notice} {prose(1)}", "digest": f"{foreign} {STORY} {foreign}"}
    out, source, flags = tmp_path / "out", records(tmp_path / "a", **texts), ["--set=filter.min_tokens=600"]
    assert dataset(out, source, *flags) == 0
    assert list(fates(out).values()) == ["too_short", "kept", "kept", "language"]
    flags += ["--work-dir", tmp_path / "work"]
    assert dataset(out, source, *flags) == 0
    assert remove(out, "shop.example", "story.example", flags=["--work-dir", tmp_path / "typo"]) == 2
    assert remove(out, "shop.example", "story.example") == 0
    assert dataset(out, source, *flags) == 0
    assert removed(out) == {"shop", "story", "digest"}
    assert not files_with(out, STORY[:60]) and not files_with(tmp_path / "work", STORY[:60])


@pytest.mark.slow
def test_a_masked_mirror_of_a_dropped_record_goes(tmp_path):
    text = " ".join(f"{prose(n, 30)} Ask jo{n}@corp.example." for n in range(5))
    inputs = f"strict={records(tmp_path / 'a', listed=text)}", records(tmp_path / "b", mirror=text, other=prose(9))
    out, flags = tmp_path / "out", ["--set=mask.emails=true", "--set=sources.strict.filter.languages=[de]"]
    assert dataset(out, *inputs, *flags) == 0
    assert remove(out, "listed.example") == 0
    assert removed(out) == {"listed", "mirror"}


@pytest.mark.slow
def test_the_cuts_of_a_removed_document_leave_the_cache_of_a_selection(tmp_path):
    source = records(tmp_path / "a", **{f"s{n}": f"{prose(n)}\n{prose(50, 40)}" for n in range(6)})
    assert dataset(tmp_path / "whole", source, "--set=dedup.paragraphs=true") == 0
    out = tmp_path / "selected"
    assert command("select", tmp_path / "whole", "--out", out) == 0
    cut = next(row for row in ledger(out) if row["uncut"])
    assert files_with(out / "work", cut["uncut"])
    assert remove(out, cut["source_id"]) == 0
    assert not files_with(out, cut["uncut"])


def test_a_range_without_a_record_does_no_harm(tmp_path, monkeypatch):
    monkeypatch.setattr("webtext.pipelines.engine.exchange.ROWS_PER_UNIT", 2)
    source = records(tmp_path / "a", **dict.fromkeys("abcdef", STORY), listed=prose(1))
    assert dataset(tmp_path / "out", source, "--exclude", write_lines(tmp_path / "list", ["listed"])) == 0
    assert removed(tmp_path / "out") == {"listed"}
