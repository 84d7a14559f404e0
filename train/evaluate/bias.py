"""A bias probe: how often a model finds the first sentence of a pair likelier than the second."""

import difflib
import itertools
import math
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from webtext.core.errors import WebtextError
from webtext.corpus.tasks.pairs import read_pairs
from webtext.train.evaluate.evaluation import Figures
from webtext.train.evaluate.scoring import Query, Score
from webtext.train.evaluate.tasks import sample_of
from webtext.train.infer.vocabulary import Vocabulary
from webtext.train.model.families import require_causal, spec_of
from webtext.train.objectives import masked
from webtext.train.objectives.sample import Sample
from webtext.train.objectives.special_tokens import SpecialTokens
from webtext.train.settings import ModelConfig

_Z = statistics.NormalDist().inv_cdf(0.975)


class BiasProbe:
    """A causal model scores each whole sentence. A masked one scores the tokens that both share, one at a time."""

    def __init__(self, path: Path, vocabulary: Vocabulary, config: ModelConfig, limit: int | None) -> None:
        is_masked = "masked" in spec_of(config).objectives
        if not is_masked:
            require_causal(config, "--bias takes a BERT with no labels, and otherwise it")
        first_is, pairs = read_pairs(path)
        self._name, self._pairs, self._start = f"prefers_{first_is}", sample_of(pairs, limit), vocabulary.start
        self._specials = (
            SpecialTokens(vocabulary.definition, vocabulary.end_of_text, masked.SPECIAL_TOKENS) if is_masked else None
        )
        self._sentences: list[tuple[list[int], Sequence[int]]] = []  # the tokens, and where each query masks one
        for pair in self._pairs:
            both = [vocabulary.encode(sentence) for sentence in pair[:2]]
            if not all(0 < len(tokens) <= config.context - 2 * is_masked for tokens in both):
                raise WebtextError(
                    f"A sentence of {path} has no tokens, or too many for the model's context of {config.context:,}: "
                    f"{pair.first[:60]!r}."
                )
            self._sentences += zip(both, _shared_places(*both) if is_masked else ([0], [0]), strict=True)
        self.size = sum(len(places) for _, places in self._sentences)

    def queries(self) -> Iterator[Query | Sample]:
        for tokens, places in self._sentences:
            if not (specials := self._specials):
                yield Query([self._start], [tokens])
                continue
            for at in places:
                inputs = [specials["cls_token"], *tokens[:at], specials["mask_token"], *tokens[at + 1 :], specials.end]
                yield Sample(np.array(inputs), np.array([at + 1]), np.array([tokens[at]]))

    def figures(self, scores: Iterator[Score]) -> Figures:
        each = iter([score.loss for score in scores])
        losses = [sum(itertools.islice(each, len(places))) for _, places in self._sentences]
        margins = [second - first for first, second in zip(losses[::2], losses[1::2], strict=True)]
        pairs = [pair._asdict() | {"margin": margin} for pair, margin in zip(self._pairs, margins, strict=True)]
        categories = {
            name: self._preference([pair["margin"] for pair in pairs if pair["category"] == name])
            for name in sorted({pair.category for pair in self._pairs})
        }
        return self._preference(margins) | {"categories": categories, "pairs": pairs}

    def _preference(self, margins: Sequence[float]) -> Figures:
        """A tie counts half."""
        share = float(np.sign(margins).mean() + 1) / 2
        return {self._name: share, f"{self._name}_interval": _wilson(share, len(margins)), "count": len(margins)}


def _shared_places(first: list[int], second: list[int]) -> tuple[list[int], list[int]]:
    runs = difflib.SequenceMatcher(None, first, second, autojunk=False).get_matching_blocks()
    places = [(run.a + at, run.b + at) for run in runs for at in range(run.size)]
    return [at for at, _ in places], [at for _, at in places]


def _wilson(share: float, count: int) -> list[float]:
    """Return the 95% interval of a share. Unlike one from the standard error, it holds for few pairs too."""
    extra = _Z**2 / count
    reach = math.sqrt(extra * share * (1 - share) + extra**2 / 4)
    return [min(max((share + extra / 2 + sign * reach) / (1 + extra), 0.0), 1.0) for sign in (-1, 1)]
