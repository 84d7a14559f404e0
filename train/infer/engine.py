"""Continuous batching: each step gives every running completion one token, and others join and leave between steps."""

import itertools
from collections import deque

from webtext.train.infer.attention import Span
from webtext.train.infer.completion import Completion, Delta, Likelihood, likelihoods
from webtext.train.infer.network import LOGIT_ROWS, Network

# The running completions wait for the prompts that join them, so a step takes no more once it has this many tokens.
_PROMPT_TOKENS = 512


class Engine:
    def __init__(self, network: Network, slots: int, length: int) -> None:
        """`length` bounds a prompt and its completion together."""
        network.reserve(slots, length)
        self._network, self._slots = network, slots
        self.waiting: deque[Completion] = deque()
        self.running: dict[int, Completion] = {}  # by slot of the cache

    def step(self) -> list[tuple[Completion, Delta]]:
        self.running = {slot: each for slot, each in self.running.items() if not each.cancelled}
        self.waiting = deque(each for each in self.waiting if not each.cancelled)
        spans = [each.next_span(slot) for slot, each in self.running.items()]
        spans += self._admit()
        if not spans:
            self._network.keep_alive()
            return []
        self._network.forward(spans)
        ends = list(itertools.accumulate(span.outputs for span in spans))
        logits = self._network.logits([end - 1 for end in ends]).cpu()

        deltas = []
        for (slot, completion), end, next_logits in zip(list(self.running.items()), ends, logits, strict=True):
            if completion.echo and not completion.tokens:
                deltas.append((completion, completion.echoed(self._score_prompt(completion, end))))
            delta = completion.advance(next_logits)
            deltas.append((completion, delta))
            if delta.finish:
                del self.running[slot]
        return deltas

    def _admit(self) -> list[Span]:
        """Fill the lowest slots first, since on a GPU attention's cost follows the highest."""
        spans: list[Span] = []
        free = deque(slot for slot in range(self._slots) if slot not in self.running)
        while self.waiting and free and sum(len(span.tokens) for span in spans) < _PROMPT_TOKENS:
            slot, completion = free.popleft(), self.waiting.popleft()
            self.running[slot] = completion
            spans.append(completion.next_span(slot))
        return spans

    def _score_prompt(self, completion: Completion, end: int) -> list[Likelihood]:
        prompt_likelihoods: list[Likelihood] = []
        if completion.logprobs is not None:
            rows, targets = range(end - len(completion.prompt), end - 1), completion.prompt[1:]
            for at in range(0, len(rows), LOGIT_ROWS):
                logits = self._network.logits(list(rows[at : at + LOGIT_ROWS]))
                prompt_likelihoods += likelihoods(logits, targets[at : at + LOGIT_ROWS], completion.logprobs)
        return prompt_likelihoods
