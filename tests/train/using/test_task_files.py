"""Tasks as people get them: each is scored as it is meant to be, or refused."""

import math

import pytest

from tests.support.texts import prose, write_jsonl
from tests.train.rig import logged, pretrain
from tests.train.using.test_evaluate import loss_of
from webtext.core.errors import WebtextError
from webtext.corpus.tasks.passages import passages
from webtext.corpus.tasks.questions import read_task

ASKED = "Question: What melts?"


@pytest.fixture
def task(tmp_path):
    return lambda *lines: write_jsonl(tmp_path / "task.jsonl", lines)


@pytest.mark.parametrize(
    ("line", "solved"),
    [
        ({"query": ASKED, "choices": ["air", "ice"], "gold": 1}, f"{ASKED}\nAnswer: ice"),
        ({"query": f"{ASKED}\n", "choices": ["air", "ice"], "gold": 1}, f"{ASKED}\nAnswer: ice"),
        ({"query": f"{ASKED}\nAnswer:", "choices": ["air", "ice"], "gold": 1}, f"{ASKED}\nAnswer: ice"),
        ({"query": f"{ASKED} Answer: The", "choices": ["air", "ice"], "gold": 1}, f"{ASKED} Answer: The ice"),
        ({"query": f"{ASKED}\nA:", "choices": ["air", "ice"], "gold": 1}, f"{ASKED}\nA: ice"),
        ({"context": "Question: Box A: it holds:", "continuation": "ice"}, "Question: Box A: it holds:\nAnswer: ice"),
        ({"context": f"It is warm.\n{ASKED}\n", "continuation": "ice"}, f"It is warm.\n{ASKED}\nAnswer: ice"),
        ({"context": ASKED, "continuation": "ice"}, f"{ASKED}\nAnswer: ice"),
        ({"question": "Two and two is", "answer": "4"}, "Two and two is 4"),
        ({"prompt": "def f():", "completion": "\n a\n b"}, "def f():\n a\n b"),
    ],
)
def test_a_question_gets_its_answers_cue_once(task, line, solved):
    assert [question.solved for question in read_task(task(line))] == [solved]


def test_llm_foundrys_winogrande_is_the_published_one(task):
    published = read_task(task({"sentence": "So _ won.", "option1": "Al", "option2": "Bo", "answer": "2"}))
    (found,) = read_task(task({"context_options": ["So Al", "So Bo"], "continuation": "won.", "gold": 1}))
    assert (found.choices, found.answer, found.sources) == (published[0].choices, 1, published[0].sources)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ({"question": "How many?", "answer": "Two and two make 4.\n#### 4"}, "GSM8K"),
        ({"question": "How many?", "answer": "Add them.\nThat makes 4."}, "GSM8K"),
        ({"context": "How many?", "chain_of_thought": "Add them.", "answer": "4"}, "GSM8K"),
        ({"context": "How many?", "answer": "4", "aliases": ["4", "four"]}, "GSM8K"),
        ({"question": "How many?", "options": ["3", "4"], "answer": "B"}, "lack the field options"),
        ({"question": "How many?", "A": "3", "B": "4", "answer": "B"}, "lack the field A"),
        ({"context": "Owls fly.", "question": "How many?", "answer": "4"}, "lack the field question"),
    ],
)
def test_a_task_whose_score_would_mean_nothing_is_refused_and_still_kept_out_of_a_corpus(task, line, cause):
    with pytest.raises(WebtextError, match=f"line 1: .*{cause}"):
        read_task(task(line))
    assert line["answer"] in passages(task(line))


def test_an_answer_longer_than_the_context_is_scored_whole(twin, model, call_json, task):
    text, short = b"Why? " + prose(0, 60).encode()[:110], {"context": "So", "completion": "a"}
    file = task(short, {"context": "Why?", "completion": text[4:].decode()}, short)
    found = call_json("eval", model, "--task", file)[0]["task"]
    windows = [(text[:97], 93), (text[96:], len(text) - 97), (b"So a", 2), (b"So a", 2)]
    assert math.log(found["perplexity"]) == pytest.approx(sum(loss_of(twin, *each)[0] for each in windows) / 3)
    assert found["truncated"] == 1

    long = text[5:].decode()
    lines = [{"context": "Why?", "choices": [long, "a"][::order], "label": 1} for order in (1, 1, -1)]
    found = call_json("eval", model, "--task", task(*lines))[0]["task"]
    assert (found["accuracy"], found["count"]) == (pytest.approx(2 / 3), 3)


SORTED = [{"context": "So", "choices": ["a", prose(n, 20)[:40]], "label": int(n >= 100)} for n in range(200)]


def test_training_scores_long_answers_and_a_sample_of_a_sorted_file(two_sources, run, task, call_json):
    assert pretrain(two_sources, run, "--steps=1", "--task", task(*SORTED), train__task_questions=40) == 0
    assert 0.3 < logged(run, "accuracy/task")[0][1] < 0.7


def test_a_limit_takes_a_sample_of_a_sorted_file(model, task, call_json):
    found = call_json("eval", model, "--task", task(*SORTED), "--limit=40")[0]["task"]
    assert found["count"] == 40 and 0.3 < found["accuracy"] < 0.7


def test_the_real_files(real_data, model, call, call_json):
    folder = real_data / "eval"
    assert "GSM8K" in call("eval", model, "--task", folder / "gsm8k-first-200.jsonl", status=1)
    assert len(read_task(folder / "gsm8k-first-200.jsonl", for_accuracy=False)) == 200  # as `compare` reads it
    assert all(each.choices[0][0].endswith("\nAnswer:") for each in read_task(folder / "arc_easy.jsonl"))
    assert len(read_task(folder / "winogrande.jsonl")) == 1267
    found = call_json("eval", model, "--task", folder / "piqa-valid.jsonl", "--limit=20")[0]["piqa-valid"]
    assert found["count"] == 20 and found["truncated"]
