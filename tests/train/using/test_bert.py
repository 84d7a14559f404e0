"""BERT against transformers': the masked objective, and fine-tuning into a scorer of documents."""

import functools
import json
import random

import numpy as np
import pytest
import torch
from scipy import stats

from tests.support.runs import UNFILTERED, dataset, documents
from tests.support.texts import prose, write_jsonl
from tests.train.encoders import (
    END,
    all_logits,
    assert_their_loss_and_gradient,
    bert_twin,
    samples_for,
    special_tokens_of,
    their_loss,
)
from tests.train.rig import assert_same_curve, logged, pretrain
from webtext.corpus.tokenizer import Tokenizer, find_tokenizer
from webtext.train.launch.local import run_local
from webtext.train.launch.machine import Machine
from webtext.train.model.packing import EncoderRows
from webtext.train.objectives import masked
from webtext.train.objectives.examples import Example
from webtext.train.objectives.special_tokens import SpecialTokens
from webtext.train.parallel.mesh import Mesh
from webtext.train.settings import Layout, TrainConfig

SMALL = {"model__family": "bert", "model__context": 32, "train__batch_size": 8, "train__steps": 10}
INHERITED = dict.fromkeys(["model__layers", "model__hidden", "model__heads", "model__context"])
REAL = "google-bert/bert-base-uncased"


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bert")
    return bert_twin(folder), folder


@pytest.mark.parametrize("tokenizer", ["bytes", "openai-community/gpt2", REAL, "google-t5/t5-small"])
def test_words_are_masked_whole_and_in_the_published_shares(tokenizer):
    words = ["antidisestablishment", "the", "Szczebrzeszyn", "of", "unbelievably", "a"]
    plain = Tokenizer(find_tokenizer(tokenizer))
    marks, train = (
        SpecialTokens(plain.definition, plain.end_of_text, masked.SPECIAL_TOKENS),
        TrainConfig(sequence_length=202),
    )
    pieces = [plain.encode(f" {word}").astype(np.int64) for word in words * 30]
    pieces[7] = np.array([plain.end_of_text])
    row, owners = np.concatenate(pieces)[:201], np.repeat(np.arange(len(pieces)), list(map(len, pieces)))[:200]
    assert np.bincount(owners).max() > 3

    kinds, seen = [], set()
    for seed in range(150):
        inputs, scored, targets, _ = masked.sample(row, marks, train, np.random.default_rng(seed))
        assert (inputs[0], inputs[-1], len(inputs)) == (marks["cls_token"], plain.end_of_text, 202)
        shortest_left = np.delete(np.bincount(owners), [7, *owners[scored - 1]]).min()
        assert len(scored) <= 30 < len(scored) + shortest_left and targets.tolist() == row[scored - 1].tolist()
        assert np.flatnonzero(np.isin(owners, owners[scored - 1])).tolist() == (scored - 1).tolist()
        assert np.delete(inputs, scored)[1:-1].tolist() == np.delete(row[:200], scored - 1).tolist()
        kinds += np.select([inputs[scored] == marks["mask_token"], inputs[scored] != targets], [0, 1], 2).tolist()
        seen |= set(owners[scored - 1])
    assert np.bincount(kinds) / len(kinds) == pytest.approx([0.8, 0.1, 0.1], abs=0.02)
    assert set(owners) - seen == {7}


def test_a_text_with_no_blanks_is_masked_too():
    row = np.array(list("没有空格的一段文字".encode() * 2))
    assert len(masked.sample(row, special_tokens_of("masked"), TrainConfig(), np.random.default_rng(0)).targets) > 0


def test_a_sequence_gets_other_masks_in_the_next_epoch(two_sources, bert):
    stream = samples_for(two_sources, bert[1])
    drawn = [stream.draw(position, 0)[0].tobytes() for position in range(2 * stream.whole)]
    assert len(set(drawn)) == len(drawn) and drawn[3] == stream.draw(3, 0).tobytes()


def test_the_loss_and_its_gradient_are_those_of_transformers_also_with_padding(two_sources, tmp_path):
    assert_their_loss_and_gradient(bert_twin(tmp_path).double(), tmp_path, two_sources)


@pytest.mark.parametrize("flags", [[], ["--tp=2"], ["--precision=int8"]])
def test_eval_gives_the_masked_loss_of_transformers(bert, two_sources, call_json, flags):
    (found,) = call_json("eval", bert[1], "--data", two_sources, "--limit=5", *flags)
    for source, figures in found["data"]["sources"].items():
        samples = [samples_for(two_sources, bert[1], source)[index] for index in range(5)]
        assert figures["tokens"] == sum(len(sample.targets) for sample in samples)
        expected = their_loss(bert[0], samples).item() / figures["tokens"]
        assert figures["loss"] == pytest.approx(expected, abs=0.03 if "--precision=int8" in flags else 1e-5)


