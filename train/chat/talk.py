"""Talking to a model: its reply to each of some messages, or a conversation that goes on."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from webtext.core.errors import UsageError
from webtext.train.chat.encoder import ChatEncoder
from webtext.train.chat.files import Messages
from webtext.train.infer.completion import Completion, Delta
from webtext.train.infer.generation import generate
from webtext.train.infer.network import Network
from webtext.train.infer.vocabulary import Vocabulary


class Prompter:
    def __init__(self, vocabulary: Vocabulary, system: str | None) -> None:
        if vocabulary.chat_template is None:
            raise UsageError("This model has no chat template. `webtext finetune` gives it one, and teaches it.")
        self._encoder = ChatEncoder(vocabulary.definition, vocabulary.chat_template, vocabulary.special_tokens)
        self._opening: Messages = [] if system is None else [{"role": "system", "content": system}]

    def tokens(self, message: str, history: Sequence[dict[str, str]] = ()) -> list[int]:
        return self._encoder.prompt([*self._opening, *history, {"role": "user", "content": message}])


@dataclass(frozen=True)
class Dialogue:
    prompter: Prompter
    complete: Callable[[list[int]], Completion]
    room: int  # that a prompt must leave for its reply
    show: Callable[[int, Delta], None]
    say: Callable[[str], None]

    def run(self, messages: Iterable[str], network: Network) -> None:
        """Answer each message in the light of those before it."""
        history: Messages = []
        for message in messages:
            turns, longest = len(history), network.config.context - self.room
            while len(prompt := self.prompter.tokens(message, history)) > longest and history:
                history = history[2:]
            if len(history) < turns:
                self.say("The context is full, so the model no longer sees the earliest turns.")
            (reply,) = generate([self.complete(prompt)], 1, self.show, network)
            history += [{"role": "user", "content": message}, {"role": "assistant", "content": reply.text}]
