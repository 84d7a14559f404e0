"""How near the rules of llama-dN come to the best of a sweep.

Each depth is trained with its rules, and with the rate and the batch each halved and doubled. It prints the validation
losses, which compare within a row, since the vocabulary can change with the depth.

    python benchmarks/train_depths.py CORPUS

The runs are short, so this does not test how the batch grows in longer ones.
"""

import argparse
import contextlib
import io
import json
import tempfile

import webtext

QUIET = {"train.validate_every": 10**9, "train.save_every": 0, "train.sample_tokens": 0}


def trial(corpus, depth, tokens, settings):
    """Return the validation loss, and the settings that the run came to."""
    with tempfile.TemporaryDirectory() as out, contextlib.redirect_stderr(io.StringIO()):
        run = webtext.pretrain(corpus, out, model=f"llama-d{depth}", tokens=tokens, settings=QUIET | settings)
        return run.metrics[-1]["validation_loss"], json.loads((run.path / "run.json").read_text())["settings"]["train"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus")
    parser.add_argument("--depths", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--tokens", type=int, default=300_000)
    args = parser.parse_args()

    print("| Depth | Rate | Batch | Rules | Half the rate | Twice the rate | Half the batch | Twice the batch |")
    for depth in args.depths:
        loss, train = trial(args.corpus, depth, args.tokens, {})
        rate, batch = train["learning_rate"], train["batch_size"]
        print(f"| {depth} | {rate:g} | {batch} | {loss:.3f} |", end="", flush=True)
        rates = [{"train.learning_rate": rate * factor} for factor in (0.5, 2)]
        for changed in [*rates, {"train.batch_size": batch // 2}, {"train.batch_size": batch * 2}]:
            print(f" {trial(args.corpus, depth, args.tokens, changed)[0]:.3f} |", end="", flush=True)
        print()


if __name__ == "__main__":
    main()
