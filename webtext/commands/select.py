"""Make a corpus of the documents that meet a condition. Several corpora are merged, without their duplicates.

Nothing is extracted or tokenized again. Flags after -- go to Apache Beam.
"""

import argparse

from webtext.core.progress import say
from webtext.settings import assignments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("corpora", nargs="+", metavar="CORPUS", help="a finished corpus")
    parser.add_argument(
        "--where", metavar="SQL", help="a condition on the columns, such as \"edu > 3 AND date >= '2020'\""
    )
    parser.add_argument("--out", required=True, metavar="DIR", help="the folder of the new corpus")
    parser.add_argument(
        "--replace", action="store_true", help="replace a corpus in DIR that was made from other inputs"
    )
    parser.add_argument("--workers", type=int, metavar="N", help="worker processes (default: one per core)")
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="an output.* or dedup.* setting (repeatable)"
    )
    parser.set_defaults(beam_flags=[])


def run(args: argparse.Namespace) -> int:
    from webtext.api.revising import select
    from webtext.curate.report.funnel import funnel_table

    flags = {name: getattr(args, name) for name in ("where", "replace", "workers", "beam_flags")}
    print(funnel_table(select(args.corpora, args.out, settings=assignments(args), **flags).counts), flush=True)
    say(f"The corpus is in {args.out}.")
    return 0
