"""Completing a fixed list of prompts."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from webtext.core.errors import require
from webtext.train.infer.completion import Completion, Delta, Finish, seed_for
from webtext.train.infer.engine import Engine
from webtext.train.infer.network import Network
from webtext.train.infer.sampling import Sampling
from webtext.train.infer.vocabulary import Vocabulary


class Generated(NamedTuple):
    text: str
    tokens: list[int]
    finish_reason: Finish


def completions_for(
    prompts: Sequence[list[int]],
    vocabulary: Vocabulary,
    context: int,
    max_tokens: int,
    sampling: Sampling,
    seed: int | None,
    stops: list[str],
    say: Callable[[str], None],
) -> list[Completion]:
    require(all(stops), "--stop cannot be empty.")
    completions = []
    for index, prompt in enumerate(prompts):
        name = f"Prompt {index + 1}" if len(prompts) > 1 else "The prompt"
        room = min(max_tokens, context - len(prompt))
        require(room > 0, f"{name} has {len(prompt):,} tokens, which leaves no room in the context of {context:,}.")
        if room < max_tokens:
            say(f"{name} leaves room for only {room:,} new tokens in the context of {context:,}.")
        completions.append(Completion(vocabulary, prompt, room, sampling, seed_for(seed, index), stops))
    return completions


def cache_size(completions: Sequence[Completion], batch_size: int) -> tuple[int, int]:
    """Return the slots that they need, and the length of a slot."""
    return min(batch_size, len(completions)), max(len(each.prompt) + each.max_tokens for each in completions)


def generate(
    completions: Sequence[Completion], batch_size: int, show: Callable[[int, Delta], None] | None, network: Network
) -> list[Generated]:
    """`show` gets each delta with its completion's index, as soon as all earlier completions have ended."""
    engine = Engine(network, *cache_size(completions, batch_size))
    engine.waiting.extend(completions)
    deltas: dict[Completion, list[Delta]] = {completion: [] for completion in completions}

    def stream(produced: list[Delta]) -> Iterator[Delta]:
        shown = 0
        while not (shown and produced[shown - 1].finish):
            while shown == len(produced):
                for completion, delta in engine.step():
                    deltas[completion].append(delta)
            yield produced[shown]
            shown += 1

    results = []
    for index, (completion, produced) in enumerate(deltas.items()):
        for delta in stream(produced):
            if show:
                show(index, delta)
            if delta.finish:
                results.append(Generated("".join(each.text for each in produced), completion.tokens, delta.finish))
    return results
