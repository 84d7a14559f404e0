"""Whether arms differ by more than the luck of their seeds, and what an experiment could have found."""

import functools
import itertools
import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import chdtri, ndtr, stdtrit

RISK = 0.05  # that any verdict of an experiment names a winner where there is none
POWER = 0.8  # the chance of finding a difference that counts as detectable
_RESOLUTION = 1e-4  # bits per byte. Less is rounding, even if all seeds agree.


def verdicts(scores: Mapping[str, Sequence[float]], tables: int = 1) -> list[dict[str, Any]]:
    """Judge every pair of arms. The experiment has `tables` such sets of scores, and all share the risk.

    Each pair has a spread of its own, since arms that share most of their text differ less from seed to seed than
    others. So this is Bonferroni's correction, which assumes nothing, and not Tukey's, which pools the spreads.
    """
    pairs, judged = list(itertools.combinations(scores, 2)), []
    comparisons = len(pairs) * tables
    for a, b in pairs:
        error, freedom = _paired(scores[a], scores[b])
        difference = statistics.fmean(scores[b]) - statistics.fmean(scores[a])
        margin = max(quantile(freedom, comparisons) * error, _RESOLUTION)
        detectable = _detectable(freedom, comparisons) * error
        with_seeds = _detectable(2 * freedom + 1, comparisons) * error / math.sqrt(2)
        judged.append(
            {
                "a": a,
                "b": b,
                "difference": difference,
                "margin": margin,
                "better": None if abs(difference) <= margin else a if difference > 0 else b,
                "detectable": max(detectable, _RESOLUTION),
                "with_twice_the_seeds": max(with_seeds, _RESOLUTION),
                "with_twice_the_tokens": max(detectable / math.sqrt(2), _RESOLUTION),
            }
        )
    return judged


@functools.cache
def quantile(freedom: float, comparisons: int = 1) -> float:
    """Return the standard errors in a margin."""
    return float(stdtrit(freedom, 1 - RISK / 2 / comparisons))


def _paired(a: Sequence[float], b: Sequence[float]) -> tuple[float, float]:
    """Return the standard error of the difference, and its degrees of freedom."""
    return float(np.std(np.subtract(b, a), ddof=1)) / math.sqrt(len(a)), len(a) - 1


@functools.cache
def _detectable(freedom: float, comparisons: int) -> float:
    """Return the true difference, in standard errors, that comes out beyond its margin with the chance POWER."""
    spreads = np.sqrt(chdtri(freedom, (np.arange(1000) + 0.5) / 1000) / freedom)  # as estimated, over the true one
    margins = quantile(freedom, comparisons) * spreads
    return float(brentq(lambda difference: ndtr(difference - margins).mean() - POWER, 0, margins.max() + 10))
