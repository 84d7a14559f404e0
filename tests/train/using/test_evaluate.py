"""`webtext eval` against plain loops over transformers."""

import functools
import math

import pyarrow.parquet as pq
import pytest
import torch
import torch.nn.functional as F

from tests.support.texts import prose, write_jsonl
from tests.train.rig import logged, pretrain
from webtext.core.display import Display
from webtext.corpus.tasks.layouts import Question
from webtext.corpus.tasks.questions import read_task, with_examples
from webtext.train.checkpoint.locate import locate_model
from webtext.train.evaluate.evaluation import evaluate
from webtext.train.evaluate.tasks import Task, sample_of
from webtext.train.evaluate.texts import bits
from webtext.train.infer.deployment import Deployment
from webtext.train.infer.vocabulary import Vocabulary


def loss_of(twin, tokens, scored):
    """The summed loss of the last tokens, and whether each was the likeliest."""
    tokens = torch.tensor(list(tokens)[-97:])
    logits = twin(tokens[None, :-1]).logits[0, -scored:]
    return F.cross_entropy(logits, tokens[-scored:], reduction="sum").item(), logits.argmax(1).equal(tokens[-scored:])


def stream_loss(twin, tokens):
    windows = (tokens[start : start + 97] for start in range(0, len(tokens) - 1, 96))
    return sum(loss_of(twin, window, len(window) - 1)[0] for window in windows)


@pytest.mark.parametrize("limit", [None, 2])
def test_a_corpus_is_scored_by_source_and_as_a_whole(twin, model, two_sources, call_json, limit):
    found = call_json("eval", model, "--data", two_sources, *([f"--limit={limit}"] if limit else []))[0]["data"]
    rows, totals = pq.read_table(two_sources / "validation").to_pylist(), []
    for source in ("plain", "accented"):
        texts = [row["text"].encode() for row in rows if row["source"] == source][:limit]
        tokens = [token for text in texts for token in (*text, 256)]
        totals.append((stream_loss(twin, tokens), len(tokens) - 1, sum(map(len, texts)), len(texts)))
    everything = tuple(map(sum, zip(*totals, strict=True)))
    sources = found.pop("sources")
    for figures, (loss, tokens, size, count) in zip(
        [sources["plain"], sources["accented"], found], [*totals, everything], strict=True
    ):
        expected = {
            "loss": loss / tokens,
            "perplexity": math.exp(loss / tokens),
            "bits_per_byte": loss / math.log(2) / size,
        }
        assert figures == pytest.approx(expected | {"tokens": tokens, "bytes": size, "count": count}, rel=1e-5)


@pytest.mark.parametrize(("trained", "tp"), [("split_run", 1), ("expert_run", 1), ("expert_run", 2)])
def test_a_run_of_any_layout_gets_the_trainers_validation_loss(trained, tp, two_sources, call_json, request):
    run = request.getfixturevalue(trained)
    found = call_json("eval", run, "--data", two_sources, "--tp", tp)[0]["data"]["sources"]
    assert len(found) == 2
    for source, figures in found.items():
        assert figures["loss"] == pytest.approx(logged(run, f"validation_loss/{source}")[-1][1], abs=1e-5)


@pytest.mark.parametrize("stride", [7, 48, 96])
def test_wikitext_is_scored_in_overlapping_windows_and_per_word(twin, model, call_json, tmp_path, stride):
    text = prose(0, 40)
    (tmp_path / "wiki").write_text(f" {text} , a @-@ b \n")
    tokens = f" {text}, a-b\n".encode()
    total = loss_of(twin, tokens[:97], 96)[0]
    for start in range(stride, len(tokens) - 97 + stride, stride):
        window = tokens[start : start + 97]
        total += loss_of(twin, window, len(window) - 97 + stride)[0]
    found = call_json("eval", model, "--wikitext", tmp_path / "wiki", "--stride", stride)[0]["wikitext"]
    assert (found["words"], found["tokens"]) == (44, len(tokens))
    assert math.log(found["perplexity"]) == pytest.approx(total / 43, rel=1e-5)


@pytest.mark.parametrize("tp", [1, 2])
def test_lambada_scores_the_last_word(twin, model, call_json, tmp_path, tp):
    texts = [prose(seed, 10 + 10 * seed) for seed in range(3)]
    file = write_jsonl(tmp_path / "lambada.jsonl", [{"text": text} for text in [*texts, "left out"]])
    found = call_json("eval", model, "--lambada", file, "--limit=3", "--tp", tp)[0]["lambada"]
    losses = [loss_of(twin, text.encode(), len(text.split()[-1]) + 1)[0] for text in texts]
    assert math.log(found["perplexity"]) == pytest.approx(sum(losses) / 3, rel=1e-5)
    assert (found["count"], found["truncated"]) == (3, 2)


def test_a_completion_is_right_only_if_every_token_is_the_likeliest(model, greedy, tmp_path):
    written = ((start, greedy(start, 2)) for start in (f"{number}." for number in range(1000)))
    start, word = next((start, bytes(word).decode()) for start, word in written if max(word) < 128)
    vocabulary = Vocabulary(locate_model(str(model)))
    questions = [Question([(start, ending)], 0, []) for ending in (word, word[0] + "é", "é" + word[1], word[0])]
    evaluation = {"words": Task(tmp_path, questions, vocabulary, 96)}
    found = Deployment.choose(locate_model(str(model))).run(functools.partial(evaluate, evaluation, 1, Display()))
    assert found["words"]["accuracy"] == 0.5


