"""HTTP's content codings."""

import io
import zlib

import urllib3

from webtext.curate.records import Drop, Reason

CUT_GZIP = Drop(Reason.TRUNCATED, "its gzip body ends early")
CUT_NOTE = f"truncated: {CUT_GZIP.detail}"  # on a page that input.keep_truncated keeps
_GZIP = b"\x1f\x8b\x08"


def decompress(body: bytes, coding: str, limit: int) -> tuple[bytes, bool]:
    """Return at most `limit` bytes, and whether the data was cut off. Raises urllib3's DecodeError."""
    if not coding:
        return body, False
    response = urllib3.HTTPResponse(io.BytesIO(body), {"content-encoding": coding}, preload_content=False)
    data = response.read(limit, decode_content=True)
    return data, _is_cut_gzip(body, limit)


def _is_cut_gzip(body: bytes, limit: int) -> bool:
    """urllib3 ends quietly at a cut. Some servers leave out only the checksum, so it is the data that must end."""
    if not body.startswith(_GZIP):
        return False
    is_bare = body.startswith(_GZIP + b"\0")  # then its header has ten bytes, and no name
    stream = zlib.decompressobj(-zlib.MAX_WBITS if is_bare else 16 + zlib.MAX_WBITS)
    try:
        return len(stream.decompress(body[10:] if is_bare else body, limit)) < limit and not stream.eof
    except zlib.error:  # it only starts as gzip does
        return False
