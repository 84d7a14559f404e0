"""The `webtext` command: parses the call, runs a subcommand and turns failures into messages."""

import argparse
import atexit
import gc
import importlib
import io
import sys
from collections.abc import Sequence

from webtext.core.errors import UsageError, WebtextError, plain_errors

# Each name is a module in webtext.commands.
COMMANDS = {
    "dataset": "build a corpus from links, pages or text",
    "select": "cut, score, merge or mix corpora",
    "remove": "take URLs, domains or ids out of a corpus for good",
    "show": "print a sample of kept or dropped documents",
    "publish": "write a corpus and its card for the Hugging Face Hub",
    "workers": "run the Python workers of one machine in a Flink or Spark cluster",
    "extract": "print the main text of a page",
    "explain": "tell what became of one link or document",
    "verify": "check a corpus's hashes, totals and tokens",
    "classifier": "train a fast scorer from good and ordinary documents, or from a slow scorer",
    "compare": "show how corpora differ, and which trains the better model",
    "plan": "size a training run: layout, memory, time and cost",
    "pretrain": "train a GPT on a corpus",
    "finetune": "teach a model to chat, from conversations",
    "eval": "score a model on a corpus or a benchmark",
    "generate": "continue a prompt, or chat",
    "export": "write a model for transformers, ONNX Runtime or Triton",
    "serve": "serve a model with OpenAI's completions API",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, given as on the command line, and return its exit status."""
    if argv is None:  # we are the program. At its end, Python would search all of Beam or torch for garbage
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a URL can hold what the terminal's encoding lacks
    try:
        with plain_errors():
            return _run(list(sys.argv[1:] if argv is None else argv))
    except SystemExit as stop:  # from argparse
        return int(stop.code or 0)
    except WebtextError as error:
        return _fail(str(error), error.exit_status)
    except BrokenPipeError:  # the reader left, as `head` does
        return 1
    except KeyboardInterrupt:
        return _fail("Interrupted. Run the same command to carry on.")


def _fail(message: str, status: int = 1) -> int:
    print(f"webtext: {message}", file=sys.stderr)
    return status


def _run(argv: list[str]) -> int:
    if not argv or argv[0] not in COMMANDS:
        _overview().parse_args(argv)
        raise UsageError(f"Start with a command: {', '.join(COMMANDS)}.")
    name, *arguments = argv
    command = importlib.import_module(f"webtext.commands.{name}")
    parser = argparse.ArgumentParser(f"webtext {name}", description=command.__doc__, allow_abbrev=False)
    command.add_arguments(parser)
    args = argparse.Namespace()
    if parser.get_default("beam_flags") is not None and "--" in arguments:
        cut = arguments.index("--")
        arguments, args.beam_flags = arguments[:cut], arguments[cut + 1 :]
    return int(command.run(parser.parse_intermixed_args(arguments, args)))


def _overview() -> argparse.ArgumentParser:
    from importlib.metadata import version

    parser = argparse.ArgumentParser("webtext", description="From a list of links to a trained GPT.")
    parser.add_argument("--version", action="version", version=f"webtext {version('webtext')}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    return parser
