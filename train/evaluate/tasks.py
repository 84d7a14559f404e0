"""Multiple choice and completion, LAMBADA among them, scored as lm-evaluation-harness does."""

import itertools
import math
import random
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from webtext.core.errors import WebtextError
from webtext.corpus.tasks.layouts import Question
from webtext.train.evaluate.evaluation import Figures
from webtext.train.evaluate.scoring import Query, Score, in_windows
from webtext.train.infer.vocabulary import Vocabulary
from webtext.train.metrics import perplexity

Item = TypeVar("Item")


class Task:
    def __init__(self, path: Path, questions: Sequence[Question], vocabulary: Vocabulary, context: int) -> None:
        self._questions = questions
        self._queries: list[Query] = []
        self._parts: list[int] = []  # of each choice: an answer that is longer than the context has several
        self.truncated = 0  # questions whose context lost its beginning
        for number, question in enumerate(questions, 1):
            pairs = [encode_answer(*choice, vocabulary) for choice in question.choices]
            if not all(ending for _, ending in pairs):
                raise WebtextError(f"Question {number:,} of {path} has an answer of 0 tokens, which cannot be scored.")
            self.truncated += any(len(start) + len(ending) > context + 1 for start, ending in pairs)
            fitted = [_fitted(start, ending, context) for start, ending in pairs]
            self._parts += map(len, fitted)
            for start, alike in itertools.groupby(itertools.chain(*fitted), key=lambda query: query.context):
                self._queries.append(Query(start, [query.continuations[0] for query in alike]))
        self.size = sum(self._parts)

    def queries(self) -> list[Query]:
        return self._queries

    def figures(self, scores: Iterator[Score]) -> Figures:
        parts = iter([(score.loss, score.greedy) for score in scores])
        choices = [list(itertools.islice(parts, count)) for count in self._parts]
        losses = [sum(loss for loss, _ in choice) for choice in choices]
        if len(choices) == len(self._questions):
            right = [all(is_greedy for _, is_greedy in choice) for choice in choices]
            figures = share_figures("accuracy", right) | {"perplexity": perplexity(sum(losses) / len(losses))}
        else:
            figures = self._choose(iter(losses))
        return figures | {"count": len(self._questions)} | ({"truncated": self.truncated} if self.truncated else {})

    def _choose(self, all_losses: Iterator[float]) -> Figures:
        plain, normalized = [], []
        for question in self._questions:
            losses = list(itertools.islice(all_losses, len(question.choices)))
            lengths = [len(choice.removeprefix(" ")) or 1 for _, choice in question.choices]
            per_character = [loss / length for loss, length in zip(losses, lengths, strict=True)]
            plain.append(losses.index(min(losses)) == question.answer)
            normalized.append(per_character.index(min(per_character)) == question.answer)
        return share_figures("accuracy", plain) | share_figures("normalized_accuracy", normalized)


def sample_of(items: Sequence[Item], count: int | None) -> list[Item]:
    """Many files are sorted, by subject or by label. Every call draws the same places, so that models compare."""
    places = random.Random(0).sample(range(len(items)), min(count or len(items), len(items)))
    return [items[place] for place in sorted(places)]


def _fitted(start: list[int], ending: list[int], context: int) -> list[Query]:
    if len(ending) > context:
        return in_windows(start, ending, context)
    return [Query(start[len(ending) - context - 1 :], [ending])]


def encode_answer(context: str, continuation: str, vocabulary: Vocabulary) -> tuple[list[int], list[int]]:
    """Encode the two as one text. Blanks at the joint, and a token that spans it, count as the continuation's."""
    whole, start = vocabulary.encode(context + continuation), vocabulary.encode(context.rstrip())
    shared = 0
    while shared < min(len(start), len(whole) - 1) and start[shared] == whole[shared]:
        shared += 1
    return vocabulary.begun(whole[:shared]), whole[shared:]


def share_figures(name: str, right: Sequence[bool]) -> Figures:
    """Return a mean and its standard error, which a single question does not have."""
    mean, count = sum(right) / len(right), len(right)
    return {name: mean, f"{name}_stderr": math.sqrt(mean * (1 - mean) / (count - 1)) if count > 1 else None}
