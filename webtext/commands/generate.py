"""Continue one prompt or several, and print each with its continuation as it is written."""

from __future__ import annotations

import argparse
import functools
import json
import sys
from typing import TYPE_CHECKING

from webtext.commands.model_flags import add_deployment, add_model, whole_number
from webtext.core.inert import visible
from webtext.core.progress import say

if TYPE_CHECKING:
    from webtext.train.infer.completion import Delta


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument("--prompt", action="append", required=True, metavar="TEXT", help="repeat it for a batch")
    parser.add_argument(
        "--max-tokens", type=whole_number(1), default=64, metavar="N", help="new tokens at most (default: 64)"
    )
    parser.add_argument("--temperature", type=float, default=1.0, metavar="T", help="0 is greedy (default: 1)")
    parser.add_argument("--top-k", type=int, default=0, metavar="K", help="draw from the K likeliest tokens only")
    parser.add_argument(
        "--top-p", type=float, default=1.0, metavar="P", help="draw from the likeliest tokens that add up to P"
    )
    parser.add_argument(
        "--min-p", type=float, default=0.0, metavar="P", help="draw from tokens at least P times as likely as the best"
    )
    penalties = {
        "repetition": (1.0, "divides the logits of tokens so far, the prompt's included"),
        "frequency": (0.0, "is taken off a token's logit for each time that it was written"),
        "presence": (0.0, "is taken off the logit of each token that was written"),
    }
    for name, (default, meaning) in penalties.items():
        parser.add_argument(f"--{name}-penalty", type=float, default=default, metavar="X", help=meaning)
    parser.add_argument("--seed", type=int, metavar="N", help="makes the text repeatable")
    parser.add_argument("--stop", action="append", default=[], metavar="TEXT", help="end before TEXT (repeatable)")
    parser.add_argument("--json", action="store_true", help="print one JSON object for each prompt, at the end")
    add_deployment(parser, 16, "prompts that are continued at once")


def run(args: argparse.Namespace) -> int:
    from webtext.train.checkpoint.locate import config_of, locate_model
    from webtext.train.infer.deployment import Deployment
    from webtext.train.infer.generation import cache_size, completions_for, generate
    from webtext.train.infer.sampling import Sampling
    from webtext.train.infer.vocabulary import Vocabulary
    from webtext.train.model.families import require_causal

    penalties = args.repetition_penalty, args.frequency_penalty, args.presence_penalty
    sampling = Sampling(args.temperature, args.top_k, args.top_p, args.min_p, *penalties)
    deployment = Deployment.choose(locate_model(args.model, say), args.tp, args.precision, args.pp)
    require_causal(config_of(deployment.model), "`webtext generate`", or_decoder=True)
    vocabulary, context = Vocabulary(deployment.model), config_of(deployment.model).context
    tell = say if deployment.is_main else lambda _: None
    completions = completions_for(
        args.prompt, vocabulary, context, args.max_tokens, sampling, args.seed, args.stop, tell
    )

    show = None if args.json else functools.partial(_show, dict(enumerate(args.prompt)), sys.stdout.isatty())
    slots, length = cache_size(completions, args.batch_size)
    results = deployment.run(functools.partial(generate, completions, args.batch_size, show), slots, length)
    if args.json and deployment.is_main:
        for text, result in zip(args.prompt, results, strict=True):
            print(json.dumps({"prompt": text} | result._asdict()))
    return 0


def _show(unshown_prompts: dict[int, str], on_terminal: bool, index: int, delta: Delta) -> None:
    gap = "\n" if index and index in unshown_prompts else ""
    text = gap + unshown_prompts.pop(index, "") + delta.text + ("\n" if delta.finish else "")
    # A model can write anything that it has read, and a terminal would obey an escape sequence.
    print(visible(text) if on_terminal else text, end="", flush=True)
