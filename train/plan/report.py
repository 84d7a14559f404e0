"""The planner's answer, for people: tables for a terminal, and a plot."""

import functools
import textwrap
from typing import Any

from webtext.core import tables
from webtext.core.figures import short
from webtext.core.inert import one_line
from webtext.train.plan.gpus import SPREAD
from webtext.train.plan.law import describe_ratio

_BAR = 20  # characters for 100%
_PARTS = {
    "compute": "computation",
    "tensor": "tensor parallelism",
    "pipeline": "pipeline parallelism",
    "data": "data parallelism",
    "experts": "expert parallelism",
    "bubble": "pipeline bubble",
    "update": "optimizer",
}


def size(count: float) -> str:
    unit, name = next(
        ((10**power, name) for power, name in ((12, "TB"), (9, "GB"), (6, "MB")) if count >= 10**power), (1e3, "kB")
    )
    return f"{count / unit:,.2f} {name}" if count else "0"


table = functools.partial(tables.table, indent="  ")


def layout_text(plan: dict[str, Any]) -> str:
    parts = [" x ".join(f"{name} {plan[name]}" for name in ("tp", "pp", "dp"))]
    parts += [f"{name} {plan[name]}" for name in ("ep", "interleave") if plan[name] > 1]
    if plan["sequence"]:
        parts.append("sequence parallel")
    parts.append(f"ZeRO-{plan['zero']}")
    passes = f"{plan['micro_batches']:,} x micro-batch {plan['micro_batch_size']}"
    return ", ".join([*parts, passes, f"recompute {plan['recompute']}", plan["precision"]])


def plan_text(plan: dict[str, Any]) -> str:
    sections = [_summary(plan), _memory(plan)]
    if plan["fits"]:
        sections += [_step(plan), _command(plan)]
    if plan["alternatives"]:
        sections.append("The best layouts that fit\n" + table(_layouts([plan, *plan["alternatives"]]), ()))
    if len(plan["scaling"]) > 1:
        sections.append(_scaling(plan["scaling"]))
    return "\n\n".join([*sections, *(textwrap.fill(note, 100) for note in _notes(plan))])


def _summary(plan: dict[str, Any]) -> str:
    batch = f"{plan['steps']:,} steps of {plan['batch_size']:,} x {plan['sequence_length']:,}"
    rows = [
        ("parameters", f"{plan['parameters']:,}"),
        ("tokens", f"{short(plan['tokens'])}, in {batch}"),
        ("FLOPs", f"{plan['flops']:.3g} with recomputation, {plan['model_flops']:.3g} without"),
        ("layout" if plan["fits"] else "nearest", layout_text(plan)),
    ]
    if plan["fits"]:
        speed = f"{plan['tflops_per_gpu']:.3g} TFLOP/s per GPU with recomputation, {plan['mfu']:.0%} MFU without"
        cost = "give --price for the cost" if plan["cost"] is None else f"which cost {_money(plan['cost'])}"
        rows += [
            ("speed", f"{short(plan['tokens_per_second'])} tokens/s, {speed}"),
            ("time", f"{_duration(plan['days'])}; {short(plan['gpu_hours'])} GPU-hours, {cost}"),
        ]
        if spread := plan["range"]:
            speeds, days = " to ".join(map(short, spread["tokens_per_second"])), map(_duration, spread["days"])
            rows.append(("range", "{} tokens/s, {:.0%} to {:.0%} MFU, {} to {}".format(speeds, *spread["mfu"], *days)))
    return f"{plan['model']} on {plan['gpus']:,} x {plan['gpu']}\n{table(rows, (0, 1))}"


def _memory(plan: dict[str, Any]) -> str:
    return "Memory of the fullest GPU\n" + table([(kind, size(count)) for kind, count in plan["memory_bytes"].items()])


def _step(plan: dict[str, Any]) -> str:
    rows = [("", "seconds", "share", "sent by a GPU")]
    for part, seconds in plan["step_parts"].items():
        if seconds:
            sent = size(plan["traffic_bytes"][part]) if part in plan["traffic_bytes"] else ""
            rows.append((_PARTS[part], f"{seconds:.3f}", f"{seconds / plan['step_seconds']:.1%}", sent))
    return f"One step takes {plan['step_seconds']:.3g} s\n{table(rows)}"


def _command(plan: dict[str, Any]) -> str:
    how = f"To run it, start this on each GPU of {plan['nodes']:,} nodes, by srun, torchrun or mpirun"
    return f"{how if plan['nodes'] > 1 else 'To run it'}\n  {plan['command']}"


