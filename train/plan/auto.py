"""`pretrain --auto`: the planner's choice for the devices at hand."""

from collections.abc import Callable

from webtext.core.errors import require
from webtext.train.launch.machine import Machine
from webtext.train.plan.command import chosen_flags
from webtext.train.plan.local import describe
from webtext.train.plan.refusal import no_layout, too_big
from webtext.train.plan.report import size
from webtext.train.plan.search import Search
from webtext.train.settings import PretrainSettings, Settings


def choose(settings: Settings, given: PretrainSettings, machine: Machine, say: Callable[[str], None]) -> Settings:
    """Nothing is measured, so that all ranks of a launcher choose alike."""
    layout = settings.parallel
    asked = layout.tp * layout.pp * max(layout.dp, layout.ep)
    if machine.launcher:
        counts = [machine.launcher.ranks]
    elif machine.gpus:  # a GPU may be left over, when the batch or the flags allow no layout on all
        require(asked <= machine.gpus, f"{layout} takes {asked} GPUs, and this machine has {machine.gpus}.")
        counts = list(range(machine.gpus, asked - 1, -1))
    else:  # one process uses all the cores, and has all the memory
        counts = [asked]
    search = Search.of(settings, given, describe(machine, counts[0]))
    if not (plans := [plan for count in counts for plan in search.plans(count)]):
        raise no_layout(search, counts[0])
    best = min((plan for plan in plans if plan.fits), key=lambda plan: plan.time.total, default=None)
    if best is None:
        raise too_big(plans[0], search.fewest_gpus(counts[0]))
    say(
        f"The planner chose {chosen_flags(best.settings)} for {best.gpus} x {best.gpu.name}, "
        f"with about {size(best.memory.total)} of tensors on each."
    )
    return best.settings
