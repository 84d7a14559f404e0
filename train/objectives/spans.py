"""T5's objective (Raffel et al., 2020): the decoder writes the spans that were cut from the text. Needs no torch.

text      Thank you for inviting me to your party
inputs    Thank you <extra_id_0> me to your <extra_id_1> </s>
targets   <extra_id_0> for inviting <extra_id_1> party </s>
"""

import bisect

import numpy as np

from webtext.core.errors import require
from webtext.train.objectives.sample import Ids, Lengths, Sample
from webtext.train.objectives.special_tokens import SpecialTokens
from webtext.train.settings import TrainConfig

_SENTINELS = tuple(f"<extra_id_{number}>" for number in range(100))
SPECIAL_TOKENS = ("pad_token", *_SENTINELS)
OPTIONS = ("mask_share", "span_length")
IS_PADDED = False


def lengths(train: TrainConfig) -> Lengths:
    """Take as much text as fills the encoder's sequence."""
    require(train.mask_share <= 0.5, "train.mask_share must be at most 0.5 here, so that text parts each two spans.")

    def inputs(text: int) -> int:
        cut, spans = noise(text, train)
        return text - cut + spans + 1

    text = bisect.bisect_right(range(2 * train.sequence_length), train.sequence_length, key=inputs) - 1
    targets = sum(noise(text, train)) + 1
    return Lengths(train.sequence_length, targets, text, decoded=targets)


def sample(row: Ids, specials: SpecialTokens, train: TrainConfig, random: np.random.Generator) -> Sample:
    text = row[:-1]  # the last is the next row's first
    cut, spans = noise(len(text), train)
    sizes = np.stack([_partition(len(text) - cut, spans, random), _partition(cut, spans, random)], 1)
    parts = np.split(text, sizes.cumsum()[:-1]) if spans else []
    sentinels = [[specials[sentinel]] for sentinel in _SENTINELS[:spans]]
    kept = [part for pair in zip(parts[::2], sentinels, strict=True) for part in pair] or [text]
    removed = [part for pair in zip(sentinels, parts[1::2], strict=True) for part in pair]
    inputs, targets = (np.concatenate([*pieces, [specials.end]]) for pieces in (kept, removed))
    return Sample(inputs, np.arange(len(targets)), targets, np.append(specials["pad_token"], targets[:-1]))


def noise(tokens: int, train: TrainConfig) -> tuple[int, int]:
    """Return how many tokens are cut, and in how many spans."""
    cut = min(max(round(tokens * train.mask_share), 1), tokens // 2)
    return cut, min(max(round(cut / train.span_length), 1), cut, len(_SENTINELS))


def _partition(total: int, parts: int, random: np.random.Generator) -> Ids:
    """Return positive sizes with that sum, each choice as likely as any other."""
    return np.diff([0, *np.sort(random.permutation(max(total - 1, 0))[: max(parts - 1, 0)] + 1), total])
