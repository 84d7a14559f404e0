"""HTTP's content codings."""

import gzip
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
    return data, _is_cut_gzip(body, limit)


def _is_cut_gzip(body: bytes, limit: int) -> bool:
    """urllib3 ends quietly at a cut."""
    try:
        gzip.GzipFile(fileobj=io.BytesIO(body)).read(limit)
    except EOFError:
        return True
    except (gzip.BadGzipFile, zlib.error):  # another coding, or stray bytes after the end
        pass
    return False
