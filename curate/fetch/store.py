"""The downloads, in segments that are never changed once written.

NAME.warc.gz holds a segment's pages. NAME.parquet, written after it, says what became of each link, in the same
order; a segment exists once that file does. NAME.ENGINE.text.parquet takes the place of pages that were discarded.
"""

from __future__ import annotations

import base64
import dataclasses
import hashlib
import http.client
import json
import re
import time
import uuid
import zlib
from collections.abc import Container, Generator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq

from webtext.core.errors import WebtextError, check_version
from webtext.core.storage import Location
from webtext.curate.fetch.client import Reply
from webtext.curate.records import Record
from webtext.curate.sources.streams import Damaged, open_stream
from webtext.curate.sources.warc import read_warc

FORMAT_VERSION = 1
TEXT_VERSION = 2  # the text of version 1 is repaired, and has no marks of code or Markdown
_SEGMENT_SECONDS = 30.0  # the most work that a kill can cost
_SEGMENT_PAGES = 256
_SEGMENT_BYTES = 32_000_000
_SEGMENT_ROWS = 20_000
_INDEX_NAME = re.compile(r"((\d+)-(\d+)-(\d+)-[0-9a-f]+)\.parquet")  # round, lane, pages, a random part
_TEXT_NAME = re.compile(r"([^.]+)\.(\w+)\.text\.parquet")
_ENCODING_HEADERS = ("content-encoding", "transfer-encoding", "content-length")


@dataclass(slots=True)
class Download:
    """What became of a link. With neither `reason` nor `page`, it was redirected, and `final_url` is still to do."""

    url: str
    final_url: str | None = None  # None: no server answered, and nothing redirected
    http_status: int | None = None
    redirects: int = 0
    seconds: float = 0.0
    reason: str | None = None
    detail: str | None = None  # of the reason, or a note on the page
    transient: bool = False
    setting: str = ""  # the value of the setting that `reason` rests on
    page: bytes | None = None  # the hash of the stored page
    size: int = 0
    private: bool = False
    captured: str | None = None  # the day of the page, which the first releases did not store


_INDEX = pa.schema(
    {
        "url": pa.string(),
        "final_url": pa.string(),
        "http_status": pa.int16(),
        "redirects": pa.int8(),
        "seconds": pa.float32(),
        "reason": pa.string(),
        "detail": pa.string(),
        "passing": pa.bool_(),  # Download.transient
        "setting": pa.string(),
        "page": pa.binary(16),
        "size": pa.int64(),
        "private": pa.bool_(),
        "captured": pa.string(),
    }
)


@dataclass(frozen=True)
class Segment:
    name: str
    round: int  # later rounds overrule earlier ones
    lane: int
    pages: int
    warc_bytes: int = dataclasses.field(repr=False)  # 0 if the pages were discarded
    engines: tuple[str, ...] = dataclasses.field(repr=False)  # whose text is stored


def warc_record(url: str, reply: Reply) -> bytes:
    """Return a gzipped WARC response record. The body is stored decoded, without the headers on its encoding."""
    lines = [f"HTTP/1.1 {reply.status} {http.client.responses[reply.status]}"]
    lines += [" ".join(f"{n}: {v}".split()) for n, v in reply.headers.items() if n.lower() not in _ENCODING_HEADERS]
    head = "\r\n".join([*lines, f"Content-Length: {len(reply.body)}", "", ""]).encode("latin-1", "replace")
    fields = {
        "WARC-Type": "response",
        "WARC-Record-ID": f"<urn:uuid:{uuid.uuid4()}>",
        "WARC-Date": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        "WARC-Target-URI": url,
        "WARC-Payload-Digest": f"sha1:{base64.b32encode(hashlib.sha1(reply.body).digest()).decode()}",
        "Content-Type": "application/http; msgtype=response",
        "Content-Length": len(head) + len(reply.body),
    }
    header = "".join(["WARC/1.0\r\n", *(f"{name}: {value}\r\n" for name, value in fields.items()), "\r\n"])
    return zlib.compress(b"".join([header.encode(), head, reply.body, b"\r\n\r\n"]), level=3, wbits=31)


