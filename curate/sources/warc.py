"""WARC and WET files.

Records are framed here, because warcio takes a cut file, or a wrong length, for the end of the file.
"""

import contextlib
import io
import re
from collections.abc import Collection, Iterator, Mapping
from typing import BinaryIO

import urllib3
from warcio.bufferedreaders import ChunkedDataReader
from warcio.statusandheaders import StatusAndHeadersParser

from webtext.core.errors import WebtextError
from webtext.curate.extract.media import too_large
from webtext.curate.extract.opt_out import check_headers
from webtext.curate.metadata import CAPTURED, from_fields
from webtext.curate.records import Drop, Kind, Reason, Record, bad_record
from webtext.curate.sources.codings import CUT_GZIP, decompress
from webtext.curate.sources.inputs import InputFile
from webtext.curate.sources.streams import Damaged, Stream, open_stream, too_long

_MAX_HEADER_BYTES = 1 << 18
_ANY_SIZE = 1 << 40
_BLOCK_BYTES = 1 << 20
_NO_PAGES = ("dns:", "metadata:", "urn:", "whois:")  # crawlers store their logs and screenshots under these
_END_OF_PAGE = re.compile(rb"</html\s*>(?:[\s\0]|(?><!--.*?-->))*+\Z", re.IGNORECASE | re.DOTALL)
_END_BYTES = 2048
_HTTP_HEADERS = StatusAndHeadersParser([], verify=False)


def read_warc(
    stream: Stream,
    max_record_bytes: int,
    max_page_bytes: int,
    keep_truncated: bool = False,
    only: Collection[int] | None = None,
) -> Iterator[Record]:
    """Yield the pages and texts. Requests, metadata, revisits and a crawler's own logs hold none.

    `only` has the offsets of the records that are wanted.
    """
    limit = max(max_record_bytes, max_page_bytes + _MAX_HEADER_BYTES)
    for number, offset, headers, block in _frames(stream, limit, only):
        kind = headers.get("warc-type", "").lower()
        url = headers.get("warc-target-uri", "").removeprefix("<").removesuffix(">") or None
        if kind not in ("response", "resource", "conversion") or (url or "").lower().startswith(_NO_PAGES):
            continue
        content_type = headers.get("content-type", "")
        record = Record(Kind.PAGE, url, headers.get("warc-record-id"), block or b"", content_type)
        record.offset = offset
        record.metadata = from_fields({CAPTURED: headers["warc-date"][:40]}) if "warc-date" in headers else None
        cut = None
        if block is None:
            record.drop = Drop(Reason.TOO_LARGE, f"record {number}: {too_long(max_record_bytes)}")
        elif kind == "conversion" and "html" not in content_type:
            record.kind, record.content_type = Kind.TEXT, ""
        elif kind == "response" and (block.startswith(b"HTTP/") or content_type.startswith("application/http")):
            try:
                cut = CUT_GZIP.detail if _unwrap_response(record, max_page_bytes) else None
            except ValueError as error:
                record.drop = bad_record(f"record {number}", str(error)).drop
        if record.kind is Kind.PAGE and len(record.body) > max_page_bytes:
            record.drop = record.drop or too_large(max_page_bytes)
        if "warc-truncated" in headers and not _is_whole_page(record):  # old crawls mark many whole pages
            cut = f"WARC-Truncated: {headers['warc-truncated'][:50]}"
        if cut and not record.drop:
            record.note, record.drop = (
                (f"truncated: {cut}", None) if keep_truncated else (None, Drop(Reason.TRUNCATED, cut))
            )
        if record.drop:
            record.body = b""
        yield record


def _is_whole_page(record: Record) -> bool:
    return record.kind is Kind.PAGE and bool(_END_OF_PAGE.search(record.body[-_END_BYTES:]))


