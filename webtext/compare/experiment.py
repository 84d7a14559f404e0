"""`webtext compare --train`: the same models on every arm, with the same seeds, scored on the same outside text."""

from collections.abc import Mapping
from typing import Any

from webtext.compare import cost
from webtext.compare.design import design
from webtext.compare.findings import findings, outline
from webtext.compare.request import Request
from webtext.compare.workers import complete_all, slots
from webtext.core.errors import require
from webtext.core.figures import short
from webtext.core.progress import duration, say
from webtext.curate.corpus import Corpus
from webtext.train.launch.machine import Machine

_BRIEF_FLOPS, _FEW_RUNS = 1e11, 40  # less work is over before a worker has started, or the machine has been measured


def experiment(corpora: Mapping[str, Corpus], request: Request) -> dict[str, Any]:
    """Return the `training` object of the JSON. What has been done in --out before is not done again."""
    machine = Machine.detect()
    require(machine.launcher is None, "compare --train starts its own ranks. Run it without a launcher.")
    plan = design(corpora, request, machine)
    described = outline(plan, request) | {"cost": cost.work(plan.runs), "warnings": list(cost.warnings(plan, request))}
    for warning in described["warnings"]:
        say(f"Warning: {warning}")

    runs = [run for run in plan.runs if not all(map(run.score, plan.scored))]
    left = cost.work(runs, is_left=True) | {"workers": 0, "seconds": 0.0}
    if runs:
        is_brief = left["flops"] < _BRIEF_FLOPS and len(runs) < _FEW_RUNS
        places = slots(runs, machine, request.workers or (1 if is_brief else None))
        left["workers"] = len(places)
        left["seconds"] = None if is_brief else cost.seconds(runs, plan.scored, machine, len(places))
        time = f", in about {duration(left['seconds'])}" if left["seconds"] else ""
        say(
            f"{len(runs):,} of {len(plan.runs):,} runs are left to train or score, {len(places)} at a time: "
            f"{short(left['tokens'])} tokens and {left['flops']:.2g} FLOPs{time}."
        )
    if request.dry_run:
        return described | {"left": left}
    if runs:
        complete_all(runs, plan.scored, places)
    return described | findings(plan)
