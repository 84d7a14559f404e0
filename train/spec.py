"""From arguments to a checked description of a run. Every refusal happens here, before any rank starts."""

import dataclasses
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from webtext.core.errors import UsageError, WebtextError, require
from webtext.train.arguments import RunArguments
from webtext.train.checkpoint.description import Checkpoint
from webtext.train.checkpoint.locate import StoredModel
from webtext.train.checkpoint.tokens import with_model_tokens
from webtext.train.data.conversations import ChatCorpus
from webtext.train.data.corpus import TokenizedCorpus
from webtext.train.data.inputs import open_inputs
from webtext.train.data.retokenize import encoded
from webtext.train.evaluate.in_training import read_tasks
from webtext.train.evaluate.tasks import Task
from webtext.train.hours import Deadline
from webtext.train.launch.machine import Machine, cpu_has_bf16
from webtext.train.length import Budget, Epoch, text_share_for
from webtext.train.model.families import require_causal
from webtext.train.plan.fit import fit_to_machine
from webtext.train.plan.model_choice import choose_model
from webtext.train.resolve import Start, check_corpus, resolve_settings, size_problem, starting_point
from webtext.train.run_folder import run_path
from webtext.train.settings import PretrainSettings, Settings, TrainConfig
from webtext.train.trackers import require_trackers
from webtext.train.training_data import conversations, training_corpus


@dataclass(frozen=True)
class RunSpec:
    settings: Settings
    corpus: TokenizedCorpus
    run: Path
    stop_after: int | None = None
    init_from: StoredModel | None = None
    branch_from: Checkpoint | None = None
    tasks: dict[str, Task] = field(default_factory=dict)
    deadline: Deadline | None = None  # until its steps have been timed, train.steps is only an estimate

    def with_training(self, train: TrainConfig) -> "RunSpec":
        return dataclasses.replace(self, settings=dataclasses.replace(self.settings, train=train))


def prepare_run(
    given: PretrainSettings, machine: Machine, arguments: RunArguments, say: Callable[[str], None], called_at: float
) -> RunSpec:
    """What `given` leaves open comes from the run's checkpoint, then from the model. --hours start at `called_at`."""
    if not arguments.data or arguments.out is None:
        missing = [
            flag
            for flag, value in (("--data DIR", arguments.data or None), ("--out RUN", arguments.out))
            if value is None
        ]
        raise UsageError(f"Training needs {' and '.join(missing)}.")
    run = run_path(arguments.out)
    start = starting_point(run, arguments, say)
    request = _Request(given, arguments, start, machine, say, download=True)
    corpus = request.corpus
    assert corpus
    settings = request.resolve(corpus, _quiet if corpus.is_pending else say)
    if start.checkpoint:
        check_corpus(start.checkpoint, corpus, settings.train)
    if corpus.is_pending:
        fit_to_machine(settings, given, machine, arguments.auto, _quiet)  # so that a wrong layout costs no time
        corpus, settings = _tokenized_again(request, corpus, settings, say)
    if isinstance(corpus, ChatCorpus):
        _tell_of_long_conversations(corpus, settings.train.sequence_length, say)
    else:
        corpus = with_model_tokens(corpus, settings.model, start.weights)
    trunk = start.checkpoint if start.is_branch else None
    if trunk and arguments.stop_after:
        step = trunk.state.step
        require(arguments.stop_after > step, f"--stop-after must lie beyond step {step:,}, where the branch begins.")
    settings = fit_to_machine(settings, given, machine, arguments.auto, say)
    if problem := size_problem(corpus, settings.model, settings.train):
        raise WebtextError(problem)
    require_trackers(settings.train)
    if arguments.task or arguments.lambada:
        require_causal(settings.model, "A task")
    tasks = read_tasks(arguments, corpus, settings.train)
    for name in (name for name, task in tasks.items() if task.truncated):
        say(f"{name}: {tasks[name].truncated:,} prompts are longer than a sequence, and lose their beginning.")
    if not machine.gpus:
        _advise_on_precision(settings.train.precision, "precision" in given.train, say)
    if start.checkpoint:
        return RunSpec(settings, corpus, run, arguments.stop_after, None, trunk, tasks)
    deadline = Deadline(called_at + 3600 * arguments.hours, "warmup_steps" in given.train) if arguments.hours else None
    return RunSpec(settings, corpus, run, arguments.stop_after, start.weights, None, tasks, deadline)


def dry_run_settings(given: PretrainSettings, arguments: RunArguments, say: Callable[[str], None]) -> Settings:
    """Resolve a run for as many GPUs as it wants, of any size. Only with --auto do the devices at hand count."""
    require(not arguments.hours, "--hours times real steps, and --dry-run takes none.")
    machine = Machine.detect()
    if not arguments.auto:
        machine = Machine(sys.maxsize, precision=machine.precision if machine.gpus else "bf16")
    start = starting_point(run_path(arguments.out) if arguments.out else None, arguments, say)
    request = _Request(given, arguments, start, machine, say, download=False)
    return fit_to_machine(request.resolve(request.corpus, say), given, machine, arguments.auto, say)


class _Request:
    """A run with its data opened and its model chosen. The tokenizer depends on the model, and the length on both."""

    def __init__(
        self,
        given: PretrainSettings,
        arguments: RunArguments,
        start: Start,
        machine: Machine,
        say: Callable[[str], None],
        download: bool,
    ) -> None:
        budget = Budget(arguments.tokens, arguments.epochs, arguments.hours)
        self.corpus: TokenizedCorpus | None = conversations(given, arguments, start, say) if arguments.data else None
        if arguments.data and not self.corpus:
            inputs = open_inputs(arguments, say)
            if not start.weights:
                given, budget = choose_model(given, budget, inputs, machine, say)
            self.corpus = training_corpus(inputs, given, start, say, download)
        self._given, self._budget, self._start, self._machine = given, budget, start, machine

    def resolve(self, corpus: TokenizedCorpus | None, say: Callable[[str], None]) -> Settings:
        machine = self._machine
        return resolve_settings(
            self._given, machine.precision, corpus, say, self._start, machine.compiles, self._budget
        )

    def text_share(self, corpus: TokenizedCorpus, settings: Settings) -> float:
        """Return how much of a corpus to tokenize again. A run never loses text that it had."""
        resumed = self._start.checkpoint
        has_length = resumed or self._budget.tokens or not self._budget.hours
        if not has_length or corpus.labels or not all(shard.is_pending for shard in corpus.shards):
            return 1.0
        share = text_share_for(settings.train, Epoch.of(corpus, settings.model, settings.train, settings.data))
        if resumed and resumed.corpus_id == corpus.corpus_id:
            return max(share, resumed.settings.train.text_share)
        return share


def _tokenized_again(
    request: _Request, corpus: TokenizedCorpus, estimate: Settings, say: Callable[[str], None]
) -> tuple[TokenizedCorpus, Settings]:
    """Write as much of the corpus as the run needs. If that is all, its exact counts replace the estimates."""
    share = request.text_share(corpus, estimate)
    if share < 1:
        say(f"The run is short, so it takes one document in {1 / share:,.0f}. The epochs below are those of that part.")
    written = encoded(corpus, say, share)
    settings = request.resolve(written if share == 1 else corpus, say)
    return written, dataclasses.replace(settings, train=dataclasses.replace(settings.train, text_share=share))


def _quiet(message: str) -> None:
    """It will be said once the counts are exact."""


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
