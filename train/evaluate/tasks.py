"""Multiple choice and completion, LAMBADA among them, scored as lm-evaluation-harness does."""

import itertools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from webtext.core.errors import WebtextError
from webtext.corpus.tasks.layouts import Question
from webtext.train.evaluate.evaluation import Figures
from webtext.train.evaluate.scoring import Query, Score
from webtext.train.infer.vocabulary import Vocabulary
from webtext.train.metrics import perplexity


class Task:
    def __init__(self, path: Path, questions: Sequence[Question], vocabulary: Vocabulary, context: int) -> None:
        self._questions = questions
        self._queries: list[Query] = []
        self.size = sum(len(question.choices) for question in questions)
        self.truncated = 0  # questions whose context lost its beginning
        for number, question in enumerate(questions, 1):
            pairs = [encode_answer(*choice, vocabulary) for choice in question.choices]
            if unfit := [len(ending) for _, ending in pairs if not 0 < len(ending) <= context]:
                raise WebtextError(
                    f"Question {number:,} of {path} has an answer of {unfit[0]:,} tokens, "
                    f"and the model can score 1 to {context:,}."
                )
            self.truncated += any(len(start) + len(ending) > context + 1 for start, ending in pairs)
            fitted = [(start[len(ending) - context - 1 :], ending) for start, ending in pairs]
            for start, alike in itertools.groupby(fitted, key=lambda pair: pair[0]):
                self._queries.append(Query(start, [ending for _, ending in alike]))

    def queries(self) -> list[Query]:
        return self._queries

    def figures(self, scores: Iterator[Score]) -> Figures:
        results = [(score.loss, score.greedy) for score in scores]
        if self.size == len(self._questions):
            losses, right = zip(*results, strict=True)
            figures = share_figures("accuracy", right) | {"perplexity": perplexity(sum(losses) / self.size)}
        else:
            figures = self._choose(loss for loss, _ in results)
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
