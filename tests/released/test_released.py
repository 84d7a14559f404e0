"""What each release stored still opens. The archives come from make_sample.py, and are never made again."""

import json
import zipfile
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import webtext
from tests.released.make_sample import (
    AS_MARKDOWN,
    COMPARISON,
    CURATION,
    DISCARDING,
    EXPERIMENT,
    EXPORTS,
    FILTERED,
    REVISED,
    TRAINING,
    call,
)
from tests.support.runs import command, dataset, documents, ledger, manifest
from tests.support.texts import prose, write_lines, write_texts

# The first has only a corpus, its downloads and a run.
EARLY, COMPLETE = ["bb45612"], ["d470174"]


@pytest.fixture
def stored(request, tmp_path, monkeypatch):
    name, _, folder = request.param.partition("/")
    with zipfile.ZipFile(Path(__file__).with_name(f"{name}.zip")) as archive:
        archive.extractall(tmp_path)
    monkeypatch.chdir(tmp_path / folder)


every_release = pytest.mark.parametrize("stored", EARLY + COMPLETE, indirect=True)
complete_releases = pytest.mark.parametrize("stored", COMPLETE, indirect=True)


def assert_is_made_again(corpus, *arguments):
    def contents():
        return manifest(corpus)["corpus_id"], documents(corpus), ledger(corpus)

    assert call("verify", corpus).startswith("OK")
    opened = webtext.Corpus(corpus)
    assert [document.text for document in opened.documents()] == [row["text"] for row in documents(corpus)]
    assert opened.ledger().count_rows() == len(ledger(corpus))
    corpus_id, *tables = contents()
    assert dataset(corpus, *arguments) == 0  # the server is long gone
    assert contents()[0] == corpus_id
    for old, new in zip(tables, contents()[1:], strict=True):  # a later release may add columns
        assert [{name: row[name] for name in old[0]} for row in new] == old


def losses(run):
    rows = map(json.loads, Path(run, "metrics.jsonl").read_text().splitlines())
    return [row["loss"] for row in rows if "loss" in row]


def assert_holds(found, expected):
    """Every released field has its released value. New fields may stand beside them."""
    if isinstance(expected, dict):
        for key in expected:
            assert_holds(found[key], expected[key])
    elif isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_holds(*pair)
    else:
        assert found == (pytest.approx(expected, rel=1e-5) if isinstance(expected, float) else expected)


@every_release
def test_the_corpus_opens_and_its_downloads_give_it_again(stored):
    assert_is_made_again("corpus", *CURATION)
    assert all(path.is_dir() for path in Path("corpus/work").glob("[br]*/*")), "the release's cache is still there"
    assert Path("links.txt").read_text().split()[0] in call("explain", "corpus", ledger("corpus")[0]["id"])


@complete_releases
def test_the_text_of_discarded_pages_gives_the_corpus_again(stored):
    assert not list(Path("elsewhere/pages").glob("*.warc.gz"))
    assert_is_made_again("discarded", *DISCARDING)


@pytest.mark.parametrize("stored", ["text-2", "dda8269/text"], indirect=True)
def test_discarded_text_of_version_2_gives_the_corpus_again(stored):
    assert sum("```" in row["text"] for row in documents("discarded")) == 6
    assert_is_made_again("discarded", *DISCARDING, *AS_MARKDOWN)


@pytest.mark.parametrize("stored", ["revised-2", "dda8269/revised"], indirect=True)
def test_a_corpus_of_version_2_with_its_index_and_removals(stored, capsys):
    before = list(webtext.Corpus("revised").documents())
    assert call("verify", "revised").startswith("OK")
    assert {(own.scores["gopher_words"], len(own.metadata["captured"])) for own in before} == {(50, 10)}
    later = write_texts(Path("later"), [prose(1, 50) + " More.", prose(99) + " More.", prose(98)])
    assert dataset("next", later, "--against", "revised") == 0
    assert [row["reason"] for row in ledger("next")] == ["duplicate", "removed", None]
    assert "so one is built" not in capsys.readouterr().err
    assert dataset("revised", *REVISED) == 0
    assert list(webtext.Corpus("revised").documents()) == before
    migrated = pq.read_table("revised/removed.parquet")
    assert migrated.schema.metadata[b"format_version"] == b"2" and "shingles" not in migrated.column_names
    assert migrated["kind"].to_pylist() == ["records", "texts"]


