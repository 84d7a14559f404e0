"""Take URLs, domains or ids out of a corpus for good, with all their duplicates.

Run the same command again to carry on after any failure. Flags after -- go to Apache Beam.
"""

import argparse

from webtext.core.inert import one_line


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("corpus", metavar="CORPUS", help="a finished corpus")
    parser.add_argument("--list", required=True, metavar="FILE", help="one URL, domain or id to a line")
    parser.add_argument("--dry-run", action="store_true", help="show what would go, and change nothing")
    parser.add_argument("--workers", type=int, metavar="N", help="worker processes (default: one per core)")
    parser.set_defaults(beam_flags=[])


def run(args: argparse.Namespace) -> int:
    from webtext.api.revising import remove
    from webtext.curate.filters.counts import counted

    rows = remove(args.corpus, args.list, dry_run=args.dry_run, workers=args.workers, beam_flags=args.beam_flags)
    for row in rows:
        print(one_line(f"{row['id']}  {row['url'] or row['source_id'] or ''}  {row['detail']}"))
    kept = counted(sum(row["was_kept"] for row in rows), "documents")
    print(
        f"{'Would remove' if args.dry_run else 'Removed'} {counted(len(rows), 'records')}, with {kept} of the corpus."
    )
    return 0
