import gzip
import io
import zlib

import pytest

from tests.support.texts import warc
from webtext.curate.sources.streams import Damaged, open_stream
from webtext.curate.sources.warc import read_warc

BODY = b"<p>Some words.</p>" * 20


def records(data, max_record_bytes=10**6):
    return list(read_warc(open_stream(io.BytesIO(data).read), max_record_bytes, max_page_bytes=10_000))


def one(body, status="200 OK", **headers):
    headers = [(name.replace("_", "-"), value) for name, value in headers.items()]
    return records(warc([("http://a.com/", body, headers, status)], gzip=False))[0]


def chunked(data):
    return b"".join(b"%x\r\n%s\r\n" % (len(part), part) for part in (data[:7], data[7:], b""))


def test_bodies_are_decoded():
    assert one(chunked(BODY), Transfer_Encoding="Chunked").body == BODY
    assert one(chunked(gzip.compress(BODY)), Transfer_Encoding="chunked", Content_Encoding="gzip").body == BODY
    assert one(zlib.compress(BODY), Content_Encoding="deflate").body == BODY


def test_a_body_that_its_writer_already_decoded():
    assert one(BODY, Transfer_Encoding="chunked", Content_Encoding="gzip").body == BODY


def test_records_that_hold_no_page_get_a_reason():
    assert one(BODY, status="404 Not Found").drop.reason == "http_error"
    assert one(BODY, X_Robots_Tag="noai").drop.reason == "opted_out"
    assert one(gzip.compress(bytes(10**7)), Content_Encoding="gzip").drop.reason == "too_large"
    assert one(gzip.compress(BODY)[:12] + bytes(30), Content_Encoding="gzip").drop.reason == "bad_record"


def test_bare_records_and_wet():
    page = b"WARC/1.1\nwarc-type: response\ncontent-length: 24\n\nHTTP/1.0 200\n\n<p>Hi.</p>\n\n"
    text = (
        b"WARC/1.0\r\nWARC-Type: conversion\r\nWARC-Target-URI: <http://a.com/>\r\nContent-Length: 2\r\n\r\nHi\r\n\r\n"
    )
    other = b"WARC/1.0\r\nWARC-Type: request\r\nContent-Length: 0\r\n\r\n\r\n\r\n"
    found = [(record.kind, record.url, record.body) for record in records(page + other + text)]
    assert found == [("page", None, b"<p>Hi.</p>"), ("text", "http://a.com/", b"Hi")]


def test_a_huge_record_is_passed_over():
    huge, small = records(warc([("http://a.com/", bytes(10**6)), ("http://b.com/", BODY)], gzip=False), 1000)
    assert (huge.drop.reason, small.body) == ("too_large", BODY)


def test_a_cut_anywhere_inside_a_record_is_noticed():
    data = warc([("http://a.com/", BODY)] * 2, gzip=False)
    for cut in range(len(data) // 2 + 1, len(data) - 4):
        with pytest.raises(Damaged, match="record 2"):
            records(data[:cut])


def test_a_page_that_was_cut_is_dropped_or_kept_with_a_note():
    whole = warc([("http://a.com/", BODY)], gzip=False)
    marked = whole.replace(b"WARC-Type", b"WARC-Truncated: length\r\nWARC-Type")
    halved = warc([("http://a.com/", gzip.compress(BODY)[:-12], [("Content-Encoding", "gzip")], "200 OK")], gzip=False)
    assert [record.drop and record.drop.reason for record in records(whole + marked + halved)] == [
        None,
        *["truncated"] * 2,
    ]
    kept = read_warc(open_stream(io.BytesIO(marked + halved).read), 10**6, 10_000, keep_truncated=True)
    assert [(record.drop, record.note[:9], record.body[:9]) for record in kept] == [(None, "truncated", BODY[:9])] * 2


@pytest.mark.parametrize(
    ("end", "reason"),
    [
        (b"</html>", None),
        (b"</BODY></HTML >\r\n\n", None),
        (b"</html>\n<!-- cached\n at noon -->\n<!-- 3 queries -->", None),
        (b"</htm", "truncated"),
        (b"</html><!-- a --><p>A second page, cut at a <!-- b -->", "truncated"),
    ],
)
def test_a_page_that_is_marked_as_cut_stays_if_it_has_its_end(end, reason):
    whole = warc([("http://a.com/", gzip.compress(BODY + end), [("Content-Encoding", "gzip")], "200 OK")], gzip=False)
    (record,) = records(whole.replace(b"WARC-Type", b"WARC-Truncated: length\r\nWARC-Type"))
    assert (record.drop and record.drop.reason, record.note) == (reason, None)


@pytest.mark.parametrize("name", [b"urn:X-wpull:log", b"urn:pageinfo:http://a.com/", b"metadata://gnu.org/wget.log"])
def test_a_crawler_s_own_records_are_no_pages(name):
    assert not records(
        b"WARC/1.0\r\nWARC-Type: resource\r\nWARC-Target-URI: %s\r\nContent-Length: 2\r\n\r\nHi\r\n\r\n" % name
    )
