"""Decodes a page as browsers do: by its byte-order mark, then its HTTP header, its meta tag, and at last its bytes."""

import contextlib
import re

from turbohtml.detect import Detection, detect

_STATED = re.compile(r"""charset\s*=\s*["']?([\w.:-]+)""", re.IGNORECASE | re.ASCII)
# Without a hint at Western Europe, one "£" makes the detector take an English page for a Polish one.
_WESTERN = Detection(tld="uk")


def decode(body: bytes, content_type: str = "") -> str:
    found, stated = detect(body, _WESTERN), _STATED.search(content_type)
    if stated and not found.bom:
        with contextlib.suppress(LookupError):  # browsers ignore a name that they do not know
            return body.decode(f"whatwg-{stated[1]}")
    return body.decode(found.codec or "ascii").removeprefix("\ufeff")
