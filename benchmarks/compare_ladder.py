"""How well a law that is fitted to three sizes predicts the score of a fourth, larger one.

python -m benchmarks.compare_ladder CORPUS FOLDER --text wiki.test.tokens
"""

import argparse
import json
import statistics
from pathlib import Path

import webtext
from webtext.train.plan.law import Law


def laws(corpus, out, sizes, flags):
    assert webtext.main(["compare", corpus, "--train", "--sizes", ",".join(sizes), "--out", str(out), *flags]) == 0
    return json.loads((out / "comparison.json").read_text())["training"]["ladder"]["laws"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sizes", nargs=4, default=["150k", "250k", "400k", "1.1M"])
    args, flags = parser.parse_known_args()
    three, four = (laws(args.corpus, args.folder, sizes, flags) for sizes in (args.sizes[:3], args.sizes))
    for fitted, measured in zip(three, four, strict=True):
        point = measured["points"][3]
        forecast = Law.from_json(fitted).predict(point["parameters"], point["tokens"])
        found = statistics.fmean(point["scores"])
        print(
            f"{fitted['text']}: {point['parameters']:,} parameters on {point['tokens']:,} tokens score {found:.4f}. "
            f"The law said {forecast['bits_per_byte']:.4f} ± {forecast['margin']:.4f}, "
            f"which is {forecast['bits_per_byte'] / found - 1:+.2%}."
        )


if __name__ == "__main__":
    main()
