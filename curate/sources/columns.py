"""Parquet, Arrow and Feather files of ready text, links or Reddit posts."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from webtext.curate.records import Record, Skipped
from webtext.curate.sources.fields import FieldReader
from webtext.curate.sources.streams import Damaged

_ROWS = 256


def read_parquet(file: Any, reader: FieldReader) -> Iterator[Record | Skipped]:
    def batches() -> Iterator[pa.RecordBatch]:
        table = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True)
        yield from table.iter_batches(_ROWS, columns=reader.wanted(table.schema_arrow.names), use_threads=False)

    return _read(batches(), "Parquet", reader)


def read_arrow(file: Any, is_stream: bool, reader: FieldReader) -> Iterator[Record | Skipped]:
    """Feather is Arrow's file format. `datasets` saves its stream format, which has no footer."""

    def batches() -> Iterator[pa.RecordBatch]:
        opened = pa.ipc.open_stream(file) if is_stream else pa.ipc.open_file(file)
        for batch in opened if is_stream else map(opened.get_batch, range(opened.num_record_batches)):
            batch.validate(full=True)  # Arrow trusts a file's offsets
            batch = batch.select(reader.wanted(batch.schema.names))
            yield from (batch.slice(start, _ROWS) for start in range(0, len(batch), _ROWS))

    return _read(batches(), "Arrow", reader)


def _read(batches: Iterable[pa.RecordBatch], kind: str, reader: FieldReader) -> Iterator[Record | Skipped]:
    number = 0
    try:
        for batch in batches:
            for row in batch.to_pylist():
                number += 1
                yield reader.read(row, f"row {number}")
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        if getattr(error, "errno", None):  # the disk or the store failed, and the file may be sound
            raise
        raise Damaged(f"its {kind} data is cut or corrupt after row {number:,} ({str(error).strip()})") from error
