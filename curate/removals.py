"""What must stay out of a corpus. DIR/removed.parquet remembers it, and holds no text."""

import contextlib
import functools
import json
import re
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from webtext.core.errors import UsageError, WebtextError, check_version, require
from webtext.core.storage import Location
from webtext.curate.dedup.shingles import Shingles
from webtext.curate.links.rules import domains_of
from webtext.curate.links.urls import MalformedUrl, parse_url
from webtext.curate.settings import InputSettings
from webtext.curate.sources.formats import by_magic
from webtext.curate.sources.rows import FULL_LINK, is_comment, whole_line
from webtext.curate.sources.streams import Damaged, Unreadable, open_stream, read_lines

FORMAT_VERSION = 1
FILE = "removed.parquet"
A_COPY = "a copy of a removed document"

_ROWS = pa.schema({**dict.fromkeys(("kind", "value", "detail", "url"), pa.string()), "shingles": pa.binary()})
_LEDGER_ID = re.compile(r"([0-9a-f]{24})(?:-\d+)*")
_DOMAIN = re.compile(r"(?:\*?\.)?([^\s/:?#@]+\.[^\s/:?#@]+)")


@dataclass
class Removals:
    entries: set[str] = field(default_factory=set)  # URLs, domains and ledger ids, as the user wrote them
    records: dict[str, tuple[str, str | None]] = field(default_factory=dict)  # by id: the ledger's detail, and its URL
    texts: dict[bytes, Shingles] = field(default_factory=dict)  # by their hash
    # The lines of this call's lists. Only they can name an input's own id, which in other inputs is another document's.
    given: set[str] = field(default_factory=set)

    def __bool__(self) -> bool:
        return bool(self.entries or self.records or self.given)

    def __or__(self, other: "Removals") -> "Removals":
        """A record keeps the detail that it had first."""
        records = other.records | self.records
        return Removals(self.entries | other.entries, records, self.texts | other.texts, self.given | other.given)

    def entry_for(self, record_id: str = "", source_id: str | None = None, *urls: str | None) -> str | None:
        """Return the line of a list that names this record."""
        if source_id in self.given or record_id in self.given:
            return source_id if source_id in self.given else record_id
        names = [f"id {first_of(record_id)}"]
        for url in filter(None, urls):
            with contextlib.suppress(MalformedUrl):
                parsed = parse_url(url)
                names += [f"url {parsed.normal_form}", *(f"domain {domain}" for domain in domains_of(parsed.host))]
        return next((self._lines[name] for name in names if name in self._lines), None)

    @functools.cached_property
    def _lines(self) -> dict[str, str]:
        return {name: entry for entry in sorted(self.entries) if (name := _name_of(entry))}

    @classmethod
    def from_list(cls, path: str, flag: str) -> "Removals":
        file, lines = Location.parse(path), set()
        require(bool((entry := file.stat()) and not entry.is_folder), f"{flag} {path} is no file.")
        try:
            with file.open() as raw:
                stream = open_stream(raw.read)
                require(not by_magic(stream.head), f"{flag} {path} is no text. Write one URL, domain or id to a line.")
                for number, line in read_lines(stream, InputSettings(), or_windows=True):
                    if not is_comment(line or "") and (own := whole_line(line or "").strip(",;")):
                        is_row = re.search(r"\t|^[{\[]", own) or (FULL_LINK.search(own) and not _is_one_link(own))
                        require(
                            not is_row, f"{flag} {path}: line {number:,} is not one URL, domain or id: {own[:100]!r}."
                        )
                        lines.add(own)
        except (Damaged, Unreadable) as error:
            raise UsageError(f"Cannot read {flag} {path}: {error}.") from error
        return cls({line for line in lines if _name_of(line)}, given=lines)

    @classmethod
    def of_corpus(cls, folder: Location) -> "Removals":
        return cls.from_bytes((folder / FILE).read_bytes(), str(folder / FILE)) if (folder / FILE).exists() else cls()

    def save(self, folder: Location) -> None:
        if self.entries or self.records:
            (folder / FILE).write_bytes(Removals(self.entries, self.records, self.texts).to_bytes())

    def to_bytes(self) -> bytes:
        rows = [{"kind": kind, "value": line} for kind in ("entries", "given") for line in sorted(getattr(self, kind))]
        rows += [
            {"kind": "records", "value": name, "detail": detail, "url": url}
            for name, (detail, url) in sorted(self.records.items())
        ]
        rows += [
            {"kind": "texts", "value": key.hex(), "shingles": self.texts[key].tobytes()} for key in sorted(self.texts)
        ]
        table = pa.Table.from_pylist(rows, _ROWS.with_metadata({"format_version": str(FORMAT_VERSION)}))
        pq.write_table(table, sink := pa.BufferOutputStream(), compression="zstd", write_page_checksum=True)
        return bytes(sink.getvalue())

    @classmethod
    def from_bytes(cls, data: bytes, name: str) -> "Removals":
        found = cls()
        try:
            table = pq.ParquetFile(pa.BufferReader(data), page_checksum_verification=True).read()
            check_version(json.loads(table.schema.metadata[b"format_version"]), FORMAT_VERSION, name)
            for row in table.to_pylist():
                if row["kind"] == "records":
                    found.records[row["value"]] = row["detail"], row["url"]
                elif row["kind"] == "texts":
                    found.texts[bytes.fromhex(row["value"])] = np.frombuffer(row["shingles"], "<u8")
                else:
                    (found.given if row["kind"] == "given" else found.entries).add(row["value"])
        except (pa.ArrowException, OSError, KeyError, TypeError, ValueError) as error:
            remedy = "Restore it: without it, removed documents would come back."
            raise WebtextError(f"{name} is damaged ({error!r:.200}). {remedy}") from error
        return found


def first_of(record_id: str) -> str:
    """Exact repeats of a record have its id, and a number."""
    return own[1] if (own := _LEDGER_ID.fullmatch(record_id)) else record_id


def _is_one_link(line: str) -> bool:
    return bool(FULL_LINK.match(line)) and " " not in line


def _name_of(entry: str) -> str | None:
    if _LEDGER_ID.fullmatch(entry):
        return f"id {first_of(entry)}"
    try:
        if domain := _DOMAIN.fullmatch(entry):
            return f"domain {parse_url(f'http://{domain[1]}').site}"
        return f"url {parse_url(entry).normal_form}"
    except MalformedUrl:
        return None
