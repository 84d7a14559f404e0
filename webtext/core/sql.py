"""DuckDB over Arrow tables. It sees no file, and gives the same answers on every machine."""

import functools
from typing import Any

import pyarrow as pa

_TURNED_OFF = (
    "enable_external_access",
    "autoinstall_known_extensions",
    "autoload_known_extensions",
    "python_enable_replacements",
)


def query(sql: str, **tables: pa.Table) -> pa.Table:
    with cursor() as database:
        for name, table in tables.items():
            database.register(name, table)
        return pa.table(database.sql(sql))


def cursor() -> Any:
    return _connect().cursor()


@functools.cache
def _connect() -> Any:
    import duckdb

    connection = duckdb.connect(config={"threads": 1, **dict.fromkeys(_TURNED_OFF, False)})
    # Otherwise both would be the machine's.
    connection.sql("SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian'")
    return connection
