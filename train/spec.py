"""From a call to a checked description of a run: all that can be refused is refused here, before any rank starts."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from webtext.core.errors import UsageError, WebtextError, require
from webtext.train.call import Call
from webtext.train.checkpoint.description import Checkpoint
from webtext.train.checkpoint.locate import StoredModel, check_tokenizer, with_marks
from webtext.train.data.corpus import TokenizedCorpus
from webtext.train.data.inputs import open_data
from webtext.train.evaluate.in_training import read_tasks
from webtext.train.evaluate.tasks import Task
from webtext.train.launch.machine import Machine, cpu_has_bf16
from webtext.train.model.families import require_causal
from webtext.train.plan.fit import fit_to_machine
from webtext.train.resolve import check_corpus, labelled, resolve_settings, size_problem, starting_point
from webtext.train.run_folder import run_path
from webtext.train.settings import PretrainSettings, Settings
from webtext.train.trackers import require_trackers


@dataclass(frozen=True)
class RunSpec:
    settings: Settings
    corpus: TokenizedCorpus
    run: Path
    stop_after: int | None = None
    init_from: StoredModel | None = None
    branch_from: Checkpoint | None = None
    tasks: dict[str, Task] = field(default_factory=dict)


def prepare_run(given: PretrainSettings, machine: Machine, call: Call, say: Callable[[str], None]) -> RunSpec:
    """What `given` leaves open comes from the run's checkpoint, then from the model."""
    if not call.data or call.out is None:
        missing = [
            flag for flag, value in (("--data DIR", call.data or None), ("--out RUN", call.out)) if value is None
        ]
        raise UsageError(f"Training needs {' and '.join(missing)}.")
    run = run_path(call.out)
    corpus = open_data(call, say)
    start = starting_point(run, call, say)
    corpus = labelled(corpus, given, start, say)
    settings = resolve_settings(given, machine.precision, corpus, say, start, machine.compiles, call.tokens)
    if start.checkpoint:
        check_corpus(start.checkpoint, corpus, settings.train)
    elif start.weights:
        check_tokenizer(start.weights, corpus)
    corpus = with_marks(corpus, settings.model, start.weights)
    trunk = start.checkpoint if start.is_branch else None
    if trunk and call.stop_after:
        step = trunk.state.step
        require(call.stop_after > step, f"--stop-after must lie beyond step {step:,}, where the branch begins.")
    settings = fit_to_machine(settings, given, machine, call.auto, say)
    if problem := size_problem(corpus, settings.model, settings.train):
        raise WebtextError(problem)
    require_trackers(settings.train)
    if call.task or call.lambada:
        require_causal(settings.model, "A task")
    tasks = read_tasks(call, corpus, settings.train)
    for name in (name for name, task in tasks.items() if task.truncated):
        say(f"{name}: {tasks[name].truncated:,} prompts are longer than a sequence, and lose their beginning.")
    if not machine.gpus:
        _advise_on_precision(settings.train.precision, "precision" in given.train, say)
    return RunSpec(settings, corpus, run, call.stop_after, None if start.checkpoint else start.weights, trunk, tasks)


def _advise_on_precision(precision: str, is_given: bool, say: Callable[[str], None]) -> None:
    """fp32 stays a CPU's default, so that a run's losses do not depend on the processor."""
    if not is_given and cpu_has_bf16():
        say("This processor has bf16 instructions, so --set train.precision=bf16 may train faster.")
    elif precision == "bf16" and not cpu_has_bf16():
        say("This processor has no bf16 instructions, so bf16 will be far slower than fp32.")
