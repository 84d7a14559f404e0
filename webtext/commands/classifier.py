"""Train a quality classifier that tells good documents from ordinary ones, for the setting classifier.model.

An INPUT is ready text, WARC, a folder or glob of those, or a finished corpus. Give the settings of the run that is to
use the classifier: it learns from the documents that pass that run's other filters.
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
    settings = curation_settings(args.config, assignments(args))
    require(args.sample >= _FEWEST, f"--sample must be {_FEWEST} or more.")

    from webtext.core.storage import Location
    from webtext.curate.classifier.model import is_classifier
    from webtext.curate.classifier.training import train
    from webtext.curate.training_sample import count_kept, draw_sample, filters_with, find_files

    out = Location.parse(args.out)
    require(not out.exists() or is_classifier(out), f"--out {args.out} exists, and is no classifier. Name a new file.")
    inputs = {kind: find_files(getattr(args, kind), settings) for kind in ("good", "ordinary")}
    samples, other_filters = {}, filters_with("", settings)
    for kind, files in inputs.items():
        with Progress(kind, sum(file.size for file in files), "bytes") as meter:
            samples[kind], dropped = draw_sample(kind, files, args.sample, settings, other_filters, meter.advance)
        if reasons := ", ".join(f"{count:,} as {reason}" for reason, count in dropped.most_common()):
            say(f"Left out of the {kind} sample, since a run with these settings drops them: {reasons}.")
    if both := samples["good"].keys() & samples["ordinary"].keys():
        say(f"{len(both):,} documents are among both kinds, and are not learnt from.")
    good, ordinary = ([found[key].text for key in sorted(found.keys() - both)] for found in samples.values())
    if min(len(good), len(ordinary)) < _FEWEST:
        raise WebtextError(
            f"Found {len(good):,} good and {len(ordinary):,} ordinary documents; each needs {_FEWEST}. "
            "Give more, or the settings of the run that is to use the classifier, such as filter.languages."
        )

    classifier, auc = train(good, ordinary)
    training = {"good": len(good), "ordinary": len(ordinary), "held_out": len(good) + len(ordinary), "auc": auc}
    out.write_bytes(classifier.to_bytes(training))
    summary = f"{len(good):,} good and {len(ordinary):,} ordinary documents, each held out from its own score:\n"
    summary += f"  AUC {auc:.3f}"
    all_filters = filters_with(args.out, settings)
    for kind, found in samples.items():
        kept, count = count_kept(list(found.values()), all_filters)
        training[f"{kind}_kept"] = kept / count
        summary += f"\n  a run with these settings keeps {kept / count:.0%} of the {kind} ({kept:,} of {count:,})"
    print(json.dumps(training) if args.json else summary)
    say(f"The classifier is in {args.out}. Use it with --set classifier.model={args.out}.")
    return 0
