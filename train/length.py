"""The length of a run in steps, from a budget or from the size of its corpus. Needs no torch."""

import dataclasses
import math
from collections.abc import Mapping
from fractions import Fraction
from typing import Any, NamedTuple

from webtext.core.errors import UsageError, require
from webtext.train import depth
from webtext.train.checkpoint.description import Checkpoint
from webtext.train.data.blend import shares
from webtext.train.data.conversations import ChatCorpus, PackedConversations
from webtext.train.data.corpus import Counted, TokenizedCorpus, training_tokens
from webtext.train.objectives.kinds import lengths_of
from webtext.train.objectives.sample import PADDING
from webtext.train.settings import DataConfig, ModelConfig, TrainConfig

_FINE_TUNING_EPOCHS = 3
_STEPS_PER_EPOCH = 16  # that fine-tuning shrinks its batch for
_SMALL_BATCH = 8  # below which it does not, so that the GPUs of a node can still share a batch
_SHORT_SEQUENCE = 128
_FIRST_VALIDATION = 50  # a new model does not overfit in fewer steps
_SURPLUS, _FEWEST_TOKENS = 2, 8_000_000  # tokenized again: times what a run reads, and at least so many


class Budget(NamedTuple):
    """What stands in place of train.steps. Beside `hours`, `tokens` is an estimate, until the steps have been timed."""

    tokens: int | None = None
    epochs: float | None = None
    hours: float | None = None
    most_tokens: int | None = None  # of a llama-dN whose length is left open


class Epoch(NamedTuple):
    sequences: int
    unrepeated: int  # that are drawn before any text comes again, which in a blend can be far fewer
    corpus_id: str

    @classmethod
    def of(cls, corpus: Counted, model: ModelConfig, train: TrainConfig, data: DataConfig) -> "Epoch":
        """Count what the run will draw from: each source of a blend, or else all text as one stream."""
        tokens, length = training_tokens(corpus), lengths_of(model, train).text

        def count(source: str | None) -> int:
            if isinstance(corpus, ChatCorpus):
                return len(PackedConversations(corpus.conversations["train"], length))
            if isinstance(corpus, TokenizedCorpus) and corpus.labels:
                labels = (shard.labels for shard in corpus.shards_of("train", source))
                return sum(int((shard_labels != PADDING).sum()) for shard_labels in labels if shard_labels is not None)
            return max((sum(tokens.values()) if source is None else tokens[source]) - 1, 0) // length

        streams = [(count(source), share) for source, share in shares(data.weights).items()]
        streams = streams or [(count(None), Fraction(1))]
        sequences, unrepeated = sum(size for size, _ in streams), min(size // share for size, share in streams)
        return cls(max(sequences, 1), max(unrepeated, 1), corpus.corpus_id)

    def steps(self, batch_size: int) -> int:
        return max(1, self.unrepeated // batch_size)


def chat_defaults(defaults: TrainConfig, corpus: ChatCorpus) -> TrainConfig:
    """Sequences that are no longer than they need be give more steps, and cost attention less."""
    fitting = max(_SHORT_SEQUENCE, 1 << (corpus.longest - 1).bit_length())
    return dataclasses.replace(defaults, sequence_length=min(defaults.sequence_length, fitting), document_mask=True)


def fine_tuning_batch(usual: int, epoch: Epoch) -> int:
    """Halve the usual batch until a small corpus gives enough steps."""
    size = usual
    while size > epoch.unrepeated or (size >= 2 * _SMALL_BATCH and epoch.steps(size) < _STEPS_PER_EPOCH):
        size //= 2
    return size


def with_batch_size(given: dict[str, Any], sequence_length: int) -> dict[str, Any]:
    """Turn a train.batch_tokens into the nearest number of sequences."""
    if (tokens := given.get("batch_tokens")) is None:
        return given
    require("batch_size" not in given, "Give only one of train.batch_size and train.batch_tokens.")
    require(
        tokens >= sequence_length, f"train.batch_tokens ({tokens:,}) is less than a sequence of {sequence_length:,}."
    )
    others = {name: value for name, value in given.items() if name != "batch_tokens"}
    return others | {"batch_size": round(tokens / sequence_length)}


def scaled_to_budget(
    defaults: TrainConfig, given: Mapping[str, Any], model: ModelConfig, budget: Budget, epoch: Epoch | None
) -> TrainConfig:
    """Give a new llama-dN the batch that suits its tokens. By default those are the usual ones for its size."""
    length = given.get("sequence_length", defaults.sequence_length)
    tokens = min(depth.usual_tokens(model), budget.most_tokens or math.inf)
    if epoch and budget.epochs:
        tokens = budget.epochs * epoch.sequences * length
    elif epoch:
        tokens = min(tokens, depth.SAFE_EPOCHS * epoch.unrepeated * length)
    tokens = budget.tokens or math.ceil(tokens)
    batch_size = given.get("batch_size") or depth.batch_for(tokens, length)
    steps = given.get("steps") or -(-tokens // (batch_size * length))
    return depth.with_length(dataclasses.replace(defaults, batch_size=batch_size), steps)


def text_share_for(train: TrainConfig, epoch: Epoch) -> float:
    """A short run does not wait for all of a large corpus to be tokenized again."""
    wanted = max(_SURPLUS * train.steps * train.batch_size, _FEWEST_TOKENS / train.sequence_length)
    return min(1.0, math.pow(2, math.ceil(math.log2(wanted / epoch.unrepeated))))


def steps_for_hours(hours: float, resumed: Checkpoint) -> int:
    """Scale the run's own count, so that it goes on alike on any machine."""
    earlier = resumed.settings.train
    require(
        earlier.hours > 0,
        f"The length of {resumed.folder} was not given in hours. Change it with --steps, --tokens or --epochs.",
    )
    return max(1, round(earlier.steps * hours / earlier.hours))


def fitted_to_corpus(defaults: TrainConfig, batch_size: int, epoch: Epoch, fine_tuning: bool) -> TrainConfig:
    """Validate before a small corpus is learnt by heart, and end fine-tuning after a few epochs."""
    per_epoch = epoch.steps(batch_size)
    if not fine_tuning:
        interval = min(defaults.validate_every, max(per_epoch, _FIRST_VALIDATION))
        return dataclasses.replace(defaults, validate_every=interval)
    steps = min(defaults.steps, max(1, _FINE_TUNING_EPOCHS * epoch.unrepeated // batch_size))
    interval = min(defaults.validate_every, -(-per_epoch // 2))
    return dataclasses.replace(defaults, steps=steps, validate_every=interval)


def steps_for(budget: Budget, train: TrainConfig, epoch: Epoch | None, resumed: Checkpoint | None) -> int:
    """Return the first step that has spent the budget. Earlier steps may have had another batch size."""
    step, drawn = (resumed.state.step, resumed.state.position) if resumed else (0, 0)
    if budget.tokens:
        spent = (resumed and resumed.state.tokens) or drawn * train.sequence_length
        left = Fraction(budget.tokens - spent, train.sequence_length)
    elif epoch is None:
        raise UsageError("--epochs needs --data.")
    else:
        is_same = resumed and resumed.corpus_id == epoch.corpus_id  # the position starts anew with another corpus
        left = Fraction(str(budget.epochs)) * epoch.sequences - (drawn if is_same else 0)
    return max(1, step + math.ceil(left / train.batch_size))
