"""From a call to a checked description of a run: all that can be refused is refused here, before any rank starts."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from webtext.core.errors import UsageError, WebtextError, require
from webtext.train.call import Call
from webtext.train.checkpoint.description import Checkpoint
from webtext.train.checkpoint.locate import StoredModel, check_tokenizer
from webtext.train.checkpoint.tokens import with_model_tokens
from webtext.train.data.conversations import ChatCorpus
from webtext.train.data.corpus import TokenizedCorpus
from webtext.train.evaluate.in_training import read_tasks
from webtext.train.evaluate.tasks import Task
from webtext.train.launch.machine import Machine, cpu_has_bf16
from webtext.train.model.families import require_causal
from webtext.train.plan.fit import fit_to_machine
from webtext.train.resolve import check_corpus, resolve_settings, size_problem, starting_point
from webtext.train.run_folder import run_path
from webtext.train.settings import PretrainSettings, Settings
from webtext.train.trackers import require_trackers
from webtext.train.training_data import training_data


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
    start = starting_point(run, call, say)
    corpus = training_data(given, call, start, say)
    settings = resolve_settings(
        given, machine.precision, corpus, say, start, machine.compiles, call.tokens, call.epochs
    )
    if start.checkpoint:
        check_corpus(start.checkpoint, corpus, settings.train)
    elif start.weights and not isinstance(corpus, ChatCorpus):
        check_tokenizer(start.weights, corpus)
    if isinstance(corpus, ChatCorpus):
        _tell_of_long_conversations(corpus, settings.train.sequence_length, say)
    else:
        corpus = with_model_tokens(corpus, settings.model, start.weights)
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


def _tell_of_long_conversations(corpus: ChatCorpus, length: int, say: Callable[[str], None]) -> None:
    if long := [each for split in corpus.conversations.values() for each in split if len(each.tokens) > length + 1]:
        lost = sum(not each.cut(length).has_target for each in long)
        say(
            f"{len(long):,} conversations are longer than train.sequence_length ({length:,}), and lose their end. "
            f"That leaves {lost:,} of them with no answer, and those are left out."
        )


def _advise_on_precision(precision: str, is_given: bool, say: Callable[[str], None]) -> None:
    """fp32 stays a CPU's default, so that a run's losses do not depend on the processor."""
    if precision == "fp32" and not is_given and cpu_has_bf16():
        say("This processor has bf16 instructions, so --set train.precision=bf16 may train faster.")
    elif precision == "bf16" and not cpu_has_bf16():
        say("This processor has no bf16 instructions, so bf16 will be far slower than train.precision=fp32.")
