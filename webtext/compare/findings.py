"""From the scores of an experiment's runs to its verdicts and laws, as the object that --json prints."""

import itertools
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from webtext.compare.cost import epochs
from webtext.compare.design import Arm, Design
from webtext.compare.eval_sets import EvalSet
from webtext.compare.ladder import fit_law
from webtext.compare.request import Request
from webtext.compare.runs import Run, RunScore
from webtext.compare.verdict import verdicts
from webtext.train.model.families import count_parameters, spec_of

_EXAMPLES = 2  # of what suits each arm of a pair
_SHORTEST_EXAMPLE = 200  # bytes that a gap is spread over, at least: a few bytes differ a lot by chance
_FURTHER = 10  # times the compute of the largest rung, for which a law gives a forecast


def outline(design: Design, request: Request) -> dict[str, Any]:
    """Describe the arms. Of a ladder, their models are those of its largest rung."""
    firsts = [arm.runs[_main_rungs(design)[-1]][0] for arm in design.arms]
    arms = [
        {"name": arm.name, "corpus": arm.corpus, "varied": arm.varied, **_size(run), "epochs": epochs(run)}
        for arm, run in zip(design.arms, firsts, strict=True)
    ]
    return {
        "model": firsts[0].settings.model.name,
        "tokens": arms[0]["tokens"],
        "seeds": [run.settings.train.seed for run in design.arms[0].runs[0]],
        "is_outside_text": bool(request.text or request.task),
        "arms": arms,
    }


def findings(design: Design) -> dict[str, Any]:
    rungs = _main_rungs(design)
    tables = [[_table(design, one, rung, len(rungs)) for one in design.eval_sets] for rung in rungs]
    texts = [_text(design, one, table) for one, table in zip(design.eval_sets, tables[-1], strict=True)]
    results = {"texts": texts, "curves": {arm.name: _curve(arm.runs[rungs[-1]]) for arm in design.arms}}
    if not design.rungs:
        return results | {"ladder": None}
    sizes = [_size(design.arms[0].runs[rung][0]) | {"texts": table} for rung, table in zip(rungs, tables, strict=True)]
    laws = [_law(arm, one, design) for arm in design.arms for one in design.scored]
    pairs = [pair for of_text in zip(*tables, strict=True) for pair in order(of_text)]
    return results | {"ladder": {"sizes": sizes, "laws": laws, "order": pairs}}


def _main_rungs(design: Design) -> list[int]:
    return [number for number, rung in enumerate(design.rungs) if not rung.is_aside] or [0]


def _size(run: Run) -> dict[str, int]:
    model, tokens = run.settings.model, run.settings.train.steps * run.settings.step_tokens
    shape = {"layers": model.layers, "hidden": model.hidden, "vocab_size": model.vocab_size}
    return {"parameters": count_parameters(model), **shape, "tokens": tokens}


def _scores(runs: Sequence[Run], eval_set: EvalSet) -> list[RunScore]:
    return [score for run in runs if eval_set.items and (score := run.score(eval_set))]


def _table(design: Design, eval_set: EvalSet, rung: int, rungs: int) -> dict[str, Any]:
    scores = {arm.name: [score.bits_per_byte for score in _scores(arm.runs[rung], eval_set)] for arm in design.arms}
    scored = scores if eval_set.items else {}
    return {
        "name": eval_set.name,
        "scores": scores,
        "ranking": sorted(scored, key=lambda name: statistics.fmean(scores[name])),
        "verdicts": verdicts(scored, len(design.scored) * rungs),
    }


def _text(design: Design, eval_set: EvalSet, table: dict[str, Any]) -> dict[str, Any]:
    return table | {
        "kind": eval_set.kind,
        "passages": len(eval_set.items),
        "bytes": sum(eval_set.sizes),
        "left_out": eval_set.left_out,
        "examples": _examples(design, eval_set),
    }


def _examples(design: Design, eval_set: EvalSet) -> list[dict[str, Any]]:
    """Find the items on which each arm's models differ most from the first arm's, in both directions."""
    if not eval_set.items:
        return []
    rung, sizes = _main_rungs(design)[-1], np.array(eval_set.sizes)
    bits = {arm.name: np.mean([one.item_bits for one in _scores(arm.runs[rung], eval_set)], 0) for arm in design.arms}
    (first, *others), examples = bits, []
    for other in others:
        for better, worse in ((first, other), (other, first)):
            gains = (bits[worse] - bits[better]) / np.maximum(sizes, _SHORTEST_EXAMPLE)
            for at in (at for at in np.argsort(-gains, kind="stable")[:_EXAMPLES] if gains[at] > 0):
                (prompt, text), scores = (
                    eval_set.items[at],
                    {name: bits[name][at] / sizes[at] for name in (first, other)},
                )
                examples.append(
                    {"a": first, "b": other, "better": better, "prompt": prompt, "text": text, "scores": scores}
                )
    return examples


def _curve(runs: Sequence[Run]) -> list[list[float]]:
    """Return pairs of tokens and training loss, as the mean of the seeds."""
    curves = [curve for run in runs if (curve := run.curve())]
    return [[step * runs[0].settings.step_tokens, loss] for step, loss in np.mean(curves, 0).tolist()] if curves else []


def _law(arm: Arm, eval_set: EvalSet, design: Design) -> dict[str, Any]:
    sizes = [spec_of(runs[0].settings.model).active_parameters for runs in arm.runs]
    tokens = [_size(runs[0])["tokens"] for runs in arm.runs]
    scores = [[score.bits_per_byte for score in _scores(runs, eval_set)] for runs in arm.runs]
    law, top = fit_law(sizes, tokens, scores), _main_rungs(design)[-1]
    further = {"parameters": round(sizes[top] * _FURTHER**0.5), "tokens": round(tokens[top] * _FURTHER**0.5)}
    exponent, margin = law.estimate(lambda fit: fit.exponent / 2)
    points = [
        {"parameters": size, "tokens": count, "scores": by_seed, "is_aside": rung.is_aside}
        for size, count, by_seed, rung in zip(sizes, tokens, scores, design.rungs, strict=True)
    ]
    return {
        "arm": arm.name,
        "text": eval_set.name,
        **law.to_json(),
        "points": points,
        "compute_exponent": {"value": exponent, "margin": margin},
        "tokens_per_parameter": law.tokens_per_parameter(),
        "forecast": further | law.predict(**further),
    }


def order(tables: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Tell for each pair whether the same arm wins at every size, from the smallest."""
    pairs = []
    for by_size in zip(*(table["verdicts"] for table in tables), strict=True):
        better = [verdict["better"] for verdict in by_size]
        winners = [name for name, _ in itertools.groupby(filter(None, better))]
        holds = False if len(winners) > 1 else True if all(better) else None
        pairs.append(
            {"text": tables[0]["name"], "a": by_size[0]["a"], "b": by_size[0]["b"], "better": better, "holds": holds}
        )
    return pairs
