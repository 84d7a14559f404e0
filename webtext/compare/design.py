"""From a request to its runs: one for each arm, rung and seed. All that can be refused is refused here."""

import contextlib
import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from webtext.compare.eval_sets import EvalSet, read_eval_sets, without_artefacts, without_overlap
from webtext.compare.ladder import Rung, rungs, scaled
from webtext.compare.request import PROXIES, Proxy, Request
from webtext.compare.results import Results
from webtext.compare.runs import Run
from webtext.compare.vocabulary import tokenized
from webtext.core.errors import WebtextError
from webtext.curate.corpus import Corpus
from webtext.settings import training_values
from webtext.train.data.corpus import TokenizedCorpus
from webtext.train.launch.machine import Machine
from webtext.train.length import Budget
from webtext.train.model.families import require_causal
from webtext.train.plan.fit import fit_to_machine
from webtext.train.plan.search import SIZES
from webtext.train.resolve import resolve_settings, size_problem
from webtext.train.settings import PretrainSettings, Settings
from webtext.train.trackers import require_trackers

# By default there are so many tokens for each unit of width, at which the output layer costs about as much as a block.
_TOKENS_PER_WIDTH, _VOCABULARIES = 16, (2048, 32_768)


class Arm(NamedTuple):
    name: str  # its corpus's letter, and the number of its variation if there are several
    corpus: str  # that letter
    varied: dict[str, Any]
    runs: list[list[Run]]  # [rung][seed]


@dataclass(frozen=True)
class Design:
    arms: list[Arm]
    rungs: list[Rung]  # none without --sizes, and each arm then has one list of runs
    eval_sets: list[EvalSet]

    @property
    def runs(self) -> list[Run]:
        """Each once, seed by seed."""
        every = (run for arm in self.arms for of_rung in arm.runs for run in of_rung)
        return sorted({run.name: run for run in every}.values(), key=lambda run: run.settings.train.seed)

    @property
    def scored(self) -> list[EvalSet]:
        return [one for one in self.eval_sets if one.items]


def design(corpora: Mapping[str, Corpus], request: Request, machine: Machine) -> Design:
    sampled = read_eval_sets(request, corpora)
    arms, ladder = _arms(corpora, request, PROXIES[request.proxy or "cpu"], machine)
    eval_sets = [without_artefacts(one, corpora) for one in sampled]
    return Design(arms, ladder, without_overlap(eval_sets, corpora, Results(request.out)))


def _arms(
    corpora: Mapping[str, Corpus], request: Request, proxy: Proxy, machine: Machine
) -> tuple[list[Arm], list[Rung]]:
    results, recipes = Results(request.out), [_recipe(request, proxy, varied) for varied in request.variations]
    shapes = [_resolved(*recipe, None, machine) for recipe in recipes]
    _, usual, _ = sorted([_TOKENS_PER_WIDTH * max(shape.model.hidden for shape in shapes), *_VOCABULARIES])
    data = tokenized(corpora, request.tokenizer, request.vocab_size or usual, results)
    ladder = rungs(_resolved(*recipes[0], next(iter(data.values())), machine), request.sizes)

    arms: list[Arm] = []
    for label, corpus in corpora.items():
        for number, (varied, (values, tokens)) in enumerate(zip(request.variations, recipes, strict=True), 1):
            name, base = f"{label}{number if varied else ''}", _resolved(values, tokens, data[label], machine)
            runs = []
            by_rung = [scaled(values, base, rung) for rung in ladder] or [(values, tokens)]
            for rung_values, budget in by_rung:
                settings = _placed(_resolved(rung_values, budget, data[label], machine), rung_values, proxy, machine)
                # A sample repeats what text there is, with a warning, so one sequence is enough for it.
                least = dataclasses.replace(settings.train, batch_size=1)
                if problem := size_problem(data[label], settings.model, least):
                    raise WebtextError(f"{corpus.path}: {problem}")
                runs.append(
                    [
                        Run(f"{name}, seed {one.train.seed}", corpus, data[label], one, results)
                        for one in _seeded(settings, request.seeds or proxy.seeds)
                    ]
                )
            arms.append(Arm(name, label, varied, runs))
    return arms, ladder


def _recipe(request: Request, proxy: Proxy, varied: Mapping[str, Any]) -> tuple[dict[str, Any], int | None]:
    """Return the settings that are given, and a budget of tokens unless they tell the length."""
    given = training_values(None, {**request.settings, **varied}, {})
    model, tokens = proxy.settings, proxy.tokens
    if "model.name" in given or "model.family" in given:  # it brings its own recipe, and its own length if it may
        is_rival = "model.name" in varied or "model.family" in varied
        model, tokens = {}, tokens if request.proxy or is_rival else None
    else:
        model = {**model, "model.context": max(model["model.context"], given.get("train.sequence_length", 0))}
    # Early stopping would end the runs after different numbers of tokens.
    values = {"train.validate_every": 0, "train.keep_checkpoints": 1, **model, **given, "train.patience": 0}
    return values, request.tokens or (None if "train.steps" in given else tokens)


def _resolved(
    values: Mapping[str, Any], tokens: int | None, data: TokenizedCorpus | None, machine: Machine
) -> Settings:
    given, budget = PretrainSettings.from_keys(values), Budget(tokens)
    settings = resolve_settings(given, machine.precision, data, _quiet, compiles=machine.compiles, budget=budget)
    require_causal(settings.model, "A comparison by bits per byte")
    require_trackers(settings.train)
    return settings


def _placed(settings: Settings, values: Mapping[str, Any], proxy: Proxy, machine: Machine) -> Settings:
    """A run gets one GPU if that holds it, which leaves the others to other runs."""
    given = PretrainSettings.from_keys(values)
    if machine.gpus > 1 and not proxy.takes_node and not any(size in given.parallel for size in SIZES):
        with contextlib.suppress(WebtextError):
            return fit_to_machine(settings, given, dataclasses.replace(machine, gpus=1), False, _quiet)
    return fit_to_machine(settings, given, machine, False, _quiet)


def _seeded(settings: Settings, count: int) -> list[Settings]:
    train = settings.train
    return [dataclasses.replace(settings, train=dataclasses.replace(train, seed=train.seed + n)) for n in range(count)]


def _quiet(message: str) -> None:
    """What the trainer says of one run would be said here for each arm."""
