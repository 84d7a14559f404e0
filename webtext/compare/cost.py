"""What an experiment will take, and what may spoil it. Both are known before it starts."""

from collections.abc import Iterator, Sequence
from typing import Any

from webtext.compare.design import Design
from webtext.compare.eval_sets import EvalSet
from webtext.compare.folds import FOLDS
from webtext.compare.request import Request
from webtext.compare.runs import Run
from webtext.core.figures import short
from webtext.corpus.manifest import TOKENIZER_FILE
from webtext.train.data.blend import shares
from webtext.train.data.corpus import training_tokens
from webtext.train.launch.machine import Machine
from webtext.train.plan.flops import flops_per_token
from webtext.train.plan.local import describe, measure
from webtext.train.plan.timing import step_time

_BYTES_PER_TOKEN = 3
_SCORING_SHARE = 0.45  # of the time that training takes for a token; measured on a CPU
_OVERLAP = 1.25  # folds that a run may reach over before it counts as sharing documents
_SECONDS_PER_RUN = 1  # to draw its sample, build its model and save it


def work(runs: Sequence[Run], is_left: bool = False) -> dict[str, Any]:
    """Count all steps, or those that are left."""
    tokens = [(run.steps_left if is_left else run.settings.train.steps) * run.settings.step_tokens for run in runs]
    flops = sum(count * flops_per_token(run.settings) for run, count in zip(runs, tokens, strict=True))
    return {"runs": len(runs), "tokens": sum(tokens), "flops": flops}


def seconds(runs: Sequence[Run], eval_sets: Sequence[EvalSet], machine: Machine, workers: int) -> float:
    """Take the planner's time for each step. A CPU is measured first, with as many processes as will work on it."""
    largest = max((run.settings for run in runs), key=flops_per_token)
    ranks = workers * largest.parallel.ranks
    device = describe(machine, ranks) if machine.gpus else measure(largest, machine, ranks)
    times = []
    for run in runs:
        scored = sum(len("".join(item).encode()) for one in eval_sets if run.score(one) is None for item in one.items)
        steps = run.steps_left + _SCORING_SHARE * scored / _BYTES_PER_TOKEN / run.settings.step_tokens
        times.append(steps * step_time(run.settings, device).total + _SECONDS_PER_RUN)
    return max(sum(times) / workers, *times)


def epochs(run: Run) -> float:
    """Of a blend, those of the source that is read most often."""
    sizes, blend = training_tokens(run.tokenized), shares(run.settings.data.weights)
    tokens = run.settings.train.steps * run.settings.step_tokens
    return max(
        (float(share * tokens / sizes[name]) for name, share in blend.items()), default=tokens / sum(sizes.values())
    )


def warnings(design: Design, request: Request) -> Iterator[str]:
    firsts = {arm.name: max((runs[0] for runs in arm.runs), key=epochs) for arm in design.arms}
    seeds = len(design.arms[0].runs[0])
    for name, run in firsts.items():
        if epochs(run) > 1:
            yield (
                f"{name} repeats its data: a run reads it {short(epochs(run))} times. Repeats teach less than new "
                "text, so this counts against it. Lower --tokens, or add text."
            )
    lengths = [run.settings.train.steps * run.settings.step_tokens for run in firsts.values()]
    if max(lengths) > 1.02 * min(lengths) and "train.steps" not in request.vary and not request.sizes:
        yield "The arms train on different numbers of tokens. To give them all the same, set --tokens."
    if len(firsts) > 1:
        if crowded := [name for name, run in firsts.items() if epochs(run) * FOLDS > _OVERLAP or seeds > FOLDS]:
            yield (
                f"The seeds of {', '.join(crowded)} share documents. So a margin tells these very corpora apart, and "
                "covers less of the luck of which documents they hold."
            )
        stored = {run.corpus.manifest.files.get(TOKENIZER_FILE) for run in firsts.values()} - {None}
        if len(stored) > 1 and not request.tokenizer:
            yield "The corpora differ in their tokenizers, which counts only with --tokenizer own."
    if not (request.text or request.task):
        yield "A validation split favours its own corpus. For a fair verdict, name outside text with --text."
