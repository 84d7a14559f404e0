"""Settings as dataclasses. Each section is one, checks its own ranges, and is built from values with dotted keys."""

import dataclasses
import math
import os
import re
import types
import typing
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Literal, Protocol

from webtext.core.errors import UsageError, require, suggestion

# For a field's metadata: its values are files, which a manifest names without their folders.
PATH = types.MappingProxyType({"path": True})

_SIZE = re.compile(r"(\d+(?:\.\d+)?)\s*([kmg]i?)?b", re.IGNORECASE)
_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "ki": 2**10, "mi": 2**20, "gi": 2**30}
_TYPE_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


class Section(Protocol):
    """Any dataclass of settings."""

    __dataclass_fields__: ClassVar[dict[str, Any]]


def setting_types(section: type, name: str) -> dict[str, Any]:
    hints = typing.get_type_hints(section)
    return {f"{name}.{field.name}": hints[field.name] for field in dataclasses.fields(section)}


def build_section(section: type, name: str, values: Mapping[str, Any], shown_as: str = "") -> Any:
    """Take the values whose keys start with `name`. An error puts `shown_as` before the key."""
    known, given = setting_types(section, name), {}
    for key in (key for key in values if key.startswith(f"{name}.")):
        require(key in known, f"Unknown setting {shown_as}{key}.{nearest_key(key, known)}")
        given[key.removeprefix(f"{name}.")] = convert(shown_as + key, values[key], known[key])
    try:
        return section(**given)
    except (TypeError, ValueError) as error:  # of a user's own class
        raise UsageError(f"The settings of {name} are incomplete or wrong: {error}.") from error


def idle_settings(section: Any, name: str, is_on: bool) -> dict[str, str]:
    """Map each changed setting that does nothing to the one that it waits for.

    That is the field which its metadata says it "needs", or else the section's first field, if the section is off.
    """
    idle, fields = {}, dataclasses.fields(section)
    for field in (field for field in fields if getattr(section, field.name) != field.default):
        if (switch := field.metadata.get("needs")) and not getattr(section, switch):
            idle[f"{name}.{field.name}"] = f"{name}.{switch}"
        elif not is_on:
            idle[f"{name}.{field.name}"] = f"{name}.{fields[0].name}"
    return idle


def without_folders(section: Any) -> dict[str, Any]:
    values = dataclasses.asdict(section)
    for name in (field.name for field in dataclasses.fields(section) if field.metadata.get("path")):
        value = values[name]
        values[name] = os.path.basename(value) if isinstance(value, str) else tuple(map(os.path.basename, value))
    return values


def nearest_key(key: str, known: Iterable[str]) -> str:
    """Prefer the same name in another section, or one that it abbreviates, as "lr" does "learning_rate"."""
    name, alike = key.rpartition(".")[2], []
    for other in known:
        words = other.partition(".")[2].split("_")
        if name in ("_".join(words), "".join(word[0] for word in words)):
            alike.append(other)
    return suggestion(key, alike or known)


def convert(key: str, value: Any, kind: Any) -> Any:
    origin, arguments = typing.get_origin(kind) or kind, typing.get_args(kind) or (Any, Any)
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    if kind is Any:
        return value
    if origin in (types.UnionType, typing.Union):  # X | None, or a number or else a word
        is_word = isinstance(value, str) and typing.get_origin(arguments[1]) is Literal
        if value is None and types.NoneType in arguments:
            return None
        return convert(key, value, arguments[1] if is_word else arguments[0])
    if origin is Literal:
        choices = ", ".join(str(choice) for choice in arguments if choice != "")
        allowed = any(value == choice and type(value) is type(choice) for choice in arguments)
        require(allowed, f"{key} must be one of {choices}, not {value!r}.")
        return value
    if origin in (tuple, list):
        items = value if isinstance(value, list | tuple) else [value]
        return origin(convert(key, item, arguments[0]) for item in items)
    if origin is dict:
        require(isinstance(value, dict), f"{key} must be a table, such as {{a = 1, b = 2}}, not {value!r}.")
        return {name: convert(f"{key}.{name}", item, arguments[1]) for name, item in value.items()}
    require(kind in _TYPE_NAMES, f"{key} cannot be set, since its type is not a number, text, list or table.")
    if key.endswith("_bytes") and isinstance(value, str) and (size := _SIZE.fullmatch(value.strip())):
        return round(float(size[1]) * _UNITS[(size[2] or "").lower()])
    value = value.item() if type(value).__module__ == "numpy" and not value.ndim else value
    if type(value) is int and kind is float:
        return float(value)
    if type(value) is float and kind is int and value.is_integer():
        return int(value)
    fits = type(value) is kind and not (kind is float and math.isnan(value))
    require(fits, f"{key} must be {_TYPE_NAMES[kind]}, not {value!r}.")
    return value
