"""Metadata, scores and the other columns of a corpus."""

import datetime
import json
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import webtext
from tests.support.runs import LOOPBACK, command, corpus_bytes, dataset, documents, ledger, manifest, steps_run
from tests.support.texts import page, prose, prose_in, warc, write_jsonl, write_texts
from tests.support.web import response
from webtext.core.errors import UsageError
from webtext.curate.classifier.model import features
from webtext.curate.classifier.training import fit
from webtext.curate.document import Document
from webtext.curate.filters.language import confidence
from webtext.curate.filters.selection import Files
from webtext.curate.scores.choice import scorers
from webtext.settings import curation_settings

FIELDS = [
    {
        "licence": "CC0",
        "tags": ["a", 1, None],
        "deep": {"a": {"b": [1.5]}},
        "date": "2021-03-04T05:06:07Z",
        "title": "é",
    },
    {"licence": 7, "big": 2**70 + 1, "date": "4 March", "title": ["no", "string"], "metadata": '{"a": 1}'},
    {},
]


def load(folder, monkeypatch):
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    import datasets

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    return datasets.load_dataset(str(folder), cache_dir=str(folder.parent / "cache"))


@pytest.mark.parametrize("flags", [(), ("--set", "output.format=jsonl", "--set", "boilerplate.enabled=true")])
def test_other_fields_come_through_unchanged(tmp_path, flags, monkeypatch):
    rows = [{"id": n, "text": prose(n), "author": "x", **own} for n, own in enumerate(FIELDS)]
    nested = {"at": datetime.date(2020, 1, 2), "more": {"a": [1, 2]}, "none": None}
    pq.write_table(pa.Table.from_pylist([{"id": 3, "Text": prose(3), **nested}]), tmp_path / "b")
    inputs = write_jsonl(tmp_path / "a", rows), tmp_path / "b", "--set", "input.drop_fields=[auth*]"
    out = tmp_path / "out"
    assert dataset(out, *inputs, *flags, "--set", "split.validation=0.5") == 0
    expected = {str(n): own for n, own in enumerate([*FIELDS, nested | {"at": "2020-01-02"}])}
    assert {own.source_id: own.metadata for own in webtext.Corpus(out).documents()} == expected
    loaded = {row["source_id"]: row for split in load(out, monkeypatch).values() for row in split}
    assert {name: json.loads(row["metadata"]) for name, row in loaded.items()} == expected
    assert (loaded["0"]["title"], loaded["0"]["date"][:10]) == ("é", "2021-03-04")
    assert loaded["1"]["title"] is loaded["1"]["date"] is None
    assert webtext.main(["verify", str(out)]) == 0
    assert dataset(tmp_path / "again", out) == 0
    assert {own.text: own.metadata for own in webtext.Corpus(tmp_path / "again").documents()}[prose(1)] == FIELDS[1]


def test_pages_have_a_title_a_date_and_a_capture_time_and_masks_cover_all(web, tmp_path):
    head = '<title>Ask jo@example.com</title><meta property="article:published_time" content="2019-05-06">'
    post = {"url": web.add(0, "/", response(page(prose(1), head))), "title": "A post", "by": [{"to": "al@example.com"}]}
    crawl = re.sub(
        rb"WARC-Date: \S+",
        b"WARC-Date: 2001-02-03T04:05:06Z",
        warc([("http://a.example/", page(prose(2)))], gzip=False),
    )
    (tmp_path / "a.warc").write_bytes(crawl)
    inputs = write_jsonl(tmp_path / "posts", [post]), tmp_path / "a.warc", *LOOPBACK, "--set", "mask.emails=true"
    assert dataset(tmp_path / "out", *inputs) == 0
    stored, linked = sorted(documents(tmp_path / "out"), key=lambda row: row["url"], reverse=True)
    assert json.loads(stored["metadata"])["captured"] == "2001-02-03T04:05:06Z"
    assert (linked["title"], linked["date"]) == ("Ask <EMAIL>", "2019-05-06")
    metadata = json.loads(linked["metadata"])
    assert (datetime.datetime.now(datetime.UTC).date() - datetime.date.fromisoformat(metadata["captured"])).days <= 1
    assert (metadata["link_title"], metadata["by"]) == ("A post", [{"to": "<EMAIL>"}])


