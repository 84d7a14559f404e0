"""Show what sets corpora apart: their settings, their funnels, and the documents that only one kept.
With --train, also tell which corpus or training setting gives the better small model. The same command carries on
after any failure."""

import argparse
import dataclasses
import json
from pathlib import Path
from typing import Any

from webtext.commands.training_flags import add_model_argument, count
from webtext.compare import letter
from webtext.compare.request import PASSAGES, PROXIES, QUESTIONS, Request
from webtext.core.errors import require
from webtext.core.progress import say
from webtext.settings import add_settings_arguments, load_values, parse_values, training_values
from webtext.train.arguments import OWN

_OUT = "webtext-compare"
_OF_REQUEST = [field.name for field in dataclasses.fields(Request) if field.name != "settings"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("corpora", nargs="+", metavar="CORPUS", help="made by `webtext dataset`; called A, B, C, ...")
    parser.add_argument("--examples", type=int, default=1, metavar="N", help="documents for each reason (default: 1)")
    parser.add_argument("--json", action="store_true", help="print one JSON object")

    add = parser.add_argument_group("the experiment").add_argument
    add("--train", action="store_true", help="train on each, and score in bits per byte")
    many: dict[str, Any] = {"action": "append", "default": []}
    add("--text", **many, metavar="FILE", help="text to score on (repeatable; default: each validation split)")
    add("--task", **many, metavar="FILE", help="a task of `webtext eval`, scored on its right answers (repeatable)")
    add(
        "--limit", type=int, metavar="N", help=f"passages of a text ({PASSAGES}), and questions of a task ({QUESTIONS})"
    )
    add(
        "--vary",
        **many,
        metavar="KEY=A,B,...",
        help="an arm for each value of a training setting; a varied batch keeps the number of tokens, unless you give "
        "--steps (repeatable)",
    )
    add(
        "--sizes",
        type=_counts,
        default=[],
        metavar="N,N,N",
        help="a ladder of models, such as 150k,400k,800k parameters",
    )
    add(
        "--seeds",
        type=int,
        metavar="N",
        help=f"runs of each arm, with seeds from train.seed up (default: {PROXIES['cpu'].seeds}, or by --proxy)",
    )
    add("--workers", type=int, metavar="N", help="runs at a time (default: one for each core or GPU)")
    add("--dry-run", action="store_true", help="give the arms and the cost, and train no model")
    add("--out", metavar="DIR", help=f"where runs, scores and the page are kept (default: {_OUT})")

    group = parser.add_argument_group("the model", "--model, --config and --set work as in `webtext pretrain`.")
    group.add_argument("--proxy", choices=PROXIES, help="a model and a length that suit the machine (default: cpu)")
    add_model_argument(group, default="that of --proxy")
    length = group.add_mutually_exclusive_group()
    length.add_argument("--steps", type=int, metavar="N", help="the length of each run")
    length.add_argument("--tokens", type=count, metavar="N", help="that length in tokens, such as 1M")
    group.add_argument(
        "--tokenizer",
        metavar="NAME",
        help=f"a hub name, a file, bytes, or {OWN} for each corpus's own (default: one trained on all)",
    )
    group.add_argument(
        "--vocab-size",
        type=int,
        metavar="N",
        help="of the trained one (default: 16 x model.hidden, from 2048 to 32768)",
    )
    add_settings_arguments(parser)


def _counts(text: str) -> list[int]:
    return [count(part) for part in text.split(",")]


def run(args: argparse.Namespace) -> int:
    for name in (*_OF_REQUEST, "steps", "model", "config", "set"):
        is_given = getattr(args, name) not in (None, []) and getattr(args, name) is not False
        require(args.train or not is_given, f"--{name.replace('_', '-')} has no effect without --train.")
    require(args.examples >= 0, "--examples must be 0 or more.")
    require(len(args.corpora) > 1 or bool(args.vary or args.sizes), "Name a second corpus, or add --train --vary.")
    request = _request(args) if args.train else None

    from webtext.compare.comparison import compare, save
    from webtext.compare.summary import summary
    from webtext.curate.corpus import Corpus

    result = compare({letter(n): Corpus(path) for n, path in enumerate(args.corpora)}, args.examples, request)
    if request and not request.dry_run:
        say(f"The page is {save(result, request.out)}")
    print(json.dumps(result, indent=2) if args.json else summary(result))
    return 0


def _request(args: argparse.Namespace) -> Request:
    out = Path(_OUT if args.out is None else args.out).expanduser()
    is_folder = args.out != "" and "://" not in (args.out or "") and not out.is_file()
    require(is_folder, f"--out {args.out or _OUT} must be a folder on this machine.")
    settings, vary = load_values(args, {"model.name": args.model, "train.steps": args.steps}), {}
    for key, values in map(parse_values, args.vary):
        require(key not in vary, f"--vary {key} is given twice. Put all its values in one list.")
        vary[key] = [training_values(None, {key: value}, {}).get(key, value) for value in values]
    given: dict[str, Any] = {name: getattr(args, name) for name in _OF_REQUEST} | {"out": out, "vary": vary}
    return Request(**given, settings=settings)
