"""The one type that flows from the readers to the shards. It is public, as webtext.Document."""

from dataclasses import dataclass, field
from typing import Any

from webtext.curate.records import Drop, Kind

UNDETERMINED = "und"


@dataclass
class Notes:
    """What the filters did to a document, for the ledger and the report. An edited document keeps the same notes."""

    findings: dict[tuple[str, str], int] = field(default_factory=dict)  # amounts, by rule and unit
    benchmarks: list[str] = field(default_factory=list)  # those that it overlaps
    switched_off: set[str] = field(default_factory=set)  # rules that do not fit its language
    remarks: dict[str, str] = field(default_factory=dict)  # on the findings of a rule, for the ledger alone
    passages: list[tuple[str, int]] = field(default_factory=list)  # for the report, with how many documents have each
    earlier_detail: str | None = None  # what the ledger said before a corpus stage began these notes
    uncut: str | None = None  # as in the ledger
    # The command has these three in its tables, and a user's pipeline here.
    on_origin: tuple[str, ...] = ()  # what the ledger says of a kept one before all else, such as "archived copy of"
    hashes: tuple[bytes, bytes] | None = None  # of its text before and after a corpus stage edited it
    failed_limit: Drop | None = None  # of a score. It is dropped only after dedup.

    def add(self, rule: str, amount: int, unit: str, remark: str = "") -> None:
        """Count an edit or a finding, as in `add("c4.citations", 2, "marks removed")`."""
        if amount:
            self.findings[rule, unit] = self.findings.get((rule, unit), 0) + amount
        if amount and remark:
            self.remarks[rule] = remark


@dataclass(frozen=True, kw_only=True)
class Document:
    """A text, or a link or page that has yet to become one. Edit it with `dataclasses.replace`."""

    text: str = ""
    language: str = UNDETERMINED
    url: str | None = None
    source: str = "main"
    id: str = ""
    metadata: dict[str, Any] = field(default_factory=dict, hash=False)  # anything that JSON can hold, such as a title
    scores: dict[str, float | None] = field(default_factory=dict, hash=False, repr=False)  # by their column

    source_id: str | None = field(default=None, repr=False)  # the input's own id
    final_url: str | None = field(default=None, repr=False)  # where redirects led
    kind: Kind = field(default=Kind.TEXT, repr=False)
    body: bytes = field(default=b"", repr=False)  # of a page
    content_type: str = field(default="", repr=False)
    http_status: int | None = field(default=None, repr=False)
    posted: int | None = field(default=None, repr=False)  # of a link: when, in seconds since 1970
    input: str | None = field(default=None, repr=False)  # the name of its file
    order: tuple[int, int] = field(default=(0, 0), repr=False)  # of that file, and in it; the first copy stays
    notes: Notes = field(default_factory=Notes, repr=False, compare=False)


@dataclass(frozen=True, kw_only=True)
class Dropped:
    """A document that a transform of webtext.beam took out, and why. The fields are those of the ledger."""

    document: Document
    reason: str
    rule: str = ""
    detail: str = ""
    duplicate_of: str | None = None
    similarity: float | None = None
    kept_id: str | None = None

    @classmethod
    def of(cls, document: Document, drop: Drop) -> "Dropped":
        return cls(document=document, reason=str(drop.reason), rule=drop.rule, detail=drop.detail)
