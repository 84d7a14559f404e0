"""The model of a run that names none, and how many tokens it has time for."""

import dataclasses
import math
from collections.abc import Callable

from webtext.core.errors import WebtextError
from webtext.core.figures import short
from webtext.train.data.corpus import training_tokens
from webtext.train.data.inputs import Inputs
from webtext.train.depth import DEEPEST, SAFE_EPOCHS, depth_of, usual_tokens, vocabulary_at
from webtext.train.launch.machine import Machine
from webtext.train.length import Budget
from webtext.train.plan.fit import fit_to_machine
from webtext.train.plan.flops import flops_per_token
from webtext.train.plan.gpus import Gpu
from webtext.train.plan.local import describe, measure
from webtext.train.plan.timing import step_time
from webtext.train.resolve import resolve_settings
from webtext.train.settings import PretrainSettings, Settings

# A count and not a time, so that the same call gives the same model on any machine.
DEFAULT_FLOPS = 3.5e12
_SHALLOWEST = 2  # with one layer, a model cannot copy from its context
_DEEPEST_START = 33  # a layout can ask for more layers or heads than the shallowest has
_FEWEST_STEPS = 100  # that a model must have time for
_SHAPE = ("name", "family", "layers", "hidden", "heads")


def choose_model(
    given: PretrainSettings, budget: Budget, inputs: Inputs, machine: Machine, say: Callable[[str], None]
) -> tuple[PretrainSettings, Budget]:
    """For a run from scratch. With --hours, the budget comes back with the planner's estimate of its tokens."""
    options = _Options(given, budget, inputs, machine)
    if any(name in given.model for name in _SHAPE):
        if budget.hours and (depth := depth_of(given.model.values.get("name"))):
            budget = budget._replace(tokens=options.tokens(depth))
        return given, budget

    depth = options.best_depth()
    chosen = f"No model was named, so this takes llama-d{depth}"
    if budget.hours:
        say(f"{chosen}, the planner's choice for this corpus and {budget.hours:g} hours on this machine.")
        budget = budget._replace(tokens=options.tokens(depth))
    elif budget.tokens or budget.epochs:
        say(f"{chosen}, which suits this corpus and {short(options.tokens(depth))} tokens.")
    elif "steps" in given.train:
        say(f"{chosen}, which suits a CPU. For a larger one, give --model llama-dN.")
        budget = budget._replace(most_tokens=options.tokens(depth))
    else:
        say(
            f"{chosen}, for {DEFAULT_FLOPS:.2g} FLOPs or {SAFE_EPOCHS} epochs at most: about a minute on a laptop. "
            "For a better model, give --hours H, --tokens N or --model llama-dN."
        )
        budget = budget._replace(most_tokens=options.tokens(depth))
    return _named(given, depth), budget


def _named(given: PretrainSettings, depth: int) -> PretrainSettings:
    return PretrainSettings.from_keys(given.by_key() | {"model.name": f"llama-d{depth}"})


class _Options:
    """What the budget buys at each depth. Tokens are counted as the corpus has them, before any new tokenizer."""

    def __init__(self, given: PretrainSettings, budget: Budget, inputs: Inputs, machine: Machine) -> None:
        self._given, self._budget, self._inputs, self._machine = given, budget, inputs, machine
        self._unique = max(sum(training_tokens(inputs.counted).values()), 1)
        self._cpu: Gpu | None = None  # once it has been measured

    def best_depth(self) -> int:
        """Take the model whose usual length is nearest to what the budget buys of it, in text that is not worn out."""
        worthwhile = SAFE_EPOCHS * self._unique
        depth = next(filter(self._fits, range(_SHALLOWEST, _DEEPEST_START)), _SHALLOWEST)

        def misfit(depth: int) -> float:
            return abs(math.log(min(self.tokens(depth), worthwhile) / usual_tokens(self._settings(depth).model)))

        while depth < DEEPEST and self._fits(depth + 1) and self._has_enough_steps(depth + 1):
            # Hours are always spent, so take the deeper model if it comes nearer to the epochs that are worthwhile.
            has_time_left = bool(self._budget.hours) and self.tokens(depth) * self.tokens(depth + 1) > worthwhile**2
            if not (has_time_left or misfit(depth + 1) < misfit(depth)):
                break
            depth += 1
        return depth

    def tokens(self, depth: int) -> int:
        budget = self._budget
        if budget.hours:
            return math.ceil(budget.hours * 3600 * self._tokens_per_second(depth))
        if budget.epochs:
            return math.ceil(budget.epochs * self._unique)
        return budget.tokens or math.ceil(DEFAULT_FLOPS / flops_per_token(self._settings(depth)))

    def _fits(self, depth: int) -> bool:
        """Tell whether the layout and the memory allow it."""
        try:
            self._placed(depth)
        except WebtextError:
            return False
        return True

    def _has_enough_steps(self, depth: int) -> bool:
        tokens = min(self.tokens(depth), SAFE_EPOCHS * self._unique)
        return tokens >= _FEWEST_STEPS * self._settings(depth).step_tokens

    def _tokens_per_second(self, depth: int) -> float:
        """The ranks of a launcher measure nothing, so that they all choose alike."""
        settings, machine = self._placed(depth), self._machine
        if machine.gpus or machine.launcher:
            device = describe(machine, settings.parallel.ranks)
        else:
            device = self._cpu = self._cpu or measure(settings, machine, settings.parallel.ranks)
        return settings.step_tokens / step_time(settings, device).total

    def _placed(self, depth: int) -> Settings:
        return fit_to_machine(self._settings(depth), self._given, self._machine, False, _quiet)

    def _settings(self, depth: int) -> Settings:
        corpus, machine = self._inputs.counted, self._machine
        if not self._inputs.is_fixed:
            vocab_size = vocabulary_at(depth, corpus.tokenizer.vocab_size)
            corpus = dataclasses.replace(corpus, tokenizer=dataclasses.replace(corpus.tokenizer, vocab_size=vocab_size))
        return resolve_settings(
            _named(self._given, depth), machine.precision, corpus, _quiet, compiles=machine.compiles
        )


def _quiet(message: str) -> None:
    """Nothing is said of a model that is only considered."""
