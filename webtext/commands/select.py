"""Make a corpus from others: by a condition, with a new score, or as a mixture. Several lose their duplicates.

Nothing is extracted or tokenized again. Flags after -- go to Apache Beam.
"""

import argparse

from webtext.commands.training_flags import count
from webtext.core.progress import say
from webtext.settings import assignments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("corpora", nargs="+", metavar="[NAME=]CORPUS", help="a finished corpus, as the source NAME")
    parser.add_argument(
        "--where", metavar="SQL", help="a condition on the columns, such as \"edu > 3 AND date >= '2020'\""
    )
    parser.add_argument(
        "--tokens",
        type=count,
        metavar="N",
        help="the size of the train split with its end-of-text tokens, such as 10B "
        "(default: as large as the weights allow with one pass over each source)",
    )
    parser.add_argument(
        "--weights",
        type=_weights,
        metavar="NAME=W,...",
        help="each source's share of those tokens; only the ratios count, and 0 leaves a source out",
    )
    parser.add_argument(
        "--order-by",
        metavar="SQL",
        help='what the budget takes first, such as "edu DESC, date DESC"; nulls come last, and only the first 200 '
        "bytes of a string count (default: a hash of the id)",
    )
    parser.add_argument(
        "--copies",
        metavar="SQL",
        help='how often to take a document, from 0 to 1000, such as "least(copies, 3)", where copies counts '
        "the duplicates in all the corpora; 2.5 takes half of the documents twice and half three times, and null is 0",
    )
    parser.add_argument("--out", required=True, metavar="DIR", help="the folder of the new corpus")
    parser.add_argument(
        "--replace", action="store_true", help="replace a corpus in DIR that was made from other inputs"
    )
    parser.add_argument("--workers", type=int, metavar="N", help="worker processes (default: one per core)")
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="one of output.*, dedup.*, score.* or card.*; output.* otherwise follows the first corpus (repeatable)",
    )
    parser.set_defaults(beam_flags=[])


def _weights(text: str) -> dict[str, float]:
    try:
        pairs = [(name.strip(), float(weight)) for name, weight in (part.split("=") for part in text.split(","))]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is no list of weights, such as news=70,web=30") from None
    if len(dict(pairs)) < len(pairs):
        raise argparse.ArgumentTypeError(f"{text!r} names a source twice")
    return dict(pairs)


def run(args: argparse.Namespace) -> int:
    from webtext.api.revising import select
    from webtext.curate.report.funnel import selection_table

    names = ("where", "tokens", "weights", "order_by", "copies", "replace", "workers", "beam_flags")
    flags = {name: getattr(args, name) for name in names}
    print(selection_table(select(args.corpora, args.out, settings=assignments(args), **flags).counts), flush=True)
    say(f"The corpus is in {args.out}.")
    return 0
