"""What an input holds, and why any of it may be dropped."""

import hashlib
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

ID_BYTES = 12


class Reason(StrEnum):
    """Every reason that the ledger can give, in the order of the stages."""

    BAD_RECORD = "bad_record"
    MALFORMED_URL = "malformed_url"
    SHORT_URL = "short_url"
    DUPLICATE_URL = "duplicate_url"
    BLOCKED_DOMAIN = "blocked_domain"
    BLOCKED_EXTENSION = "blocked_extension"
    WIKIPEDIA = "wikipedia"
    PRIVATE_ADDRESS = "private_address"
    ROBOTS = "robots"
    OPTED_OUT = "opted_out"
    UNREACHABLE = "unreachable"
    HTTP_ERROR = "http_error"
    TIMEOUT = "timeout"
    TOO_LARGE = "too_large"
    TRUNCATED = "truncated"
    NOT_TEXT = "not_text"
    DEAD_PAGE = "dead_page"
    ADULT = "adult"
    EXTRACT_FAILED = "extract_failed"
    NO_TEXT = "no_text"
    LANGUAGE = "language"
    LOW_QUALITY = "low_quality"
    CONTAMINATED = "contaminated"
    TOO_SHORT = "too_short"
    DUPLICATE = "duplicate"
    COPY_OF_DROPPED = "copy_of_dropped"
    REMOVED = "removed"


# A record with one of these has no text to show.
BEFORE_EXTRACTION = (
    Reason.BAD_RECORD,
    Reason.MALFORMED_URL,
    Reason.SHORT_URL,
    Reason.DUPLICATE_URL,
    Reason.BLOCKED_DOMAIN,
    Reason.BLOCKED_EXTENSION,
    Reason.REMOVED,
)
# The rules of a duplicate.
EXACT_COPY, NEAR_COPY = "the same text", "nearly the same text"


class Drop(NamedTuple):
    """A rule's verdict. A rule that has no objection returns None."""

    reason: Reason
    detail: str
    rule: str = ""  # where a reason has several


class Kind(StrEnum):
    LINK = "link"  # still to be downloaded
    PAGE = "page"  # still to be extracted
    TEXT = "text"  # still to be repaired


@dataclass(slots=True)
class Record:
    """One link, page or text of an input. Each gets one row in the ledger."""

    kind: Kind
    url: str | None = None
    source_id: str | None = None
    body: bytes = b""  # a page's bytes, or a text in UTF-8
    content_type: str = ""
    http_status: int | None = None
    drop: Drop | None = None
    note: str | None = None  # for the ledger, of one that stays
    metadata: str | None = None  # a JSON object
    posted: int | None = None  # of a link: when, in seconds since 1970
    offset: int | None = None  # of a WARC record: where its file can be opened to read it again

    def body_hash(self) -> bytes:
        """Hash all that the extracted text depends on."""
        return hash_key(f"{self.kind}\0{self.content_type}\0", self.body)

    @property
    def has_body(self) -> bool:
        return self.kind is not Kind.LINK and not self.drop

    @property
    def is_bad(self) -> bool:
        return self.drop is not None and self.drop.reason is Reason.BAD_RECORD

    def own_hash(self, body_hash: bytes) -> bytes:
        return hash_key(
            f"{self.url or ''}\0{self.source_id or ''}\0{self.drop.detail if self.drop else ''}\0", body_hash
        )

    def id(self) -> str:
        return self.own_hash(self.body_hash() if self.has_body else b"")[:ID_BYTES].hex()


class Skipped(StrEnum):
    """Something in an input that is no candidate. It is counted, and gets no row in the ledger."""

    SIDE_FILE = "side_file"
    SELF_POST = "self_post"
    OVER_18 = "over_18"
    LOW_SCORE = "low_score"
    OUTSIDE_SAMPLE = "outside_sample"


def bad_record(where: str, cause: str, source_id: str | None = None) -> Record:
    return Record(Kind.TEXT, source_id=source_id, drop=Drop(Reason.BAD_RECORD, f"{where}: {cause}"))


def hash_key(text: str, data: bytes = b"") -> bytes:
    """Return the 128-bit hash that identifies a URL, a page or a text."""
    digest = hashlib.blake2b(text.encode(), digest_size=16)
    digest.update(data)
    return digest.digest()


def valid_unicode(text: str) -> str:
    """Replace lone surrogates, which JSON and file names can hold and UTF-8 cannot."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
