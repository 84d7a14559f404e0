"""The same pages, from WARC to GPT-2 tokens, through datatrove and through us, with one worker.

python -m benchmarks.against_datatrove [--peer-env out/datatrove]
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import get_args

from benchmarks.generated import write_distinct_pages
from benchmarks.measure import PAGE_SETS, data_folder, measure, measure_dataset
from webtext.corpus.tokenizer import find_tokenizer
from webtext.curate.settings import Engine

COPIES = 10
PEER = ("datatrove[processing,io]==0.10.1", "langdetect", "lxml_html_clean", "spacy", "tokenizers<1")


def peer_python(description: str, folder: Path = Path("out/datatrove"), packages: tuple[str, ...] = PEER) -> Path:
    """Parse the command line, and return the interpreter that has these packages."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--peer-env", type=Path, default=folder, help="made if it is not there")
    python = (environment := parser.parse_args().peer_env) / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
    return python


def main() -> None:
    python = peer_python(__doc__)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        (pages := scratch / "pages").mkdir()
        for archive in (f"{name}.warc.gz" for name in PAGE_SETS):
            (pages / archive).symlink_to((data_folder() / "pages" / archive).resolve())
        (tokenizer := scratch / "tokenizer.json").write_bytes(find_tokenizer("openai-community/gpt2"))

        peer = measure([python, Path(__file__).with_name("datatrove_recipe.py"), pages, scratch / "peer", tokenizer])
        extractor, written = json.loads((scratch / "peer" / "counts.json").read_text())
        print(f"datatrove: {peer}; extractor {extractor}; {written['tokens']:,} tokens")
        for engine in get_args(Engine):
            cost, counts = measure_dataset(scratch / engine, pages, "--workers", 1, "--set", f"extract.engine={engine}")
            if counts["records"] != extractor["total"]:
                sys.exit(f"datatrove extracted {extractor['total']} of {counts['records']} pages: no fair comparison.")
            ratio = peer.cpu / max(cost.cpu, cost.wall)
            print(f"{engine}: {cost}; {sum(counts['tokens'].values()):,} tokens; {ratio:.2f} times datatrove's speed")

        more = write_distinct_pages(scratch / "more.warc.gz", COPIES)
        cost, counts = measure_dataset(scratch / "more", more, "--workers", 1)
        ratio = peer.cpu / extractor["total"] * counts["records"] / max(cost.cpu, cost.wall)
        print(f"blocks on {counts['records']:,} pages: {cost}; {ratio:.2f} times datatrove's speed per page")


if __name__ == "__main__":
    main()
