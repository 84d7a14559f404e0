"""A stage that compares documents with each other. It is public, as webtext.CorpusStage."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Protocol

from webtext.curate.document import Document
from webtext.curate.filters.base import Filter, Verdict


class Member(NamedTuple):
    """A document that has emitted a key."""

    hash: bytes  # of its text
    id: str
    value: Any  # that it emitted with the key


class Members(Protocol):
    """They come in the order of their hashes, and can be read more than once."""

    def __iter__(self) -> Iterator[Member]: ...
    def __len__(self) -> int: ...


class CorpusStage(Filter):
    """Documents emit keys. Those with one key are decided on together, and then each is given its decisions.

    Keys, values and decisions are small: numbers, strings, bytes, None, and tuples of those, which arrive as lists.
    """

    compares_documents = True
    fewest_members = 1  # a key that fewer documents have is not decided on

    def emit(self, document: Document) -> Iterable[tuple[Any, Any]]:
        """Yield any number of keys, each with a value."""
        raise NotImplementedError

    def decide(self, key: Any, members: Members) -> Iterable[tuple[Member, Any]]:
        """Yield those members that something is to happen to, each with a decision."""
        raise NotImplementedError

    def emit_again(self, decisions: list[Any]) -> Iterable[tuple[Any, Any]]:
        """Define it for a second round: it turns a document's decisions into keys, and `decide` runs once more."""
        raise NotImplementedError

    def apply_decisions(self, document: Document, decisions: list[Any]) -> Verdict:
        """Return a verdict on a document that got any. Unless you define it, a decision is a reason to drop it."""
        reason: Verdict = decisions[0]
        return reason

    @property
    def has_second_round(self) -> bool:
        return type(self).emit_again is not CorpusStage.emit_again
