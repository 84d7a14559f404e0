"""BERT's objective (Devlin et al., 2019), with whole words masked. Needs no torch."""

import numpy as np

from webtext.train.objectives.sample import Ids, Lengths, Sample
from webtext.train.objectives.special_tokens import SpecialTokens
from webtext.train.settings import TrainConfig

SPECIAL_TOKENS = ("cls_token", "mask_token", "pad_token")
OPTIONS = ("mask_share",)
IS_PADDED = False

_MASKED, _SWAPPED = 0.8, 0.1  # shares of the chosen tokens; the rest stay as they are


def lengths(train: TrainConfig) -> Lengths:
    text = train.sequence_length - 2
    return Lengths(train.sequence_length, _budget(text, train), text)


def sample(row: Ids, specials: SpecialTokens, train: TrainConfig, random: np.random.Generator) -> Sample:
    text = row[:-1]  # the last is the next row's first
    chosen = _whole_words(text, specials, _budget(len(text), train), random)
    draws, swaps = random.random(len(chosen)), random.choice(specials.text_tokens, len(chosen))
    inputs = np.concatenate([[specials["cls_token"]], text, [specials.end]])
    inputs[chosen + 1] = np.select(
        [draws < _MASKED, draws < _MASKED + _SWAPPED], [specials["mask_token"], swaps], text[chosen]
    )
    return Sample(inputs, chosen + 1, text[chosen])


def _budget(tokens: int, train: TrainConfig) -> int:
    return max(1, round(train.mask_share * tokens))


def _whole_words(text: Ids, specials: SpecialTokens, budget: int, random: np.random.Generator) -> Ids:
    """Take words in a random order, as long as they fit. One that could never fit, as in Chinese, counts as several."""
    starts = specials.word_starts(text).tolist()
    words = [
        range(at, min(at + budget, stop))
        for start, stop in zip(starts, [*starts[1:], len(text)], strict=True)
        if specials.is_text[text[start]]
        for at in range(start, stop, budget)
    ]
    chosen: list[int] = []
    for index in random.permutation(len(words)):
        if len(chosen) + len(words[index]) <= budget:
            chosen += words[index]
    return np.array(sorted(chosen), np.int64)
