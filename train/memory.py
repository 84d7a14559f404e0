"""The least memory that a rank needs, so that a model that cannot fit is refused before it is built. Needs no torch."""

import contextlib
import os
from pathlib import Path

from train.parallel.layout import stages_of
from train.settings import Settings

_BYTES = {"fp32": 4, "bf16": 2, "fp16": 2, "fp64": 8}


def state_bytes(settings: Settings, pipeline_rank: int = 0) -> float:
    """Weights, gradients and optimizer state, by the ZeRO paper's formulas with gradients of 32 bits or more."""
    model, layout = settings.model, settings.parallel
    stages = stages_of(layout, pipeline_rank)
    layers = sum(len(stage.layers(model)) for stage in stages)
    first, last = stages[0].is_first, stages[-1].is_last
    # Of the token embedding, the position embedding and the final norm.
    rows = (first or last) * model.vocab_size / layout.tp + first * model.context + last * 2
    dense = layers * model.layer_parameters / layout.tp + rows * model.hidden
    mlps = layers * max(model.experts, 1) * model.mlp_parameters / (layout.tp * layout.ep)

    weight = _BYTES[settings.train.precision]
    gradient = max(weight, 4)
    optimizer = (3 if weight == 2 else 2) * gradient  # two moments, and the master copy of 16-bit weights
    sharded = (0, optimizer, optimizer + gradient)[layout.zero]
    whole = weight + gradient + optimizer - sharded
    return dense * (whole + sharded / layout.dp) + mlps * (whole + sharded * layout.ep / layout.dp)


def activation_bytes(settings: Settings, on_gpu: bool) -> float:
    """What the first pipeline rank keeps for the backward pass (after Korthikanti et al., 2022)."""
    model, train, layout = settings.model, settings.train, settings.parallel
    # Values per token and layer: the inputs of both norms, of both split regions, and of all that is inside those.
    stream = model.hidden / (layout.tp if layout.sequence else 1)
    mlps = model.top_k if model.experts else 1
    inside = 3 * model.hidden + mlps * model.mlp_width
    if train.recompute == "none":
        inside += mlps * model.mlp_width
        if model.dropout and not on_gpu:  # torch's fused attention for CPUs has no dropout, so the scores are kept
            inside += 3 * model.heads * train.sequence_length
    values = (
        stream if train.recompute == "full" else 2 * stream + 2 * model.hidden + (inside + model.hidden) / layout.tp
    )
    layers = sum(len(stage.layers(model)) for stage in stages_of(layout, 0))
    tokens = min(layout.pp, settings.micro_batches) * train.micro_batch_size * train.sequence_length
    return tokens * layers * values * _BYTES[train.precision]


def host_memory() -> int:
    """Return the machine's memory in bytes, or the container's limit if that is less."""
    sizes = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for limit in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with contextlib.suppress(OSError, ValueError):
            sizes.append(int(Path(limit).read_text()))
    return min(sizes)
