"""The texts and tasks that all models are scored on, less what any of them may have been trained on."""

import dataclasses
import functools
import heapq
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from webtext.compare.request import PASSAGES, QUESTIONS, Request
from webtext.compare.results import Results
from webtext.compare.wording import left_out
from webtext.core.errors import WebtextError, require
from webtext.core.progress import Progress
from webtext.corpus.tasks.passages import passages
from webtext.corpus.tasks.questions import read_task
from webtext.curate.corpus import Corpus
from webtext.curate.filters.contamination import RunIndex
from webtext.curate.records import hash_key, valid_unicode
from webtext.curate.text.repair import repair

# A long text is cut at spaces, so that it neither fills the sample nor is lost whole to one shared sentence.
_PIECE = re.compile(r"\S(?:.{0,999}\Z|.{500,999}(?=\s)|.{999})", re.DOTALL)
_UNKNOWN = re.compile(" ?<unk>")

Item = tuple[str, str]  # a prompt, and the text that is scored after it


@dataclass(frozen=True)
class EvalSet:
    name: str
    kind: Literal["text", "task"]
    items: list[Item]  # a text's passages have no prompt. A task has its questions, each with its right answer.
    left_out: dict[str, int] = field(default_factory=dict)  # by cause

    @functools.cached_property
    def sizes(self) -> list[int]:
        """In bytes, of what is scored."""
        return [len(text.encode()) for _, text in self.items]


def read_eval_sets(request: Request, corpora: Mapping[str, Corpus]) -> list[EvalSet]:
    """Sample each file. With no file, each corpus's validation split stands in for one."""
    limit = request.limit or PASSAGES
    eval_sets = [EvalSet(file, "text", _sample(passages(file), limit)) for file in dict.fromkeys(request.text)]
    eval_sets += [
        EvalSet(file, "task", _answers(file, request.limit or QUESTIONS)) for file in dict.fromkeys(request.task)
    ]
    for label, corpus in {} if eval_sets else corpora.items():
        if (sample := _sample(corpus.texts("validation"), limit)) and all(sample != one.items for one in eval_sets):
            eval_sets.append(EvalSet(f"{label}'s validation split", "text", sample))
    require(bool(eval_sets), "No corpus has validation text to score the models on. Name a file with --text.")
    return eval_sets


def _sample(texts: Iterable[str], limit: int) -> list[Item]:
    pieces = (piece[0].rstrip() for text in texts for piece in _PIECE.finditer(valid_unicode(text)))
    return [("", piece) for piece in dict.fromkeys(heapq.nsmallest(limit, pieces, key=hash_key))]


def _answers(file: str, limit: int) -> list[Item]:
    questions = read_task(Path(file).expanduser(), for_accuracy=False)  # bits suit a worked solution too
    right = (question.choices[question.answer or 0] for question in questions)
    items = dict.fromkeys((valid_unicode(prompt), valid_unicode(answer)) for prompt, answer in right)
    require(all(answer for _, answer in items), f"{file} has a question whose right answer is empty.")
    return heapq.nsmallest(limit, items, key=lambda item: hash_key("".join(item)))


def without_artefacts(eval_set: EvalSet, corpora: Mapping[str, Corpus]) -> EvalSet:
    """Take out WikiText's <unk>, and repair the text if all corpora were repaired, which straightens its quotes.

    A model's loss on a sign that it has hardly seen is luck. If the sign is frequent, that luck drowns all else.
    """
    is_repaired = all(one.manifest.settings.get("repair", {}).get("enabled", True) for one in corpora.values())

    def tidy(text: str) -> str:
        text = _UNKNOWN.sub("", text) if eval_set.kind == "text" else text
        return text.replace(text.strip(), repair(text), 1) if is_repaired else text  # an answer keeps its first blank

    items = dict.fromkeys((tidy(prompt), tidy(text)) for prompt, text in eval_set.items)
    return dataclasses.replace(eval_set, items=[item for item in items if item[1]])


def without_overlap(eval_sets: Sequence[EvalSet], corpora: Mapping[str, Corpus], results: Results) -> list[EvalSet]:
    """Keep the items that share no run of 13 words with any train split, and are long enough to have one."""
    everything = ["".join(item) for one in eval_sets for item in one.items]
    index = RunIndex.build({str(number): [text] for number, text in enumerate(everything)})

    def find(label: str) -> list[int]:
        overlapping = set[int]()
        with Progress(f"overlap with {label}", corpora[label].counts["outcomes"]["train"], "documents") as bar:
            for document in corpora[label].texts("train"):
                overlapping.update(int(hit.benchmark) for hit in index.find(document))
                bar.advance(1)
        return sorted(overlapping)

    numbers = {
        f"in_{label.lower()}": results.remembered(
            [corpus.manifest.corpus_id, everything], functools.partial(find, label)
        )
        for label, corpus in corpora.items()
    } | {"too_short": [number for number, (_, short) in enumerate(index.passages) if short]}
    unfit = {cause: {everything[number] for number in of_cause} for cause, of_cause in numbers.items()}
    checked = [
        dataclasses.replace(
            one,
            items=[item for item in one.items if not any("".join(item) in texts for texts in unfit.values())],
            left_out={cause: sum("".join(item) in texts for item in one.items) for cause, texts in unfit.items()},
        )
        for one in eval_sets
    ]
    if not any(one.items for one in checked):
        names = " or ".join(one.name for one in eval_sets)
        raise WebtextError(
            f"Nothing of {names} is left to score: of {len(everything):,} passages, "
            f"{left_out({cause: len(of_cause) for cause, of_cause in numbers.items()})}. Name other text with --text."
        )
    return checked