@pytest.mark.slow
def test_a_corpus_without_tokens_is_whole_and_the_trainer_says_why_it_cannot_use_it(tmp_path, capsys):
    texts = write_texts(tmp_path / "a", map(prose, range(9)))
    assert dataset(out := tmp_path / "out", texts) == dataset(out, texts, "--set", "output.tokens=false") == 0
    assert not list(out.glob("tokens/*")) and manifest(out)["format_version"] == 2
    assert webtext.main(["verify", str(out)]) == 0
    assert command("select", out, "--out", tmp_path / "cut", "--set", "output.format=jsonl") == 0
    assert manifest(tmp_path / "cut")["counts"]["tokens"] == manifest(out)["counts"]["tokens"]
    assert webtext.main(["pretrain", "--data", str(out), "--out", str(tmp_path / "run")]) == 1
    assert "has no tokens" in capsys.readouterr().err


@pytest.mark.slow
def test_a_scorer_runs_once_and_select_gives_what_a_run_with_that_cut_gives(tmp_path):
    (tmp_path / "mine.py").write_text(
        f"def rivers(document):\n    open('{tmp_path}/calls', 'a').write('.')\n    return document.text.count('river')"
    )
    (tmp_path / "ngrams").write_bytes(
        fit(*([features(prose(n)) for n in range(s, s + 20)] for s in (0, 20))).to_bytes({})
    )
    texts = [*map(prose, range(40)), *(f"{prose(n)} By the river." for n in range(10)), prose(99, 10)]
    out, scoring = tmp_path / "out", [write_texts(tmp_path / "a", texts), "--set=split.validation=0.3"]
    scoring += [f"--set=score.wet.model={tmp_path}/mine.py:rivers", f"--set=score.good.model={tmp_path}/ngrams"]
    scoring += ["--set=output.measures=[language,gopher,gopher_repetition,c4,fineweb]"]
    assert dataset(out, *scoring) == 0
    for row in documents(out):
        assert (row["wet"], row["language_confidence"]) == (row["text"].count("river"), 1)
        assert row["gopher_words"] == len(row["text"].split())
        assert (row["good"] > 0.5) == (int(row["source_id"]) % 40 < 20)
    report, kept = (out / "report.html").read_text(), [row for row in documents(out) if row["wet"] >= 3]
    left = f'<td class="n">{len(kept)}</td><td class="n">{sum(row["token_count"] + 1 for row in kept):,}</td>'
    assert f"&gt;= 3</code></td>{left}" in report and "wet = " in report
    assert command("select", out, "--where", "wet >= 3", "--out", tmp_path / "cut") == 0

    assert dataset(out, *scoring, "--set=score.wet.min=3") == 0
    assert 5 < len(kept) < 35 and documents(out) == documents(tmp_path / "cut") == kept
    assert not [step for step in steps_run(out) if step.startswith(("clean", "dedup", "score: compute"))]
    assert {row["rule"] for row in ledger(out) if row["reason"] == "low_quality"} == {"score.wet.min"}
    same = [path for path in corpus_bytes(out) if path.startswith(("train", "validation", "tokens"))]
    assert [corpus_bytes(out)[path] for path in same] == [corpus_bytes(tmp_path / "cut")[path] for path in same]
    assert dataset(out, *scoring, "--set=filter.min_tokens=5", "--set=mask.emails=true") == 0
    assert (tmp_path / "calls").read_text() == "." * len(texts)


def scores_of(settings, texts):
    (scorer,) = scorers(curation_settings(None, {f"score.it.{key}": value for key, value in settings.items()}))
    scorer.setup(scorer.prepare(Files()))
    return [score for (score,) in scorer.score([Document(text=text) for text in texts])]


