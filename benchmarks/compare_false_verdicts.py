"""How often `webtext compare` names any winner among arms that are equally good, on simulated scores.

python -m benchmarks.compare_false_verdicts
"""

import math

import numpy as np

from webtext.compare.request import PROXIES
from webtext.compare.verdict import verdicts

COMPARISONS, SEEDS = 300_000, PROXIES["cpu"].seeds
NOISES = {
    "normal": lambda generator, shape: generator.normal(size=shape),
    "normal, spreads of 1 to 10": lambda generator, shape: (
        generator.normal(size=shape) * np.geomspace(1, 10, shape[1])[:, None]
    ),
    "heavy tails (t, 3)": lambda generator, shape: generator.standard_t(3, shape),
}


def main():
    generator = np.random.default_rng(0)
    for name, noise in NOISES.items():
        for arms in (2, 6):
            trials = COMPARISONS // math.comb(arms, 2)
            draws = generator.normal(2, 0.05, (trials, 1, SEEDS)) + 0.005 * noise(generator, (trials, arms, SEEDS))
            found = (verdicts(dict(zip("ABCDEF", draw, strict=False))) for draw in draws.tolist())
            rate = sum(any(one["better"] for one in own) for own in found) / trials
            print(f"{name}, {arms} arms: {rate:.2%} ± {1.96 * (rate * (1 - rate) / trials) ** 0.5:.2%}", flush=True)


if __name__ == "__main__":
    main()
