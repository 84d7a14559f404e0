"""One prompt on its way to its last token."""

import random
from collections.abc import Sequence
from typing import Literal, NamedTuple

from torch import Tensor

from webtext.train.infer.attention import Span
from webtext.train.infer.sampling import Sampling
from webtext.train.infer.text import Decoder, Stopper
from webtext.train.infer.vocabulary import Vocabulary

Finish = Literal["stop", "length"]


class Likelihood(NamedTuple):
    """By the model's own distribution, whatever the sampling."""

    logprob: float
    top: dict[int, float]  # the likeliest tokens in its place, the best first


class Token(NamedTuple):
    id: int
    offset: int  # characters before it, the prompt's included
    likelihood: Likelihood | None  # a prompt's first token has none


class Delta(NamedTuple):
    """What one step adds."""

    text: str
    tokens: list[Token]
    finish: Finish | None


class Completion:
    def __init__(
        self,
        vocabulary: Vocabulary,
        prompt: list[int],
        max_tokens: int,
        sampling: Sampling,
        seed: str | None = None,
        stops: Sequence[str] = (),
        logprobs: int | None = None,
        echo: bool = False,
        ignore_eos: bool = False,
    ) -> None:
        """`logprobs` asks for likelihoods with that many alternatives, and `echo` for the prompt before the rest."""
        self.prompt, self.max_tokens, self.logprobs, self.echo = prompt, max_tokens, logprobs, echo
        self.tokens: list[int] = []
        self.cancelled = False  # any thread may set it
        self._vocabulary, self._sampling = vocabulary, sampling
        self._ends = () if ignore_eos else vocabulary.ends
        self._random = random.Random(seed)  # its own, so that the rest of a batch changes nothing
        self._decoder, self._stopper = Decoder(vocabulary, prompt), Stopper(stops)
        self._offset = len(vocabulary.decode(prompt))

    def next_span(self, slot: int) -> Span:
        """Return what the model has yet to take."""
        prompt, tokens, start = self.prompt, self.tokens, self._vocabulary.decoder_start
        if start is None:
            return Span(tokens[-1:], slot, len(prompt) + len(tokens) - 1) if tokens else Span(prompt, slot)
        if not tokens:
            return Span(prompt, slot, decoded=(start,))
        return Span([], slot, len(tokens), decoded=(tokens[-1],), encoded=len(prompt))

    def echoed(self, prompt_likelihoods: Sequence[Likelihood]) -> Delta:
        """Return the prompt, with the likelihoods of all its tokens but the first, if they were asked for."""
        decoder, offset, tokens = Decoder(self._vocabulary), 0, []
        if self.logprobs is not None:
            for token, likelihood in zip(self.prompt, [None, *prompt_likelihoods], strict=True):
                tokens.append(Token(token, offset, likelihood))
                offset += len(decoder.add(token))
        return Delta(self._vocabulary.decode(self.prompt), tokens, None)

    def advance(self, logits: Tensor) -> Delta:
        """Choose the next token from its logits, which are on the CPU."""
        if not self.max_tokens:
            return Delta("", [], "length")
        token = self._sampling.choose(self._sampling.adjusted(logits, self.prompt, self.tokens), self._random.random())
        self.tokens.append(token)
        likelihood = None if self.logprobs is None else likelihoods(logits[None], [token], self.logprobs)[0]
        record = Token(token, self._offset, likelihood)

        ends = token in self._ends
        is_last = ends or len(self.tokens) == self.max_tokens
        text = ("" if ends else self._decoder.add(token)) + (self._decoder.flush() if is_last else "")
        self._offset += len(text)
        text = self._stopper.add(text, is_last)
        return Delta(text, [record], "stop" if ends or self._stopper.stopped else "length" if is_last else None)


def seed_for(seed: int | None, index: int) -> str | None:
    """Give each completion of one call its own draws, so that a repeated prompt gets another text."""
    return None if seed is None else f"{seed}:{index}"


def likelihoods(logits: Tensor, tokens: Sequence[int], alternatives: int) -> list[Likelihood]:
    logprobs = logits.log_softmax(1)
    taken = logprobs[range(len(tokens)), tokens].tolist()
    values, ids = (part.tolist() for part in logprobs.topk(min(alternatives, logprobs.shape[1])))
    return [Likelihood(logprob, dict(zip(*top, strict=True))) for logprob, *top in zip(taken, ids, values, strict=True)]
