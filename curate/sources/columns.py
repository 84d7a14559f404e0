"""Parquet, Arrow and Feather files of ready text, links or Reddit posts."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from webtext.core.errors import first_line
from webtext.curate.records import Record, Skipped, bad_record
from webtext.curate.sources.fields import FieldReader
from webtext.curate.sources.streams import JOINED, Damaged, Unreadable

_ROWS = 256
_BLOCK_BYTES = 1 << 20
_CHUNK_BYTES = 16 << 20  # of one column of a row group, in one read
_MAX_INDEX_BYTES = 16 << 20  # between a Parquet file's last page and its footer
# What Python has no value for: a date past the year 9999, an unknown time zone, a string that is not UTF-8.
_NO_VALUE = (ValueError, OverflowError, KeyError, pa.ArrowException)


def read_parquet(file: Any, reader: FieldReader) -> Iterator[Record | Skipped]:
    def batches() -> Iterator[pa.RecordBatch]:
        table = pq.ParquetFile(file, buffer_size=_CHUNK_BYTES, pre_buffer=False, page_checksum_verification=True)
        # Of joined files, the last one's footer would be applied to the first one's pages.
        unexplained = file.size() - _parquet_bytes(table.metadata)
        _refuse_seam(file, b"PAR1PAR1", max(unexplained - _MAX_INDEX_BYTES, 0), unexplained + 4)
        columns = _wanted(table.schema_arrow, reader)
        # One group at a time, the file is read in its own order. A batch across groups would jump back and forth.
        for group in range(table.num_row_groups):
            yield from table.iter_batches(_ROWS, [group], columns, use_threads=False)

    return _read(batches(), "Parquet", reader)


def read_feather(file: Any, reader: FieldReader) -> Iterator[Record | Skipped]:
    """Feather is Arrow's file format."""

    def batches() -> Iterator[pa.RecordBatch]:
        opened = pa.ipc.open_file(file)
        _refuse_seam(file, b"ARROW1ARROW1\0\0", 0, file.size())
        yield from _checked(map(opened.get_batch, range(opened.num_record_batches)), reader)

    return _read(batches(), "Arrow", reader)


def read_arrow_streams(file: Any, reader: FieldReader) -> Iterator[Record | Skipped]:
    """`datasets` saves Arrow's stream format, which has no footer. So one stream can follow another."""

    def batches() -> Iterator[pa.RecordBatch]:
        while file.peek(1):
            yield from _checked(pa.ipc.open_stream(file), reader)

    return _read(batches(), "Arrow", reader)


def _checked(batches: Iterable[pa.RecordBatch], reader: FieldReader) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        batch.validate(full=True)  # Arrow trusts a file's offsets
        batch = batch.select(_wanted(batch.schema, reader))
        yield from (batch.slice(start, _ROWS) for start in range(0, len(batch), _ROWS))


def _wanted(schema: pa.Schema, reader: FieldReader) -> list[str]:
    names = reader.wanted(schema.names)
    for name, count in Counter(names).items():
        if count > 1:
            raise Unreadable(f'it has {count} columns named "{name}". Rename one')
    return names


def _parquet_bytes(metadata: pq.FileMetaData) -> int:
    """Return the size of all that a footer accounts for: the pages, itself, and the marks at both ends."""
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    pages = sum(group.column(n).total_compressed_size for group in groups for n in range(group.num_columns))
    return int(pages + metadata.serialized_size + 12)


def _refuse_seam(file: Any, seam: bytes, start: int, end: int) -> None:
    """`seam` is how one file ends and the next one starts."""
    for at in range(start, end - len(seam) + 1, _BLOCK_BYTES):
        if seam in file.read_at(min(_BLOCK_BYTES + len(seam), end - at), at):
            raise Unreadable(JOINED)


def _read(batches: Iterable[pa.RecordBatch], kind: str, reader: FieldReader) -> Iterator[Record | Skipped]:
    number = 0
    try:
        for batch in batches:
            for row in _rows(batch):
                number += 1
                where = f"row {number}"
                yield bad_record(where, row) if isinstance(row, str) else reader.read(row, where)
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        if getattr(error, "errno", None):  # the disk or the store failed, and the file may be sound
            raise
        raise Damaged(f"its {kind} data is cut or corrupt after row {number:,} ({str(error).strip()})") from error


def _rows(batch: pa.RecordBatch) -> Iterable[dict[str, Any] | str]:
    """Return the fields of each row, or why it has none."""
    try:
        return list(batch.to_pylist())
    except _NO_VALUE:
        return (_row(batch, number) for number in range(len(batch)))


def _row(batch: pa.RecordBatch, number: int) -> dict[str, Any] | str:
    fields = {}
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        value = column[number]
        if pa.types.is_timestamp(value.type) and value.type.unit == "ns":  # only pandas has nanoseconds
            value = value.cast(pa.timestamp("us", value.type.tz), safe=False)
        try:
            fields[name] = value.as_py()
        except _NO_VALUE as error:
            cause = "not UTF-8" if isinstance(error, UnicodeError) else first_line(error)[:100]
            kind = str(value.type)[:60]
            return f'the field "{name}", a {kind}, cannot be read: {cause}; input.drop_fields would leave it out'
    return fields
