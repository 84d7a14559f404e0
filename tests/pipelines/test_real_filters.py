"""The optional filters and other languages on public data. These skip where it is absent."""

import collections
import gzip
import json
import random
import re

import pytest

import webtext
from benchmarks.page_sets import read_labelled
from tests.support.runs import UNFILTERED, dataset, documents, ledger, manifest
from tests.support.texts import write_jsonl, write_texts
from webtext.curate.text.repair import repair

pytestmark = pytest.mark.slow


def records(file):
    with (gzip.open if file.suffix == ".gz" else open)(file, "rb") as lines:
        return [json.loads(line) for line in lines]


def runs(text):
    words = re.findall(r"\w+", text.lower())
    return set(zip(*(words[start:] for start in range(13)), strict=False))


def test_webtext_against_old_pages(real_data, tmp_path, capsys):
    """One excerpt of each page, so that no page is in two folds."""
    pages = [page.text for page in read_labelled("legacy") if len(page.text) >= 450]
    good = [record["text"] for record in records(real_data / "text/webtext-excerpts.jsonl.gz")][: len(pages)]
    ordinary = [" ".join(page.split())[: len(excerpt)] for page, excerpt in zip(pages, good, strict=True)]
    inputs = "--good", write_texts(tmp_path / "good", good), "--ordinary", write_texts(tmp_path / "ordinary", ordinary)
    assert webtext.main(["classifier", *map(str, inputs), "--out", str(tmp_path / "model"), "--json"]) == 0
    print(measures := json.loads(capsys.readouterr().out))
    assert measures["auc"] >= 0.83


def test_planted_lambada_passages(real_data, tmp_path):
    lambada, generator = real_data / "eval/lambada_test.jsonl", random.Random(0)
    passages = [record["text"] for record in records(lambada)]
    texts = [repair(record["text"]) for record in records(real_data / "text/reuters.jsonl.gz")[:3000]]
    planted = set(generator.sample(range(len(texts)), 500))
    for number in planted:
        case = generator.choice([str.upper, str.lower, str.title, str.swapcase])
        altered = re.sub(r"\s+", lambda _: generator.choice([" ", "  ", "\n", "\t"]), case(generator.choice(passages)))
        before, _, after = texts[number].partition(". ")
        texts[number] = f"{before}. {altered} {after}"
    out = tmp_path / "out"
    assert dataset(out, write_texts(tmp_path / "texts", texts), *UNFILTERED, "--decontaminate", lambada) == 0

    kept = {int(document["source_id"]): document["text"] for document in documents(out)}
    assert not set().union(*map(runs, kept.values())) & set().union(*map(runs, passages))
    assert all(text == texts[number] for number, text in kept.items() if number not in planted)
    assert {int(row["source_id"]) for row in ledger(out) if row["reason"] == "contaminated"} < planted
    assert manifest(out)["counts"]["benchmarks"][lambada.name]["documents"] == len(planted)


@pytest.fixture
def paragraphs(real_data):
    rows = records(real_data / "language/udhr-paragraphs.jsonl.gz")
    return [{"id": row["bcp47"].partition("-")[0], "text": row["text"]} for row in rows]


@pytest.mark.parametrize("language", ["es", "ar", "hi", "zh"])
def test_a_corpus_in_another_language(paragraphs, tmp_path, language):
    settings = "--set", f"filter.languages={language}", "--set", "filter.min_tokens=0"
    assert dataset(tmp_path / "out", write_jsonl(tmp_path / "texts", paragraphs), *settings) == 0
    kept = collections.Counter(document["source_id"] for document in documents(tmp_path / "out"))
    print(kept)
    assert kept.pop(language) >= 0.9 * sum(paragraph["id"] == language for paragraph in paragraphs)
    assert kept.total() <= 5


def test_a_near_copy_in_chinese(paragraphs, tmp_path):
    text = "".join([paragraph["text"] for paragraph in paragraphs if paragraph["id"] == "zh"][:20])
    texts = write_texts(tmp_path / "texts", [text, f"转载:{text[:300]}某某{text[302:]}"])
    assert dataset(tmp_path / "out", texts, "--set", "filter.languages=zh") == 0
    [copy] = [row for row in ledger(tmp_path / "out") if row["reason"]]
    assert copy["reason"] == "duplicate"
    assert 0.9 < copy["similarity"] < 1


def test_a_tokenizer_for_hindi(paragraphs, tmp_path):
    settings = ["filter.languages=hi", "filter.min_tokens=0", "split.validation=0.25", "tokenizer.train=true"]
    arguments = [part for setting in [*settings, "tokenizer.name=openai-community/gpt2"] for part in ("--set", setting)]
    assert dataset(tmp_path / "out", write_jsonl(tmp_path / "texts", paragraphs), *arguments) == 0
    measures = manifest(tmp_path / "out")["counts"]["tokenizer"]
    assert measures["measured_on"] == "validation"
    assert measures["tokens_per_word"] < measures["baseline_tokens_per_word"] / 2
