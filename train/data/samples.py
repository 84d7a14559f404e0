"""A split as a model's objective sees it. Needs no torch."""

from collections.abc import Sequence

import numpy as np

from webtext.train.data.conversations import ChatCorpus, PackedConversations
from webtext.train.data.corpus import Sequences, TokenizedCorpus
from webtext.train.data.labels import Documents
from webtext.train.objectives.kinds import Objective, lengths_of, objective_of
from webtext.train.objectives.sample import PADDING, Ids, Sample
from webtext.train.objectives.special_tokens import SpecialTokens
from webtext.train.settings import ModelConfig, TrainConfig


class Samples:
    """What is random in a sample follows from the seed and its index in the run, so no layout changes it."""

    def __init__(self, text: Sequences, objective: Objective, specials: SpecialTokens, train: TrainConfig) -> None:
        self.files, self.whole, self._lengths = text.files, text.whole, objective.lengths(train)
        self._text, self._objective, self._specials, self._train = text, objective, specials, train

    def __len__(self) -> int:
        return len(self._text)

    def __getitem__(self, index: int) -> Sample:
        """This is for validation, and so the same with any seed."""
        return self._sample(self._text.read([index])[0], [index])

    def read(self, indices: list[int]) -> Ids:
        """A row past the end is all padding."""
        empty = np.full(sum(self._lengths.parts), PADDING)
        return np.stack([self._lengths.row(self[index]) if index < len(self) else empty for index in indices])

    def draw(self, draw_index: int, seed: int) -> Ids:
        return self._lengths.row(self._sample(self._text.draw(draw_index, seed)[0], [draw_index, seed, 1]))[None]

    def _sample(self, row: Ids, seeds: Sequence[int]) -> Sample:
        return self._objective.sample(row[row != PADDING], self._specials, self._train, np.random.default_rng(seeds))


Stream = Sequences | Samples | PackedConversations


class Streams:
    def __init__(self, corpus: TokenizedCorpus, model: ModelConfig, train: TrainConfig) -> None:
        self._corpus, self._model, self._train, self._specials = corpus, model, train, special_tokens_for(model, corpus)

    def open(self, split: str, source: str | None = None) -> Stream:
        """Take one source's part of a split, or all of it."""
        corpus, objective, length = self._corpus, objective_of(self._model), lengths_of(self._model, self._train).text
        if isinstance(corpus, ChatCorpus):
            return PackedConversations(corpus.conversations[split], length)
        text = Documents(corpus, split, length, source) if corpus.labels else corpus.sequences(split, length, source)
        return Samples(text, objective, self._specials, self._train) if objective and self._specials else text


def special_tokens_for(model: ModelConfig, corpus: TokenizedCorpus) -> SpecialTokens | None:
    objective = objective_of(model)
    return (
        SpecialTokens(corpus.definition, corpus.tokenizer.end_of_text, objective.SPECIAL_TOKENS) if objective else None
    )
