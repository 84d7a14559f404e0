"""The better half of all real pages, by the built-in quality model, against a random half of as many tokens.

python -m benchmarks.quality_halves FOLDER [flags of `webtext compare`]
"""

import argparse
import sys
from pathlib import Path

import webtext
from benchmarks.compare_recipes import PAGES, TEXTS
from benchmarks.measure import data_folder


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    args, flags = parser.parse_known_args()
    data, scored = data_folder(), args.folder / "scored"
    pages = [data / "pages" / name for name in (*PAGES, "world.warc.xz")]
    half = webtext.dataset(pages, scored, settings={"score.quality.model": "builtin"}).counts["tokens"]["train"] // 2
    webtext.select(scored, random := args.folder / "random", tokens=half)
    webtext.select(scored, better := args.folder / "better", tokens=half, order_by="quality DESC")
    flags += [f"--text={data / file}" for file in TEXTS.values()]
    return webtext.main(["compare", str(random), str(better), "--train", "--out", str(args.folder / "runs"), *flags])


if __name__ == "__main__":
    sys.exit(main())
