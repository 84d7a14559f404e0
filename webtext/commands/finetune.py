"""Teach a model to chat, from conversations. The loss counts only the assistant's turns. The same command resumes a
run, on this layout or another."""

import argparse

from webtext.api.training import train
from webtext.commands.model_flags import Once
from webtext.commands.training_flags import (
    add_length_arguments,
    add_machine_arguments,
    load_training_settings,
    run_arguments,
)
from webtext.settings import add_settings_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("init_from", metavar="MODEL", help="a run, a checkpoint, a Hugging Face folder or a hub name")
    parser.add_argument(
        "--data",
        action="extend",
        nargs="+",
        required=True,
        metavar="FILE",
        help="conversations as messages, as prompt and completion, or in Alpaca's layout: JSON, Parquet or CSV",
    )
    parser.add_argument("--out", required=True, metavar="RUN", help="the folder for metrics and checkpoints")
    parser.add_argument(
        "--chat-template", action=Once, metavar="FILE", help="a Jinja template (default: the model's, or else ChatML)"
    )
    add_length_arguments(parser)
    add_settings_arguments(parser)
    add_machine_arguments(parser)


def run(args: argparse.Namespace) -> int:
    given = load_training_settings(args, {"train.steps": args.steps, "train.objective": "chat"})
    if summary := train(given, run_arguments(args)):
        print(summary)
    return 0
