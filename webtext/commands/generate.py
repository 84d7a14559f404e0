"""Continue one prompt or several, and print each with its continuation as it is written, or chat with the model."""

from __future__ import annotations

import argparse
import functools
import json
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from webtext.commands.model_flags import add_deployment, add_model, whole_number
from webtext.core.errors import require
from webtext.core.inert import visible
from webtext.core.progress import say

if TYPE_CHECKING:
    from webtext.train.infer.completion import Completion, Delta


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument("--prompt", action="append", default=[], metavar="TEXT", help="repeat it for a batch")
    parser.add_argument(
        "--chat", action="store_true", help="reply to each prompt or, with none, to the lines of standard input in turn"
    )
    parser.add_argument("--system", metavar="TEXT", help="the system message of --chat")
    parser.add_argument(
        "--max-tokens", type=whole_number(1), metavar="N", help="new tokens at most (default: 64, and 512 with --chat)"
    )
    parser.add_argument(
        "--temperature",
        type=float,
        default=1.0,
        metavar="T",
        help="0 is greedy; it acts after the penalties (default: 1)",
    )
    parser.add_argument("--top-k", type=int, default=0, metavar="K", help="draw from the K likeliest tokens only")
    parser.add_argument(
        "--top-p", type=float, default=1.0, metavar="P", help="then from the likeliest tokens that add up to P"
    )
    parser.add_argument(
        "--min-p", type=float, default=0.0, metavar="P", help="then from tokens at least P times as likely as the best"
    )
    penalties = {
        "repetition": (1.0, "divides the logits of tokens so far, the prompt's included"),
        "frequency": (0.0, "from -2 to 2; is taken off a token's logit for each time that it was written"),
        "presence": (0.0, "from -2 to 2; is taken off the logit of each token that was written"),
    }
    for name, (default, meaning) in penalties.items():
        parser.add_argument(f"--{name}-penalty", type=float, default=default, metavar="X", help=meaning)
    parser.add_argument(
        "--seed", type=int, metavar="N", help="makes the text repeatable, for a prompt at the same place in the command"
    )
    parser.add_argument("--stop", action="append", default=[], metavar="TEXT", help="end before TEXT (repeatable)")
    parser.add_argument(
        "--json",
        action="store_true",
        help="print a line of JSON for each prompt, with prompt, text, tokens and finish_reason (stop or length)",
    )
    add_deployment(parser, 16, "prompts that are continued at once")


def run(args: argparse.Namespace) -> int:
    require(bool(args.prompt or args.chat), "Give a --prompt, or --chat.")
    require(args.chat or args.system is None, "--system goes with --chat.")
    require(bool(args.prompt or not args.json), "--json needs a --prompt.")

    from webtext.train.chat.talk import Dialogue, Prompter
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
    tell = say if deployment.is_main else _quiet
    max_tokens = args.max_tokens or (512 if args.chat else 64)
    if args.chat and not args.max_tokens:
        tell = _quiet  # a reply ends by itself, so a short context is no news
    prompter = Prompter(vocabulary, args.system) if args.chat else None

    def complete(prompts: list[list[int]]) -> list[Completion]:
        return completions_for(prompts, vocabulary, context, max_tokens, sampling, args.seed, args.stop, tell)

    echoed = dict(enumerate([""] * len(args.prompt) if args.chat else args.prompt))
    show = functools.partial(_show, echoed, sys.stdout.isatty())
    if prompter and not args.prompt:
        require(deployment.layout.ranks == 1, "A conversation runs on one rank. Give a --prompt, or use `serve`.")
        dialogue = Dialogue(prompter, lambda prompt: complete([prompt])[0], min(max_tokens, context // 4), show, say)
        deployment.run(functools.partial(dialogue.run, _typed_lines()))
        return 0

    completions = complete(list(map(prompter.tokens if prompter else vocabulary.encode_prompt, args.prompt)))
    slots, length = cache_size(completions, args.batch_size)
    work = functools.partial(generate, completions, args.batch_size, None if args.json else show)
    results = deployment.run(work, slots, length)
    if args.json and deployment.is_main:
        for text, result in zip(args.prompt, results, strict=True):
            print(json.dumps({"prompt": text} | result._asdict()))
    return 0


def _quiet(message: str) -> None:
    pass


def _typed_lines() -> Iterator[str]:
    while True:
        if sys.stdin.isatty():
            print("> ", end="", file=sys.stderr, flush=True)
        if not (line := sys.stdin.readline()):
            return
        if line.strip():
            yield line.strip()


def _show(unshown_prompts: dict[int, str], on_terminal: bool, index: int, delta: Delta) -> None:
    gap = "\n" if index and index in unshown_prompts else ""
    text = gap + unshown_prompts.pop(index, "") + delta.text + ("\n" if delta.finish else "")
    # A model can write anything that it has read, and a terminal would obey an escape sequence.
    print(visible(text) if on_terminal else text, end="", flush=True)
