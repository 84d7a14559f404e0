"""Train a GPT-2, Llama, BERT or T5 on a corpus, in one process or on any mix of tensor, pipeline, data and expert
parallelism. The same command resumes a run, on this layout or another."""

import argparse
import json

from webtext.api.training import train
from webtext.commands.model_flags import Once
from webtext.commands.training_flags import (
    add_length_arguments,
    add_machine_arguments,
    add_model_argument,
    load_training_settings,
    run_arguments,
)
from webtext.core.errors import require
from webtext.core.progress import say
from webtext.settings import add_settings_arguments
from webtext.train.arguments import RunArguments
from webtext.train.settings import PretrainSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data",
        action="extend",
        nargs="+",
        default=[],
        metavar="[NAME=]DATA",
        help="corpora made by `webtext dataset`, or token files of Megatron-LM, nanoGPT or llm.c (required)",
    )
    parser.add_argument(
        "--tokenizer",
        action=Once,
        metavar="NAME",
        help="the hub name or file of a new model's tokenizer, which token files need; bytes; "
        "or own, to keep the corpus's",
    )
    parser.add_argument("--end-of-text", metavar="TOKEN", help="its token between documents, if it has no usual one")
    parser.add_argument("--out", metavar="RUN", help="the folder for metrics and checkpoints (required)")
    add_model_argument(parser, "the llama-dN that suits the corpus and the length")
    add_length_arguments(parser)
    parser.add_argument(
        "--init-from",
        action=Once,
        metavar="MODEL",
        help="start from the weights of a run, a checkpoint or a Hugging Face model",
    )
    parser.add_argument(
        "--branch-from",
        action=Once,
        metavar="CHECKPOINT",
        help="go on from another run's checkpoint, with its optimizer state and data position, and let the rate fall; "
        "a run's folder means its newest checkpoint or, if it has finished on wsd, the one before the decay",
    )
    tasks = parser.add_argument_group(
        "tasks",
        "They are scored at each validation, as `webtext eval` scores them, and play no part in early stopping.",
    )
    tasks.add_argument("--task", action="append", default=[], metavar="FILE", help="JSON Lines or Parquet (repeatable)")
    tasks.add_argument("--lambada", action=Once, metavar="FILE", help="LAMBADA: last-word accuracy")
    add_settings_arguments(parser)
    add_machine_arguments(parser)
    dry = parser.add_argument_group("dry run", "It needs no GPU, no --data and no --out, and writes nothing.")
    dry.add_argument("--dry-run", action="store_true", help="report the memory and traffic of one rank in one step")
    dry.add_argument("--rank", type=int, metavar="N", help="that rank (default: 0); stage S starts at S x tp x dp")
    dry.add_argument("--json", action="store_true", help="print the report as one JSON object")


def run(args: argparse.Namespace) -> int:
    given = load_training_settings(args, {"train.steps": args.steps})
    arguments = run_arguments(args)
    if args.dry_run:
        return _dry_run(args, given, arguments)
    require(args.rank is None and not args.json, "--rank and --json go with --dry-run.")
    if summary := train(given, arguments):
        print(summary)
    return 0


def _dry_run(args: argparse.Namespace, given: PretrainSettings, arguments: RunArguments) -> int:
    from webtext.train.plan.dry_run import dry_run
    from webtext.train.plan.rank_report import rank_object, rank_text
    from webtext.train.spec import dry_run_settings

    settings = dry_run_settings(given, arguments, say)
    report = rank_object(settings, args.rank or 0, dry_run(settings, args.rank or 0))
    print(json.dumps(report, indent=2) if args.json else rank_text(report))
    return 0
