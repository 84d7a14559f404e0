"""The few operations that the stages need on their tables."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from webtext.core.columns import each_value
from webtext.curate.records import hash_key
from webtext.pipelines.engine.blobs import Blob, Blobs, SortKeys
from webtext.pipelines.engine.units import Output

Mask = NDArray[np.bool_]

EVERY_ROW = np.True_  # in the place of a Mask


def from_rows(rows: Sequence[tuple[Any, ...]], schema: pa.Schema) -> pa.Table:
    columns = zip(*rows, strict=True) if rows else [()] * len(schema)
    return pa.table(
        [pa.array(column, field.type) for column, field in zip(columns, schema, strict=True)], schema=schema
    )


def only(schema: pa.Schema, *names: str) -> pa.Schema:
    return pa.schema(map(schema.field, names))


def fixed_width(column: pa.ChunkedArray, dtype: Any) -> NDArray[Any]:
    """View a column of equally long byte strings as a matrix."""
    array, width = column.combine_chunks(), column.type.byte_width
    data = array.buffers()[1][array.offset * width : (array.offset + len(array)) * width] if len(array) else b""
    return np.frombuffer(data, dtype).reshape(len(array), width // np.dtype(dtype).itemsize)


def sort_keys(column: pa.ChunkedArray) -> SortKeys:
    """Return the first 63 bits of each key. A string, such as an id, is hashed first."""
    if pa.types.is_fixed_size_binary(column.type):
        return (fixed_width(column, ">u8")[:, 0] >> 1).astype(np.int64)
    return np.fromiter((sort_key_of(hash_key(name)) for name in each_value(column)), np.int64, len(column))


def sort_key_of(key: bytes) -> int:
    return int.from_bytes(key[:8], "big") >> 1


def mask(condition: Any) -> Mask:
    """Turn an Arrow condition into a NumPy one, with null as false."""
    return np.asarray(pc.fill_null(condition, False), bool)


def is_alive(records: pa.Table) -> Mask:
    return mask(records["reason"].is_null())


def update(table: pa.Table, where: Mask | np.bool_, values: Mapping[str, Any]) -> pa.Table:
    """Set columns, in the rows where the mask holds, to a constant or to the same rows of another column."""
    for name, value in values.items():
        index = table.schema.get_field_index(name)
        kind = table.field(index).type
        is_column = isinstance(value, pa.Array | pa.ChunkedArray | np.ndarray)
        typed = pc.cast(value, kind) if is_column else pa.scalar(value, kind)
        table = table.set_column(index, table.field(index), pc.if_else(where, typed, table[name]))
    return table


def join(keys: pa.ChunkedArray, table: pa.Table, on: str = "key") -> pa.Table:
    """Return, for each key, the first row of `table` that has it, or a row of nulls."""
    return table.take(pc.index_in(keys, value_set=table[on].combine_chunks()))


def find_rows(store: Blobs, files: Iterable[Blob], schema: pa.Schema, keys: Any, on: str = "key") -> pa.Table:
    """Join the keys with a stored table that is sorted by this column. Only the blocks that can hold them are read."""
    return join(keys, store.pick(files, schema, sort_keys(keys.drop_null())), on)


def first_alike(column: pa.ChunkedArray, among: Mask) -> NDArray[np.int64]:
    """Return, for each row in the mask, the first row in the mask with its value; for any other, the row itself."""
    first = np.arange(len(column))
    rows = np.flatnonzero(among)
    values = column.take(rows).combine_chunks()
    first[rows] = rows[np.asarray(pc.index_in(values, value_set=values))]
    return first


def drop_repeats(records: pa.Table, among: Mask, values: Mapping[str, Any]) -> pa.Table:
    """Of the rows in the mask that share a key, keep the first. The others name it, and get these values."""
    first = first_alike(records["key"], among)
    kept = records["id"].take(first)
    return update(records, first != np.arange(len(first)), {"duplicate_of": kept, "kept_id": kept, **values})


def write_by(out: Output, name: str, rows: pa.Table, column: str = "key") -> None:
    """Write a unit's part of a table, so that a later step finds equal values of this column in one range."""
    out.table(name, rows, sort_keys(rows[column]))


def write_records(out: Output, records: pa.Table, by_key: bool = True) -> None:
    """Write a unit's part of the table of records, and count the drops in it."""
    if records["metadata"].null_count < len(records) and records["reason"].null_count < len(records):
        records = update(records, ~is_alive(records), {"metadata": None})  # it can be large, and the ledger has none
    out.table("records", records, sort_keys(records["key"]) if by_key else None)
    counts = pc.value_counts(records["reason"].drop_null()).to_pylist()
    out.drops = Counter(out.drops) + Counter({entry["values"]: entry["counts"] for entry in counts})
