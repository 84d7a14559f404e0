"""Fits the classifier, and measures it on documents that it did not see."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, sparse, special, stats

from webtext.core.errors import WebtextError
from webtext.curate.classifier.model import Classifier, Regression, features, fold_of
from webtext.curate.classifier.sketch import BUCKETS, Sketch

Examples = Sequence[NDArray[np.int32]]  # the features of each document

_PRIOR_VARIANCE = 10.0  # of each weight
_SHAPE_SCALE = 0.07  # of each standardized figure, beside a vector of words of length 1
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
    high, low = ([regressions[fold].score(Sketch(buckets)) for fold, buckets in kind] for kind in kinds)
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
    shares = np.repeat(len(examples) / 2 / np.array(sizes), sizes)
    return Classifier([_regress([Sketch(buckets) for buckets in examples], np.repeat([1.0, 0.0], sizes), shares)])


def fit_scores(
    sketches: Sequence[Sketch], scores: NDArray[np.float64], shares: NDArray[np.float64] | None = None
) -> Classifier:
    """Learn to give these scores. `shares` says how much each example weighs."""
    lowest, highest = np.quantile(scores, [0.001, 0.999]).tolist()  # an outlier would squeeze all others together
    if lowest == highest:
        lowest, highest = float(scores.min()), float(scores.max())
    targets = np.clip((scores - lowest) / (highest - lowest), 0, 1)
    regression = _regress(sketches, targets, np.ones(len(scores)) if shares is None else shares)
    coarse = (np.round(regression.weights * 256) / 256).astype(np.float32)  # which halves the file
    return Classifier([replace(regression, weights=coarse)], span=(lowest, highest))


def _regress(examples: Sequence[Sketch], targets: NDArray[np.float64], shares: NDArray[np.float64]) -> Regression:
    """Logistic regression on targets from 0 to 1."""
    buckets = np.concatenate([example.buckets for example in examples])
    offsets = np.cumsum([0, *(len(example.buckets) for example in examples)])
    met = np.bincount(buckets, minlength=BUCKETS)
    idf = np.where(met > 1, 1 + np.log(len(examples) / np.maximum(met, 1)), 0).astype(np.float32)
    known = np.flatnonzero(idf)
    words = sparse.csr_array((idf[buckets], buckets, offsets), (len(examples), BUCKETS))[:, known]
    words.data /= np.repeat(sparse.linalg.norm(words, axis=1), np.diff(words.indptr))
    shapes = np.array([example.shape for example in examples])
    centre, scale = shapes.mean(0), _SHAPE_SCALE / np.maximum(shapes.std(0), 0.01)
    matrix = sparse.hstack([words, sparse.csr_array((shapes - centre) * scale)], "csr", np.float32)

    def loss(parameters: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        weights, bias = parameters[:-1], parameters[-1]
        logits = (matrix @ weights.astype(np.float32)).astype(np.float64) + bias
        gradient = shares * (special.expit(logits) - targets)
        value = shares @ (np.logaddexp(0, logits) - targets * logits) + weights @ weights / (2 * _PRIOR_VARIANCE)
        return value, np.append(gradient.astype(np.float32) @ matrix + weights / _PRIOR_VARIANCE, gradient.sum())

    best = optimize.minimize(loss, np.zeros(matrix.shape[1] + 1), jac=True, method="L-BFGS-B", options={"ftol": 1e-6}).x
    weights, shape_weights = np.zeros(BUCKETS, np.float32), best[len(known) : -1] * scale
    weights[known] = best[: len(known)]
    return Regression(idf, weights, float(best[-1] - centre @ shape_weights), shape_weights.tolist())
