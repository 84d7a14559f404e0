"""What must stay out of a corpus. DIR/removed.parquet remembers it, and holds no text.

It can be millions of documents, so it stays in Arrow's columns.
"""

import contextlib
import functools
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from webtext.core.columns import each_value
from webtext.core.errors import UsageError, WebtextError, check_version, require
from webtext.core.storage import Location
from webtext.corpus.repeats import REPEAT
from webtext.curate.dedup.fingerprints import Fingerprint
from webtext.curate.links.rules import domains_of
from webtext.curate.links.secrets import has_secret_query, public_form, public_url, with_public_urls
from webtext.curate.links.urls import MalformedUrl, normal_form, parse_url
from webtext.curate.settings import InputSettings
from webtext.curate.sources.formats import by_magic
from webtext.curate.sources.rows import FULL_LINK, is_comment, whole_line
from webtext.curate.sources.streams import Damaged, Unreadable, open_stream, read_lines

FORMAT_VERSION = 2  # version 1 has every 5-gram of a text, and its links' secrets
FILE = "removed.parquet"
A_COPY = "a copy of a removed document"

# The rows of the file, by their `kind`.
_KINDS = {
    "entries": pa.schema({"value": pa.string()}),  # URLs, domains and ledger ids, as the user wrote them
    "records": pa.schema(dict.fromkeys(("value", "detail", "url"), pa.string())),  # by id, as in the ledger
    "texts": pa.schema({"fingerprint": pa.binary()}),  # of the listed records
    # The lines of this call's lists. Only they can name an input's own id, which in other inputs is another document's.
    "given": pa.schema({"value": pa.string()}),
}
_ROWS = pa.unify_schemas([pa.schema({"kind": pa.string()}), *_KINDS.values()])
_BATCH = 8192
_LEDGER_ID = re.compile(rf"([0-9a-f]{{24}})(?:-\d+|{REPEAT})*")
_DOMAIN = re.compile(r"(?:\*?\.)?([^\s/:?#@]+\.[^\s/:?#@]+)")


@dataclass(frozen=True, eq=False)
class Removals:
    entries: pa.Table = field(default_factory=_KINDS["entries"].empty_table)
    records: pa.Table = field(default_factory=_KINDS["records"].empty_table)
    texts: pa.Table = field(default_factory=_KINDS["texts"].empty_table)
    given: pa.Table = field(default_factory=_KINDS["given"].empty_table)

    @classmethod
    def of(cls, **columns: list[Any]) -> "Removals":
        """Take the columns of each kind of row."""
        return cls(**{kind: pa.table(values, schema=_KINDS[kind]) for kind, values in columns.items()})

    def __bool__(self) -> bool:
        return any(len(getattr(self, kind)) for kind in _KINDS)

    def __or__(self, other: "Removals") -> "Removals":
        """A record keeps the detail that it had first."""
        return Removals(**{kind: _union(getattr(self, kind), getattr(other, kind)) for kind in _KINDS})

    def entry_for(self, record_id: str = "", source_id: str | None = None, *urls: str | None) -> str | None:
        """Return the line of a list that names this record."""
        return next(self.entries_for(record_id, source_id, *urls), None)

    def entries_for(self, record_id: str = "", source_id: str | None = None, *urls: str | None) -> Iterator[str]:
        yield from (name for name in (source_id, record_id) if name and self.is_given(name))
        names = [f"id {first_of(record_id)}"]
        for url in filter(None, urls):
            with contextlib.suppress(MalformedUrl):
                parsed = parse_url(public_url(url))
                names += [f"url {parsed.normal_form}", *(f"domain {domain}" for domain in domains_of(parsed.host))]
                yield from self._given_with_secrets(url, parsed.normal_form)
        for name in names:
            lines = (self.entries["value"][row].as_py() for row in self._entry_rows.rows(name))
            yield from sorted(line for line in lines if _name_of(line) == name)

    def _given_with_secrets(self, url: str, form: str) -> Iterator[str]:
        """Such a line is not remembered: without its secret, it could be the address of many pages."""
        for row in self._secret_rows.rows(form):
            line = self.given["value"][row].as_py()
            if normal_form(url) in (form, normal_form(line)) and public_form(line) == form:
                yield line

    @staticmethod
    def listed_as(line: str) -> str:
        """Return the ledger's detail. An input's own id is not repeated, since it can be a person's address."""
        return f"listed as {public_url(line)}" if _name_of(line) else "listed by its id"

    def is_given(self, line: str) -> bool:
        return any(self.given["value"][row].as_py() == line for row in self._given_rows.rows(line))

    def detail_of(self, record_id: str) -> str | None:
        """Return the ledger's detail for a record that has been removed."""
        return self._remembered(record_id, "detail")

    def url_of(self, record_id: str) -> str | None:
        """A removed page is not extracted again, so the address that it states is only known here."""
        return self._remembered(record_id, "url")

    def _remembered(self, record_id: str, column: str) -> str | None:
        for row in self._record_rows.rows(name := first_of(record_id)):
            if self.records["value"][row].as_py() == name:
                value: str | None = self.records[column][row].as_py()
                return value
        return None

    @functools.cached_property
    def _entry_rows(self) -> "_Rows":
        return _Rows(map(_name_of, each_value(self.entries["value"])))

    @functools.cached_property
    def _given_rows(self) -> "_Rows":
        return _Rows(each_value(self.given["value"]))

    @functools.cached_property
    def _secret_rows(self) -> "_Rows":
        return _Rows(public_form(line) if has_secret_query(line) else None for line in each_value(self.given["value"]))

    @functools.cached_property
    def _record_rows(self) -> "_Rows":
        return _Rows(each_value(self.records["value"]))

    @classmethod
    def from_list(cls, path: str, flag: str) -> "Removals":
        file, lines = Location.parse(path), set()
        require(bool((status := file.stat()) and not status.is_folder), f"{flag} {path} is no file.")
        try:
            with file.open() as raw:
                stream = open_stream(raw.read)
                require(not by_magic(stream.head), f"{flag} {path} is no text. Write one URL, domain or id to a line.")
                for number, line in read_lines(stream, InputSettings(), or_windows=True):
                    if not is_comment(line or "") and (entry := whole_line(line or "").strip(",;")):
                        is_row = re.search(r"\t|^[{\[]", entry) or (FULL_LINK.search(entry) and not _is_one_link(entry))
                        require(
                            not is_row, f"{flag} {path}: line {number:,} is not one URL, domain or id: {entry[:100]!r}."
                        )
                        lines.add(entry)
        except (Damaged, Unreadable) as error:
            raise UsageError(f"Cannot read {flag} {path}: {error}.") from error
        given = sorted(lines)
        lasting = [public_url(line) for line in given if _name_of(line) and not has_secret_query(line)]
        return cls.of(entries=[lasting], given=[given])

    @classmethod
    def of_corpus(cls, folder: Location) -> "Removals":
        return cls.read(folder / FILE) if (folder / FILE).exists() else cls()

    def lasting(self) -> "Removals":
        return Removals(self.entries, self.records, self.texts)

    def save(self, folder: Location) -> None:
        if lasting := self.lasting():
            with (folder / FILE).create() as file:
                lasting.write(file)

    def write(self, file: BinaryIO) -> None:
        schema = _ROWS.with_metadata({"format_version": str(FORMAT_VERSION)})
        options = {"use_dictionary": ["kind", "detail"], "write_statistics": False, "write_page_checksum": True}
        with pq.ParquetWriter(file, schema, compression="zstd", **options) as writer:
            for kind in _KINDS:
                for start in range(0, len(getattr(self, kind)), _BATCH):
                    rows = getattr(self, kind).slice(start, _BATCH).combine_chunks()
                    rows = rows.append_column("kind", pa.repeat(kind, len(rows)))
                    writer.write(pa.concat_tables([schema.empty_table(), rows], promote_options="default"))

    @classmethod
    def read(cls, file: Location) -> "Removals":
        parts = {kind: [schema.empty_table()] for kind, schema in _KINDS.items()}
        try:
            with file.open() as opened:
                stored = pq.ParquetFile(opened, page_checksum_verification=True, pre_buffer=False)
                version = json.loads(stored.schema_arrow.metadata[b"format_version"])
                check_version(version, FORMAT_VERSION, str(file))
                for batch in stored.iter_batches(_BATCH, use_threads=False):
                    rows = _from_version_1(batch) if version == 1 else pa.table(batch)
                    for kind in pc.unique(rows["kind"]).to_pylist():
                        parts[kind].append(rows.select(_KINDS[kind].names).filter(pc.equal(rows["kind"], kind)))
        except (pa.ArrowException, OSError, KeyError, TypeError, ValueError) as error:
            remedy = "Restore it: without it, removed documents would come back."
            raise WebtextError(f"{file} is damaged ({error!r:.200}). {remedy}") from error
        return cls(**{kind: pa.concat_tables(tables) for kind, tables in parts.items()})


