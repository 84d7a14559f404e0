"""The model's weights, their file, and the scores that they give."""

import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np

from webtext.curate.extract.selector.features import Features
from webtext.curate.extract.selector.network import Layer, Network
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
# Alone, the second pass is too sure of itself where the first was wrong.
_NETWORK_SHARE, _FIRST_SHARE, _SECOND_SHARE = 0.4, 0.1, 0.5
# The trees have one border for all high scores of a block's words, so what lies above this is added to their log-odds.
_PLAIN_APPEAL, _APPEAL_SHARE = 5, 0.7
WEIGHT_UNIT = 256  # a linear weight of this size adds 1 to the log-odds
_TREES = ("first", "second", "clutter")


class Linear(NamedTuple):
    """Integer weights, by the bucket of a word."""

    names: Array  # [reach or lead, bucket]
    words: Array
    asides: Array  # of words too, learnt only amid the main text: they tell it from captions, credits and appeals
    appeals: Array  # of all words of a block, learnt from the blocks that are marked as clutter
    page_types: Array  # [type, bucket]


class Scores(NamedTuple):
    blocks: Array  # from 0 to 1
    is_forum: bool
    clutter: Array  # the chance that a block is an appeal, a button or a link to another page, even amid the text


class Model(NamedTuple):
    linear: Linear
    forum_border: float  # of that page type's score
    network: Network
    first: Trees
    second: Trees  # also sees the scores that the first gave
    clutter: Trees  # sees what the second does

    def score(self, features: Features) -> Scores:
        evidence = features.evidence(*self.linear)
        figures = features.first_pass(evidence)
        first = squash(self.first.margins(figures))
        more = np.concatenate([figures, features.next_pass(first)])
        second = squash(self.second.margins(more))
        mean = _NETWORK_SHARE * squash(self.network.margins(figures)) + _FIRST_SHARE * first + _SECOND_SHARE * second
        excess = np.maximum(evidence.appeals / WEIGHT_UNIT - _PLAIN_APPEAL, 0)
        clutter = squash(self.clutter.margins(more) + _APPEAL_SHARE * excess)
        return Scores(mean, bool(evidence.page_types[FORUM] > self.forum_border), clutter)

    def save(self, file: Path) -> None:
        """Most buckets have no weight, so only the others are stored."""
        arrays = {"forum_border": np.array(self.forum_border)}
        for name, weights in self.linear._asdict().items():
            used = np.flatnonzero(np.atleast_2d(weights).any(axis=0))
            arrays |= {f"{name}.buckets": used.astype(np.int32), f"{name}.weights": weights[..., used]}
        arrays |= {"network.means": self.network.means, "network.scales": self.network.scales}
        parts: dict[str, Trees | Layer] = {part: getattr(self, part) for part in _TREES}
        parts |= {f"layer{number}": layer for number, layer in enumerate(self.network.layers)}
        for part, named in parts.items():
            arrays |= {f"{part}.{name}": values for name, values in named._asdict().items()}
        np.savez_compressed(file, allow_pickle=False, **arrays)


@functools.cache
def load(file: Path = FILE) -> Model:
    with np.load(file, allow_pickle=False) as arrays:
        tables = []
        for name in Linear._fields:
            weights = arrays[f"{name}.weights"]
            # The weights of one bucket are read together, so they lie side by side.
            tables.append(np.zeros((*weights.shape[:-1], 1 << BUCKET_BITS), weights.dtype, order="F"))
            tables[-1][..., arrays[f"{name}.buckets"]] = weights
        numbered = sorted({name.partition(".")[0] for name in arrays if name.startswith("layer")})
        layers = tuple(Layer(*(arrays[f"{part}.{name}"] for name in Layer._fields)) for part in numbered)
        network = Network(arrays["network.means"], arrays["network.scales"], layers)
        trees = (Trees(*(arrays[f"{part}.{name}"] for name in Trees._fields)) for part in _TREES)
        return Model(Linear(*tables), float(arrays["forum_border"]), network, *trees)
