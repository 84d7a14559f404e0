"""The model's weights, their file, and the scores that they give."""

import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np

from webtext.curate.extract.selector.features import Features
from webtext.curate.extract.selector.regions import Array
from webtext.curate.extract.selector.tokens import BUCKET_BITS
from webtext.curate.extract.selector.trees import Trees, squash

FILE = Path(__file__).with_name("model.npz")
# The kinds of page that the linear models tell apart, and the labels that each covers.
PAGE_TYPES = {
    "forum": ["forum"],
    "article": ["article", "news"],
    "news": ["news"],
    "shop": ["product", "collection"],
    "list": ["listing", "collection"],
    "service": ["service"],
    "documentation": ["documentation"],
}
FORUM = list(PAGE_TYPES).index("forum")


class Linear(NamedTuple):
    """Integer weights, by the bucket of a word."""

    names: Array  # [reach or lead, bucket]
    words: Array
    page_types: Array  # [type, bucket]


class Scores(NamedTuple):
    blocks: Array  # from 0 to 1
    is_forum: bool


class Model(NamedTuple):
    linear: Linear
    forum_border: float  # of that page type's score
    passes: tuple[Trees, ...]

    def score(self, features: Features) -> Scores:
        evidence = features.evidence(*self.linear)
        figures = features.first_pass(evidence)
        scores = [squash(self.passes[0].margins(figures))]
        for trees in self.passes[1:]:
            scores.append(squash(trees.margins(np.concatenate([figures, features.next_pass(scores[-1])]))))
        # Alone, the last pass is too sure of itself where the first was wrong.
        return Scores(np.mean(scores, axis=0), bool(evidence.page_types[FORUM] > self.forum_border))

    def save(self, file: Path) -> None:
        """Most buckets have no weight, so only the others are stored."""
        arrays = {"forum_border": np.array(self.forum_border)}
        for name, weights in self.linear._asdict().items():
            used = np.flatnonzero(np.atleast_2d(weights).any(axis=0))
            arrays |= {f"{name}.buckets": used.astype(np.int32), f"{name}.weights": weights[..., used]}
        for number, trees in enumerate(self.passes):
            arrays |= {f"pass{number}.{name}": values for name, values in trees._asdict().items()}
        np.savez_compressed(file, allow_pickle=False, **arrays)


@functools.cache
def load(file: Path = FILE) -> Model:
    with np.load(file, allow_pickle=False) as arrays:
        tables = []
        for name in Linear._fields:
            weights = arrays[f"{name}.weights"]
            tables.append(np.zeros((*weights.shape[:-1], 1 << BUCKET_BITS), weights.dtype))
            tables[-1][..., arrays[f"{name}.buckets"]] = weights
        passes = sorted({name.partition(".")[0] for name in arrays if name.startswith("pass")})
        trees = tuple(Trees(*(arrays[f"{name}.{part}"] for part in Trees._fields)) for name in passes)
        return Model(Linear(*tables), float(arrays["forum_border"]), trees)
