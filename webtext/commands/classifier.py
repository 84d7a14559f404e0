"""Train a quality classifier that tells good documents from ordinary ones, for the setting classifier.model.

An INPUT is ready text, WARC, a folder or glob of those, or a finished corpus.
"""

import argparse
import json

from webtext.core.errors import WebtextError, require
from webtext.core.progress import Progress, say
from webtext.settings import add_settings_arguments, assignments, curation_settings

_FEWEST = 10  # documents of each kind


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for kind, meaning in (("good", "text of the kind to keep"), ("ordinary", "a sample of what will be filtered")):
        parser.add_argument(f"--{kind}", required=True, nargs="+", action="extend", metavar="INPUT", help=meaning)
    parser.add_argument("--out", required=True, metavar="FILE", help="where the classifier goes")
    parser.add_argument(
        "--sample", type=int, default=10_000, metavar="N", help="at most N documents of each kind (default: 10000)"
    )
    parser.add_argument("--json", action="store_true", help="print the measures as one JSON object")
    add_settings_arguments(parser)


def run(args: argparse.Namespace) -> int:
    # The recipe that is to use the classifier can be given, for its way of extracting.
    settings = curation_settings(args.config, assignments(args))
    require(args.sample >= _FEWEST, f"--sample must be {_FEWEST} or more.")

    from webtext.core.storage import Location
    from webtext.curate.classifier.examples import draw_records, find_files, texts_of
    from webtext.curate.classifier.model import features, is_classifier
    from webtext.curate.classifier.training import fit, measure

    out = Location.parse(args.out)
    require(not out.exists() or is_classifier(out), f"--out {args.out} exists, and is no classifier. Name a new file.")
    examples = {}
    for kind, files in {kind: find_files(getattr(args, kind), settings) for kind in ("good", "ordinary")}.items():
        with Progress(f"{kind}: read", sum(file.size for file in files), "bytes", minor=True) as meter:
            records = draw_records(files, args.sample, settings, meter.advance)
        with Progress(f"{kind}: extract", len(records), "documents") as meter:
            examples[kind] = {key: features(text) for key, text in texts_of(records, settings, meter.advance)}
    if both := examples["good"].keys() & examples["ordinary"].keys():
        say(f"{len(both):,} documents are among both kinds, and are left out.")
    good, ordinary = ([found[key] for key in sorted(found.keys() - both)] for found in examples.values())
    if min(len(good), len(ordinary)) < _FEWEST:
        raise WebtextError(f"Found {len(good):,} good and {len(ordinary):,} ordinary documents; each needs {_FEWEST}.")

    measures = measure(good, ordinary)
    training = {"good": len(good), "ordinary": len(ordinary), **measures._asdict()}
    out.write_bytes(fit(good, ordinary).to_bytes(training))
    summary = (
        f"{len(good):,} good and {len(ordinary):,} ordinary documents. On {measures.held_out:,} that were held out:\n"
        f"  AUC {measures.auc:.3f}\n"
        f"  a threshold of 0.5 keeps {measures.good_kept:.0%} of the good "
        f"and {measures.ordinary_kept:.0%} of the ordinary"
    )
    print(json.dumps(training) if args.json else summary)
    say(
        f"The classifier, fitted again on all of them, is in {args.out}. Use it with --set classifier.model={args.out}."
    )
    return 0
