"""The conversations of a file, in the layouts in which they are published."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from webtext.corpus.tasks.files import bad_line, json_objects, parquet_rows, read_text
from webtext.corpus.tasks.layouts import Fields, Malformed

Messages = list[dict[str, str]]

_ROLES = {"system": "system", "developer": "system", "user": "user", "human": "user"}
_ROLES |= {"assistant": "assistant", "gpt": "assistant"}


def read_conversations(path: Path) -> Iterator[tuple[str, Messages]]:
    """Yield each with its place, for messages."""
    records: Iterable[tuple[int, Fields]]
    if (rows := parquet_rows(path)) is not None:
        records, unit = enumerate(rows, 1), "row"
    else:
        read = _table if {".csv", ".tsv"} & set(map(str.lower, path.suffixes)) else json_objects
        records, unit = read(read_text(path), path), "line"
    for line, fields in records:
        try:
            yield f"{path}, {unit} {line}", _messages(fields)
        except Malformed as error:
            raise bad_line(path, line, str(error), unit) from None


def _table(text: str, path: Path) -> Iterator[tuple[int, Fields]]:
    """The first line names the columns, and shows the separator."""
    separator = max(",;\t", key=text.lstrip().partition("\n")[0].count)
    reader = csv.reader(io.StringIO(text), delimiter=separator, strict=True, skipinitialspace=True)
    rows = (cells for cells in reader if any(map(str.strip, cells)))
    try:
        header = [name.strip().lower() for name in next(rows, [])]
        for cells in rows:
            if len(cells) != len(header):
                raise csv.Error(f"it has {len(cells)} cells, and the header {len(header)}")
            yield reader.line_num, dict(zip(header, cells, strict=True))
    except csv.Error as error:
        raise bad_line(path, reader.line_num, f"{error}. Check its quotes") from None


def _messages(fields: Fields) -> Messages:
    if tools := [name for name in ("tools", "functions") if fields.get(name)]:
        raise Malformed(f"it has {tools[0]}, and calls of tools are not supported")
    if "messages" in fields or "conversations" in fields:
        turns = _turns(fields.get("messages", fields.get("conversations")), "messages")
    elif "prompt" in fields and (answer := _first(fields, "completion", "response")):
        turns = _turn_or_turns(fields, "prompt", "user") + _turn_or_turns(fields, answer, "assistant")
    elif "instruction" in fields and (answer := _first(fields, "output", "response")):
        parts = (_text(fields.get(name) or "", name) for name in ("instruction", "input", "context"))
        turns = [*_history(fields), {"role": "user", "content": "\n\n".join(filter(str.strip, parts))}]
        turns += _turn_or_turns(fields, answer, "assistant")
    else:
        raise Malformed(
            f"its fields ({', '.join(fields) or 'none'}) fit no layout. A conversation needs messages, prompt with "
            "completion, or instruction with output"
        )
    if fields.get("system") and not any(turn["role"] == "system" for turn in turns):
        return [{"role": "system", "content": _text(fields["system"], "system")}, *turns]
    return turns


def _first(fields: Fields, *names: str) -> str | None:
    return next((name for name in names if name in fields), None)


def _history(fields: Fields) -> Messages:
    pairs = fields.get("history") or []
    if not (isinstance(pairs, list) and all(isinstance(pair, list) and len(pair) == 2 for pair in pairs)):
        raise Malformed("history must be a list of pairs, each a question and its answer")
    turns = (turn for pair in pairs for turn in zip(("user", "assistant"), pair, strict=True))
    return [{"role": role, "content": _text(text, "each text of history")} for role, text in turns]


def _turn_or_turns(fields: Fields, name: str, role: str) -> Messages:
    value = fields[name]
    return _turns(value, name) if isinstance(value, list) else [{"role": role, "content": _text(value, name)}]


def _turns(given: Any, name: str) -> Messages:
    if not (isinstance(given, list) and all(isinstance(turn, dict) for turn in given)):
        raise Malformed(f"{name} must be a list of objects, each with a role and a content")
    return list(map(_turn, given))


def _turn(given: Fields) -> dict[str, str]:
    role, content = given.get("role", given.get("from")), given.get("content", given.get("value"))
    if str(role).lower() not in _ROLES:
        raise Malformed(f"a message's role is {role!r:.60}, and must be system, user or assistant")
    if given.get("tool_calls") or given.get("function_call"):
        raise Malformed("a message calls a tool, which is not supported")
    if given.get("weight") not in (None, 1):
        raise Malformed("a message has a weight, and every answer counts alike here")
    if isinstance(content, list) and all(isinstance(part, dict) and part.get("type") == "text" for part in content):
        content = "\n".join(_text(part.get("text"), "a part's text") for part in content)
    return {"role": _ROLES[str(role).lower()], "content": _text(content, "a message's content")}


def _text(value: object, name: str) -> str:
    if not isinstance(value, str):
        raise Malformed(f"{name} must be text, not {value!r:.60}")
    if re.search("[\ud800-\udfff]", value):
        raise Malformed(f"{name} holds half of a surrogate pair, which is no character")
    return value
