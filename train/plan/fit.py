"""The layout and the micro-batch of a run, on the devices at hand."""

import dataclasses
from collections.abc import Callable

from webtext.core.errors import WebtextError
from webtext.train.launch.machine import Machine
from webtext.train.memory import rank_memory
from webtext.train.model.families import count_parameters
from webtext.train.parallel.layout import Constraints, divisors
from webtext.train.plan.auto import choose
from webtext.train.plan.search import SIZES
from webtext.train.settings import PretrainSettings, Settings


def fit_to_machine(
    settings: Settings, given: PretrainSettings, machine: Machine, auto: bool, say: Callable[[str], None]
) -> Settings:
    """Choose what the user left open of the layout and the micro-batch. With `auto`, the planner does."""
    if auto:
        return choose(settings, given, machine, say)
    if machine.gpus < 2 or machine.launcher or any(size in given.parallel for size in SIZES):
        return _fit_layout(settings, given, machine)
    # Replicas need the least talk, so take as many as the batch allows. A model too big for that needs the planner.
    parts = settings.train.batch_size // (settings.train.micro_batch_size if "micro_batch_size" in given.train else 1)
    replicas = max((count for count in divisors(parts) if count <= machine.gpus), default=1)
    try:
        fitted = _fit_layout(
            dataclasses.replace(settings, parallel=dataclasses.replace(settings.parallel, dp=replicas)), given, machine
        )
    except WebtextError:
        return choose(settings, given, machine, say)
    why = "" if replicas == machine.gpus else ", the most that divide train.batch_size"
    say(f"No layout was given, so this takes --dp {replicas}: {replicas} of the {machine.gpus} GPUs{why}.")
    return fitted


def _fit_layout(settings: Settings, given: PretrainSettings, machine: Machine) -> Settings:
    model, train, layout, launcher = settings.model, settings.train, settings.parallel, machine.launcher
    if launcher and "dp" not in given.parallel:
        layout = dataclasses.replace(layout, dp=max(1, launcher.ranks // (layout.tp * layout.pp)))
    constraints = Constraints(
        model,
        train.batch_size,
        train.sequence_length,
        train.micro_batch_size if "micro_batch_size" in given.train else None,
        gpus=None if launcher else machine.gpus,
        launched=launcher.ranks if launcher else None,
        per_node=launcher.local_ranks if launcher else None,
        quantization_aware=train.quantization_aware,
    )
    constraints.check(layout)
    memory = machine.memory_per_rank(layout.ranks)
    for size in constraints.micro_batch_sizes(layout, train.micro_batch_size):
        settings = Settings(model, dataclasses.replace(train, micro_batch_size=size), layout, settings.data)
        needs = rank_memory(settings, machine.gpus > 0)
        if needs.state + needs.activations <= 0.7 * memory:  # the rest is for buffers and the allocator's waste
            break
    if needs.state + needs.activations > memory:
        raise WebtextError(
            f"{model.name} ({count_parameters(model):,} parameters) is too big for this machine: with {layout}, a rank "
            f"needs {needs.state / 1e9:,.1f} GB of memory for model state and {needs.activations / 1e9:,.1f} GB for "
            f"activations, and has {memory / 1e9:,.1f} GB. Choose a smaller --model, split it over more devices with "
            "--tp, --pp or --zero, or shrink the activations with train.recompute and train.micro_batch_size. "
            "`webtext plan` tells what would fit."
        )
    return settings
