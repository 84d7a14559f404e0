"""A fine-tuned BERT against the n-gram classifier, at telling WebText excerpts from the openings of old pages.

python -m benchmarks.train_classifier FOLDER [--model NAME] [flags of webtext pretrain]

Both learn from the same documents, and then score the same held-out ones as scorers of `webtext dataset`.
"""

import argparse
import gzip
import json
from pathlib import Path

import pyarrow.parquet as pq
from scipy import stats

import webtext
from benchmarks.measure import data_folder
from benchmarks.page_sets import read_labelled

UNFILTERED = ["--set=filter.languages=[]", "--set=filter.min_tokens=0", "--workers=1"]
# With no validation, nothing chooses a checkpoint by the held-out documents.
RECIPE = ["--steps=70", "--set=train.batch_size=16", "--set=train.sequence_length=112", "--set=train.validate_every=0"]


def run(*arguments):
    if status := webtext.main(list(map(str, arguments))):
        raise SystemExit(status)


def write(folder, split, texts):
    """Return the inputs, one source for each kind."""
    for kind, own in texts.items():
        (folder / f"{split}-{kind}.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in own))
    return [f"{kind}={folder}/{split}-{kind}.jsonl" for kind in texts]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="google-bert/bert-base-uncased")
    args, flags = parser.parse_known_args()
    folder = args.folder
    folder.mkdir(parents=True, exist_ok=True)

    pages = [page.text for page in read_labelled("legacy") if len(page.text) >= 450]
    with gzip.open(data_folder() / "text/webtext-excerpts.jsonl.gz") as lines:
        good = [json.loads(line)["text"] for line in lines][: len(pages)]
    texts = {"good": good, "ordinary": [" ".join(p.split())[: len(g)] for p, g in zip(pages, good, strict=True)]}
    tokenizer = f"--set=tokenizer.name={args.model}"
    labelled = folder / "labelled"
    run(
        "dataset", *write(folder, "all", texts), "--out", labelled, tokenizer, "--set=split.validation=0.2", *UNFILTERED
    )

    splits = {}
    for split in ("train", "validation"):
        documents = list(webtext.Corpus(labelled).documents(split))
        splits[split] = write(folder, split, {kind: [d.text for d in documents if d.source == kind] for kind in texts})
    good_file, ordinary_file = (named.partition("=")[2] for named in splits["train"])
    run("classifier", "--good", good_file, "--ordinary", ordinary_file, "--out", folder / "ngrams")
    start = "--init-from", args.model, "--set=train.label=source"
    run("pretrain", "--data", labelled, "--out", folder / "run", *start, *RECIPE, *flags)
    run("export", folder / "run", "--format=hf", "--out", folder / "bert")

    scorers = [f"--set=score.{name}.model={folder / name}" for name in ("ngrams", "bert")]
    run(
        "dataset",
        *splits["validation"],
        "--out",
        folder / "scored",
        *scorers,
        "--set=score.bert.label=good",
        *UNFILTERED,
    )
    files = [file for split in splits for file in folder.glob(f"scored/{split}/*.parquet")]
    rows = pq.read_table(files).to_pylist()
    for name in ("ngrams", "bert"):
        high, low = ([row[name] for row in rows if row["source"] == kind] for kind in texts)
        auc = stats.mannwhitneyu(high, low).statistic / (len(high) * len(low))
        print(f"{name}: AUC {auc:.3f} on {len(high)} good and {len(low)} ordinary documents")


if __name__ == "__main__":
    main()
