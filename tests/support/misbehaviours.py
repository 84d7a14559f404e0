"""What real servers do, with what must become of the link."""

import gzip
import socket
import struct
import time

from tests.support.web import drip, in_turn, redirect, response

OK = response("<p>Words.</p>")


def reset(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def misbehaviours():
    """For a deadline of 2 seconds, and at most 100,000 bytes."""
    return [
        (OK, "stored"),
        (response(gzip.compress(b"<p>Words.</p>"), Content_Encoding="gzip"), "stored"),
        (response(b"3\r\n<p>\r\n0\r\n\r\n", Content_Length=None, Transfer_Encoding="chunked"), "stored"),
        (response("<p>No length, no type.", content_type=None, Content_Length=None), "stored"),
        (in_turn(response(status=500), b"", OK), "stored"),
        (response(status=404), "http_error"),
        (response(status=500), "http_error"),
        (response(status=302), "http_error"),
        (redirect("/x"), "http_error"),
        (response("not gzip", Content_Encoding="gzip"), "http_error"),
        (redirect("ftp://a.example/"), "malformed_url"),
        (redirect("http://[broken"), "malformed_url"),
        (redirect("/?q=" + "я" * 1400), "malformed_url"),
        (response("x", content_type="image/png"), "not_text"),
        (response(b"%PDF-1.4"), "not_text"),
        (response("x", X_Robots_Tag="noindex, noai"), "opted_out"),
        (response("x", Content_Signal="search=yes, ai-train=no"), "opted_out"),
        (response("x", TDM_Reservation="1"), "opted_out"),
        (response("x", Content_Length=10**12), "too_large"),
        (response("x" * 200_000, Content_Length=None), "too_large"),
        (response(gzip.compress(b"x" * 10**8), Content_Encoding="gzip"), "too_large"),
        (lambda _: time.sleep(5), "timeout"),
        (drip(b"HTTP/1.1 200 OK\r\nX-Slow: "), "timeout"),
        (drip(response(Content_Length=None)), "timeout"),
        (response("cut", Content_Length=100), "unreachable"),
        (b"not HTTP at all\r\n\r\n", "unreachable"),
        (reset, "unreachable"),
        (b"HTTP/1.1 103 Early Hints\r\nLink: </a.css>\r\n\r\nHTTP/1.1 102 Processing\r\n\r\n" + OK, "stored"),
        (response(gzip.compress(b"<html>Words.</html>")[:-8], Content_Encoding="gzip"), "stored"),
        (response(gzip.compress(b"<p>Words.</p>") + b"<!-- cached -->", Content_Encoding="gzip"), "stored"),
        (response(gzip.compress(b"<p>Some more words.</p>")[:-14], Content_Encoding="gzip"), "truncated"),
    ]
