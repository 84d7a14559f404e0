"""The objectives that make samples of a text. The two of causal models need none. Needs no torch.

An objective must take all its randomness from the generator that it is given.
"""

from typing import Protocol

import numpy as np

from webtext.core.errors import require
from webtext.train.model.families import spec_of
from webtext.train.objectives import labels, masked, spans
from webtext.train.objectives.sample import Ids, Lengths, Sample
from webtext.train.objectives.special_tokens import SpecialTokens
from webtext.train.settings import ModelConfig, TrainConfig


class Objective(Protocol):
    """What an objective's module states."""

    @property
    def SPECIAL_TOKENS(self) -> tuple[str, ...]: ...

    @property
    def OPTIONS(self) -> tuple[str, ...]:
        """Its own settings, among those of `train`."""

    @property
    def IS_PADDED(self) -> bool:
        """Whether even a sample for training can be short."""

    def lengths(self, train: TrainConfig) -> Lengths: ...

    def sample(self, row: Ids, specials: SpecialTokens, train: TrainConfig, random: np.random.Generator) -> Sample:
        """The row has up to `lengths(train).text` tokens, and then one more value."""


OBJECTIVES: dict[str, Objective] = {"masked": masked, "labels": labels, "spans": spans}
_SHORTEST = 8  # tokens of a sequence that leave room for special tokens and text


def objective_of(model: ModelConfig) -> Objective | None:
    """Return how a model's samples are made, which follows from its head."""
    return OBJECTIVES.get(spec_of(model).objectives[0])


def lengths_of(model: ModelConfig, train: TrainConfig) -> Lengths:
    objective, length = objective_of(model), train.sequence_length
    return objective.lengths(train) if objective else Lengths(inputs=length, targets=length, text=length)


def check_options(model: ModelConfig, train: TrainConfig) -> None:
    """Refuse a setting that the model's objective would pass over."""
    objective, possible = objective_of(model), spec_of(model).objectives
    chosen = train.objective or possible[0]
    require(chosen in possible, f"The objective of {model.name} can be {' or '.join(possible)}, but not {chosen}.")
    require(chosen != "chat" or train.document_mask, "Conversations never see each other, so keep train.document_mask.")
    allowed = objective.OPTIONS if objective else ("document_mask",)
    for name in ("document_mask", *(name for other in OBJECTIVES.values() for name in other.OPTIONS)):
        is_usual = name in allowed or getattr(train, name) == getattr(TrainConfig, name)
        require(is_usual, f"train.{name} is not for {model.name}, whose objective is {chosen}.")
    is_long = not objective or train.sequence_length >= _SHORTEST
    require(is_long, f"{model.name} needs a train.sequence_length of at least {_SHORTEST}.")