@pytest.mark.slow
@pytest.mark.parametrize("stored", ["dda8269/merged"], indirect=True)
def test_a_merge_of_two_months_takes_removals_and_keeps_its_inputs(stored):
    assert command("remove", "merged", "--list", write_lines(Path("list"), ["f4"])) == 0
    assert {row["source_id"] for row in ledger("merged") if row["reason"] == "removed"} == {"4", "5", "f4"}
    assert call("verify", "merged").startswith("OK")
    assert not any("domain" in row for row in documents("merged")), "its shards would differ in their columns"
    assert dataset("january", "february.jsonl") == command("select", "january", "--out", "merged") == 2
    assert dataset("january", "january.jsonl", "february.jsonl") == 0
    assert not Path("january/README.new.md").exists()
    assert command("select", "january", "february", "--out", "again") == 0


@every_release
def test_the_corpus_can_be_selected_from_and_built_against(stored):
    rows = documents("corpus")
    where = f"id != '{rows[0]['id']}' AND date IS NULL AND copies > 0 AND domain IS NOT NULL"
    assert command("select", "corpus", "--where", where, "--out", "cut") == 0
    assert [row["text"] for row in documents("cut")] == [row["text"] for row in rows[1:]]
    assert call("verify", "cut").startswith("OK")
    webtext.publish("corpus", "public")
    assert not any("Adult pages" in Path(folder, "README.md").read_text() for folder in ("cut", "public"))
    assert documents("public")[1:] == documents("cut")
    shown = webtext.show("corpus", where="copies > 0 AND domain IS NOT NULL", sample=999)
    assert sorted(row["text"] for row in shown) == sorted(row["text"] for row in rows)
    assert sum(row["copies"] - 1 for row in shown) == manifest("corpus")["counts"]["reasons"].get("duplicate", 0)
    assert {row["id"] for row in webtext.show("corpus", dropped=True, sample=999)} == {
        row["id"] for row in ledger("corpus") if row["reason"]
    }
    assert dataset("next", write_texts(Path("later"), [rows[0]["text"], prose(98)]), "--against", "corpus") == 0
    assert [row["duplicate_of"] for row in ledger("next")] == [rows[0]["id"], None]


@complete_releases
def test_the_classifier_gives_the_same_scores(stored):
    assert any("classifier: 0." in (row["detail"] or "") for row in ledger("filtered"))
    assert_is_made_again("filtered", *FILTERED)


@every_release
def test_the_run_carries_on_as_it_would_have(stored):
    call("eval", "run", "--data", "corpus", "--json")
    call("pretrain", "--out", "run", *TRAINING)
    assert losses("run") == pytest.approx(losses("whole"), abs=1e-5)
    assert len(losses("run")) == 6


@complete_releases
def test_a_checkpoint_of_four_ranks_carries_on_with_one(stored):
    call("pretrain", "--out", "sharded", *TRAINING)
    assert losses("sharded") == pytest.approx(losses("whole"), abs=1e-4)


@complete_releases
def test_the_checkpoint_and_its_export_score_as_they_did(stored):
    expected = json.loads(Path("eval.json").read_text())
    for model in ("run", "exports/hf"):
        assert_holds(json.loads(call("eval", model, "--data", "corpus", "--json")), expected)


@pytest.mark.slow
@complete_releases
@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_is_known_as_ours_and_can_be_replaced(stored, name):
    listing = Path("exports", name, "export.json")
    before = json.loads(listing.read_text())["files"]
    call("export", "run", "--format", name, "--out", str(listing.parent))
    assert set(before) <= set(json.loads(listing.read_text())["files"])


@complete_releases
def test_the_folder_of_an_unpaired_comparison_takes_a_new_one_and_keeps_its_runs(stored):
    runs = list(Path("webtext-compare").glob("*-seed-*"))
    expected, now = json.loads(Path("compare.json").read_text()), json.loads(call("compare", *COMPARISON))
    assert_holds(now["differences"][0], {key: expected[key] for key in ("settings", "funnel", "documents")})
    assert len(list(Path("webtext-compare").glob("*-seed-*"))) == len(runs) + 4
    assert webtext.load_model(runs[0]).score(["Some words."])[0].bits_per_byte > 0


@pytest.mark.parametrize("stored", ["experiment-1"], indirect=True)
def test_an_experiment_gives_its_law_and_its_scores_are_used_again(stored):
    planned = json.loads(call("plan", "--law=webtext-compare", "--json"))
    assert_holds(planned["law"], json.loads(Path("plan.json").read_text())["law"])
    expected = json.loads(Path("webtext-compare/comparison.json").read_text())["training"]["texts"]
    for text in expected:
        for repeated in ("a", "b", "difference", "margin", "better"):
            del text[repeated]
    assert_holds(json.loads(call("compare", *EXPERIMENT))["training"]["texts"], expected)
    assert not list(Path("webtext-compare").glob("*-seed-*"))
