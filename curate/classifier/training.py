"""Fits the classifier, and measures it on documents that it did not see."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, sparse, special, stats

from webtext.core.errors import WebtextError
from webtext.curate.classifier.model import BUCKETS, Classifier, Regression, features, fold_of

Examples = Sequence[NDArray[np.int32]]  # the features of each document

_PRIOR_VARIANCE = 10.0  # of each weight
_FOLDS = 5
_RUN_WORDS = 8


def train(good: Sequence[str], ordinary: Sequence[str]) -> tuple[Classifier, float]:
    """Return the classifier and its AUC. Each example is held out from the regression that scores it."""
    run_words, folds = _into_folds(good, ordinary)
    kinds = [
        list(zip(fold_numbers, map(features, texts), strict=True))
        for fold_numbers, texts in zip(folds, (good, ordinary), strict=True)
    ]
    regressions: list[Regression] = []
    for held_out in range(_FOLDS):
        regressions += fit(*([buckets for fold, buckets in kind if fold != held_out] for kind in kinds)).folds
    high, low = ([regressions[fold].score(buckets) for fold, buckets in kind] for kind in kinds)
    return Classifier(regressions, run_words), float(stats.mannwhitneyu(high, low).statistic / (len(high) * len(low)))


def _into_folds(*kinds: Sequence[str]) -> tuple[int, list[list[int]]]:
    """Texts from one template share their runs of words, and would crowd into one fold. Then all words decide."""
    for run_words, most in ((_RUN_WORDS, 0.4), (0, 0.9)):
        folds = [[fold_of(text, _FOLDS, run_words) for text in texts] for texts in kinds]
        if all(np.bincount(fold_numbers).max() <= most * len(fold_numbers) for fold_numbers in folds):
            return run_words, folds
    raise WebtextError("Nearly all documents of one kind have the same words. Give more, and more varied ones.")


def fit(good: Examples, ordinary: Examples) -> Classifier:
    """Fit one fold. Both kinds weigh the same, however many there are of each."""
    examples, sizes = [*good, *ordinary], [len(good), len(ordinary)]
    buckets, offsets = np.concatenate(examples), np.cumsum([0, *map(len, examples)])
    met = np.bincount(buckets, minlength=BUCKETS)
    idf = np.where(met > 1, 1 + np.log(len(examples) / np.maximum(met, 1)), 0).astype(np.float32)
    known = np.flatnonzero(idf)
    matrix = sparse.csr_array((idf[buckets], buckets, offsets), (len(examples), BUCKETS))[:, known]
    matrix.data /= np.repeat(sparse.linalg.norm(matrix, axis=1), np.diff(matrix.indptr))
    signs, shares = np.repeat([1.0, -1.0], sizes), np.repeat(len(examples) / 2 / np.array(sizes), sizes)

    def loss(parameters: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        weights, bias = parameters[:-1], parameters[-1]
        margins = signs * (matrix @ weights.astype(np.float32) + bias)
        gradient = -shares * signs * special.expit(-margins)
        value = shares @ np.logaddexp(0, -margins) + weights @ weights / (2 * _PRIOR_VARIANCE)
        return value, np.append(gradient.astype(np.float32) @ matrix + weights / _PRIOR_VARIANCE, gradient.sum())

    best = optimize.minimize(loss, np.zeros(len(known) + 1), jac=True, method="L-BFGS-B", options={"ftol": 1e-6}).x
    weights = np.zeros(BUCKETS, np.float32)
    weights[known] = best[:-1]
    return Classifier([Regression(idf, weights, float(best[-1]))])
