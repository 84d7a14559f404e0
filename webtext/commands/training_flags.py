"""The flags that `pretrain` and `plan` share."""

import argparse
import re
from decimal import Decimal
from typing import Any

from webtext.settings import load_values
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
        help=f"a Hugging Face config.json, or one of: {', '.join(PRESETS)} (default: {default})",
    )


def add_layout_arguments(parser: argparse.ArgumentParser, description: str) -> argparse._ArgumentGroup:
    layout = parser.add_argument_group("layout", description)
    for name, meaning in _SIZES.items():
        layout.add_argument(f"--{name}", type=int, metavar="N", help=meaning)
    layout.add_argument(
        "--zero", type=int, choices=(0, 1, 2), help="shard over the replicas: 1 optimizer state, 2 gradients too"
    )
    return layout


def load_training_settings(args: argparse.Namespace, flags: dict[str, Any] | None = None) -> PretrainSettings:
    """`flags` are the command's other flags, by their keys."""
    layout = {f"parallel.{name}": getattr(args, name) for name in (*_SIZES, "zero")}
    return PretrainSettings.from_keys(load_values(args, layout | {"model.name": args.model} | (flags or {})))
