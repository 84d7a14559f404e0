"""JSON Lines and JSON documents: Reddit dumps, ready text and links."""

import contextlib
import io
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, TextIO

from webtext.curate.records import Record, Skipped, bad_record
from webtext.curate.sources.fields import FieldReader
from webtext.curate.sources.rows import FULL_LINK
from webtext.curate.sources.streams import UNDECODED, Damaged, Unreadable, too_long

# Some Reddit dumps have zero bytes between records, and joined files have byte-order marks.
PADDING = " \t\n\0\ufeff\x1e\x1a"
_NOT_UTF8 = "not UTF-8; if the whole file is in another encoding, set input.encoding"
_NEXT = re.compile(f"[^,{PADDING}]")
_COMMENT = re.compile(r"(?:#|//|```).*\n?")
# Python's parser takes NaN, lone surrogates, control characters and integers of any size, which real files have.
_DECODER = json.JSONDecoder(strict=False)


def objects_in(lines: Iterable[str]) -> Iterator[dict[str, Any]]:
    for line in lines:
        with contextlib.suppress(ValueError):
            if line.lstrip(PADDING).startswith("{"):
                yield _parse(line.strip(PADDING))


def first_objects(start: str) -> Iterator[dict[str, Any]]:
    """Yield those that the start of a JSON document holds whole."""
    with contextlib.suppress(Damaged):
        yield from (value for value, *_ in _values(io.StringIO(start), len(start)) if isinstance(value, dict))


def read_json_lines(
    lines: Iterable[tuple[int, str | None]], reader: FieldReader, limit: int
) -> Iterator[Record | Skipped]:
    for number, line in lines:
        where = f"line {number}"
        if line is None:
            yield bad_record(where, too_long(limit))
            continue
        text = line.strip(PADDING).removesuffix(",")  # as when the lines were cut out of an array
        if not text or text.startswith(("#", "//", "```")):
            continue
        try:
            value = _parse(text)
        except ValueError as error:
            if not line.endswith("\n") and text.startswith("{") and (text[-1] != "}" or _is_open(text)):
                raise Damaged(f"it ends in the middle of line {number:,}") from error
            yield bad_record(where, str(error))
        else:
            yield reader.read(value, where) if isinstance(value, dict) else bad_record(where, "not a JSON object")


def read_json(text: TextIO, reader: FieldReader, limit: int) -> Iterator[Record | Skipped]:
    """Read an array, objects one after another, or one object around an array, such as {"data": [...]}."""
    number = 0
    for value, is_all, is_decoded in _values(text, limit):
        items = _unwrapped(value, reader) if is_all else [value]
        reader.holds_text |= is_all and any(isinstance(item, dict) and reader.has_text(item) for item in items)
        for item in items:
            number += 1
            if isinstance(item, str):
                item = reader.lone(item, is_link=bool(FULL_LINK.match(item)) and " " not in item.strip())
            if isinstance(item, dict) and is_decoded:
                yield reader.read(item, f"item {number}")
            else:
                yield bad_record(f"item {number}", "not a JSON object" if is_decoded else _NOT_UTF8)


def _unwrapped(value: Any, reader: FieldReader) -> list[Any]:
    if not isinstance(value, dict) or reader.has_text(value):
        return [value]
    lists = {name: items for name, items in value.items() if isinstance(items, list) and items}
    arrays = {name: items for name, items in lists.items() if isinstance(items[0], dict)}
    of_records = {name: rows for name, rows in arrays.items() if reader.has_text(rows[0]) or reader.has_link(rows[0])}
    arrays = of_records or ({} if reader.has_link(value) else arrays)
    if len(arrays) > 1 or (arrays and reader.has_link(value)):
        raise Unreadable(
            f"its records could be in {' or in '.join([*arrays, 'the object itself'][: max(len(arrays), 2)])}. "
            f"Write one to a line, as `jq -c '.{next(iter(arrays))}[]'` does, or set input.format=jsonl"
        )
    return next(iter(arrays.values()), [value])


def _values(text: TextIO, limit: int) -> Iterator[tuple[Any, bool, bool]]:
    """Yield the items of arrays, and any other value. Each says if it is all that the file holds, and if all its bytes
    could be decoded. Only one is in memory at a time."""
    buffer, at, passed, in_array, has_ended, is_first = "", 0, 0, False, False, True
    while (start := _NEXT.search(buffer, at)) or not has_ended:
        at = start.start() if start else len(buffer)
        if start and start[0] == ("]" if in_array else "["):
            at, in_array, is_first = at + 1, not in_array, False
            continue
        if (comment := _COMMENT.match(buffer, at)) and (comment[0].endswith("\n") or has_ended):
            at = comment.end()
            continue
        try:
            value, end = _DECODER.raw_decode(buffer, at)
        except (ValueError, RecursionError) as error:
            if has_ended:
                cause, place = getattr(error, "msg", "nested too deeply"), passed + getattr(error, "pos", at)
                raise Damaged(f"its JSON is cut or not valid at character {place:,} ({cause})") from error
        else:
            if (more := _NEXT.search(buffer, end)) or has_ended:
                yield value, is_first and not more, not UNDECODED.search(buffer, at, end)
                at, is_first = end, False
                continue
        if len(buffer) - at > limit:
            remedy = "Write one record to a line, as `jq -c` does"
            raise Unreadable(
                f"its JSON value at character {passed + at:,} is not valid, or {too_long(limit)}. {remedy}"
            )
        try:
            block = text.read(max(len(buffer) - at, 1 << 20))
        except UnicodeError as error:
            raise Damaged(f"it stops being {text.encoding} after character {passed + len(buffer):,}") from error
        buffer, at, passed, has_ended = buffer[at:] + block, 0, passed + at, not block
    if in_array:
        raise Damaged("it ends inside its JSON array")


def _is_open(text: str) -> bool:
    return text.count("{") > text.count("}")


def _parse(text: str) -> Any:
    if not text.isascii() and UNDECODED.search(text):
        raise ValueError(_NOT_UTF8)
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise ValueError(f"not valid JSON: {error.msg} (column {error.colno})") from error
    except (ValueError, RecursionError) as error:
        raise ValueError("not valid JSON: nested too deeply, or a number too long") from error
