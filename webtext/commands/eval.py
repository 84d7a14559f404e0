"""Score a model on a corpus's validation set, WikiText, LAMBADA, tasks with known answers, or a bias probe."""

from __future__ import annotations

import argparse
import functools
import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from webtext.commands.model_flags import Once, add_deployment, add_model, whole_number
from webtext.core.errors import require
from webtext.core.inert import visible
from webtext.core.progress import Progress, say
from webtext.core.tables import table
from webtext.corpus.tasks.questions import read_lambada, read_task, with_examples

if TYPE_CHECKING:
    from webtext.train.checkpoint.locate import StoredModel
    from webtext.train.evaluate.evaluation import Evaluation, Figures


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument(
        "--data", action=Once, metavar="DIR", help="a corpus: loss, perplexity and bits per byte, by source"
    )
    parser.add_argument(
        "--wikitext", action=Once, type=Path, metavar="FILE", help="wiki.test.tokens: perplexity as Megatron-LM's"
    )
    parser.add_argument("--lambada", action=Once, type=Path, metavar="FILE", help="LAMBADA: last-word accuracy")
    parser.add_argument(
        "--task",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="a task in JSON Lines or Parquet; as in PIQA, the labels of NAME.jsonl can be in NAME-labels.lst "
        "(repeatable)",
    )
    parser.add_argument(
        "--bias",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="CrowS-Pairs or Winogender: which sentence of each pair the model prefers (repeatable)",
    )
    parser.add_argument(
        "--limit",
        type=whole_number(1),
        metavar="N",
        help="take a fixed sample of N questions or pairs, and the first N documents of each source (for BERT and T5, "
        "sequences), LAMBADA passages or WikiText windows",
    )
    parser.add_argument(
        "--stride",
        type=whole_number(1),
        metavar="N",
        help="tokens between WikiText's windows (default: half a context; Megatron-LM's is 32)",
    )
    parser.add_argument("--label", metavar="FIELD", help="what a classifier tells in --data (default: its train.label)")
    parser.add_argument("--json", action="store_true", help="print one JSON object, keyed by task")
    shots = parser.add_argument_group("few-shot prompts, for --task")
    shots.add_argument("--shots", type=whole_number(0), default=0, metavar="K", help="solved examples in each prompt")
    shots.add_argument(
        "--examples", action=Once, type=Path, metavar="FILE", help="their source (default: the task's other lines)"
    )
    shots.add_argument("--seed", type=int, default=0, metavar="N", help="chooses them (default: 0)")
    add_deployment(parser, 2, "a batch holds this many contexts' worth of tokens")


def run(args: argparse.Namespace) -> int:
    given = args.data or args.wikitext or args.lambada or args.task or args.bias
    require(bool(given), "Name what to score: --data, --wikitext, --lambada, --task or --bias.")
    require(bool(args.wikitext or not args.stride), "--stride applies only to --wikitext.")
    require(bool(args.task or not args.shots), "--shots applies only to --task.")
    require(not args.examples or (args.shots and len(args.task) == 1), "--examples needs --shots and a single --task.")

    from webtext.core.display import Display
    from webtext.train.checkpoint.locate import locate_model
    from webtext.train.evaluate.evaluation import evaluate
    from webtext.train.infer.deployment import Deployment

    deployment = Deployment.choose(locate_model(args.model, say), args.tp, args.precision, args.pp)
    evaluations = dict(_evaluations(args, deployment.model))
    results = deployment.run(functools.partial(evaluate, evaluations, args.batch_size, Display(say, Progress)))
    if deployment.is_main:
        for name, figures in results.items():
            if figures.get("truncated"):
                say(f"{name}: {figures['truncated']:,} prompts were longer than the context, and lost their beginning.")
        print(json.dumps(_finite(results)) if args.json else _table(results))
    return 0


def _evaluations(args: argparse.Namespace, model: StoredModel) -> Iterator[tuple[str, Evaluation]]:
    from webtext.train.checkpoint.locate import config_of
    from webtext.train.evaluate.bias import BiasProbe
    from webtext.train.evaluate.corpus import Validation
    from webtext.train.evaluate.objective import ObjectiveValidation
    from webtext.train.evaluate.tasks import Task, sample_of
    from webtext.train.evaluate.wikitext import WikiTextPerplexity
    from webtext.train.infer.vocabulary import Vocabulary
    from webtext.train.model.families import require_causal, spec_of

    config = config_of(model)
    context, vocabulary = config.context, functools.cache(lambda: Vocabulary(model))
    require(not args.label or bool(args.data and config.labels), "--label applies only to --data, with a classifier.")
    for flag in (flag for flag in ("wikitext", "lambada", "task") if vars(args)[flag]):
        require_causal(config, f"--{flag}")
    if args.data and spec_of(config).is_causal:
        yield "data", Validation(args.data, model, args.limit, say)
    elif args.data:
        yield "data", ObjectiveValidation(args.data, model, args.limit, args.label, say)
    if args.wikitext:
        yield "wikitext", WikiTextPerplexity(args.wikitext, vocabulary(), context, args.stride, args.limit)
    if args.lambada:
        yield "lambada", Task(args.lambada, read_lambada(args.lambada)[: args.limit], vocabulary(), context)
    names = [path.stem for path in args.task + args.bias]
    names += [name for name in ("data", "wikitext", "lambada") if vars(args)[name]]

    def name_of(path: Path) -> str:
        return path.stem if names.count(path.stem) == 1 else str(path.absolute())

    for path in args.task:
        questions = read_task(path)
        pool = read_task(args.examples) if args.examples else questions
        prompted = sample_of(with_examples(questions, pool, args.shots, args.seed), args.limit)
        yield name_of(path), Task(path, prompted, vocabulary(), context)
    for path in args.bias:
        yield name_of(path), BiasProbe(path, vocabulary(), config, args.limit)


def _finite(value: object) -> object:
    """JSON has no infinity."""
    if isinstance(value, dict):
        return {key: _finite(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _table(results: dict[str, Figures]) -> str:
    rows = [("task", "measure", "value", "")]
    for task, figures in results.items():
        rows += _rows(task, figures)
        if len(parts := figures.get("sources") or figures.get("categories", {})) > 1:
            rows += [row for part, measures in parts.items() for row in _rows(f"{task}/{visible(part)}", measures)]
    return table(rows, text_columns=(0, 1, 3))


def _rows(task: str, figures: Figures) -> Iterator[tuple[str, str, str, str]]:
    for name, value in figures.items():
        if not isinstance(value, dict | list) and not name.endswith("_stderr"):
            is_share = "accuracy" in name or name.startswith("prefers")
            form = ".2%" if is_share else ",.2f" if "perplexity" in name else ".4f"
            error, interval = figures.get(f"{name}_stderr"), figures.get(f"{name}_interval", ())
            spread = " to ".join(f"{end:{form}}" for end in interval) if error is None else f"+/- {error:{form}}"
            yield task, name.replace("_", " "), f"{value:,}" if isinstance(value, int) else f"{value:{form}}", spread
            task = ""
