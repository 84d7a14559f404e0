"""A join for units that each work on one file, and need a few rows from all over a table.

If each picked its own rows, every unit would open every file of the table. So a first step asks for the rows by their
id, a second sorts them by the file that has asked, and each unit then finds its rows in one place.
"""

import numpy as np
import pyarrow as pa

from webtext.curate.records import hash_key
from webtext.pipelines.engine.blobs import SORT_KEY
from webtext.pipelines.engine.exchange import Partition
from webtext.pipelines.engine.plans import Ranges
from webtext.pipelines.engine.state import Table
from webtext.pipelines.engine.step import Step
from webtext.pipelines.engine.tables import join, mask, sort_key_of, write_by
from webtext.pipelines.engine.units import Output

REQUESTS = "requests"  # the table that the asking step writes
_REQUESTS = pa.schema({"id": pa.string(), "address": pa.int64()})


def ask(out: Output, file: str, ids: pa.ChunkedArray) -> None:
    ids = ids.drop_null().unique()
    write_by(out, REQUESTS, pa.table([ids, pa.repeat(_address(file), len(ids))], schema=_REQUESTS), "id")


def delivering(table: str, into: str, by: str = "id") -> Step[None]:
    """`table` has one row for each id in the column `by`, and is sorted by its hash."""
    return Step(f"deliver {table}", "rows", Ranges(table, REQUESTS), _deliver, (into, by), writes=(into,), minor=True)


def write_for(out: Output, file: str, table: str, rows: pa.Table) -> None:
    """Deliver rows to a file that need not ask for them."""
    out.table(table, rows, np.full(len(rows), _address(file)))


def read_for(out: Output, file: str, table: Table, schema: pa.Schema) -> pa.Table:
    low, high = _address(file), _address(file) + 1
    return out.store.read(out.space.files_between(table, low, high) if table.files else (), schema, low, high)


def _address(file: str) -> int:
    return sort_key_of(hash_key(file))


def _deliver(out: Output, part: Partition, request_part: Partition, into: str, by: str) -> None:
    if not part.blobs:
        return
    rows = part.read(out.store, out.store.schema(part.blobs[0]))
    requests = out.store.pick(request_part.blobs, _REQUESTS, rows[SORT_KEY].to_numpy())
    wanted = join(requests["id"], rows, on=by)
    exists = mask(wanted[by].is_valid())
    out.table(into, wanted.filter(exists), requests["address"].to_numpy()[exists])
