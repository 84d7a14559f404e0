"""A document's metadata, which travels and is stored as a JSON object in a string."""

import base64
import json
from collections.abc import Callable, Mapping
from typing import Any

import orjson

from webtext.curate.records import valid_unicode

CAPTURED = "captured"
OF_A_PAGE = ("title", "date", CAPTURED)
MAX_DEPTH = 250  # orjson stops at 254, and whatever walks through metadata must stay within Python's stack


def from_fields(fields: Mapping[str, Any]) -> str | None:
    """What JSON lacks becomes a string: a time in ISO 8601, bytes in base64, a decimal as it is written."""
    if not fields:
        return None
    try:
        return orjson.dumps(fields, default=_as_string).decode()
    except TypeError:  # a lone surrogate, a number past 64 bits, or a key that is no string
        text = json.dumps(fields, default=_as_string, ensure_ascii=False, separators=(",", ":"))
        without_nan = json.loads(text, parse_constant=lambda _: None)
        return valid_unicode(json.dumps(without_nan, ensure_ascii=False, separators=(",", ":")))


def is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        if not (holders := [inner for inner in level if isinstance(inner, dict | list | tuple)]):
            return False
        level = [item for inner in holders for item in (inner.values() if isinstance(inner, dict) else inner)]
    return True


def _as_string(value: Any) -> str:
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return str(value.isoformat() if hasattr(value, "isoformat") else value)


def parse(text: str | None) -> dict[str, Any]:
    """orjson is faster, but turns an integer past 64 bits into a float."""
    return dict(json.loads(text)) if text else {}


def merged(first: str | None, second: str | None) -> str:
    if first in (None, "{}") or second in (None, "{}"):
        return max(first or "{}", second or "{}", key=len)
    return from_fields(parse(first) | parse(second)) or "{}"


def with_strings(value: Any, edit: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {name: with_strings(inner, edit) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return [with_strings(inner, edit) for inner in value]
    return edit(value) if isinstance(value, str) else value
