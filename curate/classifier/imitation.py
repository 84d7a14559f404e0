"""Distils a column of a corpus into a classifier."""

import heapq
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import stats

from webtext.core.errors import WebtextError, require, suggestion
from webtext.core.storage import Location
from webtext.corpus.manifest import Manifest
from webtext.corpus.texts import read_groups
from webtext.curate.classifier.model import Classifier, fold_of
from webtext.curate.classifier.sketch import sketch
from webtext.curate.classifier.training import fit_scores
from webtext.curate.records import hash_key

_FEWEST = 50  # documents


def imitate(
    score: str, corpus: Location, manifest: Manifest, limit: int, advance: Callable[[int], None]
) -> tuple[Classifier, dict[str, Any]]:
    """Return the imitation, and how well one that has not seen a fifth of the sample agrees with the score there."""
    known = f"It has {', '.join(manifest.scores)}." if manifest.scores else "Add one with --set score.NAME.model=MODEL."
    require(score in manifest.scores, f"{corpus} has no score {score}. {known}{suggestion(score, manifest.scores)}")
    sample = _lowest_hashes(_scored_texts(score, corpus, manifest, advance), limit)
    sketches, wanted = [sketch(text) for text, _ in sample], np.array([value for _, value in sample])
    is_held_out = np.array([fold_of(text, 5, run_words=8) == 0 for text, _ in sample], bool)
    if not 0.1 * len(sample) <= is_held_out.sum() <= 0.4 * len(sample):  # one template crowds them into one fold
        is_held_out = np.arange(len(sample)) % 5 == 0
    if len(sample) < _FEWEST or min(np.ptp(wanted[is_held_out]), np.ptp(wanted[~is_held_out])) == 0:
        raise WebtextError(
            f"{corpus} has {len(sample):,} documents with the score {score}, and {len(set(wanted)):,} different values "
            f"of it. An imitation needs {_FEWEST} documents, with scores that vary."
        )
    trial = fit_scores([sketches[row] for row in np.flatnonzero(~is_held_out)], wanted[~is_held_out])
    predicted = np.array([trial.score(sample[row][0]) for row in np.flatnonzero(is_held_out)])
    return fit_scores(sketches, wanted), {
        "imitates": score,
        "documents": len(sample),
        "held_out": len(predicted),
        "rank_correlation": float(np.nan_to_num(stats.spearmanr(predicted, wanted[is_held_out]).statistic)),
        "mean_error": float(np.abs(predicted - wanted[is_held_out]).mean()),
        "mean_error_of_a_constant": float(np.abs(np.median(wanted[~is_held_out]) - wanted[is_held_out]).mean()),
    }


def _scored_texts(
    score: str, corpus: Location, manifest: Manifest, advance: Callable[[int], None]
) -> Iterator[tuple[str, float]]:
    for shard in (shard for shard in manifest.shards if shard.split == "train"):
        for _, group in read_groups(corpus / shard.text, ["text", score]):
            scored = group.drop_null()
            yield from zip(scored["text"].to_pylist(), scored[score].to_pylist(), strict=True)
            advance(len(group))


def _lowest_hashes(rows: Iterator[tuple[str, float]], limit: int) -> list[tuple[str, float]]:
    """A mixture can hold a text several times, and it counts once."""
    return list(dict(heapq.nsmallest(limit, rows, key=lambda row: hash_key(row[0]))).items())
