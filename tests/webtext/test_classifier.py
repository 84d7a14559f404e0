import json
import pickle
import random

import numpy as np
import pytest

import webtext
from tests.support.runs import BYTES, dataset, documents, ledger, manifest
from tests.support.texts import WORDS, page, prose, prose_in, warc, write_jsonl, write_lines, write_texts
from webtext import Document
from webtext.core.errors import WebtextError
from webtext.curate.classifier import model, training
from webtext.curate.classifier.model import Classifier, Regression, features, fold_of
from webtext.curate.filters.classifier import QualityClassifier

PARETO = ("--set", "classifier.keep=pareto")


def spam(seed):
    return " ".join(random.Random(seed).choices([*WORDS, *["buy", "cheap", "offer", "click"] * 4], k=200))


def train(*arguments):
    return webtext.main(["classifier", *BYTES, *map(str, arguments)])


@pytest.mark.slow
def test_train_one_and_filter_by_it(tmp_path, capsys):
    assert dataset(tmp_path / "good", write_texts(tmp_path / "good.jsonl", map(prose, range(80)))) == 0
    (tmp_path / "web.warc.gz").write_bytes(warc([(f"http://a.example/{n}", page(spam(n))) for n in range(70)]))
    capsys.readouterr()
    arguments = "--good", tmp_path / "good", "--ordinary", tmp_path / "web.warc.gz", *PARETO, "--json"
    assert train(*arguments, "--sample", 60, "--out", tmp_path / "q.parquet") == 0
    measures = json.loads(capsys.readouterr().out)
    assert 1 > measures.pop("good_kept") > measures.pop("ordinary_kept") > 0  # it draws at random
    assert measures == {"good": 60, "ordinary": 60, "held_out": 120, "auc": 1}

    new = write_texts(tmp_path / "new.jsonl", [(prose, spam)[n % 2](1000 + n) for n in range(200)])
    assert dataset(tmp_path / "out", new, *PARETO) == 2
    assert "webtext classifier --good" in capsys.readouterr().err
    chosen = "--set", f"classifier.model={tmp_path / 'q.parquet'}"
    assert dataset(tmp_path / "out", new, *chosen) == 0
    for number, row in enumerate(ledger(tmp_path / "out")):
        assert row["detail"].startswith(("classifier: 0.", "classifier.threshold: 0.")[number % 2])
        assert row["reason"] == (None, "low_quality")[number % 2]

    assert dataset(tmp_path / "out", new, *PARETO, *chosen) == 0
    kept = [sum(not row["reason"] for row in ledger(tmp_path / "out")[kind::2]) for kind in (0, 1)]
    assert 100 > kept[0] > 2 * kept[1] > 0
    assert manifest(tmp_path / "out")["settings"]["classifier"]["model"] == "q.parquet"


@pytest.mark.slow
@pytest.mark.parametrize("flags", [(), PARETO])
def test_a_run_keeps_the_printed_share_of_what_was_learnt_from(tmp_path, capsys, flags):
    good = write_texts(tmp_path / "good", map(prose, range(60)))
    unusable = [*(prose_in("es", n) for n in range(50)), *(prose(n, 10) for n in range(200, 220))]
    ordinary = write_texts(tmp_path / "ordinary", [*map(prose, range(100, 180)), *unusable])
    assert train("--good", good, "--ordinary", ordinary, "--out", tmp_path / "q", *flags, "--json") == 0
    printed = capsys.readouterr()
    measures = json.loads(printed.out)
    assert "50 as language" in printed.err and measures["ordinary"] == 100
    chosen = *flags, "--set", f"classifier.model={tmp_path / 'q'}"
    assert dataset(tmp_path / "out", f"good={good}", f"ordinary={ordinary}", *chosen) == 0
    sources = [row["source"] for row in documents(tmp_path / "out")]
    assert sources.count("good") / 60 == measures["good_kept"]
    assert sources.count("ordinary") / 80 == measures["ordinary_kept"] > 0.2


def test_the_printed_shares_leave_out_what_a_score_cuts(tmp_path, capsys):
    (tmp_path / "odd.py").write_text("def odd(document):\n    return len(document.text) % 2")
    good, ordinary = ([*map(kind, range(30))] for kind in (prose, spam))
    files = "--good", write_texts(tmp_path / "good", good), "--ordinary", write_texts(tmp_path / "ordinary", ordinary)
    cut = f"--set=score.odd.model={tmp_path / 'odd.py'}:odd", "--set=score.odd.min=1"
    assert train(*files, *cut, "--out", tmp_path / "q") == 0
    odd = sum(len(text) % 2 for text in good)
    assert f"of the good ({odd} of {odd})" in capsys.readouterr().out


