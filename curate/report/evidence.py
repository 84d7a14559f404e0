"""What the report shows beyond the manifest. None of it grows with the corpus."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

# Four bins to each doubling.
LENGTH_EDGES = sorted({round(2 ** (step / 4)) for step in range(4 * 40)})


class Example(NamedTuple):
    id: str
    name: str  # its URL, or its place in an input
    reason: str | None
    detail: str | None
    text: str | None  # its start, if it got as far as having any

    @classmethod
    def of(cls, record: dict[str, Any], text: str | None = None) -> "Example":
        return cls(record["id"], name_of(record), record["reason"], record["detail"], text)


def name_of(record: dict[str, Any]) -> str:
    return str(record["url"] or " #".join(filter(None, (record["input"], record["source_id"]))))


class Breakdown(NamedTuple):
    name: str
    kept: int
    dropped: int


class Part(NamedTuple):
    """Of what was kept."""

    name: str
    documents: int
    tokens: int


class DuplicateGroup(NamedTuple):
    kept: Example
    copies: int
    some_copies: list[Example]


class Pair(NamedTuple):
    first: Example
    second: Example
    similarity: float


class ScoreBin(NamedTuple):
    low: float
    high: float
    documents: int
    tokens: int
    sample: tuple[str, str, float, bytes] | None  # the lowest id, with its name, score and key


class Histogram(NamedTuple):
    name: str
    bins: list[ScoreBin]
    samples: list[Example]  # from its lowest bin to its highest


@dataclass(frozen=True)
class Evidence:
    rules: Counter[tuple[str, str]]  # records by (reason, rule); the kept have ("", "")
    samples: dict[tuple[str, str], list[Example]]  # likewise
    lengths: Counter[int]  # kept documents by their bin of LENGTH_EDGES
    languages: list[Breakdown]  # `dropped` counts only those dropped for their language, and decides the order
    answers: list[Breakdown]  # by HTTP status, or by the reason why there was none
    top_domains: list[Part]  # these two by their tokens
    top_languages: list[Part]
    years: list[Part]  # "" has the documents without a date
    most_dropped: list[Breakdown]  # domains
    domains: int  # that have a kept document
    groups: list[DuplicateGroup]
    pairs: list[Pair]
    tokens: Counter[str]  # by reason, of the records that had a text; the kept have ""
    scores: list[Histogram]
    passages: list[tuple[str, int]]  # the most repeated, with their number of documents
