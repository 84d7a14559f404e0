"""The likelihood of given tokens, which is all that any evaluation asks of the model."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from webtext.train.infer.attention import Span
from webtext.train.infer.network import LOGIT_ROWS, Network
from webtext.train.model.heads import label_losses
from webtext.train.model.rope_scaling import static_context
from webtext.train.objectives.sample import Sample


class Query(NamedTuple):
    """A context of at least one token, and continuations that each fit the model together with it."""

    context: list[int]
    continuations: list[list[int]]


class Judgement(NamedTuple):
    """Of a document, by a classifier or a regressor."""

    target: int
    outputs: list[float]


class Score(NamedTuple):
    losses: Tensor  # of each token of a continuation, in nats
    greedy: bool  # each token was the likeliest
    judgement: Judgement | None = None

    @property
    def loss(self) -> float:
        return self.losses.sum().item()


class _Work(NamedTuple):
    span: Span
    rows: list[int]  # of the span's outputs, one for each target
    targets: list[list[int]]  # of each score

    @classmethod
    def of(cls, query: Query | Sample) -> "_Work":
        if isinstance(query, Sample):
            span = Span(query.inputs.tolist(), decoded=tuple(query.decoded.tolist()))
            return cls(span, query.scored.tolist(), [query.targets.tolist()])
        tokens, rows = list(query.context), []
        for continuation in query.continuations:  # each token is predicted from the row of the one before it
            rows += [len(query.context) - 1, *range(len(tokens), len(tokens) + len(continuation) - 1)]
            tokens += continuation[:-1]
        endings = tuple(len(each) - 1 for each in query.continuations if len(each) > 1)
        return cls(Span(tokens, endings=endings), rows, query.continuations)


class Scorer:
    def __init__(self, network: Network, batch_size: int) -> None:
        """A batch holds as many tokens as `batch_size` full contexts."""
        self._network, self.context = network, network.config.context
        self._batch_tokens = batch_size * self.context

    def score(self, queries: Iterable[Query | Sample]) -> Iterator[Score]:
        """Yield the score of each continuation or sample, in order. A context is computed only once."""
        batch: list[_Work] = []
        tokens = 0
        for work in map(_Work.of, self._unshared(queries)):
            if batch and tokens + len(work.span.tokens) > self._batch_tokens:
                yield from self._score_batch(batch)
                batch, tokens = [], 0
            batch.append(work)
            tokens += len(work.span.tokens)
        if batch:
            yield from self._score_batch(batch)

    def _unshared(self, queries: Iterable[Query | Sample]) -> Iterator[Query | Sample]:
        """Under dynamic scaling, what a long context gives depends on the length of its continuation."""
        shareable = static_context(self._network.config)
        for query in queries:
            if isinstance(query, Query) and len(query.context) + max(map(len, query.continuations)) - 1 > shareable:
                yield from (Query(query.context, [each]) for each in query.continuations)
            else:
                yield query

    def _score_batch(self, batch: Sequence[_Work]) -> Iterator[Score]:
        self._network.forward([work.span for work in batch])
        firsts = itertools.accumulate((work.span.outputs for work in batch), initial=0)
        rows = [first + row for work, first in zip(batch, firsts, strict=False) for row in work.rows]
        wanted = [targets for work in batch for targets in work.targets]
        return (self._judged if self._network.config.labels else self._predicted)(rows, wanted)

    def _judged(self, rows: list[int], wanted: list[list[int]]) -> Iterator[Score]:
        outputs = self._network.logits(rows).cpu()
        losses = label_losses(outputs, torch.tensor(wanted)[:, 0]).double()
        for loss, logits, (target,) in zip(losses, outputs.tolist(), wanted, strict=True):
            yield Score(loss[None], False, Judgement(target, logits))

    def _predicted(self, rows: list[int], wanted: list[list[int]]) -> Iterator[Score]:
        targets = torch.tensor(list(itertools.chain(*wanted)))
        losses, likeliest = [torch.empty(0)], [torch.empty(0)]
        for at in range(0, len(rows), LOGIT_ROWS):
            logprobs = self._network.logits(rows[at : at + LOGIT_ROWS]).log_softmax(1)
            target_logprobs = logprobs.gather(1, targets[at : at + LOGIT_ROWS, None].to(logprobs.device))[:, 0]
            losses.append(-target_logprobs.cpu().double())
            likeliest.append((target_logprobs == logprobs.amax(1)).cpu())
        sizes = list(map(len, wanted))
        for token_losses, hits in zip(torch.cat(losses).split(sizes), torch.cat(likeliest).split(sizes), strict=True):
            yield Score(token_losses, bool(hits.all()))


def windows(tokens: list[int], length: int, stride: int) -> Iterator[Query]:
    """Score each token but the first once. A window has `length` inputs, and scores what the one before did not."""
    start, done = 0, 1
    while done < len(tokens):
        end = start + length + 1
        yield Query(tokens[start:done], [tokens[done:end]])
        start, done = start + stride, end


def in_windows(prompt: list[int], text: list[int], context: int) -> list[Query]:
    """Score a text of any length. Its prompt gets the room that is left, and at least half of the first window."""
    if not text:
        return []
    prompt = prompt[-max(context + 1 - len(text), context // 2, 1) :]
    first = context + 1 - len(prompt)
    return [Query(prompt, [text[:first]]), *windows(text[first - 1 :], context, context)]
