"""GPT-2's perplexity on WikiText: dense, pruned, fine-tuned on WebText excerpts, and in int8.

python -m benchmarks.train_shrink FOLDER [--steps 50] [--windows 12]
"""

import argparse
import contextlib
import io
import json
import shutil
from pathlib import Path

from benchmarks.measure import data_folder
from benchmarks.train_classifier import UNFILTERED, run

MODEL = "openai-community/gpt2"
RECIPE = ["model.dropout=0", "train.batch_size=1", "train.validate_every=0", "train.save_every=0"]
PRUNE_ONLY = ["train.steps=1", "train.learning_rate=0", "train.sequence_length=8"]
VARIANTS = {
    "dense, fine-tuned": ["train.learning_rate=2e-5"],
    "dense, fine-tuned with rounding": ["train.learning_rate=2e-5", "train.quantization_aware=true"],
    "30% pruned": ["model.sparsity=0.3", *PRUNE_ONLY],
    "30% pruned, fine-tuned": ["model.sparsity=0.3", "train.learning_rate=1e-4"],
    "2:4 pruned": ["model.sparsity=2:4", *PRUNE_ONLY],
    "2:4 pruned, fine-tuned": ["model.sparsity=2:4", "train.learning_rate=2e-4"],
}


def report(name, model, windows):
    text = ["--wikitext", data_folder() / "eval/wiki.test.tokens", "--stride=1024", f"--limit={windows}"]
    for precision in ("fp32", "int8") if name.startswith("dense") else ("fp32",):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            run("eval", model, *text, "--precision", precision, "--json")
        print(f"{name}, in {precision}: {json.loads(printed.getvalue())['wikitext']['perplexity']:,.2f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--steps", type=int, default=50, help="each of 1,024 tokens")
    parser.add_argument("--windows", type=int, default=12, help="of WikiText, each of 1,024 tokens")
    args = parser.parse_args()
    corpus, out, excerpts = (
        args.folder / "corpus",
        args.folder / "run",
        data_folder() / "text/webtext-excerpts.jsonl.gz",
    )
    run("dataset", excerpts, "--out", corpus, f"--set=tokenizer.name={MODEL}", *UNFILTERED)
    report("dense", MODEL, args.windows)
    for name, own in VARIANTS.items():
        settings = dict(each.split("=") for each in [f"train.steps={args.steps}", *RECIPE, *own])
        flags = [f"--set={key}={value}" for key, value in settings.items()]
        run("pretrain", "--data", corpus, "--out", out, "--init-from", MODEL, *flags)
        report(name, out, args.windows)
        shutil.rmtree(out)


if __name__ == "__main__":
    main()