@pytest.mark.parametrize("template", ["", prose(0, 2000)], ids=["own texts", "one template"])
def test_an_example_scores_as_a_new_text_does(template):
    good, ordinary, new = ([f"{template} {prose(n)}" for n in range(start, start + 60)] for start in (1, 101, 201))
    classifier, _ = training.train(good, ordinary)
    assert classifier.run_words == (0 if template else 8)
    near_copies = [f"{text} Share this." for text in ordinary]
    for texts in (good, ordinary, *[near_copies] * (not template)):
        gap = np.mean(list(map(classifier.score, texts))) - np.mean(list(map(classifier.score, new)))
        assert abs(gap) < 0.03


def test_wikipedia_can_be_the_good_text(tmp_path, capsys):
    rows = ({"url": f"https://en.wikipedia.org/wiki/{n}", "text": prose(n)} for n in range(20))
    good, ordinary = write_jsonl(tmp_path / "good", rows), write_texts(tmp_path / "ordinary", map(spam, range(20)))
    assert train("--good", good, "--ordinary", ordinary, "--out", tmp_path / "q", "--json") == 0
    assert json.loads(capsys.readouterr().out)["good"] == 20


def test_the_sample_is_filled_with_what_passes(tmp_path, capsys):
    good = write_texts(tmp_path / "good", map(prose, range(30)))
    ordinary = write_texts(tmp_path / "ordinary", [*(prose_in("es", n) for n in range(90)), *map(spam, range(30))])
    assert train("--good", good, "--ordinary", ordinary, "--out", tmp_path / "q", "--sample", 20, "--json") == 0
    assert json.loads(capsys.readouterr().out)["ordinary"] == 20


@pytest.mark.slow
def test_texts_of_one_kind_cannot_be_told_apart(tmp_path, capsys):
    good, ordinary = (write_texts(tmp_path / f"{n}.jsonl", map(prose, range(n, n + 400))) for n in (0, 390))
    assert train("--good", good, "--ordinary", ordinary, "--out", tmp_path / "q", "--json") == 0
    printed = capsys.readouterr()
    assert 0.35 < json.loads(printed.out)["auc"] < 0.65
    assert "10 documents are among both kinds" in printed.err


@pytest.mark.parametrize(("score", "shape"), [(0.1, 3), (0.5, 3), (0.9, 3), (0.9, 9)])
def test_the_pareto_rule_keeps_what_gpt_3s_would(score, shape):
    nothing = np.zeros(model.BUCKETS, np.float32)
    (own := QualityClassifier(QualityClassifier.Settings("q", "pareto", shape=shape))).setup(
        {"model": Classifier([Regression(nothing, nothing, np.log(score / (1 - score)))]).to_bytes({})}
    )
    kept = [isinstance(own.apply(Document(text=str(n))), Document) for n in range(3000)]
    assert np.mean(kept) == pytest.approx(np.mean(np.random.default_rng(0).pareto(shape, 10**5) > 1 - score), abs=0.03)


def test_the_hashes_of_stored_classifiers_never_change():
    assert [fold_of(prose(n, 20), 5, run) for run in (8, 0) for n in range(6)] == [1, 1, 3, 3, 4, 1, 0, 3, 4, 3, 0, 3]
    assert features("Öl, 中").tolist() == [176546, 317657, 336087, 416675, 432190, 703438, 715507, 862225]


def test_a_newer_or_foreign_file_is_refused(monkeypatch):
    ones = np.ones(model.BUCKETS, np.float32)
    whole = Classifier([Regression(ones, ones, 0)]).to_bytes({})
    for data in (pickle.dumps({}), whole[:-100], whole[:500] + b"damage" + whole[506:], b""):
        with pytest.raises(WebtextError, match="q is damaged, or is no file from"):
            Classifier.from_bytes(data, "q")
    monkeypatch.setattr(model, "FORMAT_VERSION", 3)
    newer = Classifier([Regression(ones, ones, 0)]).to_bytes({})
    monkeypatch.undo()
    with pytest.raises(WebtextError, match="format version 3"):
        Classifier.from_bytes(newer, "q")


def test_bad_calls(tmp_path, capsys):
    few, links = write_texts(tmp_path / "few.jsonl", ["a"]), write_lines(tmp_path / "links", ["http://a.example/b"])
    for ordinary, out, status, message in [
        (few, tmp_path / "q", 1, "each needs 10"),
        (links, tmp_path / "q", 2, "holds links"),
        (tmp_path / "none", tmp_path / "q", 2, "does not exist"),
        (few, few, 2, "exists, and is no classifier"),
    ]:
        assert train("--good", few, "--ordinary", ordinary, "--out", out) == status
        assert message in capsys.readouterr().err
    assert not (tmp_path / "q").exists()