def _layouts(plans: list[dict[str, Any]]) -> list[list[object]]:
    names = {"tp": "tp", "pp": "pp", "dp": "dp", "ep": "ep", "zero": "ZeRO", "interleave": "interleave"}
    names = {key: name for key, name in names.items() if key != "ep" or any(plan["ep"] > 1 for plan in plans)}
    if any(plan["sequence"] for plan in plans):
        names["sequence"] = "sequence"
    names |= {"micro_batch_size": "micro-batch", "recompute": "recompute"}
    rows: list[list[object]] = [[*names.values(), "memory", "bubble", "TFLOP/s", "MFU", "time"]]
    for plan in plans:
        figures = [size(plan["memory_bytes"]["total"]), f"{plan['bubble']:.1%}", f"{plan['tflops_per_gpu']:.3g}"]
        cells = plan | {"sequence": "yes" if plan["sequence"] else "no"}
        rows.append([*(cells[key] for key in names), *figures, f"{plan['mfu']:.0%}", _duration(plan["days"])])
    return rows


def _scaling(plans: list[dict[str, Any]]) -> str:
    has_price, top = plans[0]["cost"] is not None, max(plan["efficiency"] for plan in plans)
    rows = [["GPUs", "tp", "pp", "dp", "recompute", "time", "cost" if has_price else "GPU-hours", "efficiency", ""]]
    for plan in plans:
        bill = _money(plan["cost"]) if has_price else short(plan["gpu_hours"])
        efficiency = [f"{plan['efficiency']:.0%}", "#" * round(_BAR * plan["efficiency"] / top)]
        layout = [plan[key] for key in ("tp", "pp", "dp", "recompute")]
        rows.append([f"{plan['gpus']:,}", *layout, _duration(plan["days"]), bill, *efficiency])
    return f"Scaling, with the same batch\n{table(rows, (8,))}"


def _notes(plan: dict[str, Any]) -> list[str]:
    optimal = {key: short(value) for key, value in plan["compute_optimal_estimate"].items()}
    law = plan["law"]
    ratio = law and law["tokens_per_parameter"]
    source = f"your ladder's {describe_ratio(ratio)}" if ratio else "Chinchilla's scaling law"
    notes = [
        f"Compute-optimal, as an estimate from {source}: this much compute would best train "
        f"{optimal['parameters']} parameters on {optimal['tokens']} tokens, and a model of this size would get "
        f"{optimal['tokens_for_this_model']} tokens."
    ]
    if law:
        notes.append(
            f"By the law of arm {one_line(law['arm'])}, this run would score {law['bits_per_byte']:.3f} ± "
            f"{law['margin']:.3f} bits per byte on {one_line(law['text'])}. It has "
            f"{short(law['times_the_largest_run'])} times the compute of the ladder's largest run, and the margin "
            "covers only the luck of the seeds."
            + ("" if ratio else " That ladder leaves the best tokens per parameter open, so Chinchilla's stand above.")
        )
    if plan["fits"] and plan["range"]:
        notes.append(
            f"The speed is an estimate, from constants that are fitted to {plan['gpu_description']['fitted_to']}. "
            f"Published runs of other trainers on A100s and H100s reach {SPREAD[0]:.0%} to {SPREAD[1]:.0%} of the "
            "speed that is planned for them, which gives the range. This trainer has not been timed on a GPU: "
            "--gpu local measures yours."
        )
    if plan["fits"] and plan["attention"] == "unfused" and (fused := plan["with_fused_attention"]):
        notes.append(
            "These times are those of Megatron-LM's kernels of 2021. With this trainer's fused ones, the same layout "
            f"would take {_duration(fused['days'])}."
        )
    if plan["epochs"] is not None:
        sources = "".join(f"; {short(count)} of {source}" for source, count in plan["source_epochs"].items())
        notes.append(f"The budget is {short(plan['epochs'])} epochs of the training text{sources}.")
    return notes + [f"Warning: {warning}" for warning in plan["warnings"]]


def _money(amount: float) -> str:
    return f"{amount:,.0f}" if amount >= 100 else f"{amount:.2f}"


def _duration(days: float) -> str:
    units = ((1, "days"), (24, "h"), (1440, "min"))
    factor, name = next(((factor, name) for factor, name in units if days * factor >= 2), (86_400, "s"))
    return f"{days * factor:,.1f} {name}"


def scaling_plot(plan: dict[str, Any]) -> str:
    from webtext.core.html.axes import Axis
    from webtext.core.html.charts import Series, line_chart

    counts = [row["gpus"] for row in plan["scaling"]]
    series = [
        Series("planned", [(row["gpus"], 100 * row["efficiency"]) for row in plan["scaling"]], "marked"),
        Series("linear scaling", [(count, 100) for count in counts], "dashed"),
    ]
    axes = Axis("GPUs", log=True, ticks=counts), Axis(f"% of the speed per GPU on {counts[0]:,}", zero=True)
    return line_chart(f"Scaling efficiency of {plan['model']} on {plan['gpu']}", series, *axes).svg()
