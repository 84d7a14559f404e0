"""Telling a document's label from its beginning. Needs no torch."""

import numpy as np

from webtext.train.objectives.sample import Ids, Lengths, Sample
from webtext.train.objectives.special_tokens import SpecialTokens
from webtext.train.settings import TrainConfig

SPECIAL_TOKENS = ("cls_token", "pad_token")
OPTIONS = ("label",)
IS_PADDED = True


def lengths(train: TrainConfig) -> Lengths:
    return Lengths(train.sequence_length, targets=1, text=train.sequence_length - 2)


def sample(row: Ids, specials: SpecialTokens, train: TrainConfig, random: np.random.Generator) -> Sample:
    """The row ends with the label."""
    return Sample(np.concatenate([[specials["cls_token"]], row[:-1], [specials.end]]), np.zeros(1, np.int64), row[-1:])