@pytest.mark.parametrize("shots", [0, 1, 2])
def test_choices_that_share_a_context_score_as_if_alone(twin, model, call_json, tmp_path, shots):
    words = prose(1, 200).split()
    lines = [{"context": words[n], "choices": [*words[n + 1 : n + 4], "a"], "label": n % 4} for n in range(0, 190, 5)]
    lines += [{"sentence": f"{a} _ won.", "option1": a, "option2": "Bo", "answer": "1"} for a in words[:8]]
    file = write_jsonl(tmp_path / "quiz.jsonl", lines)
    plain, normalized = [], []
    for question in with_examples(read_task(file), read_task(file), shots, 3):
        losses = torch.tensor([loss_of(twin, (a + b).encode(), len(b))[0] for a, b in question.choices])
        plain.append(losses.argmin() == question.answer)
        normalized.append(
            (losses / torch.tensor([len(b) - 1 for _, b in question.choices])).argmin() == question.answer
        )
    expected = {"count": len(lines)}
    for name, right in (("accuracy", plain), ("normalized_accuracy", normalized)):
        right = torch.tensor(right).double()
        expected |= {name: right.mean().item(), f"{name}_stderr": right.std().item() / len(right) ** 0.5}
    assert plain != normalized
    assert call_json("eval", model, "--task", file, "--shots", shots, "--seed=3") == [{"quiz": pytest.approx(expected)}]


def test_the_table_shows_each_task_and_source(model, two_sources, call, tmp_path):
    file = write_jsonl(tmp_path / "quiz.jsonl", [{"context": "a", "choices": ["b", "c"], "label": n} for n in (0, 1)])
    table = " ".join(call("eval", model, "--data", two_sources, "--task", file).split())
    assert "data/accented loss" in table
    assert "quiz accuracy 50.00% +/- 50.00% normalized accuracy 50.00% +/- 50.00% count 2" in table


def test_the_bits_of_texts(twin, model):
    texts = ["Un café", "", prose(0, 40)]
    expected = [stream_loss(twin, [256, *text.encode()]) / math.log(2) for text in texts]
    assert bits(str(model), [("", text) for text in texts]) == pytest.approx(expected)


def test_the_bits_of_an_answer_leave_out_its_prompt(twin, model):
    prompt, answer = "Ein Café", " ist da"
    whole, start = (stream_loss(twin, list(text.encode())) for text in (prompt + answer, prompt))
    assert bits(str(model), [(prompt, answer)]) == pytest.approx([(whole - start) / math.log(2)], rel=1e-5)


@pytest.mark.slow
def test_the_real_gpt2_gets_its_known_scores(real_data, call_json):
    lambada, wikitext = real_data / "eval" / "lambada_test.jsonl", real_data / "eval" / "wiki.test.tokens"
    found = call_json("eval", "openai-community/gpt2", "--lambada", lambada, "--limit=60")[0]["lambada"]
    assert (found["accuracy"], found["perplexity"]) == pytest.approx((22 / 60, 38.0255), abs=0.005)  # float64
    exact, rounded = (
        call_json("eval", "openai-community/gpt2", "--wikitext", wikitext, "--limit=1", "--precision", precision)[0][
            "wikitext"
        ]
        for precision in ("fp32", "int8")
    )
    assert (exact["words"], exact["tokens"]) == (245_566, 270_330)
    assert rounded["perplexity"] == pytest.approx(exact["perplexity"], rel=0.03)


def test_a_run_with_a_document_mask_is_scored_with_it(two_sources, run, call_json):
    settings = {"model__context": 64, "train__validation_sequences": 0, "train__document_mask": True}
    assert pretrain(two_sources, run, "--steps=3", "--pp=2", **settings) == 0
    found = call_json("eval", run, "--data", two_sources)[0]["data"]["sources"]["plain"]["loss"]
    assert found == pytest.approx(logged(run, "validation_loss/plain")[-1][1], abs=1e-6)


@pytest.mark.parametrize(
    "flags",
    [
        "--tp=2 --set=parallel.sequence=true",
        pytest.param("--pp=2 --dp=2 --ep=2 --set=model.experts=2 --set=model.dropout=0.1", marks=pytest.mark.slow),
    ],
)
def test_tasks_are_scored_during_training_as_eval_scores_them(two_sources, run, tmp_path, call_json, flags):
    texts = [prose(seed, 30) for seed in range(24)]
    choices = [
        {"context": t[:n], "choices": [t[n : n + 6], t[:4], "qz"], "answer": n % 2} for n, t in enumerate(texts, 9)
    ]
    endings = [{"context": f"{text[:n]} the", "continuation": "tasow"[n % 5]} for n, text in enumerate(texts, 10)]
    tasks = [f"--task={write_jsonl(tmp_path / f'{n}.jsonl', rows)}" for n, rows in (("a", choices), ("b", endings))]
    settings = {"model__name": "llama-tiny", "model__context": 32, "train__task_questions": 20}
    assert pretrain(two_sources, run, *tasks, *flags.split(), **settings) == 0

    for name, rows in (("a", choices), ("b", endings)):
        write_jsonl(tmp_path / f"{name}.jsonl", sample_of(rows, 20))
    (expected,) = call_json("eval", run / "checkpoints/step-20", *tasks)
    assert 0 < expected["a"]["normalized_accuracy"] < 1 and 0 < expected["b"]["accuracy"] < 1
    for field in ("accuracy/a", "normalized_accuracy/a", "accuracy/b", "perplexity/b"):
        (first, _), last = logged(run, field)
        assert (first, last) == (10, (20, pytest.approx(expected[field[-1]][field[:-2]], rel=1e-5)))
    page = (run / "report.html").read_text()
    assert "Accuracy by task" in page and f"{expected['b']['perplexity']:,.1f}" in page
