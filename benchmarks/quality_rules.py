"""Gopher's, C4's and FineWeb's rules against datatrove's, on the extracted text of the three page sets.

python -m benchmarks.quality_rules [--peer-env out/datatrove]

The two agree on a document if both drop it, or both keep the same words. datatrove splits words and sentences with
spaCy, and we with one regular expression. That explains most of the speed, and the disagreements on Gopher's rules: we
count slightly more punctuation in code and tables. On C4's rules, only we keep a line whose full stop is followed by a
guillemet, or by a space and a citation mark.
"""

import json
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks.against_datatrove import peer_python
from benchmarks.measure import PAGE_SETS
from benchmarks.page_sets import read_pages
from webtext import Document, Drop
from webtext.curate.extract.page import extract_page
from webtext.curate.filters.selection import built_in
from webtext.curate.settings import Writing

RULES = ("gopher_repetition", "gopher", "c4", "fineweb")


def compare(texts: list[str], peer: dict[str, dict]) -> None:
    """Each set of rules sees every text, and tokenizes it anew. Like datatrove, we take all of them for English."""
    for name in RULES:
        rules, documents, theirs = (
            built_in()[name](),
            [Document(text=text, language="en") for text in texts],
            peer[name],
        )
        started = time.process_time()
        verdicts = [rules.apply(document) for document in documents]
        seconds = time.process_time() - started
        drops = [verdict if isinstance(verdict, Drop) else None for verdict in verdicts]
        documents = [new if isinstance(new, Document) else old for new, old in zip(verdicts, documents, strict=True)]

        differences: Counter[str] = Counter()
        for document, drop, rule, text in zip(documents, drops, theirs["rules"], theirs["texts"], strict=True):
            if bool(drop) != bool(rule):
                differences[f"only ours, {drop.rule}" if drop else f"only theirs, {rule}"] += 1
            elif not drop and document.text.split() != text.split():
                differences["both keep it, with other words"] += 1
        print(
            f"{name}: {1 - differences.total() / len(texts):.1%} of {len(texts):,} agree; we drop "
            f"{sum(map(bool, drops))}, datatrove {sum(map(bool, theirs['rules']))}; {seconds:.2f} against "
            f"{theirs['seconds']:.2f} CPU-s, {theirs['seconds'] / seconds:.1f} times its speed"
        )
        for difference, count in differences.most_common():
            print(f"  {count:>4} {difference}")


def main() -> None:
    python = peer_python(__doc__)
    pages = (page for name in PAGE_SETS for _, page in read_pages(name))
    found = (extract_page(page, "text/html", "trafilatura").as_document(Document(), Writing()) for page in pages)
    texts = [document.text for document in found if document.text]
    with tempfile.TemporaryDirectory() as scratch:
        (file := Path(scratch) / "texts.json").write_text(json.dumps(texts))
        peer = subprocess.check_output([python, Path(__file__).with_name("datatrove_rules.py"), file])
    compare(texts, json.loads(peer))


if __name__ == "__main__":
    main()
