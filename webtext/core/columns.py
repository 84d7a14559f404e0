"""Arrow's columns as Python values, without holding them all as objects at once."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

_BATCH = 8192


def each_value(column: pa.Array | pa.ChunkedArray) -> Iterator[Any]:
    for start in range(0, len(column), _BATCH):
        yield from column.slice(start, _BATCH).to_pylist()
