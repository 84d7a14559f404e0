"""Loads settings: defaults, then a file or preset, then single values from --set or from a dictionary.

One file can hold the sections of both `dataset` and `pretrain`; each command takes its own.
"""

import argparse
import os
import re
import tomllib
import typing
import unicodedata
from collections.abc import Container, Iterator, Mapping
from pathlib import Path
from typing import Any

from webtext import curate
from webtext.core.decoding import decode
from webtext.core.errors import UsageError, require, suggestion
from webtext.core.settings import convert, nearest_key, setting_types
from webtext.curate import filters
from webtext.curate.settings import SECTIONS, CurationSettings
from webtext.train.settings import SETTING_TYPES

Config = str | os.PathLike[str] | None

_PRESETS = Path(curate.__file__).with_name("recipes")
_OPEN_SECTIONS = ("custom.", "score.", "sources.")  # their keys have names that the user chose
_KNOWN = {key: hint for name, kind in SECTIONS.items() for key, hint in setting_types(kind, name).items()}
_KNOWN |= SETTING_TYPES


def add_settings_arguments(parser: argparse.ArgumentParser) -> None:
    presets = f"{', '.join(_presets())}; to copy one, see {_PRESETS}".replace("%", "%%")
    parser.add_argument("--config", metavar="FILE_OR_PRESET", help=f"a TOML file of settings, or a preset: {presets}")
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="one setting, as a TOML value; a bare word is text (repeatable; wins over --config)",
    )


def assignments(args: argparse.Namespace) -> dict[str, Any]:
    """Return the values of --set. They keep the order in which they were last given."""
    values: dict[str, Any] = {}
    for key, value in map(_parse_assignment, args.set):
        values.pop(key, None)
        values[key] = value
    return values


def curation_settings(config: Config, settings: Mapping[str, Any] | None) -> CurationSettings:
    from webtext.curate.configuration import build_settings, filter_setting_types

    return build_settings(_given(config, settings, _KNOWN | filter_setting_types(), _OPEN_SECTIONS))


def training_values(config: Config, settings: Mapping[str, Any] | None, flags: Mapping[str, Any]) -> dict[str, Any]:
    """Return what was given, by dotted key. In `flags`, the command's own, None means not given.

    The filters' sections go unchecked, since a GPU host may lack the libraries that the filters import.
    """
    unchecked = (*_OPEN_SECTIONS, *(f"{name}." for name in filters.SECTIONS))
    chosen = {key: value for key, value in flags.items() if value is not None}
    return _given(config, settings, _KNOWN, unchecked) | _given(None, chosen, _KNOWN, ())


def load_values(args: argparse.Namespace, flags: Mapping[str, Any] | None = None) -> dict[str, Any]:
    return training_values(args.config, assignments(args), flags or {})


def _given(
    config: Config, settings: Mapping[str, Any] | None, known: Mapping[str, Any], unchecked: tuple[str, ...]
) -> dict[str, Any]:
    require(isinstance(settings, Mapping | None), 'settings must be a dictionary, such as {"filter.min_tokens": 50}.')
    given = dict(_flatten(_read_toml(_find_config(os.fspath(config)), "--config"), known)) if config else {}
    for key, value in _flatten(settings or {}, known):
        table, _, entry = key.rpartition(".")
        if key not in known and table in known and isinstance(given.get(table, {}), dict):  # one entry of a table
            key, value = table, given.get(table, {}) | {entry: value}
        given[key] = value
    for key in given:
        require(key in known or key.startswith(unchecked), f"Unknown setting {key}.{nearest_key(key, known)}")
    return {key: convert(key, value, known.get(key, Any)) for key, value in given.items()}


def read_fields(kind: type, path: Path, flag: str) -> dict[str, Any]:
    """Read a TOML file of one dataclass's fields, bare or under one heading."""
    known, given = typing.get_type_hints(kind), dict(_flatten(_read_toml(path, flag), ()))
    values = {key.rpartition(".")[2]: value for key, value in given.items()}
    require(len(values) == len(given), f"{flag} {path} has several tables. Keep one.")
    for key in values:
        require(key in known, f"Unknown key {key} in {path}.{suggestion(key, known)}")
    return {key: convert(key, value, known[key]) for key, value in values.items()}


def _presets() -> list[str]:
    return sorted(file.stem for file in _PRESETS.glob("*.toml"))


def _find_config(name: str) -> Path:
    """A file wins over a preset of its name. A folder does not: a corpus is often named after its recipe."""
    path, presets = Path(name), _presets()
    if name in presets and not path.is_file():
        return _PRESETS / f"{name}.toml"
    listed = f"--config {name} is no file, and none of the presets {', '.join(presets)}.{suggestion(name, presets)}"
    require(path.exists() or not name.replace("-", "").isalnum(), listed)
    return path


def _read_toml(path: Path, flag: str) -> dict[str, Any]:
    try:
        text = re.sub(r"\r\n?", "\n", decode(path.read_bytes()))
        return tomllib.loads(text)
    except OSError as error:
        raise UsageError(f"Cannot read {flag} {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise UsageError(f"{flag} {path} is not UTF-8 (byte {error.start}). Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{flag} {path} is not valid TOML: {error}.{_faulty_line(text, str(error))}") from error


def _faulty_line(text: str, message: str) -> str:
    """Name the characters that only look right, as a no-break space or a curly quote from a web page does."""
    if not (place := re.search(r"at line (\d+), column (\d+)", message)):
        return ""
    rest = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :]
    if rest.startswith("```"):
        return " Delete the lines of Markdown's ``` marks."
    if rest[:1].isascii():
        return ""
    return f" There is a {unicodedata.name(rest[0], 'control character').lower()} there."


def _flatten(tables: Mapping[str, Any], known: Container[str], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Turn tables into dotted keys, down to a setting whose own value is a table."""
    for name, value in tables.items():
        key = f"{prefix}{name}"
        is_setting = key in known or (key.startswith("custom.") and key.count(".") == 2)
        if isinstance(value, Mapping) and not is_setting:
            yield from _flatten(value, known, f"{key}.")
        else:
            yield key, value


def parse_values(assignment: str) -> tuple[str, list[Any]]:
    """Read the KEY=A,B,... of --vary. Each value is as in --set.

    >>> parse_values("train.optimizer=muon, adamw"), parse_values("data.weights={a=1,b=2},{a=2,b=1}")
    (('train.optimizer', ['muon', 'adamw']), ('data.weights', [{'a': 1, 'b': 2}, {'a': 2, 'b': 1}]))
    """
    key, equals, text = assignment.partition("=")
    parts = [part.strip() for part in re.split(r",(?![^{]*})", text)]
    require(bool(equals) and all(parts), f"--vary {assignment} lacks a value. Write --vary KEY=A,B.")
    return key.strip(), [_parse_assignment(f"{key}={part}")[1] for part in parts]


def _parse_assignment(assignment: str) -> tuple[str, Any]:
    key, equals, text = assignment.partition("=")
    require(bool(equals), f"--set {assignment} has no value. Write --set KEY=VALUE.")
    try:
        return key.strip(), tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        if text.startswith("[") and text.endswith("]"):  # a shell took the quotes out of ["en", "de"]
            return key.strip(), [word.strip() for word in text[1:-1].split(",")]
        return key.strip(), text
