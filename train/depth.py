"""The models llama-dN, whose shape, rate, batch and vocabulary all follow from their depth. Needs no torch.

benchmarks/train_depths.py holds the rules for the rate and the batch to a sweep.
"""

import dataclasses
import math
import re

from webtext.core.errors import require
from webtext.train.model.families import spec_of
from webtext.train.settings import ModelConfig, TrainConfig

DEEPEST = 128
TOKENS_PER_PARAMETER = 20  # Chinchilla's 70B parameters and 1.4T tokens (Hoffmann et al., 2022)
SAFE_EPOCHS = 4  # repeated text is about as good as new up to here (Muennighoff et al., 2023)

_WIDTH_PER_LAYER = 64
_FEWEST_HEADS = 4
_SHORTEST_CONTEXT, _LONGEST_CONTEXT = 128, 2048
_VOCABULARY_PER_LAYER = 1024
_RATE_AT_DEPTH_1 = 0.017
_SMALLEST_BATCH = 8  # sequences, so that the GPUs of a node can share it
_VALIDATIONS = 5


def depth_of(name: str | None) -> int | None:
    """Return the N of llama-dN, or None for any other name."""
    if not (match := re.fullmatch(r"llama-d([0-9]{1,9})", name or "")):
        return None
    require(1 <= int(match[1]) <= DEEPEST, f"The N of llama-dN is a depth from 1 to {DEEPEST}, not {match[1]}.")
    return int(match[1])


def model_at(depth: int) -> ModelConfig:
    hidden = _WIDTH_PER_LAYER * depth
    return ModelConfig(
        name=f"llama-d{depth}",
        family="llama",
        layers=depth,
        hidden=hidden,
        heads=max(depth, _FEWEST_HEADS),
        context=min(max(1 << (hidden.bit_length() - 1), _SHORTEST_CONTEXT), _LONGEST_CONTEXT),
        vocab_size=vocabulary_at(depth, ModelConfig.vocab_size),
        qk_norm=True,
        tied_output=False,
        zero_init=True,
    )


def vocabulary_at(depth: int, vocab_size: int) -> int:
    """Keep the corpus's vocabulary, unless its output layer would outweigh all the blocks and can be halved."""
    hidden, small = _WIDTH_PER_LAYER * depth, _VOCABULARY_PER_LAYER * depth
    outweighs = vocab_size * hidden > depth * 12 * hidden**2
    return small if outweighs and vocab_size > 2 * small else vocab_size


def usual_tokens(model: ModelConfig) -> int:
    """The embedding is only looked up, so its parameters do not count."""
    looked_up = 0 if model.tied_output else model.vocab_size * model.hidden
    return TOKENS_PER_PARAMETER * (spec_of(model).active_parameters - looked_up)


def rate_for(model: ModelConfig) -> float:
    """A step of Muon grows with the root of the width, so the rate falls with it."""
    return float(f"{_RATE_AT_DEPTH_1 * math.sqrt(_WIDTH_PER_LAYER / model.hidden):.2g}")


def batch_for(tokens: int, sequence_length: int) -> int:
    """Return the sequences of a step in a run of so many tokens. The batch and the steps grow alike."""
    doublings = round(math.log2(2 * math.sqrt(tokens) / sequence_length))
    return max(1 << max(doublings, 0), _SMALLEST_BATCH)


def with_length(train: TrainConfig, steps: int) -> TrainConfig:
    """Fit the warm-up and the intervals to a run of so many steps."""
    interval = min(max(-(-steps // _VALIDATIONS), 50), 1000)
    warmup = min(max(steps // 50, 10), 500)
    return dataclasses.replace(train, steps=steps, warmup_steps=warmup, validate_every=interval, save_every=interval)
