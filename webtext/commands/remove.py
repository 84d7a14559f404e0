"""Take URLs, domains or ids out of a corpus for good, with all their duplicates.

Run the same command again to carry on after any failure. Flags after -- go to Apache Beam.
"""

import argparse

from webtext.core.inert import one_line


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("corpus", metavar="CORPUS", help="a finished corpus")
    parser.add_argument("--list", required=True, metavar="FILE", help="one URL, domain or id to a line")
    parser.add_argument("--dry-run", action="store_true", help="show what would go, and change nothing")
    parser.add_argument("--work-dir", metavar="DIR", help="its work folder, if that has moved")
    parser.add_argument("--workers", type=int, metavar="N", help="worker processes (default: one per core)")
    parser.set_defaults(beam_flags=[])


def run(args: argparse.Namespace) -> int:
    from webtext.api.revising import removed_rows, say_out_of_reach, take_down
    from webtext.curate.filters.counts import counted

    takedown = take_down(args.corpus, args.list, args.dry_run, args.workers, args.beam_flags, args.work_dir)
    for row in removed_rows(takedown):
        print(one_line(f"{row['id']}  {row['url'] or row['source_id'] or ''}  {row['detail']}"))
    records, kept = counted(len(takedown.rows), "records"), counted(takedown.rows["reason"].null_count, "documents")
    print(f"{'Would remove' if args.dry_run else 'Removed'} {records}, with {kept} of the corpus.", flush=True)
    say_out_of_reach(takedown)
    return 0
