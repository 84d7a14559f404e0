"""The planner's whole answer, as the object that --json prints and webtext.train.plan.report lays out."""

import dataclasses
from typing import Any

from webtext.corpus.manifest import Manifest
from webtext.train.model.families import count_parameters
from webtext.train.plan.budget import compute_optimal, count_epochs, forecast, overfitting
from webtext.train.plan.command import command
from webtext.train.plan.estimate import Estimate
from webtext.train.plan.gpus import SPREAD, GpuType
from webtext.train.plan.law import Measured
from webtext.train.plan.refusal import no_layout, too_big
from webtext.train.plan.search import SIZES, Search
from webtext.train.plan.timing import bubble
from webtext.train.resolve import size_problem
from webtext.train.settings import PretrainSettings, Settings

_SHOWN_PLANS = 5


def answer(
    search: Search,
    gpus: int,
    given: PretrainSettings,
    price: float | None,
    data: str | None,
    manifest: Manifest | None,
    law: Measured | None = None,
) -> dict[str, Any]:
    """If no plan fits, the one at the top level is the one that comes nearest."""
    if not (plans := search.plans(gpus, _SHOWN_PLANS)):
        raise no_layout(search, gpus)
    best, *others = plans
    model, train, gpu = best.settings.model, best.settings.train, search.gpu
    enough = best if best.fits else search.fewest_gpus(gpus)
    epochs = count_epochs(best, manifest) if manifest else {}
    warnings = [size_problem(manifest, model, train), overfitting(epochs)] if manifest else []
    return {
        "model": model.name,
        "parameters": count_parameters(model),
        "gpu": gpu.name,
        "gpu_description": {field.name: getattr(gpu, field.name) for field in dataclasses.fields(GpuType)},
        "nodes": 1 if gpu.is_cpu else gpus // gpu.node_size(gpus),
        "tokens": best.tokens,
        "steps": train.steps,
        **_fields(best, price),
        "range": _range(best) if gpu.fitted_to else None,
        "attention": "fused" if gpu.fuses_attention else "unfused",
        "with_fused_attention": None if gpu.is_cpu else _fused(best),
        "command": command(best.settings, given, data) if best.fits else None,
        "problem": None if best.fits else str(too_big(best, enough)),
        "gpus_needed": enough.gpus if enough else None,
        "alternatives": [_fields(plan, price) for plan in others],
        "scaling": _scaling(search, enough, price) if enough else [],
        "compute_optimal_estimate": compute_optimal(best, law),
        "law": forecast(best, law) if law else None,
        "epochs": epochs.pop(None, None),
        "source_epochs": epochs,
        "warnings": [warning for warning in warnings if warning],
    }


def choices(settings: Settings) -> dict[str, Any]:
    train = ("batch_size", "micro_batch_size", "sequence_length", "recompute", "precision")
    layout = {name: getattr(settings.parallel, name) for name in (*SIZES, "zero", "interleave", "sequence")}
    return layout | {name: getattr(settings.train, name) for name in train} | {"micro_batches": settings.micro_batches}


def _fields(plan: Estimate, price: float | None) -> dict[str, Any]:
    memory = plan.memory._asdict() | {"total": plan.memory.total, "usable": plan.gpu.usable_bytes}
    return {
        "gpus": plan.gpus,
        **choices(plan.settings),
        "fits": plan.fits,
        "flops": plan.flops,
        "model_flops": plan.model_flops,
        "memory_bytes": {kind: round(size) for kind, size in memory.items()},
        "traffic_bytes": {kind: round(size) for kind, size in plan.traffic._asdict().items()},
        "bubble": bubble(plan.settings),
        "step_seconds": plan.time.total,
        "step_parts": plan.time._asdict(),
        "tokens_per_second": plan.tokens_per_second,
        "tflops_per_gpu": plan.tflops_per_gpu,
        "mfu": plan.mfu,
        "days": plan.days,
        "gpu_hours": plan.gpu_hours,
        "cost": None if price is None else plan.gpu_hours * price,
    }


def _range(plan: Estimate) -> dict[str, list[float]]:
    """If the plan is as wrong as it is for the slowest and the fastest of the published runs."""
    return {
        "tokens_per_second": [plan.tokens_per_second * ratio for ratio in SPREAD],
        "mfu": [plan.mfu * ratio for ratio in SPREAD],
        "days": [plan.days / ratio for ratio in reversed(SPREAD)],
    }


def _fused(plan: Estimate) -> dict[str, float]:
    fused = Estimate(plan.settings, dataclasses.replace(plan.gpu, fuses_attention=True))
    return {"step_seconds": fused.time.total, "days": fused.days}


def _scaling(search: Search, plan: Estimate, price: float | None) -> list[dict[str, Any]]:
    """Plan the same run, with the same batch, on an eighth to eight times the GPUs. Efficiency is that of a GPU."""
    search = dataclasses.replace(search, pinned=search.pinned - {"dp"})
    fewer = [plan.gpus // factor for factor in (8, 4, 2) if plan.gpus % factor == 0]
    more = [plan.gpus * factor for factor in (2, 4, 8)]
    plans_by_count = [*(search.plans(count) for count in fewer), [plan], *(search.plans(count) for count in more)]
    rows = [plans[0] for plans in plans_by_count if plans and plans[0].fits]
    return [_fields(row, price) | {"efficiency": rows[0].gpu_hours / row.gpu_hours} for row in rows]
