"""From messages to tokens, as transformers' apply_chat_template gives them, and which of those are the assistant's.

Unlike there, a message that spells a special token gets the letters, and not the token.
"""

import functools
import itertools
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from webtext.core.errors import UsageError, require
from webtext.train.chat.files import Messages
from webtext.train.checkpoint.tokens import parse_tokenizer
from webtext.train.data.conversations import Conversation
from webtext.train.infer.chat import ChatTemplate
from webtext.train.infer.template_process import GENERATION, MARKS

_LONGEST = 10**8  # characters
_OPEN, _CLOSE = "\ufdd0\ufdd1", "\ufdd1\ufdd2"  # noncharacters, which Unicode keeps for such use
_NOTHING = "(?!)"  # a pattern that never matches
_Token = tuple[int, int, int]  # its id, and where it starts and ends in the text


class TooLong(UsageError):
    pass


class ChatEncoder:
    def __init__(self, definition: bytes, template: str, special_tokens: Mapping[str, str]) -> None:
        self._arguments = definition, template, special_tokens
        self._template, self._is_marked = ChatTemplate(template, special_tokens), bool(GENERATION.search(template))
        self._library, self._plain = (parse_tokenizer(definition, "The tokenizer") for _ in range(2))
        self._plain.encode_special_tokens = True
        for library in (self._library, self._plain):
            library.post_processor = None  # which can trim the blanks off a token's offsets
        added = self._library.get_added_tokens_decoder()
        self._special = {token: each.content for token, each in added.items() if each.special}
        self._spelling_starts = re.compile(f"(?=(?:{'|'.join(map(re.escape, self._special.values())) or _NOTHING})).")

    def __reduce__(self) -> tuple[object, ...]:
        """A pickled tokenizer forgets `encode_special_tokens`."""
        return ChatEncoder, self._arguments

    @functools.cached_property
    def end_of_turn(self) -> int | None:
        """The special token that the template puts right after an answer."""
        text = self._render([{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Goodbye"}])
        require("Goodbye" in text, "The chat template leaves out the assistant's answer.")
        after = self._library.encode(text.rpartition("Goodbye")[2].lstrip()).ids
        return int(after[0]) if after and after[0] in self._special else None

    def prompt(
        self, messages: Messages, variables: Mapping[str, Any] | None = None, longest: int = _LONGEST
    ) -> list[int]:
        """Return the tokens after which the assistant's next turn follows. `longest` counts characters."""
        text, defused = self._both(messages, {"add_generation_prompt": True, **(variables or {})}, longest)
        return [token for token, _, _ in self._tokens(text, defused)]

    def conversation(self, messages: Messages) -> Conversation:
        text, defused = self._both(messages, {"add_generation_prompt": False}, _LONGEST)
        ids, starts, ends = np.array(self._tokens(text, defused), np.int32).reshape(-1, 3).T
        is_scored = np.zeros(len(ids), bool)
        turns = self._marked_turns if self._is_marked else self._found_turns
        for start, end in turns(self._defused(messages), defused):
            is_scored |= (starts < end) & (ends > start)
        return Conversation(ids.copy(), is_scored)

    def _render(self, messages: Messages, **variables: Any) -> str:
        return self._template.render(list(messages), {"add_generation_prompt": False} | variables, _LONGEST)

    def _defused(self, messages: Messages) -> Messages:
        """Change the first letter of each special token that a message spells."""
        return [{key: self._spelling_starts.sub("#", text) for key, text in message.items()} for message in messages]

    def _both(self, messages: Messages, variables: Mapping[str, Any], longest: int) -> tuple[str, str]:
        """Return the text, and one as long in which only the template's own special tokens are spelt."""
        text, defused = self._template.render(messages, variables, longest), self._defused(messages)
        if len(text) > longest:
            raise TooLong(f"The conversation has over {longest:,} characters.")
        require(text.encode(errors="replace").decode() == text, "A message is not valid Unicode.")
        other = text if defused == messages else self._template.render(defused, variables, longest)
        require(len(other) == len(text), "A message spells a special token, and the chat template acts on that.")
        return text, other

    def _tokens(self, text: str, defused: str) -> list[_Token]:
        (encoding,) = self._library.encode_batch([defused])  # unlike `encode`, this frees the GIL
        encoded = [(token, *span) for token, span in zip(encoding.ids, encoding.offsets, strict=True)]
        if text == defused:
            return encoded
        tokens: list[_Token] = []
        for is_special, group in itertools.groupby(encoded, lambda token: token[0] in self._special):
            run = list(group)
            start, end = run[0][1], run[-1][2]
            if not is_special and text[start:end] != defused[start:end]:
                (plain,) = self._plain.encode_batch([text[start:end]])
                run = [(token, start + a, start + b) for token, (a, b) in zip(plain.ids, plain.offsets, strict=True)]
            tokens += run
        return tokens

    def _marked_turns(self, messages: Messages, text: str) -> Iterator[tuple[int, int]]:
        """The template has generation tags around them."""
        parts = re.split(f"{_OPEN}|{_CLOSE}", self._render(messages, **{MARKS: [_OPEN, _CLOSE]}))
        require("".join(parts) == text, "The chat template changes the text inside its generation tags.")
        cuts = list(itertools.accumulate(map(len, parts)))
        return zip(cuts[::2], cuts[1::2], strict=False)

    def _found_turns(self, messages: Messages, text: str) -> Iterator[tuple[int, int]]:
        """A turn starts where the prompt for it ends, and takes in the token that ends it."""
        for at in (at for at, message in enumerate(messages) if at and message["role"] == "assistant"):
            prompt = self._render(messages[:at], add_generation_prompt=True)
            start = _shared(prompt, text)
            require(
                start == len(prompt) or start >= _shared(prompt, self._render(messages[:at])),
                "The chat template rewrites earlier turns, so the assistant's cannot be found. Put {% generation %} "
                "and {% endgeneration %} around them in a copy, and give that as --chat-template.",
            )
            closing = "" if self.end_of_turn is None else self._special[self.end_of_turn]
            if closing and (end := text.find(closing, start)) >= 0:
                yield start, end + len(closing)
            else:
                yield start, _shared(self._render(messages[: at + 1]), text)


def _shared(first: str, second: str) -> int:
    """Return the length of their common beginning."""
    if second.startswith(first):
        return len(first)
    return next((at for at, (a, b) in enumerate(zip(first, second, strict=False)) if a != b), len(second))
