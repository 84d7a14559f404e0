"""A benchmark file as text, or as the objects of JSON Lines or Parquet, each with its place."""

import contextlib
import gzip
import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from webtext.core.decoding import decode
from webtext.core.errors import UsageError, WebtextError

# Blanks, comment lines, and what joining files or wrapping them in an array leaves between two objects.
_BETWEEN = re.compile(r"(?:[\s\ufeff\x1e\x1a\0,\[\]]|(?:#|//|```).*)*")


def read_text(path: Path) -> str:
    """Take UTF-8, UTF-16 or UTF-32, gzipped or not. Every line ends in a plain newline."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from error
    try:
        data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
        text = decode(data)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise bad_line(path, line, "it is not UTF-8 text. Save the file as UTF-8") from error
    except (OSError, EOFError, zlib.error) as error:
        raise WebtextError(f"{path} is a damaged gzip file ({error}). Get it again.") from error
    if not text.strip():
        raise WebtextError(f"{path} is empty.")
    return re.sub(r"\r\n?", "\n", text)


def is_parquet(path: Path) -> bool:
    """A pipe is not looked at, since it can be read only once. If a file cannot be read, read_text names the cause."""
    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(4) == b"PAR1"
    return False


def parquet_rows(path: Path) -> list[dict[str, Any]] | None:
    """Return None for a file of another format. A null is a field that the row lacks."""
    if not is_parquet(path):
        return None

    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        rows = pq.ParquetFile(path).read().to_pylist()
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise WebtextError(f"{path} is a damaged Parquet file ({error}). Get it again.") from error
    return [{name: value for name, value in row.items() if value is not None} for row in rows]


def as_prose(rows: list[dict[str, Any]]) -> str | None:
    """Join rows that are the lines of a text, as in the hub's copy of WikiText, which empties each blank line."""
    lines = [row.get("text") for row in rows if row.keys() == {"text"}]
    if not rows or len(lines) < len(rows) or not all(isinstance(line, str) and line[-1:] in "\n" for line in lines):
        return None
    return "".join(line or " \n" for line in lines)


def is_json(text: str) -> bool:
    return re.compile(r'\{\s*["}]').match(text, _skip(text, 0)) is not None


def json_objects(text: str, path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield each object with its first line. RACE's files end in no newline, so objects may also share a line."""
    decoder = json.JSONDecoder(strict=False)
    line, counted, end = 1, 0, 0
    while (start := _skip(text, end)) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        if text[start] != "{":
            raise bad_line(path, line, "it is not a JSON object")
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise bad_line(path, line, f"it is not valid JSON ({getattr(error, 'msg', error)})") from error
        yield line, value


def bad_line(path: Path, line: int, cause: str, unit: str = "line") -> WebtextError:
    return WebtextError(f"{path}, {unit} {line}: {cause}.")


def _skip(text: str, start: int) -> int:
    between = _BETWEEN.match(text, start)
    assert between  # the pattern also matches nothing
    return between.end()
