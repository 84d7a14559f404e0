"""Whether `webtext compare --train` finds a difference that is there, and none that is not, with its defaults.

It holds CORPUS against copies of it in which a share of the documents have their words shuffled, and one random
half of it against the other.
Corpora and runs are kept in FOLDER, so a second call takes no time, and so measures none.

    python -m benchmarks.compare_controls CORPUS FOLDER --text wiki.test.tokens

The halves get a much wider margin than the copies. Corpora that share most documents train on mostly the same text, so
most of the noise cancels, and the halves share none.
"""

import argparse
import json
import os
import random
import re
import sys
from pathlib import Path

import webtext
from benchmarks.measure import measure

UNFILTERED = {"filter.languages": [], "filter.min_tokens": 0, "filter.wikipedia": False, "split.validation": 0}
CONTROLS = {
    "fifth": ("shuffled-0", "shuffled-20"),
    "shares": ("shuffled-0", "shuffled-20", "shuffled-50", "shuffled-100"),
    "halves": ("half-0", "half-1"),
}


def rows(corpus, name):
    kind, _, number = name.partition("-")
    for document in webtext.Corpus(corpus).documents("train"):
        chance, parts = random.Random(f"{kind} {document.id}"), re.split(r"(\s+)", document.text)
        if kind == "half" and chance.randrange(2) != int(number):
            continue
        if kind == "shuffled" and chance.random() < int(number) / 100:
            parts[::2] = chance.sample(parts[::2], len(parts[::2]))  # blanks and line ends stay where they are
        yield {"url": document.url, "text": "".join(parts)}


def build(corpus, folder, name):
    if name == "shuffled-0":
        return corpus
    if not (folder / name / "manifest.json").exists():
        (source := folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows(corpus, name)))
        webtext.dataset(source, folder / name, settings=UNFILTERED, workers=1)
    return folder / name


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=CONTROLS, nargs="+", default=list(CONTROLS))
    args, flags = parser.parse_known_args()
    args.folder.mkdir(exist_ok=True)
    for control in args.only:
        corpora = [build(args.corpus, args.folder, name) for name in CONTROLS[control]]
        out = args.folder / "runs"
        cost = measure([sys.executable, "-m", "webtext", "compare", *corpora, "--train", "--out", out, *flags])
        print(f"{control}: {cost}, load {os.getloadavg()[1]:.1f}")
        for text in json.loads((out / "comparison.json").read_text())["training"]["texts"]:
            print(f"  {text['name']}, from the best: {', '.join(text['ranking'])}")
            for one in text["verdicts"]:
                times, better = abs(one["difference"]) / one["margin"], one["better"] or "no clear difference"
                figures = f"{one['difference']:+.4f} ± {one['margin']:.4f}, {times:.1f} margins"
                print(f"  {one['b']} - {one['a']}  {figures}: {better}", flush=True)


if __name__ == "__main__":
    main()
