"""A finished corpus is never replaced by surprise."""

import shutil

import pytest

import webtext
from tests.support.runs import command, corpus_bytes, dataset, documents, manifest
from tests.support.texts import prose, write_texts


def texts(path, first):
    path.parent.mkdir(exist_ok=True)
    return write_texts(path, [prose(first + n) for n in range(8)])


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    top = tmp_path_factory.mktemp("built")
    assert dataset(top / "out", texts(top / "jan/data.jsonl", 0), texts(top / "more.jsonl", 10)) == 0
    assert dataset(top / "other", texts(top / "feb/data.jsonl", 20)) == 0
    return top


@pytest.fixture
def out(built, tmp_path):
    return shutil.copytree(built / "out", tmp_path / "out")


@pytest.mark.parametrize("has_work", [True, False])
@pytest.mark.parametrize(
    ("inputs", "named"), [([], "data.jsonl"), (["jan/data.jsonl"], "more.jsonl"), (["other"], "more.jsonl")]
)
def test_a_run_that_leaves_out_an_input_stops_and_names_it(built, out, inputs, named, has_work, capsys):
    before = corpus_bytes(out)
    if not has_work:
        shutil.rmtree(out / "work")
    assert dataset(out, *(built / name for name in inputs)) == 2
    assert command("select", built / "other", "--out", out) == 2
    *_, first, second = capsys.readouterr().err.splitlines()
    assert named in first and "--replace" in first and "data.jsonl" in second
    assert corpus_bytes(out) == before


def test_a_file_of_the_same_name_is_another_input(built, out, tmp_path, capsys):
    assert dataset(out, built / "feb/data.jsonl", built / "more.jsonl") == 2
    assert "jan/data.jsonl" in capsys.readouterr().err
    (tmp_path / "data.jsonl").write_bytes((built / "jan/data.jsonl").read_bytes().replace(b"river", b"rover"))
    assert dataset(out, tmp_path / "data.jsonl", built / "more.jsonl") == 2


def test_an_empty_string_is_no_input(out, capsys):
    assert dataset(out, "") == 2
    assert "empty string" in capsys.readouterr().err


@pytest.mark.slow
def test_moved_and_further_inputs_work_and_replace_allows_the_rest(built, out, tmp_path):
    moved = shutil.copy(built / "more.jsonl", tmp_path)
    assert dataset(out, built / "jan", moved, built / "feb/data.jsonl") == 0
    assert len(documents(out)) == 24
    assert dataset(out, moved, "--replace") == 0
    assert len(documents(out)) == 8
    assert command("select", built / "other", "--out", out, "--replace") == 0
    assert command("select", built / "other", "--where", "source_id < '4'", "--out", out) == 0
    assert len(documents(out)) == 4


def test_a_sample_leaves_the_finished_corpus_and_its_cache(built, out, capsys):
    before, cached = corpus_bytes(out), set(out.glob("work/blobs/*/*")) | set(out.glob("index/*/*"))
    assert dataset(out, built / "feb/data.jsonl", "--sample", 3) == 0
    assert "The finished corpus there is as it was" in capsys.readouterr().err
    assert corpus_bytes(out) == before and all(file.exists() for file in cached)
    assert manifest(out)["corpus_id"][:12] not in (out / "work/report.html").read_text()
    assert webtext.main(["explain", str(out), documents(out)[0]["id"], "--page", str(out.parent / "page.html")]) == 0


@pytest.mark.slow
def test_a_corpus_that_did_not_note_its_inputs_is_safe_too(tmp_path):
    out, name = tmp_path / "out", "train-00000-of-00001.jsonl"
    assert dataset(out, texts(tmp_path / "jan" / name, 0)) == 0
    (out / "work/made-from.json").unlink()
    assert dataset(out) == dataset(out, texts(tmp_path / "feb" / name, 10)) == 2
    assert dataset(out, tmp_path / "jan") == 0
