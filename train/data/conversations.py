"""Conversations as the trainer sees them: whole ones, packed into sequences. Needs no torch."""

import bisect
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from webtext.train.data.corpus import TokenizedCorpus
from webtext.train.data.order import sequence_at
from webtext.train.data.token_file import TokenFile
from webtext.train.objectives.sample import PADDING, Ids


class Conversation(NamedTuple):
    tokens: NDArray[np.int32]
    is_scored: NDArray[np.bool_]  # for each token, whether it is the assistant's

    def cut(self, length: int) -> "Conversation":
        """Keep what a sequence of so many inputs holds."""
        return Conversation(self.tokens[: length + 1], self.is_scored[: length + 1])

    @property
    def has_target(self) -> bool:
        return bool(self.is_scored[1:].any())


@dataclass(frozen=True)
class ChatCorpus(TokenizedCorpus):
    """It is held in memory, so its shards only count its tokens."""

    conversations: dict[str, list[Conversation]] = field(default_factory=dict, repr=False)  # by split
    new_tokens: dict[int, int] = field(default_factory=dict)  # each with the token whose weights it starts from

    @property
    def longest(self) -> int:
        """The most inputs that a conversation takes."""
        return max(len(each.tokens) for split in self.conversations.values() for each in split) - 1


class PackedConversations:
    """A row has its inputs, their targets or PADDING, and 1 where a conversation begins: [3 * length]."""

    def __init__(self, conversations: Sequence[Conversation], length: int) -> None:
        self.files, self._length = list[TokenFile](), length
        self._rows: list[list[Conversation]] = []
        rooms: list[tuple[int, int]] = []  # what is free in a row, and its index; sorted
        for conversation in (each.cut(length) for each in conversations):
            if not conversation.has_target:
                continue
            size = len(conversation.tokens) - 1
            if (best := bisect.bisect_left(rooms, (size, 0))) < len(rooms):  # the fullest row that it fits in
                room, row = rooms.pop(best)
            else:
                room, row = length, len(self._rows)
                self._rows.append([])
            self._rows[row].append(conversation)
            bisect.insort(rooms, (room - size, row))
        self.whole = len(self._rows)

    def __len__(self) -> int:
        return self.whole

    def read(self, indices: list[int]) -> Ids:
        """A row past the end is all padding. That counts as one document, since each costs a GPU memory."""
        rows = np.empty((len(indices), 3, self._length), np.int64)
        rows[:] = [[0], [PADDING], [0]]
        for (inputs, targets, begins), index in zip(rows, indices, strict=True):
            start = 0
            for tokens, is_scored in self._rows[index] if index < self.whole else ():
                end = start + len(tokens) - 1
                inputs[start:end], targets[start:end] = tokens[:-1], np.where(is_scored[1:], tokens[1:], PADDING)
                begins[start], start = 1, end
            begins[start : start + 1] = 1
        return rows.reshape(len(indices), -1)

    def draw(self, draw_index: int, seed: int) -> Ids:
        return self.read([sequence_at(draw_index, self.whole, seed)])
