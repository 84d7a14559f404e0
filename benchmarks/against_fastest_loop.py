"""Ten times the real pages, from WARC to GPT-2 tokens, through the fastest loop of libraries and through one worker.

python -m benchmarks.against_fastest_loop [--peer-env out/fastest_loop]
"""

import json
import sys
import tempfile
from pathlib import Path

from benchmarks.against_datatrove import COPIES, peer_python
from benchmarks.generated import write_distinct_pages
from benchmarks.measure import measure, measure_dataset
from webtext.corpus.tokenizer import find_tokenizer

PEER = ("fastwarc==2.1.0", "resiliparse==2.1.0", "ftfy==6.3.1", "py3langid==0.4.0", "rensa==0.5.0", "gigatoken==0.10.0")


def main() -> None:
    python = peer_python(__doc__, Path("out/fastest_loop"), PEER)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        pages = write_distinct_pages(scratch / "pages.warc.gz", COPIES)
        (tokenizer := scratch / "tokenizer.json").write_bytes(find_tokenizer("openai-community/gpt2"))
        peer = measure([python, Path(__file__).with_name("fastest_loop.py"), pages, tokenizer, scratch / "peer.json"])
        theirs = json.loads((scratch / "peer.json").read_text())
        cost, counts = measure_dataset(scratch / "ours", pages, "--workers", 1)
    if counts["records"] != theirs["pages"]:
        sys.exit(f"The loop read {theirs['pages']} of {counts['records']} pages: no fair comparison.")
    print(f"The loop on {theirs['pages']:,} pages: {peer}; {theirs['tokens']:,} tokens")
    print(f"webtext: {cost}; {sum(counts['tokens'].values()):,} tokens")
    print(f"{peer.cpu / cost.cpu:.2f} times the loop's speed in CPU time, {peer.wall / cost.wall:.2f} in wall time")


if __name__ == "__main__":
    main()
