"""Training a model."""

import functools
import json
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from webtext.core.display import Display
from webtext.core.errors import plain_errors, require
from webtext.core.progress import Progress, say
from webtext.core.settings import convert
from webtext.settings import Config, training_values
from webtext.train.arguments import RunArguments
from webtext.train.settings import PretrainSettings

AnyPath = str | os.PathLike[str]
Paths = AnyPath | Sequence[AnyPath]


@dataclass(frozen=True)
class Run:
    """The folder that `webtext pretrain` or `webtext finetune` wrote. `load_model` takes it."""

    path: Path

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    @property
    @plain_errors()
    def metrics(self) -> list[dict[str, Any]]:
        """The rows of metrics.jsonl: one with the `loss` of each step, and one for each `validation_loss`."""
        lines = Path(self.path, "metrics.jsonl").read_bytes().splitlines(keepends=True)
        return [json.loads(line) for line in lines if line.endswith(b"\n")]  # the last may be half written


@plain_errors()
def pretrain(
    data: Paths | Mapping[str, Paths],
    out: AnyPath,
    *,
    model: AnyPath | None = None,
    steps: int | None = None,
    tokens: float | None = None,
    epochs: float | None = None,
    hours: float | None = None,
    tokenizer: AnyPath | None = None,
    end_of_text: str | None = None,
    config: Config = None,
    settings: Mapping[str, Any] | None = None,
    tp: int | None = None,
    pp: int | None = None,
    dp: int | None = None,
    ep: int | None = None,
    zero: int | None = None,
    auto: bool = False,
    init_from: AnyPath | None = None,
    branch_from: AnyPath | None = None,
    stop_after: int | None = None,
    task: Paths = (),
    lambada: AnyPath | None = None,
) -> Run:
    """Train on a corpus, as `webtext pretrain` does with the flags of these names. The same call resumes the run."""
    paths = {"out": out, "init_from": init_from, "branch_from": branch_from, "tokenizer": tokenizer, "lambada": lambada}
    named: dict[str, Any] = {key: _path(key, path) for key, path in paths.items() if path is not None or key == "out"}
    named["task"] = _paths("task", task)
    sources = data if isinstance(data, Mapping) else {"": data}
    named["data"] = [
        f"{name}={path}" if name else path for name, each in sources.items() for path in _paths("data", each)
    ]
    flags = {"model.name": model, **_layout(tp, pp, dp, ep, zero)}
    named |= {"end_of_text": end_of_text, "auto": auto}
    return _run(named, config, settings, flags, steps, tokens, epochs, hours, stop_after)


@plain_errors()
def finetune(
    model: AnyPath,
    data: Paths,
    out: AnyPath,
    *,
    steps: int | None = None,
    tokens: float | None = None,
    epochs: float | None = None,
    hours: float | None = None,
    chat_template: AnyPath | None = None,
    config: Config = None,
    settings: Mapping[str, Any] | None = None,
    tp: int | None = None,
    pp: int | None = None,
    dp: int | None = None,
    ep: int | None = None,
    zero: int | None = None,
    auto: bool = False,
    stop_after: int | None = None,
) -> Run:
    """Train on conversations, as `webtext finetune` does with the flags of these names. The same call resumes."""
    named = {"init_from": _path("model", model), "data": _paths("data", data), "out": _path("out", out), "auto": auto}
    if chat_template is not None:
        named["chat_template"] = _path("chat_template", chat_template)
    flags = {"train.objective": "chat", **_layout(tp, pp, dp, ep, zero)}
    return _run(named, config, settings, flags, steps, tokens, epochs, hours, stop_after)


def _layout(*sizes: int | None) -> dict[str, int | None]:
    return {f"parallel.{name}": size for name, size in zip(("tp", "pp", "dp", "ep", "zero"), sizes, strict=True)}


def _run(
    named: dict[str, Any],
    config: Config,
    settings: Mapping[str, Any] | None,
    flags: Mapping[str, Any],
    steps: int | None,
    tokens: float | None,
    epochs: float | None,
    hours: float | None,
    stop_after: int | None,
) -> Run:
    """`named` has fields of RunArguments, and `flags` has settings by their keys."""
    require(isinstance(stop_after, int | None), f"stop_after must be a whole number, not {stop_after!r}.")
    require((steps, tokens, epochs, hours).count(None) >= 3, "Give only one of steps, tokens, epochs and hours.")
    budget = {"tokens": convert("tokens", tokens, int | None), "epochs": convert("epochs", epochs, float | None)}
    arguments = RunArguments(**named, **budget, hours=convert("hours", hours, float | None), stop_after=stop_after)
    given = training_values(config, settings, {**flags, "train.steps": steps})
    if told := train(PretrainSettings.from_keys(given), arguments):
        say(told)
    return Run(Path(named["out"]).expanduser().absolute())


def _paths(name: str, paths: Paths) -> list[str]:
    return [_path(name, path) for path in (paths if isinstance(paths, list | tuple) else [paths])]


def _path(name: str, path: Any) -> str:
    require(isinstance(path, str | os.PathLike), f"{name} must be a path, not {path!r:.60}.")
    return str(os.fspath(path))


def train(given: PretrainSettings, arguments: RunArguments) -> str:
    """Return how the run ended. Under a launcher, only the first rank gets a text."""
    called_at = time.time()  # --hours counts the imports too

    from webtext.train import loop
    from webtext.train.launch.machine import Machine
    from webtext.train.launch.ranks import run_on_ranks
    from webtext.train.spec import prepare_run
    from webtext.train.summary import summary

    machine = Machine.detect()
    is_main = machine.launcher is None or machine.launcher.rank == 0
    display = Display(say, Progress) if is_main else Display()
    spec = prepare_run(given, machine, arguments, display.say, called_at)
    result = run_on_ranks(functools.partial(loop.pretrain, spec, display), spec.settings.parallel, machine)
    return summary(spec.run, result) if is_main else ""
