"""The `webtext pretrain` command that runs a plan."""

import json
import shlex
from typing import Any

from webtext.train.plan.search import SIZES
from webtext.train.settings import PretrainSettings, Settings

_FLAGS = {"model.name": "--model", "train.steps": "--steps"} | {f"parallel.{n}": f"--{n}" for n in (*SIZES, "zero")}


def chosen_flags(settings: Settings) -> str:
    """Return the flags of `webtext pretrain` that repeat all that a search chooses."""
    return shlex.join(_flags(_chosen(settings)))


def command(settings: Settings, given: PretrainSettings, data: str | None) -> str:
    """Pass on all that the user gave, with all that the planner chose."""
    values = {"model.name": settings.model.name, "train.steps": settings.train.steps} | _chosen(settings)
    if settings.train.precision != "bf16":  # which is what a dry run would take
        values["train.precision"] = settings.train.precision
    values |= given.by_key()
    return shlex.join(["webtext", "pretrain", "--data", data or "DIR", "--out", "RUN", *_flags(values)])


def _chosen(settings: Settings) -> dict[str, Any]:
    layout, train = settings.parallel, settings.train
    values: dict[str, Any] = {f"parallel.{name}": getattr(layout, name) for name in ("tp", "pp", "dp", "zero")}
    values |= {f"parallel.{name}": getattr(layout, name) for name in ("ep", "interleave") if getattr(layout, name) > 1}
    if layout.sequence:
        values["parallel.sequence"] = True
    return values | {"train.micro_batch_size": train.micro_batch_size, "train.recompute": train.recompute}


def _flags(values: dict[str, Any]) -> list[str]:
    def toml(value: Any) -> str:
        if isinstance(value, dict):
            return "{" + ",".join(f"{json.dumps(key, ensure_ascii=False)}={item}" for key, item in value.items()) + "}"
        return value if isinstance(value, str) else json.dumps(value)

    flags = [(_FLAGS[key], str(value)) for key, value in values.items() if key in _FLAGS]
    settings = [("--set", f"{key}={toml(value)}") for key, value in values.items() if key not in _FLAGS]
    return [word for pair in flags + settings for word in pair]
