"""Finds a record's fields by name, however the name is spelt, and also inside other fields."""

import contextlib
import fnmatch
import functools
import re
from collections.abc import Mapping
from typing import Any

import orjson


@functools.lru_cache(maxsize=1024)
def fold(name: str) -> str:
    """Make "Over 18", "over18" and "OVER_18" one name."""
    return re.sub(r"[\s_-]", "", name.lower())


def look_up(fields: Mapping[str, Any], name: str) -> Any:
    """Find a field; "meta.url" reaches inside another, also if that is JSON in a string."""
    if name in fields or "." not in name:
        return fields.get(name)
    outer, _, inner = name.partition(".")
    if isinstance(value := fields.get(outer), str):
        with contextlib.suppress(orjson.JSONDecodeError):
            value = orjson.loads(value)
    return look_up(value, inner) if isinstance(value, Mapping) else None


def with_aliases(fields: Mapping[str, Any], names: tuple[str, ...]) -> Mapping[str, Any]:
    aliases = _aliases(tuple(fields), names)
    return {name: fields[spelling] for name, spelling in aliases.items()} | dict(fields) if aliases else fields


@functools.lru_cache(maxsize=1024)
def _aliases(spellings: tuple[str, ...], names: tuple[str, ...]) -> dict[str, str]:
    folded = {fold(name): name for name in spellings}
    return {name: folded[fold(name)] for name in names if name not in spellings and fold(name) in folded}


@functools.lru_cache(maxsize=1024)
def kept_names(names: tuple[str, ...], used: tuple[str | None, ...], dropped: tuple[str, ...]) -> list[str]:
    taken = {name if name in names else _aliases(names, (name,)).get(name) for name in used if name}
    return [
        name for name in names if name not in taken and not any(fnmatch.fnmatchcase(name, glob) for glob in dropped)
    ]


def without(value: Any, path: str) -> Any:
    """Take a text that lies inside another field out of it, or the corpus would hold it twice, once unfiltered."""
    if isinstance(value, str):
        with contextlib.suppress(orjson.JSONDecodeError):
            value = orjson.loads(value)
    if not isinstance(value, Mapping):
        return value
    outer, _, inner = path.partition(".")
    return {name: without(item, inner) if name == outer else item for name, item in value.items() if name != path}
