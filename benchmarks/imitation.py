"""An imitation of a DistilBERT that scores sentiment: its agreement and its speed, on excerpts of WebText.

python -m benchmarks.imitation [--documents 2500] [--work out/imitation]
"""

import argparse
import gzip
import itertools
import json
import time
from pathlib import Path

import webtext
from benchmarks.measure import data_folder
from webtext import Document
from webtext.curate.filters.selection import Files
from webtext.curate.scores.choice import scorers
from webtext.settings import curation_settings

ORIGINAL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
TIMED = 200  # documents


def seconds(model: str, documents: list[Document]) -> float:
    [scorer] = scorers(curation_settings(None, {"score.mood.model": model}))
    scorer.setup(scorer.prepare(Files()))
    started = time.process_time()
    list(scorer.score(documents))
    return (time.process_time() - started) / len(documents)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--documents", type=int, default=2500)
    parser.add_argument("--work", type=Path, default=Path("out/imitation"))
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    with gzip.open(data_folder() / "text/webtext-excerpts.jsonl.gz") as file:
        lines = list(itertools.islice(file, args.documents))
    (texts := args.work / "texts.jsonl").write_bytes(b"".join(lines))
    corpus, imitation = str(args.work / "corpus"), str(args.work / "mood.parquet")
    webtext.dataset([texts], corpus, settings={"score.mood.model": ORIGINAL, "filter.min_tokens": 0}, workers=1)
    if webtext.main(["classifier", "--imitate", "mood", corpus, "--out", imitation]) == 0:
        documents = [Document(text=json.loads(line)["text"]) for line in lines[:TIMED]]
        slow, fast = (seconds(model, documents) for model in (ORIGINAL, imitation))
        print(f"{slow * 1000:.1f} against {fast * 1000:.3f} CPU-ms a document: {slow / fast:.0f} times as fast")


if __name__ == "__main__":
    main()