@dataclass(frozen=True)
class PageStore:
    folder: Location

    def segments(self) -> list[Segment]:
        sizes = {entry.location.name: entry.size for entry in self.folder.entries()}
        engines: dict[str, tuple[str, ...]] = {}
        for text in filter(None, map(_TEXT_NAME.fullmatch, sizes)):
            engines[text[1]] = (*engines.get(text[1], ()), text[2])
        segments = []
        for index in filter(None, map(_INDEX_NAME.fullmatch, sizes)):
            name, round_number, lane, pages = index.groups()
            warc_bytes = sizes.get(f"{name}.warc.gz", 0)
            segments.append(Segment(name, int(round_number), int(lane), int(pages), warc_bytes, engines.get(name, ())))
        return segments

    def downloads(self, segment: Segment) -> list[Download]:
        return [Download(*map(row.get, _INDEX.names)) for row in self._read(f"{segment.name}.parquet").to_pylist()]

    def pages(self, segment: Segment) -> Generator[tuple[bytes, Record], None, None]:
        """Yield each stored page with its hash."""
        hashes = [download.page for download in self.downloads(segment) if download.page]
        file = self.folder / f"{segment.name}.warc.gz"
        try:
            with file.open(buffered=True) as raw:
                yield from zip(hashes, read_warc(open_stream(raw.read), 1 << 40, 1 << 40), strict=True)
        except (Damaged, ValueError) as error:
            raise WebtextError(f"{file} is damaged: {error}. Delete it, and its pages are downloaded again.") from error

    def has_pages(self, segment: Segment) -> bool:
        return (self.folder / f"{segment.name}.warc.gz").exists()

    def has_text(self, segment: Segment, engine: str) -> bool:
        return (self.folder / f"{segment.name}.{engine}.text.parquet").exists()

    def text(self, segment: Segment, engine: str) -> tuple[pa.Table, str]:
        """Return it with the version of the extractor that made it, which the first release did not record."""
        table = self._read(f"{segment.name}.{engine}.text.parquet", TEXT_VERSION)
        return table.replace_schema_metadata(None), table.schema.metadata.get(b"extractor", b"").decode()

    def replace_pages(self, segment: Segment, engine: str, version: str, text: pa.Table) -> None:
        self._write(f"{segment.name}.{engine}.text.parquet", text, TEXT_VERSION, extractor=version)
        (self.folder / f"{segment.name}.warc.gz").delete()

    def add(self, round_number: int, lane: int, downloads: list[Download], records: list[bytes]) -> None:
        self._add(f"{round_number:05}-{lane:04}-{len(records)}-{uuid.uuid4().hex[:12]}", downloads, records)

    def remove(self, segment: Segment, pages: Container[bytes | None]) -> None:
        """Put a segment without these pages in its place. The old index goes last, so this can be done again."""
        downloads = self.downloads(segment)
        kept = [download for download in downloads if download.page not in pages]
        if len(kept) == len(downloads):
            return
        count, old = sum(download.page is not None for download in kept), self.folder / f"{segment.name}.warc.gz"
        name = f"{segment.round:05}-{segment.lane:04}-{count}-{hashlib.sha256(segment.name.encode()).hexdigest()[:12]}"
        if not (self.folder / f"{name}.parquet").exists():
            records = []
            if old.exists():
                data, stored = old.read_bytes(), [(key, page.offset) for key, page in self.pages(segment)]
                ends = [*(offset for _, offset in stored[1:]), len(data)]
                records = [data[start:end] for (key, start), end in zip(stored, ends, strict=True) if key not in pages]
            for engine in segment.engines:
                text = self._read(f"{segment.name}.{engine}.text.parquet", TEXT_VERSION)
                text = text.filter([key not in pages for key in text["key"].to_pylist()])
                metadata = {key.decode(): value.decode() for key, value in text.schema.metadata.items()}
                self._write(f"{name}.{engine}.text.parquet", text, int(metadata.pop("format_version")), **metadata)
            self._add(name, kept, records)
        for suffix in ("warc.gz", *(f"{engine}.text.parquet" for engine in segment.engines), "parquet"):
            (self.folder / f"{segment.name}.{suffix}").delete()

    def _add(self, name: str, downloads: list[Download], records: list[bytes]) -> None:
        if records:
            with (self.folder / f"{name}.warc.gz").create() as file:
                file.writelines(records)
        columns = [[getattr(download, field.name) for download in downloads] for field in dataclasses.fields(Download)]
        self._write(f"{name}.parquet", pa.table(columns, schema=_INDEX))

    def save_reachable(self, lane: int, origins: list[str]) -> None:
        (self.folder / "answered" / f"{lane}.json").write_json(origins)

    def reachable(self) -> list[str]:
        """Return some origins that have answered, in this run or an earlier one."""
        return [origin for file in (self.folder / "answered").files(".json") for origin in file.read_json()]

    def _write(self, name: str, table: pa.Table, version: int = FORMAT_VERSION, **metadata: str) -> None:
        with (self.folder / name).create() as file:
            versioned = table.replace_schema_metadata({"format_version": str(version), **metadata})
            pq.write_table(versioned, file, compression="zstd", write_page_checksum=True)

    def _read(self, name: str, newest: int = FORMAT_VERSION) -> pa.Table:
        file = self.folder / name
        data = file.read_bytes()
        try:
            table = pq.ParquetFile(pa.BufferReader(data), page_checksum_verification=True).read(use_threads=False)
            version = json.loads((table.schema.metadata or {}).get(b"format_version", "null"))
        except (pa.ArrowException, OSError, ValueError) as error:
            raise WebtextError(f"{file} is damaged ({error}). Delete it, and its links are tried again.") from error
        check_version(version, newest, str(file))
        return table


class SegmentWriter:
    """Collects downloads, and commits them whenever they are many or old."""

    def __init__(self, store: PageStore, round_number: int, lane: int) -> None:
        self._store, self._round, self._lane = store, round_number, lane
        self._downloads: list[Download] = []
        self._records: list[bytes] = []
        self._bytes, self._opened = 0, 0.0
        self.total_bytes = 0

    def add(self, download: Download, record: bytes = b"") -> None:
        if not self._downloads:
            self._opened = time.monotonic()
        self._downloads.append(download)
        if record:
            self._records.append(record)
            self._bytes += len(record)
            self.total_bytes += len(record)
        if (
            len(self._records) >= _SEGMENT_PAGES
            or self._bytes >= _SEGMENT_BYTES
            or len(self._downloads) >= _SEGMENT_ROWS
        ):
            self.commit()

    def commit_if_old(self) -> None:
        if time.monotonic() - self._opened >= _SEGMENT_SECONDS:
            self.commit()

    def commit(self) -> None:
        if self._downloads:
            self._store.add(self._round, self._lane, self._downloads, self._records)
            self._downloads, self._records, self._bytes = [], [], 0