def test_a_fasttext_model(tmp_path):
    import fasttext

    lines = [
        f"__label__{code} {prose(n, 30) if code == 'en' else prose_in('es', n, 2)}"
        for n in range(200)
        for code in ("en", "es")
    ]
    (tmp_path / "lines").write_text("\n".join(lines))
    model = fasttext.train_supervised(str(tmp_path / "lines"), dim=100, epoch=20, lr=1.0, thread=10, verbose=0)
    model.save_model(path := str(tmp_path / "model.bin"))
    english, spanish = scores_of(
        {"model": path, "label": "en"}, [f"{prose(500, 9)}\n{prose(501, 9)}", prose_in("es", 500)]
    )
    assert english > 0.9 and spanish < 0.1
    with pytest.raises(UsageError, match=r"score\.it\.label.*e[ns], e[ns]"):
        scores_of({"model": path}, [])


@pytest.mark.parametrize("labels", [1, 3])
def test_a_sequence_classifier_gives_in_batches_what_it_gives_alone(tmp_path, labels):
    import torch
    import transformers

    from tests.support.texts import WORDS

    vocabulary = {word: n for n, word in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS])}
    tokenizer = transformers.BertTokenizer(vocab=vocabulary)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    config = transformers.BertConfig(
        vocab_size=len(vocabulary), num_labels=labels, max_position_embeddings=64, initializer_range=0.5, **sizes
    )
    torch.manual_seed(0)
    model = transformers.BertForSequenceClassification(config).eval()
    model.save_pretrained(tmp_path / "model"), tokenizer.save_pretrained(tmp_path / "model")
    texts = [prose(n, 10 * (n % 9 + 1)) for n in range(100)]
    logits = torch.cat(
        [model(**tokenizer(text, truncation=True, max_length=64, return_tensors="pt")).logits for text in texts]
    )
    settings = {"model": str(tmp_path / "model")} | ({"label": "LABEL_1"} if labels > 1 else {})
    expected = logits[:, 0] if labels == 1 else logits.softmax(1)[:, 1]
    assert expected.std() > 0.01 and scores_of(settings, texts) == pytest.approx(expected.tolist(), abs=1e-5)
    (tmp_path / "model/model.safetensors").rename(tmp_path / "model/pytorch_model.bin")
    with pytest.raises(UsageError, match="safetensors"):
        scores_of(settings, texts)


@pytest.mark.slow
def test_distilbert_gives_the_scores_of_transformers_and_a_threshold_no_inference(tmp_path):
    import transformers

    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    texts = [f"{opinion} {prose(n, 30 + 80 * n)}" for n, opinion in enumerate(["I loved it.", "What a bore."] * 4)]
    call = tmp_path / "out", write_texts(tmp_path / "a", texts), f"--set=score.glad.model={name}"
    assert dataset(*call) == 0
    rows, classify = documents(call[0]), transformers.pipeline("text-classification", name, top_k=None, truncation=True)
    expected = [{own["label"]: own["score"] for own in classify([row["text"]])[0]}["POSITIVE"] for row in rows]
    print("largest difference:", max(abs(row["glad"] - own) for row, own in zip(rows, expected, strict=True)))
    assert [row["glad"] for row in rows] == pytest.approx(expected, abs=1e-4)
    assert dataset(*call, f"--set=score.glad.min={sorted(row['glad'] for row in rows)[3]}") == 0
    assert len(documents(call[0])) == 5 and "score: compute glad" not in steps_run(call[0])


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"score.edu.min": 3}, "has no model"),
        ({"score.text.model": "a.py:f"}, "another column"),
        ({"score.edu": "a"}, r"score\.edu\.model"),
        ({"score.edu.model": "a.py:f", "score.edu.threshold": 3}, "Unknown setting"),
        ({"score.edu.model": __file__}, "no file of `webtext classifier`"),
    ],
)
def test_wrong_settings_of_a_scorer(settings, cause):
    with pytest.raises(UsageError, match=cause):
        scorers(curation_settings(None, settings))


def test_a_text_that_is_half_in_another_language_has_half_the_confidence():
    assert 0.3 <= confidence(f"{prose(1, 300)} {prose_in('es', 1, 30)}") <= 0.7
    assert confidence("12345") == 0
