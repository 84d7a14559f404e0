"""Train a fast classifier: one that tells --good documents from --ordinary ones, or one that imitates a slow scorer.

An INPUT is ready text, WARC, a folder or glob of those, or a finished corpus. With --good, give the settings of the run
that is to use the classifier: it learns from the documents that pass that run's other filters.
"""

import argparse
import json

from webtext.core.errors import WebtextError, require
from webtext.core.progress import Progress, say
from webtext.settings import add_settings_arguments, assignments, curation_settings

_FEWEST = 10  # documents of each kind


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for kind, meaning in (("good", "text of the kind to keep"), ("ordinary", "a sample of what will be filtered")):
        parser.add_argument(f"--{kind}", nargs="+", action="extend", metavar="INPUT", help=meaning)
    parser.add_argument("--imitate", nargs=2, metavar=("SCORE", "CORPUS"), help="a score's name, and a corpus with it")
    parser.add_argument("--out", required=True, metavar="FILE", help="where the classifier goes")
    parser.add_argument(
        "--sample", type=int, default=10_000, metavar="N", help="at most N documents of each kind (default: 10000)"
    )
    parser.add_argument("--json", action="store_true", help="print the measures as one JSON object")
    add_settings_arguments(parser)


def run(args: argparse.Namespace) -> int:
    kinds = [args.good, args.ordinary]
    require(not any(kinds) if args.imitate else all(kinds), "Give --good and --ordinary, or else --imitate.")
    require(args.sample >= _FEWEST, f"--sample must be {_FEWEST} or more.")

    from webtext.core.storage import Location
    from webtext.curate.classifier.model import is_classifier

    out = Location.parse(args.out)
    require(not out.exists() or is_classifier(out), f"--out {args.out} exists, and is no classifier. Name a new file.")
    return _imitate(args) if args.imitate else _tell_apart(args)


def _imitate(args: argparse.Namespace) -> int:
    from webtext.core.storage import Location
    from webtext.corpus.manifest import Manifest
    from webtext.curate.classifier.imitation import imitate

    require(not args.config and not assignments(args), "--imitate reads a finished corpus, and takes no settings.")
    score, corpus = args.imitate[0], Location.parse(args.imitate[1])
    manifest = Manifest.read(corpus)
    documents = sum(shard.documents for shard in manifest.shards if shard.split == "train")
    with Progress("sample", documents, "documents") as meter:
        classifier, training = imitate(score, corpus, manifest, args.sample, meter.advance)
    Location.parse(args.out).write_bytes(classifier.to_bytes(training))
    summary = (
        "Learnt {imitates} from {documents:,} documents. On {held_out:,} of them, held out:\n"
        "  rank correlation {rank_correlation:.3f}\n"
        "  mean error {mean_error:.3g}, where a constant has {mean_error_of_a_constant:.3g}"
    )
    print(json.dumps(training) if args.json else summary.format(**training))
    say(f"The classifier is in {args.out}. Use it with --set score.{score}.model={args.out}.")
    return 0


def _tell_apart(args: argparse.Namespace) -> int:
    settings = curation_settings(args.config, assignments(args))

    from webtext.core.storage import Location
    from webtext.curate.classifier.training import train
    from webtext.curate.training_sample import count_kept, draw_sample, filters_with, find_files, with_score_limits

    inputs = {kind: find_files(getattr(args, kind), settings) for kind in ("good", "ordinary")}
    samples, other_filters = {}, filters_with("", settings)
    for kind, files in inputs.items():
        with Progress(kind, sum(file.size for file in files), "bytes") as meter:
            samples[kind], dropped = draw_sample(kind, files, args.sample, settings, other_filters, meter.advance)
        if reasons := ", ".join(f"{count:,} as {reason}" for reason, count in dropped.most_common()):
            say(f"Left out of the {kind} sample, since a run with these settings drops them: {reasons}.")
    if both := samples["good"].keys() & samples["ordinary"].keys():
        say(f"{len(both):,} documents are among both kinds, and are not learnt from.")
    good, ordinary = ([sample[key].text for key in sorted(sample.keys() - both)] for sample in samples.values())
    if min(len(good), len(ordinary)) < _FEWEST:
        raise WebtextError(
            f"Found {len(good):,} good and {len(ordinary):,} ordinary documents; each needs {_FEWEST}. "
            "Give more, or the settings of the run that is to use the classifier, such as filter.languages."
        )

    classifier, auc = train(good, ordinary)
    training = {"good": len(good), "ordinary": len(ordinary), "held_out": len(good) + len(ordinary), "auc": auc}
    Location.parse(args.out).write_bytes(classifier.to_bytes(training))
    summary = f"{len(good):,} good and {len(ordinary):,} ordinary documents, each held out from its own score:\n"
    summary += f"  AUC {auc:.3f}"
    all_filters = filters_with(args.out, settings)
    for kind, sample in samples.items():
        kept, count = count_kept(with_score_limits(list(sample.values()), settings), all_filters)
        training[f"{kind}_kept"] = kept / count
        summary += f"\n  a run with these settings keeps {kept / count:.0%} of the {kind} ({kept:,} of {count:,})"
    print(json.dumps(training) if args.json else summary)
    say(f"The classifier is in {args.out}. Use it with --set classifier.model={args.out}.")
    return 0
