"""Which extractor and which rules train the best model, on all the real test pages and three kinds of outside text.

Corpora and runs are kept in FOLDER, so an arm that is added costs only its own runs.

    python -m benchmarks.compare_recipes FOLDER

Each arm changes one thing, and the margins are corrected for all pairs on all texts. The model of `blocks` was trained
on many of these pages, which may favour it. They have few repeated paragraphs, so the arm with paragraph dedup says
nothing about a crawl that has many.
"""

import argparse
import json
import statistics
from pathlib import Path

import webtext
from benchmarks.measure import data_folder

ARMS = {
    "blocks": {},
    "trafilatura": {"settings": {"extract.engine": "trafilatura"}},
    "resiliparse": {"settings": {"extract.engine": "resiliparse"}},
    "fineweb-rules": {"config": "fineweb", "settings": {"extract.engine": "blocks"}},  # so that only the rules differ
    "paragraphs": {"settings": {"dedup.paragraphs": True}},
}
PAGES = ("news.warc.gz", "modern.warc.gz", "legacy.warc.gz", "training.warc.xz")
TEXTS = {
    "Wikipedia": "eval/wiki.test.tokens",
    "Web": "text/webtext-excerpts.jsonl.gz",
    "Novels": "eval/lambada_test.jsonl",
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--arms", choices=ARMS, nargs="+", default=list(ARMS))
    args, flags = parser.parse_known_args()
    data, out = data_folder(), args.folder / "runs"
    corpora = [args.folder / arm for arm in args.arms]
    for corpus in (corpus for corpus in corpora if not (corpus / "manifest.json").exists()):
        webtext.dataset([data / "pages" / name for name in PAGES], corpus, **ARMS[corpus.name])
    flags += [f"--text={data / file}" for file in TEXTS.values()]
    assert webtext.main(["compare", *map(str, corpora), "--train", "--out", str(out), *flags]) == 0

    texts = json.loads((out / "comparison.json").read_text())["training"]["texts"]
    print(f"\n| Recipe | Documents | Tokens | {' | '.join(TEXTS)} |\n|---|--:|--:|{'--:|' * len(TEXTS)}")
    for number, corpus in enumerate(corpora):
        counts = webtext.Corpus(corpus).counts
        cells = [corpus.name, f"{counts['outcomes']['train']:,}", f"{counts['tokens']['train'] / 1e6:.2f}M"]
        for text in texts:  # the first verdicts are those against the first arm
            one = text["verdicts"][number - 1]
            gap = f"{one['difference']:+.4f} ± {one['margin']:.4f}"
            cells.append(
                f"{statistics.fmean(text['scores']['A']):.3f}" if not number else f"**{gap}**" if one["better"] else gap
            )
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
