"""The condition of `webtext select`, as DuckDB evaluates it. It sees one document at a time, and no file."""

import functools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from webtext.core.errors import UsageError, first_line, require
from webtext.corpus.texts import text_schema

_ROW = "__row"
_QUOTED = re.compile(r"'[^']*'|\"[^\"]*\"")
_CLOCK = ("current_date", "current_time", "current_timestamp", "localtime", "localtimestamp")


def check_condition(where: str, scores: Sequence[str]) -> None:
    require(isinstance(where, str) and bool(where.strip()), '--where must be a condition, such as "edu > 3".')
    varying = _connect().sql("SELECT function_name FROM duckdb_functions() WHERE stability != 'CONSISTENT'").fetchall()
    bare = _QUOTED.sub("", where.lower())
    used = {*re.findall(r"(\w+)\s*\(", bare)} & {name for (name,) in varying} | {*re.findall(r"\w+", bare)} & {*_CLOCK}
    remedy = "For a sample of a tenth, write hash(id) % 10 = 0."
    require(not used, f"--where uses {min(used, default='')}, which would give another corpus each time. {remedy}")
    passing(where, text_schema(scores).empty_table(), "train")


def passing(where: str, documents: pa.Table, split: str) -> NDArray[np.bool_]:
    import duckdb

    table = documents.append_column("split", pa.repeat(split, len(documents)))
    rows = table.append_column(_ROW, pa.array(np.arange(len(table))))
    try:
        found = _connect().cursor().from_arrow(rows).filter(duckdb.SQLExpression(where)).project(_ROW).fetchnumpy()
    except duckdb.Error as error:
        raise UsageError(
            f"--where fails: {first_line(error)}. The columns are {', '.join(table.column_names)}."
        ) from error
    return np.isin(np.arange(len(table)), found[_ROW])


@functools.cache
def _connect() -> Any:
    import duckdb

    closed = (
        "enable_external_access",
        "autoinstall_known_extensions",
        "autoload_known_extensions",
        "python_enable_replacements",
    )
    return duckdb.connect(config={"threads": 1, **dict.fromkeys(closed, False)})
