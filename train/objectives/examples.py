"""From a micro-batch on the device to what the model takes."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from webtext.train.model.packing import EncoderRows, Packing, PairPacking, PairRows, Rows
from webtext.train.objectives.kinds import objective_of
from webtext.train.objectives.sample import PADDING, Lengths
from webtext.train.settings import ModelConfig, Settings


class Example(NamedTuple):
    inputs: Tensor  # [tokens]
    packing: Packing | PairPacking
    targets: Tensor  # a negative one is not scored
    scored: Tensor | None = None  # the output that each target is for; None means one for each


@dataclass(frozen=True)
class NextToken:
    """Predicting each token from those before it."""

    width: int  # of a micro-batch
    # With it, attention stays inside a document. The token counts as the next one's first, as it does in a prompt.
    end_of_text: int | None
    model: ModelConfig
    dtype: torch.dtype  # of the model

    @property
    def tokens(self) -> int:
        """That the model takes for each row."""
        return self.width - 1

    def __call__(self, micro_batch: Tensor, training: bool = True) -> Example:
        """Take [sequences, length + 1] token ids."""
        inputs = micro_batch[:, :-1]
        begins = None if self.end_of_text is None else inputs == self.end_of_text
        return Example(inputs.flatten(), Rows(inputs, self.model, self.dtype, begins), micro_batch[:, 1:].flatten())


@dataclass(frozen=True)
class AssistantTurns:
    """Predicting the assistant's tokens of conversations, which lie end to end and do not see each other."""

    tokens: int
    model: ModelConfig
    dtype: torch.dtype

    @property
    def width(self) -> int:
        return 3 * self.tokens

    def __call__(self, micro_batch: Tensor, training: bool = True) -> Example:
        """Take rows as data/conversations.py packs them."""
        inputs, targets, begins = micro_batch.chunk(3, 1)
        return Example(inputs.flatten(), Rows(inputs, self.model, self.dtype, begins != 0), targets.flatten())


@dataclass(frozen=True)
class FromSamples:
    lengths: Lengths
    is_padded: bool  # even in training; a mask keeps a GPU from its fastest attention
    decoded: int  # the decoder's length, which sequence parallelism can need to be longer than a sample's
    dtype: torch.dtype

    @property
    def tokens(self) -> int:
        return self.lengths.inputs + self.decoded

    @property
    def width(self) -> int:
        return sum(self.lengths.parts)

    def __call__(self, micro_batch: Tensor, training: bool = True) -> Example:
        """Take rows as Lengths.row makes them."""
        inputs, scored, targets, decoded = micro_batch.split(self.lengths.parts, 1)
        rows = EncoderRows(inputs, self.is_padded or not training, self.dtype)
        firsts = torch.arange(rows.rows, device=inputs.device)[:, None] * (self.decoded or rows.length)
        decoded = F.pad(decoded, (0, self.decoded - decoded.shape[1]), value=PADDING)
        return Example(
            torch.cat([inputs.flatten(), decoded.flatten()]),
            PairRows(rows, self.decoded) if self.decoded else rows,
            targets.flatten(),
            (firsts + scored.clamp(min=0)).flatten(),
        )


def examples_for(settings: Settings, end_of_text: int, dtype: torch.dtype) -> NextToken | AssistantTurns | FromSamples:
    train = settings.train
    if train.objective == "chat":
        return AssistantTurns(train.sequence_length, settings.model, dtype)
    if objective := objective_of(settings.model):
        lengths, ranks = objective.lengths(train), settings.parallel.tp if settings.parallel.sequence else 1
        return FromSamples(lengths, objective.IS_PADDED, lengths.decoded + -lengths.decoded % ranks, dtype)
    return NextToken(train.sequence_length + 1, end_of_text if train.document_mask else None, settings.model, dtype)