@pytest.fixture(scope="module")
def pretrained(two_sources, on_cpus, tmp_path_factory):
    run = tmp_path_factory.mktemp("pretrained")
    assert pretrain(two_sources, run, train__validation_sequences=0, **SMALL) == 0
    return run


@pytest.mark.parametrize(
    "layout",
    [
        ["--tp=2", "--pp=2"],
        pytest.param(["--tp=2", "--dp=2", "--zero=2", "--set=parallel.sequence=true"], marks=pytest.mark.slow),
        pytest.param(["--dp=2", "--zero=3"], marks=pytest.mark.slow),
    ],
)
def test_a_run_that_is_split_stopped_and_resumed_has_the_losses_of_one_process(two_sources, pretrained, run, layout):
    assert pretrain(two_sources, run, *layout, "--stop-after=5", train__validation_sequences=0, **SMALL) == 0
    assert pretrain(two_sources, run, **SMALL) == 0
    assert_same_curve(run, pretrained)
    assert logged(run)[-1][1] < logged(run)[0][1] - 1


def test_an_export_has_the_added_marks_and_the_loss_that_was_logged(two_sources, pretrained, call, call_json, tmp_path):
    from transformers import AutoModelForMaskedLM, AutoTokenizer

    call("export", pretrained, "--format=hf", "--out", tmp_path)
    theirs, report = AutoModelForMaskedLM.from_pretrained(tmp_path, output_loading_info=True)
    assert not any(report.values())
    assert AutoTokenizer.from_pretrained(tmp_path)("a[MASK]").input_ids == [257, ord("a"), 258, END]
    samples = samples_for(two_sources, tmp_path, "plain")
    samples = [samples[index] for index in range(len(samples))]
    expected = their_loss(theirs, samples).item() / sum(len(sample.targets) for sample in samples)
    assert logged(pretrained, "validation_loss/plain")[-1][1] == pytest.approx(expected, abs=1e-4)
    for model in (pretrained, tmp_path):
        (found,) = call_json("eval", model, "--data", two_sources)
        assert found["data"]["sources"]["plain"]["loss"] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    "arguments",
    [
        ["serve"],
        ["generate", "--prompt=a"],
        ["eval", "--lambada=file"],
        ["export", "--format=gguf", "--out=unused"],
        ["export", "--format=onnx", "--out=unused"],
    ],
)
def test_a_command_that_does_not_suit_it_says_why(bert, call, arguments):
    assert "is a BERT, which reads a whole text at once" in call(arguments[0], bert[1], *arguments[1:], status=2)


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    """The more of a text is in capitals, the higher its `loudness`. Some have none."""
    folder, generator, records = tmp_path_factory.mktemp("labelled"), random.Random(0), []
    for seed in range(120):
        text, share = prose(seed, 10)[: generator.randint(20, 50)], generator.choice([0, 0.1, 0.9, 1])
        text = "".join(letter.upper() if generator.random() < share else letter.lower() for letter in text)
        fields = {"loudness": 2 * share - 1, "tone": "loud" if share > 0.5 else "soft", "one": "x", "list": [1]}
        records.append({"text": text, "mixed": seed or "none"} | (fields if seed % 12 else {}))
    file = write_jsonl(folder / "texts.jsonl", records)
    assert dataset(folder / "corpus", file, *UNFILTERED, "--set=split.validation=0.25") == 0
    return folder / "corpus"


def fine_tune(corpus, run, start, label, *flags, steps=40):
    settings = {"train__steps": steps, "train__learning_rate": 0.005, "train__batch_size": 8, "train__label": label}
    return pretrain(corpus, run, "--init-from", start, *flags, **INHERITED | settings | {"train__save_every": 0})