def read_again(file: InputFile, hashes: Mapping[int, bytes]) -> Iterator[tuple[bytes, Record]]:
    """Yield the records at these offsets, with their hashes, which they must still have."""
    left, start = set(hashes.values()), min(hashes)
    with contextlib.suppress(Damaged, FileNotFoundError), file.location.open(buffered=True) as raw:
        raw.seek(start)
        for record in read_warc(
            open_stream(raw.read), _ANY_SIZE, _ANY_SIZE, keep_truncated=True, only={at - start for at in hashes}
        ):
            if (key := record.body_hash()) in left:
                left.remove(key)
                yield key, record
    if left:
        raise WebtextError(f"{file.location} changed during the run. When it is complete, run the same command again.")


def _frames(
    opened: Stream, limit: int, only: Collection[int] | None
) -> Iterator[tuple[int, int | None, dict[str, str], bytes | None]]:
    """Yield each record's number, offset, headers and block. A block past the limit is None, and is never held."""
    number, stream, last = 1, opened.file, max(only) if only else None
    try:
        while line := stream.readline(_MAX_HEADER_BYTES):
            if not line.strip():
                continue
            if not line.startswith(b"WARC/"):
                raise Damaged("a record should start, but does not: the one before it has a wrong Content-Length")
            offset, headers = opened.stored_offset(stream.tell() - len(line)), _headers(stream)
            length = headers.get("content-length", "")
            if not (length.isascii() and length.isdigit() and len(length) < 19):
                raise Damaged("a record has no valid Content-Length")
            is_wanted = only is None or offset in only
            block = _block(stream, int(length), keep=is_wanted and int(length) <= limit)
            if is_wanted:
                yield number, offset, headers, block
            if last is not None and offset == last:
                return
            number += 1
    except Damaged as error:
        raise Damaged(f"{error}, at record {number:,}") from error


def _headers(stream: BinaryIO) -> dict[str, str]:
    headers: dict[str, str] = {}
    name, room = "", _MAX_HEADER_BYTES
    while (line := stream.readline(room)) not in (b"\r\n", b"\n"):
        room -= len(line)
        if not line.endswith(b"\n"):
            raise Damaged("it ends inside a record's headers" if room else "a record's headers do not end")
        text = line.decode("utf-8", "replace")
        if text[0] in " \t" and name:
            headers[name] = f"{headers[name]} {text.strip()}".strip()
        else:
            name, _, value = text.partition(":")
            name = name.strip().lower()
            headers[name] = value.strip()
    return headers


def _block(stream: BinaryIO, length: int, keep: bool) -> bytes | None:
    parts = []
    while length:
        part = stream.read(min(length, _BLOCK_BYTES))
        if not part:
            raise Damaged(f"it ends {length:,} bytes before the end of a record")
        length -= len(part)
        if keep:
            parts.append(part)
    return b"".join(parts) if keep else None


def _unwrap_response(record: Record, max_page_bytes: int) -> bool:
    """Replace a whole HTTP response by its decoded body. Return whether its compressed data was cut off."""
    message = io.BytesIO(record.body)
    head = _HTTP_HEADERS.parse(message) if record.body.startswith(b"HTTP/") else None
    status = head.get_statuscode() if head else ""
    if head is None or not (status.isascii() and status.isdigit() and len(status) == 3):
        raise ValueError("not an HTTP response")
    headers = urllib3.HTTPHeaderDict(head.headers)
    record.http_status, record.content_type = int(status), headers.get("content-type", "")
    if record.http_status not in (200, 203):
        record.drop = Drop(Reason.HTTP_ERROR, f"HTTP {status}")
        return False
    record.drop = check_headers(headers)
    chunked = "chunked" in headers.get("transfer-encoding", "").lower()
    record.body = (ChunkedDataReader(message) if chunked else message).read()
    try:
        record.body, is_cut = decompress(record.body, coding := headers.get("content-encoding", ""), max_page_bytes + 1)
    except urllib3.exceptions.HTTPError as error:
        if record.body.startswith(b"\x1f\x8b") or b"\0" in record.body[:1024]:
            raise ValueError(f"its {coding[:20]} body is corrupt") from error
        return False  # some writers store the decoded body, and leave the header as it was
    return is_cut
