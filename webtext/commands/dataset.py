"""Build a corpus from Reddit dumps, URL lists, WARC files or ready text. With no INPUT, run the demo.

Run the same command again to carry on after any failure. Flags after -- go to Apache Beam.
"""

import argparse
import sys
from typing import TYPE_CHECKING

from webtext.core.progress import duration
from webtext.settings import add_settings_arguments, assignments, curation_settings

if TYPE_CHECKING:
    from webtext.pipelines.forecast import Forecast


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs",
        nargs="*",
        metavar="[NAME=]INPUT",
        help="a file, folder or glob, here or at s3://, gs://, https:// or hf://",
    )
    parser.add_argument("--out", required=True, metavar="DIR", help="the corpus folder")
    parser.add_argument(
        "--replace", action="store_true", help="replace a corpus in DIR that was made from other inputs"
    )
    parser.add_argument("--workers", type=int, metavar="N", help="worker processes (default: one per core)")
    parser.add_argument(
        "--until",
        choices=("links", "fetch", "clean", "dedup"),
        help="stop after this stage, and write only the ledger and work/counts.json; links downloads nothing",
    )
    parser.add_argument(
        "--sample",
        type=int,
        metavar="N",
        help="run on N records, and predict the full run, which reuses their downloads",
    )
    parser.add_argument(
        "--retry-failed",
        action="store_true",
        help="try again the links whose failure may pass, and extract_failed pages",
    )
    parser.add_argument(
        "--work-dir",
        metavar="DIR",
        help="where pages and the cache go; a copy of the corpus needs the flag again (default: DIR/work)",
    )
    parser.add_argument(
        "--decontaminate", action="append", metavar="FILE", help="remove text shared with this benchmark (repeatable)"
    )
    parser.add_argument(
        "--against", action="append", default=[], metavar="CORPUS", help="drop what this corpus has (repeatable)"
    )
    parser.add_argument(
        "--exclude",
        action="append",
        default=[],
        metavar="FILE",
        help="URLs, domains or ids to keep out, with their copies",
    )
    add_settings_arguments(parser)
    parser.set_defaults(beam_flags=[])


def run(args: argparse.Namespace) -> int:
    from webtext.api.curation import build_corpus, conclude
    from webtext.curate.filters.decontaminate import Decontaminate
    from webtext.curate.report.findings import finding_lines
    from webtext.curate.report.funnel import funnel_table

    settings = curation_settings(args.config, assignments(args))
    if args.decontaminate:
        benchmarks = Decontaminate(settings.filters["decontaminate"]).settings.files
        settings = settings.with_values({"decontaminate.files": (*benchmarks, *args.decontaminate)})
    flags = ("workers", "work_dir", "retry_failed", "beam_flags", "against", "exclude", "until", "sample", "replace")
    outcome = build_corpus(args.inputs, args.out, settings, **{name: getattr(args, name) for name in flags})
    print(funnel_table(outcome.product.counts))
    if findings := finding_lines(outcome.product.counts):
        print("", *findings, sep="\n")
    if outcome.forecast:
        print(_describe(outcome.forecast, args.until))
    sys.stdout.flush()
    conclude(outcome, args.out, args.until)
    return 0


def _describe(forecast: "Forecast", until: str | None) -> str:
    tokens = f", {forecast.tokens:,} tokens" if forecast.tokens else ""
    seconds = forecast.download_seconds + forecast.other_seconds
    downloads = f", of which {duration(forecast.download_seconds)} downloading" if forecast.download_seconds else ""
    disk = (
        f"{forecast.disk_bytes / 1e9:,.1f} GB" if forecast.disk_bytes >= 1e9 else f"{forecast.disk_bytes / 1e6:,.1f} MB"
    )
    return (
        f"\nEstimate for the full run of {forecast.records:,} records{f', up to {until}' if until else ''}:\n"
        f"  yield  {forecast.kept:,} ± {forecast.margin:,} kept{tokens} (less near-copies, which a sample hides)\n"
        f"  time   {duration(seconds)}{downloads}\n"
        f"  disk   {disk}"
    )
