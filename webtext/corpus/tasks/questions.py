"""The questions of a task file or of LAMBADA, and the examples that go before them in a few-shot prompt."""

import dataclasses
import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from webtext.core.errors import WebtextError, require
from webtext.corpus.tasks.files import bad_line, json_objects, parquet_rows, read_text
from webtext.corpus.tasks.layouts import Fields, Malformed, Question, last_word, parse

Parser = Callable[[Fields], list[Question]]

_FREE = (
    "as in GSM8K, a model has to write freely here and be judged by its final answer, and webtext scores only given "
    "text. Run lm-evaluation-harness against `webtext serve`"
)


def read_task(path: Path, parser: Parser = parse, for_accuracy: bool = True) -> list[Question]:
    """Return labelled questions of one kind: all multiple choice, or all completions."""
    rows = parquet_rows(path)
    records, unit = (json_objects(read_text(path), path), "line") if rows is None else (enumerate(rows, 1), "row")
    questions: list[Question] = []
    for line, question in numbered_questions(records, path, parser, unit):
        if question.unshown:
            cause = f"its prompt would lack the field {question.unshown}. Give one context, and any choices in choices"
            raise bad_line(path, line, cause, unit)
        if question.is_free and for_accuracy:
            raise bad_line(path, line, _FREE, unit)
        if question.answer is None:
            raise bad_line(
                path, line, f"it has no label, and there is no {_label_file(path).name} beside the file", unit
            )
        if questions and (len(question.choices) == 1) != (len(questions[0].choices) == 1):
            raise bad_line(path, line, "it mixes multiple choice with completion. Give each kind its own file", unit)
        questions.append(question)
    if not questions:
        raise WebtextError(f"{path} holds no question.")
    return questions


def read_lambada(path: Path) -> list[Question]:
    return read_task(path, last_word)


def numbered_questions(
    records: Iterable[tuple[int, Fields]], path: Path, parser: Parser = parse, unit: str = "line"
) -> Iterator[tuple[int, Question]]:
    """Yield each question with its line or row, whether or not it has a label."""
    lines = list(records)
    labels = read_text(_label_file(path)).split() if _label_file(path).is_file() else None
    if labels and len(labels) != len(lines):
        raise WebtextError(f"{_label_file(path)} has {len(labels):,} labels for the {len(lines):,} {unit}s of {path}.")
    for index, (line, fields) in enumerate(lines):
        try:
            questions = parser({"label": labels[index]} | fields if labels else fields)
        except Malformed as error:
            raise bad_line(path, line, str(error), unit) from None
        yield from ((line, question) for question in questions)


def _label_file(path: Path) -> Path:
    """PIQA's labels are published apart: valid.jsonl has valid-labels.lst."""
    return path.with_name(f"{path.name.partition('.')[0]}-labels.lst")


def with_examples(questions: Sequence[Question], pool: Sequence[Question], shots: int, seed: int) -> list[Question]:
    """Put solved examples before each question. The draw follows from the seed and the question's index.

    A question with a preface, which names its subject, gets examples of that subject, after the preface.
    """
    distinct = {tuple(example.choices): example for example in pool}
    by_preface = defaultdict(list)
    for key, example in distinct.items():
        by_preface[example.preface].append(key)
    prompted = []
    for index, question in enumerate(questions):
        keys = by_preface[question.preface]
        drawn = random.Random(f"{seed}:{index}").sample(keys, min(shots + 1, len(keys)))
        examples = [distinct[key] for key in drawn if key != tuple(question.choices)][:shots]
        require(
            len(examples) == shots,
            f"--shots {shots} needs that many other questions{' of each subject' if question.preface else ''}, "
            f"and there are {len(examples)}. Give more in --examples.",
        )
        start = question.preface + "".join(f"{example.solved}\n\n" for example in examples)
        choices = [(start + context, continuation) for context, continuation in question.choices]
        prompted.append(dataclasses.replace(question, choices=choices))
    return prompted