@pytest.mark.parametrize("label", ["tone", pytest.param("loudness", marks=pytest.mark.slow)])
def test_a_fine_tuned_model_scores_a_corpus_as_eval_says(
    labelled, pretrained, run, tmp_path, call, call_json, capsys, label
):
    assert fine_tune(labelled, run, pretrained, label) == 0
    assert "10 documents have no" in capsys.readouterr().err
    call("export", run, "--format=hf", "--out", tmp_path / "scorer")
    held_out = [{"text": row["text"], **json.loads(row["metadata"])} for row in documents(labelled, "validation")]
    inputs = tmp_path / "scored", write_jsonl(tmp_path / "texts.jsonl", held_out), *UNFILTERED
    assert dataset(*inputs, f"--set=score.own.model={run}") == 2
    assert "webtext export" in capsys.readouterr().err
    scorer = [f"--set=score.own.model={tmp_path / 'scorer'}"]
    if label == "tone":  # neither class is the obvious one to score
        assert dataset(*inputs, *scorer) == 2
        assert "loud, soft" in capsys.readouterr().err
        scorer.append("--set=score.own.label=loud")
    assert dataset(*inputs, *scorer) == 0
    rows = [(row["own"], json.loads(row["metadata"]).get(label)) for row in documents(tmp_path / "scored")]
    scores, wanted = map(np.array, zip(*(row for row in rows if row[1] is not None), strict=True))

    if label == "tone":
        high, low = scores[wanted == "loud"], scores[wanted == "soft"]
        expected = {"loss": -np.log([*high, *(1 - low)]).mean(), "accuracy": np.mean([*(high > 0.5), *(low < 0.5)])}
        expected["auc"] = stats.mannwhitneyu(high, low).statistic / (len(high) * len(low))
    else:
        expected = {"loss": np.square(scores - wanted).mean(), "correlation": np.corrcoef(scores, wanted)[0, 1]}
    assert expected.get("auc", expected.get("correlation")) > 0.9
    assert min(loss for _, loss in logged(run, "validation_loss")) == pytest.approx(expected["loss"], abs=1e-4)
    for arguments in ([run], [tmp_path / "scorer", f"--label={label}", "--tp=2", "--pp=2"]):
        (found,) = call_json("eval", *arguments, "--data", labelled)
        assert found["data"]["count"] == len(scores)
        assert {key: found["data"][key] for key in expected} == pytest.approx(expected, abs=1e-4)


@pytest.mark.slow
def test_a_classifier_has_the_same_losses_on_any_layout_and_keeps_its_head(labelled, bert, tmp_path):
    assert fine_tune(labelled, tmp_path / "one", bert[1], "tone", steps=6) == 0
    assert fine_tune(labelled, tmp_path / "four", bert[1], "tone", "--tp=2", "--pp=2", steps=6) == 0
    assert_same_curve(tmp_path / "four", tmp_path / "one")
    norms = [logged(tmp_path / name, "grad_norm") for name in ("four", "one")]
    np.testing.assert_allclose(*norms, rtol=1e-3)
    assert fine_tune(labelled, tmp_path / "again", tmp_path / "one", "tone", steps=1) == 0
    before, after = logged(tmp_path / "one", "validation_loss")[-1], logged(tmp_path / "again", "validation_loss")[0]
    assert after[1] == pytest.approx(before[1], abs=1e-6)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"train__label": "colour"}, "No document has a label colour"),
        ({"train__label": "one"}, "nothing to tell apart"),
        ({"train__label": "source"}, "nothing to tell apart"),
        ({"train__label": "list"}, "one name or number"),
        ({"train__label": "mixed"}, "one is 'none'"),
        ({"train__label": "tone", "model__family": "gpt2"}, "needs an encoder"),
        ({"train__label": "tone", "train__mask_share": 0.3}, "train.mask_share is not for"),
        ({"train__document_mask": True}, "train.document_mask is not for"),
        ({"train__sequence_length": 2}, "at least 8"),
        ({"model__experts": 2}, "BERT has no model.experts"),
    ],
)
def test_labels_and_settings_that_cannot_work_are_refused(labelled, run, capsys, settings, cause):
    assert pretrain(labelled, run, **SMALL | settings) == 2
    assert cause in capsys.readouterr().err


@pytest.mark.slow
def test_the_real_bert_gives_the_logits_of_transformers_on_one_rank_and_two():
    from transformers import AutoTokenizer, BertForMaskedLM

    texts = ["The capital of France is [MASK], and a model is only as good as its text.", "A [MASK] one."]
    inputs = AutoTokenizer.from_pretrained(REAL)(texts, padding=True, return_tensors="pt")
    with torch.no_grad():
        expected = BertForMaskedLM.from_pretrained(REAL).double()(**inputs).logits.flatten(0, 1).numpy()
    tokens = inputs.input_ids.where(inputs.attention_mask == 1, -1)
    example, is_real = Example(tokens.flatten(), EncoderRows(tokens, True, torch.float64), None), tokens.flatten() >= 0
    work = functools.partial(all_logits, REAL, example)
    for found in (work(Mesh()), run_local(work, Layout(tp=2), Machine(memory=0))[0]):
        print("largest difference:", abs(found - expected)[is_real].max())
        np.testing.assert_allclose(found[is_real], expected[is_real], rtol=0, atol=1e-8)