class _Rows:
    """Finds the rows that may have a name, at 16 bytes for each."""

    def __init__(self, names: Iterable[str | None]) -> None:
        hashes = np.fromiter(map(hash, names), np.int64)
        self._rows = np.argsort(hashes)
        self._hashes = hashes[self._rows]

    def rows(self, name: str) -> Iterator[int]:
        place = self._hashes.searchsorted(hash(name))
        while place < len(self._hashes) and self._hashes[place] == hash(name):
            yield int(self._rows[place])
            place += 1


def _union(first: pa.Table, second: pa.Table) -> pa.Table:
    """Add the rows whose first column is new."""
    if not len(second):
        return first
    hashes = [np.fromiter(map(hash, each_value(table.column(0))), np.int64) for table in (first, second)]
    is_new = np.zeros(len(second), bool)
    is_new[np.unique(hashes[1], return_index=True)[1]] = True
    is_new &= ~np.isin(hashes[1], hashes[0])
    return pa.concat_tables([first, second if is_new.all() else second.filter(is_new)])


def _from_version_1(batch: pa.RecordBatch) -> pa.Table:
    rows = []
    for row in batch.to_pylist():
        if row["kind"] != "texts":
            public = {name: row[name] and public_url(row[name]) for name in ("value", "url")}
            rows.append(row | public | {"detail": row["detail"] and with_public_urls(row["detail"])})
        elif row["shingles"]:
            fingerprint = Fingerprint.of(np.frombuffer(row["shingles"], "<u8"))
            rows.append({"kind": "texts", "fingerprint": fingerprint.to_bytes()})
    return pa.Table.from_pylist(rows, _ROWS)


def first_of(record_id: str) -> str:
    """Exact repeats of a record, in the inputs or in a mixture, have its id and a suffix."""
    return match[1] if "-" in record_id and (match := _LEDGER_ID.fullmatch(record_id)) else record_id


def first_ids(ids: pa.ChunkedArray) -> pa.ChunkedArray:
    """`first_of`, for a column."""
    return pc.replace_substring_regex(ids, f"^{_LEDGER_ID.pattern}$", r"\1")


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
