"""The flags that `pretrain`, `finetune` and `plan` share."""

import argparse
import dataclasses
import re
from decimal import Decimal
from typing import Any

from webtext.settings import load_values
from webtext.train.arguments import RunArguments
from webtext.train.presets import PRESETS
from webtext.train.settings import PretrainSettings

_COUNT = re.compile(r"((?:\d+\.?\d*|\.\d+)(?:e\+?\d\d?)?) ?([kmbgt]?)")
_POWERS = {"": 0, "k": 3, "m": 6, "b": 9, "g": 9, "t": 12}
_SIZES = {
    "tp": "ranks that split each layer",
    "pp": "ranks that split the layers into pipeline stages",
    "dp": "replicas that split each batch (under a launcher, and in a plan: all remaining ranks)",
    "ep": "replicas that share out the experts of model.experts; divides --dp",
}


def count(text: str) -> int:
    # A comma is taken only between thousands, since 1,5B could mean one and a half.
    match = _COUNT.fullmatch(re.sub(r"_|,(?=\d{3}(?!\d))", "", text.strip().lower()))
    number = Decimal(match[1]).scaleb(_POWERS[match[2]]) if match else Decimal(0)
    if not 1 <= number < 10**24 or number % 1:
        raise argparse.ArgumentTypeError(f"{text!r} is no count from 1 up, such as 4096, 300B, 1.4T or 3e11")
    return int(number)


def add_model_argument(parser: argparse._ActionsContainer, default: str = "tiny") -> None:
    parser.add_argument(
        "--model",
        metavar="NAME",
        help=f"a Hugging Face config.json, llama-dN of depth N, or {', '.join(PRESETS)} (default: {default})",
    )


def add_layout_arguments(parser: argparse.ArgumentParser, description: str) -> argparse._ArgumentGroup:
    layout = parser.add_argument_group("layout", description)
    for name, meaning in _SIZES.items():
        layout.add_argument(f"--{name}", type=int, metavar="N", help=meaning)
    layout.add_argument(
        "--zero",
        type=int,
        choices=(0, 1, 2, 3),
        help="shard over the replicas: 1 optimizer state, 2 gradients too, 3 weights too",
    )
    return layout


def add_length_arguments(parser: argparse.ArgumentParser) -> None:
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--steps", type=int, metavar="N", help="the length of the run and of its schedule")
    length.add_argument("--tokens", type=count, metavar="N", help="that length in tokens, such as 2M or 300B")
    length.add_argument("--epochs", type=float, metavar="N", help="that length in passes over the training text")
    length.add_argument(
        "--hours",
        type=float,
        metavar="H",
        help="that length in time on this machine, such as 0.5; resume with twice the hours for twice the steps",
    )
    parser.add_argument("--stop-after", type=int, metavar="N", help="save and exit at step N, on the same schedule")


def add_machine_arguments(parser: argparse.ArgumentParser) -> None:
    layout = add_layout_arguments(
        parser,
        "There are tp x pp x dp ranks. With no size given, each GPU is a replica; otherwise a size defaults to 1.",
    )
    layout.add_argument("--auto", action="store_true", help="take the planner's layout for the devices at hand")


def run_arguments(args: argparse.Namespace) -> RunArguments:
    return RunArguments(
        **{field.name: getattr(args, field.name) for field in dataclasses.fields(RunArguments) if field.name in args}
    )


def load_training_settings(args: argparse.Namespace, flags: dict[str, Any] | None = None) -> PretrainSettings:
    """`flags` are the command's other flags, by their keys."""
    layout = {f"parallel.{name}": getattr(args, name) for name in (*_SIZES, "zero")}
    return PretrainSettings.from_keys(
        load_values(args, layout | {"model.name": vars(args).get("model")} | (flags or {}))
    )
