"""Telling a document's label from its beginning. Needs no torch."""

import numpy as np

from webtext.train.objectives.marks import Marks
from webtext.train.objectives.sample import Ids, Lengths, Sample
from webtext.train.settings import TrainConfig

MARKS = ("cls_token", "pad_token")
OPTIONS = ("label",)
IS_PADDED = True


def lengths(train: TrainConfig) -> Lengths:
    return Lengths(train.sequence_length, targets=1, text=train.sequence_length - 2)


def sample(row: Ids, marks: Marks, train: TrainConfig, random: np.random.Generator) -> Sample:
    """The row ends with the label."""
    return Sample(np.concatenate([[marks["cls_token"]], row[:-1], [marks.end]]), np.zeros(1, np.int64), row[-1:])
