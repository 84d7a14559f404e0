"""The text of a shard, as Parquet or JSON Lines. Both are read in groups of rows, with any of today's columns."""

import contextlib
import io
import json
import re
from collections.abc import Callable, Container, Iterator, Sequence
from typing import Any, BinaryIO, Literal

import orjson
import pyarrow as pa
import pyarrow.parquet as pq

from webtext.core.errors import WebtextError
from webtext.core.storage import Location
from webtext.corpus.ledger import DERIVED, TEXT, parquet_writer

TextFileFormat = Literal["parquet", "jsonl"]
GROUP_BYTES = 24_000_000  # what a worker holds at once

_ISO_DATE = re.compile(r"\d{4}(?:-\d\d(?:-\d\d(?=$|[T ])|$)|$)")


def text_schema(scores: Sequence[str], derived: Sequence[str] = tuple(DERIVED.names)) -> pa.Schema:
    more = (DERIVED.field(name) for name in derived if name not in scores)
    return pa.schema([*TEXT, *more, *((name, pa.float64()) for name in scores)])


def titles_and_dates(metadata: Sequence[str]) -> dict[str, pa.Array]:
    """Only an ISO date counts, since SQL compares the column as text."""
    titles, dates = [], []
    for text in metadata:
        fields: dict[str, Any] = json.loads(text) if '"title"' in text or '"date"' in text else {}
        titles.append(title if isinstance(title := fields.get("title"), str) else None)
        dates.append(date[0] if (date := _ISO_DATE.match(str(fields.get("date")))) else None)
    return {"title": pa.array(titles, pa.string()), "date": pa.array(dates, pa.string())}


@contextlib.contextmanager
def text_writer(file: BinaryIO, schema: pa.Schema, kind: TextFileFormat) -> Iterator[Callable[[pa.RecordBatch], None]]:
    if kind == "jsonl":
        yield lambda group: file.writelines(orjson.dumps(row) + b"\n" for row in group.to_pylist())
    else:
        with parquet_writer(file, schema) as writer:
            yield writer.write_batch


def read_groups(
    file: Location, columns: Sequence[str], only: Container[int] | None = None, scores: Sequence[str] = ()
) -> Iterator[tuple[int, pa.Table]]:
    """Yield each group with its number. A score or a derived column that the file lacks is null."""
    known = text_schema(scores)
    schema = pa.schema(known.field(name) if name in known.names else pa.field(name, pa.float64()) for name in columns)
    try:
        with file.open(buffered=True) as opened:
            groups = _parquet_groups(opened) if opened.read(4) == b"PAR1" else _json_groups(opened)
            for number, read in enumerate(groups):
                if only is None or number in only:
                    yield number, _completed(read(schema), schema)
    except (pa.ArrowException, OSError, ValueError) as error:
        raise WebtextError(f"Cannot read {file} ({error}). Check the corpus with `webtext verify`.") from error


def _parquet_groups(opened: Any) -> Iterator[Callable[[pa.Schema], pa.Table]]:
    file = pq.ParquetFile(opened)
    stored = file.schema_arrow.names

    def read(number: int, columns: Sequence[str]) -> pa.Table:
        needs_metadata = any(name in columns and name not in stored for name in ("title", "date"))
        wanted = [*columns, "metadata"] if needs_metadata else columns
        names = dict.fromkeys(name for name in wanted if name in stored)
        return file.read_row_group(number, [*names] or ["id"], use_threads=False)

    for number in range(file.num_row_groups):
        yield lambda schema, number=number: read(number, schema.names)  # type: ignore[misc]


def _json_groups(opened: Any) -> Iterator[Callable[[pa.Schema], pa.Table]]:
    opened.seek(0)
    while data := opened.read(GROUP_BYTES):
        if (end := data.rfind(b"\n") + 1) == 0:  # one long line
            while not (end := data.rfind(b"\n") + 1) and (more := opened.read(GROUP_BYTES)):
                data += more
        opened.seek((end or len(data)) - len(data), io.SEEK_CUR)
        lines = data[: end or None].splitlines()
        yield lambda schema, lines=lines: pa.Table.from_pylist([*map(orjson.loads, lines)], schema)  # type: ignore[misc]


def _completed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Earlier releases wrote no metadata, or had the title and date only in there."""
    columns = {"metadata": pa.repeat("{}", len(table))} | dict(zip(table.column_names, table.columns, strict=True))
    if {"title", "date"} & (set(schema.names) - columns.keys()):
        columns = titles_and_dates(columns["metadata"].to_pylist()) | columns
    return pa.table([columns.get(field.name, pa.nulls(len(table), field.type)) for field in schema], schema=schema)
