"""HTTP's content codings."""

import io
import zlib

import urllib3

from webtext.curate.records import Drop, Reason

CUT_GZIP = Drop(Reason.TRUNCATED, "its gzip body ends early")
CUT_NOTE = f"truncated: {CUT_GZIP.detail}"  # on a page that input.keep_truncated keeps


def decompress(body: bytes, coding: str, limit: int) -> tuple[bytes, bool]:
    """Return at most `limit` bytes, and whether the data was cut off. Raises urllib3's DecodeError."""
    if not coding:
        return body, False
    response = urllib3.HTTPResponse(io.BytesIO(body), {"content-encoding": coding}, preload_content=False)
    data = response.read(limit, decode_content=True)
    # urllib3 ends quietly at a cut. Some servers leave out only gzip's checksum, after a whole page.
    if len(data) == limit or not body.startswith(b"\x1f\x8b") or data[-100:].rstrip().lower().endswith(b"</html>"):
        return data, False
    first = zlib.decompressobj(wbits=31)
    try:
        first.decompress(body, limit)
    except zlib.error:  # it only starts as gzip does
        return data, False
    return data, not first.eof
