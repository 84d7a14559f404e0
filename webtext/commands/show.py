"""Print a sample of the kept or dropped documents of a corpus. The same call always prints the same ones."""

import argparse
import json
import re
import textwrap
from typing import Any

from webtext.core.inert import cut, one_line, visible
from webtext.core.progress import say

_CHARACTERS = 600  # of each text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("corpus", metavar="CORPUS", help="a finished corpus")
    parser.add_argument("--where", metavar="SQL", help="a condition on the columns, or with --dropped on the ledger's")
    parser.add_argument("--search", metavar="TEXT", help="a phrase that the text must have, in any case and spacing")
    parser.add_argument("--dropped", action="store_true", help="show dropped records, and why they were dropped")
    parser.add_argument("--sample", type=int, default=10, metavar="N", help="how many (default: 10)")
    parser.add_argument("--json", action="store_true", help="print whole documents, as one JSON object to a line")


def run(args: argparse.Namespace) -> int:
    from webtext.api.sharing import sample_of
    from webtext.curate.browsing import phrase_pattern
    from webtext.curate.corpus import Corpus

    rows, matches = sample_of(args.corpus, args.where, args.search, args.dropped, args.sample)
    scores = Corpus(args.corpus).manifest.scores
    for row in rows:
        if args.json:
            print(json.dumps(row))  # which escapes all but printable ASCII
            continue
        print(one_line(f"{row['id']}  {cut(row['url'] or row['source_id'] or '', 200)}".rstrip()))
        print(one_line(cut(_why_dropped(row) if args.dropped else _details(row, scores), 300)))
        if row["text"]:
            print(textwrap.indent(visible(_excerpt(row["text"], phrase_pattern(args.search or ""))), "    "))
        print(flush=True)
    say(f"{len(rows):,} of {matches:,} {'dropped records' if args.dropped else 'documents'} that match.")
    return 0


def _details(row: dict[str, Any], scores: list[str]) -> str:
    details = [row["source"], row["split"], row["language"], f"{row['token_count']:,} tokens", row["date"]]
    if "copies" not in scores and row["copies"] > 1:
        details.append(f"{row['copies']:,} copies")
    details += [f"{name} {row[name]:g}" for name in scores if row[name] is not None]
    return ", ".join(filter(None, details))


def _why_dropped(row: dict[str, Any]) -> str:
    match = row["duplicate_of"] and f"of {row['duplicate_of']}"
    return ", ".join(filter(None, (row["source"], row["reason"], match, row["detail"])))


def _excerpt(text: str, pattern: str) -> str:
    """Return the start of a text, or the part around the phrase."""
    match = re.search(pattern, text)
    start = match.start() - _CHARACTERS // 3 if match and match.end() >= _CHARACTERS else 0
    return cut(f"…{text[start:]}" if start > 0 else text, _CHARACTERS)
