"""Choosing the next token."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from webtext.core.errors import require


@dataclass(frozen=True)
class Sampling:
    temperature: float = 1.0  # 0 is greedy
    top_k: int = 0  # 0 keeps all
    top_p: float = 1.0
    min_p: float = 0.0  # a share of the likeliest token's probability
    repetition_penalty: float = 1.0  # transformers': a factor, for tokens of the prompt too
    frequency_penalty: float = 0.0  # OpenAI's two: subtracted, for written tokens only
    presence_penalty: float = 0.0
    logit_bias: Mapping[int, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        require(0 <= self.temperature < math.inf, f"The temperature must be 0 or more, not {self.temperature}.")
        require(self.top_k >= 0, f"top-k must be 0 or more, not {self.top_k}.")
        require(0 <= self.top_p <= 1, f"top-p must be from 0 to 1, not {self.top_p}.")
        require(0 <= self.min_p <= 1, f"min-p must be from 0 to 1, not {self.min_p}.")
        penalty = self.repetition_penalty
        require(0.01 <= penalty <= 100, f"The repetition penalty must be from 0.01 to 100, not {penalty}.")
        for name, penalty in (("frequency", self.frequency_penalty), ("presence", self.presence_penalty)):
            require(-2 <= penalty <= 2, f"The {name} penalty must be from -2 to 2, not {penalty}.")

    def adjusted(self, logits: Tensor, prompt: Sequence[int], written: Sequence[int]) -> Tensor:
        """Apply the biases, then the penalties. The given logits stay as they are."""

        def added(amounts: Mapping[int, float]) -> Tensor:
            return logits.index_add(0, torch.tensor(list(amounts)), logits.new_tensor(list(amounts.values())))

        if self.logit_bias:
            logits = added(self.logit_bias)
        if (factor := self.repetition_penalty) != 1:
            repeated = logits[seen := torch.tensor(list({*prompt, *written}))]
            logits = logits.index_copy(0, seen, torch.where(repeated > 0, repeated / factor, repeated * factor))
        if written and (self.frequency_penalty or self.presence_penalty):
            counts = Counter(written).items()
            logits = added({token: -self.presence_penalty - count * self.frequency_penalty for token, count in counts})
        return logits

    def choose(self, logits: Tensor, draw: float) -> int:
        """Turn a uniform draw from [0, 1) into a token. As in transformers: top-k, then top-p, then min-p."""
        if not self.temperature:
            return int(logits.numpy().argmax())  # many times as fast as torch's
        tokens = None
        if self.top_k or self.top_p < 1:
            logits, tokens = logits.topk(min(self.top_k or len(logits), len(logits)))
        chances = ((logits.double() - logits.max()) / self.temperature).softmax(0)
        if self.top_p < 1:
            chances = chances[: int(torch.searchsorted(chances.cumsum(0), self.top_p)) + 1]
        if self.min_p:
            chances = chances * (chances >= self.min_p * chances.max())
        shares = chances.cumsum(0)
        index = int(torch.searchsorted(shares[:-1], draw * shares[-1], right=True))
        return index if tokens is None else int(tokens[index])
