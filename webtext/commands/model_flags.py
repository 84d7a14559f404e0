"""What the commands that use a model share: the MODEL, and how it is run."""

import argparse
from collections.abc import Callable


class Once(argparse.Action):
    """For a flag that names one input. argparse would take the last of several, and drop the others in silence."""

    def __call__(self, parser: argparse.ArgumentParser, args: argparse.Namespace, value: object, *_: object) -> None:
        if (earlier := getattr(args, self.dest, None)) not in (None, value):
            raise argparse.ArgumentError(self, f"takes one input, and got both {earlier} and {value}.")
        setattr(args, self.dest, value)


def whole_number(least: int, most: int | None = None) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or int(text) < least or (most is not None and int(text) > most):
            bounds = f"of at least {least}" if most is None else f"from {least} to {most}"
            raise argparse.ArgumentTypeError(f"must be a whole number {bounds}, not {text!r}")
        return int(text)

    return parse


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a run, a checkpoint, a Hugging Face folder or a hub name")


def add_deployment(parser: argparse.ArgumentParser, batch_size: int, batch_meaning: str) -> None:
    group = parser.add_argument_group("running the model")
    group.add_argument("--tp", type=whole_number(1), metavar="N", help="ranks that split each layer (default: 1)")
    group.add_argument("--pp", type=whole_number(1), metavar="N", help="stages that split the layers (default: 1)")
    group.add_argument(
        "--precision",
        choices=("fp32", "bf16", "fp16", "int8"),
        default="fp32",
        help="int8 is for CPUs, and 16 bits for GPUs (default: fp32)",
    )
    group.add_argument(
        "--batch-size",
        type=whole_number(1),
        default=batch_size,
        metavar="N",
        help=f"{batch_meaning} (default: {batch_size})",
    )
