"""What a corpus shows of its links, its inputs and the corpora behind it."""

import json
import shutil

import pytest

import webtext
from tests.support.runs import LOOPBACK, command, dataset, documents, files_with, ledger
from tests.support.texts import page, prose, write_jsonl, write_lines, write_texts
from tests.support.web import redirect, response


def published_with(out, phrase):
    return [file for file in files_with(out, phrase) if out / "work" not in file.parents]


@pytest.mark.slow
def test_a_link_is_requested_as_given_and_published_without_its_secrets(web, tmp_path, capsys):
    signed = web.add(1, "/b?X-Amz-Signature=SECRET2&v=2", response(page(prose(1))))
    links = [
        web.add(0, "/a?page=1&access_token=SECRET0", response(page(prose(0)))).replace("://", "://jo:SECRET1@"),
        web.add(2, "/hop", redirect(signed)),
        web.add(3, "/odd", redirect("ftp://jo:SECRET3@files.example/x")),
        web.add(4, "/c", response(page(prose(4)))),
        "ftp://jo:SECRET4@files.example/x",
    ]
    rows = [{"id": link, "url": link, "seen": [f"at {link}"]} for link in links]
    assert dataset(out := tmp_path / "out", write_jsonl(tmp_path / "links.jsonl", rows), *LOOPBACK) == 0
    assert {row["text"] for row in documents(out)} == {prose(0), prose(1), prose(4)}
    assert (ledger(out)[0]["url"], ledger(out)[1]["final_url"]) == (web.url(0, "/a?page=1"), web.url(1, "/b?v=2"))
    assert not published_with(out, "SECRET")
    for link, number in ((links[0], 0), (signed, 1)):
        assert webtext.main(["explain", str(out), link, "--page", str(tmp_path / "page.html")]) == 0
        assert prose(number)[:40] in capsys.readouterr().out
    assert command("remove", out, "--list", write_lines(tmp_path / "list", [links[0], signed])) == 0
    assert [row["text"] for row in documents(out)] == [prose(4)]
    assert not published_with(out, "SECRET") and not files_with(out, prose(0)[:60])


def test_masks_cover_ids_keys_and_explain(tmp_path, capsys):
    rows = [
        {"id": "jo@corp.example", "text": prose(1), "votes": {"al@corp.example": 1, "bo@corp.example": 2}},
        {"id": "cy@corp.example", "url": "http://a.example/", "text": "Write to di@corp.example today."},
    ]
    out = tmp_path / "out"
    assert dataset(out, write_jsonl(tmp_path / "a.jsonl", rows), "--set=mask.emails=true") == 0
    assert not published_with(out, "@corp.example")
    assert json.loads(documents(out)[0]["metadata"])["votes"] == {"<EMAIL>": 1, "<EMAIL> 2": 2}
    capsys.readouterr()
    assert webtext.main(["explain", str(out), "a.example/", "--page", str(tmp_path / "page.html")]) == 0
    shown = capsys.readouterr().out
    assert "Write to <EMAIL> today." in shown and "@corp" not in shown + (tmp_path / "page.html").read_text()


@pytest.fixture(scope="module")
def corpora(tmp_path_factory):
    """Two, with other recipes and with two scorers that have one name."""
    top = tmp_path_factory.mktemp("corpora")
    for number, (name, setting) in enumerate({"masked": "mask.emails=true", "plain": "split.validation=0.5"}.items()):
        (top / name).mkdir()
        (top / name / "scorer.py").write_text(f"def score(document):\n    return len(document.text) + {number}")
        texts = write_texts(top / name / "texts.jsonl", [*(prose(10 * number + n) for n in range(4)), prose(1)])
        flags = "--set", setting, "--set", f"score.edu.model={top / name}/scorer.py:score"
        assert dataset(top / name / "out", texts, *flags) == 0
    return top


def test_a_selection_holds_nothing_of_what_it_leaves_out(corpora, tmp_path):
    assert command("select", corpora / "masked/out", "--where", "source_id = '0'", "--out", tmp_path) == 0
    assert prose(0)[:40] in (tmp_path / "report.html").read_text()
    assert not any(files_with(tmp_path, prose(n)[:40]) for n in (1, 2, 3))
    assert [row["reason"] for row in ledger(tmp_path)] == [None, *["low_quality"] * 3, "copy_of_dropped"]


def test_two_scorers_are_not_merged_into_one_column(corpora, tmp_path, capsys):
    assert command("select", corpora / "masked/out", corpora / "plain/out", "--out", tmp_path / "both") == 2
    assert "The score edu is by scorer.py:score" in capsys.readouterr().err


@pytest.mark.slow
def test_a_card_tells_the_recipe_of_every_corpus_behind_it(corpora, tmp_path, capsys):
    def card(name):
        return (tmp_path / name / "README.md").read_text()

    masked, twin = corpora / "masked/out", shutil.copytree(corpora / "masked/out", tmp_path / "twin")
    assert dataset(tmp_path / "built", masked) == 0
    assert "  - Masked: e-mail addresses." in card("built") and "Personal data was left in" not in card("built")
    assert dataset(tmp_path / "plain", corpora / "plain/texts.jsonl", "--set=split.validation=0.5") == 0
    assert command("select", masked, twin, tmp_path / "plain", "--out", tmp_path / "merged") == 0
    assert command("select", tmp_path / "merged", "--where", "true", "--out", tmp_path / "cut") == 0
    for fact in (
        "Masked: e-mail addresses.",
        "Validation: 5%",
        "Validation: 50%",
        "Only a part was masked.",
        "Merged.",
    ):
        assert fact in card("merged") and fact in card("cut")
    assert command("select", tmp_path / "cut", corpora / "plain/out", "--out", tmp_path / "again") == 2
    assert "different scorer" in capsys.readouterr().err
