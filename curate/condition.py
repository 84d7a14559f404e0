"""The SQL of `webtext select` and `show`, as DuckDB evaluates it. It sees one document at a time, and no file."""

import contextlib
import functools
import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from webtext.core.errors import UsageError, first_line, require
from webtext.core.sql import cursor
from webtext.corpus.texts import text_schema

Node = dict[str, Any]  # of DuckDB's syntax tree

_EXAMPLES = {
    "--where": 'a condition, such as "edu > 3"',
    "--order-by": 'an order, such as "edu DESC"',
    "--copies": 'a number or SQL for one, such as "least(copies, 3)"',
}
_ROW = "__row"
_CLOCK = {"current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"}  # need no brackets
# All other table functions read or change the state of the database.
_TABLE_FUNCTIONS = {"unnest", "json_each", "json_tree", "range", "generate_series"}
# The column `date` is text, and may be a year or a month alone.
_AS_DATE = "TRY_CAST(left(date || '-01-01', 10) AS DATE)"
# DuckDB also calls a function inconsistent if it depends on the time zone, which is fixed here.
_VARYING = """
    SELECT function_name FROM duckdb_functions()
    WHERE stability = 'VOLATILE' OR function_name IN ('version', 'json_serialize_plan')
        OR (stability != 'CONSISTENT' AND NOT regexp_matches(parameter_types::TEXT || return_type, 'TIME'))
        OR (stability != 'CONSISTENT' AND len(parameters) = 0)
"""
# Those that take a date, unless they also take one text or any value.
_OF_DATES = """
    SELECT function_name FROM duckdb_functions() WHERE function_type = 'scalar' GROUP BY 1
    HAVING bool_or('DATE' IN parameter_types) AND NOT bool_or(parameter_types IN (['VARCHAR'], ['ANY']))
"""
_MACROS = (
    "SELECT function_name, list(macro_definition) FROM duckdb_functions() WHERE function_type = 'macro' GROUP BY 1"
)


def check_condition(where: str, scores: Sequence[str]) -> None:
    passing(where, text_schema(scores).empty_table(), "train")


def passing(where: str, documents: pa.Table, split: str | None = None) -> NDArray[np.bool_]:
    """`split` becomes one more column."""
    table = documents if split is None else documents.append_column("split", pa.repeat(split, len(documents)))
    with _evaluating(where, "--where", table) as (rows, condition):
        return np.isin(np.arange(len(table)), rows.filter(condition).project(_ROW).fetchnumpy()[_ROW])


def numbers_of(sql: str, flag: str, documents: pa.Table) -> NDArray[np.float64]:
    """A null counts as 0."""
    return np.asarray(pc.fill_null(_values(sql, flag, documents, "DOUBLE"), 0), np.float64)


def order_keys(order_by: str, documents: pa.Table) -> list[bytes]:
    """Return bytes that sort as the documents do in SQL's ORDER BY."""
    _require_text(order_by, "--order-by")
    return list(_values(_sort_key(order_by), "--order-by", documents, "BLOB").to_pylist())


def _values(sql: str, flag: str, documents: pa.Table, kind: str) -> pa.ChunkedArray:
    with _evaluating(sql, flag, documents) as (rows, expression):
        rows.filter(expression.isnull())  # unlike a projection, a filter refuses to look at other documents
        values = pa.table(rows.project(_ROW, expression.cast(kind)))
    require(values.num_columns == 2, f"{flag} must give one value for each document.")
    return values.column(1).take(pc.sort_indices(values.column(0)))


@contextlib.contextmanager
def _evaluating(sql: str, flag: str, table: pa.Table) -> Iterator[tuple[Any, Any]]:
    """Give the numbered rows, and the expression."""
    import duckdb

    _require_text(sql, flag)
    try:
        duckdb.SQLExpression(sql)  # it must be one expression, and no more of a query
        expression = duckdb.SQLExpression(_prepared(sql, flag))
        yield cursor().from_arrow(table.append_column(_ROW, pa.array(np.arange(len(table))))), expression
    except duckdb.Error as error:
        raise UsageError(
            f"{flag} fails: {first_line(error)}. The columns are {', '.join(table.column_names)}."
        ) from error


def _require_text(sql: object, flag: str) -> None:
    require(isinstance(sql, str) and bool(sql.strip()), f"{flag} must be {_EXAMPLES[flag]}.")


@functools.cache
def _sort_key(order_by: str) -> str:
    statements = _parse(f"1 ORDER BY {order_by}", "--order-by")["statements"]
    modifiers = statements[0]["node"]["modifiers"]
    require(len(statements) == len(modifiers) == 1, f"--order-by must be {_EXAMPLES['--order-by']}, and no more.")
    arguments = []
    for order in modifiers[0]["orders"]:
        is_constant = order["expression"]["class"] in ("CONSTANT", "STAR")
        require(not is_constant, f"--order-by must be {_EXAMPLES['--order-by']}, with no quotes around a column.")
        tree = _parse("1")
        tree["statements"][0]["node"]["select_list"] = [order["expression"]]
        direction = "DESC" if order["type"] == "DESCENDING" else "ASC"
        arguments += [_as_sql(tree), f"'{direction} NULLS {'FIRST' if 'FIRST' in order['null_order'] else 'LAST'}'"]
    return f"create_sort_key({', '.join(arguments)})"


@functools.cache
def _prepared(sql: str, flag: str) -> str:
    """Check the expression before DuckDB binds it, which would already run a table function."""
    tree = _parse(sql, flag)
    if used := _varying_part(tree):
        remedy = "For chance, use hash(id), as in hash(id) % 10 = 0 for a sample of a tenth."
        raise UsageError(f"{flag} uses {used}, which would give another corpus each time. {remedy}")
    if used := _foreign_table(tree):
        raise UsageError(f"{flag} fails: it uses {used}, but may only look at the document.")
    if not (dates := list(_used_as_dates(tree))):
        return sql
    for node in dates:
        node.clear()
        node.update(_parse(_AS_DATE)["statements"][0]["node"]["select_list"][0])
    return _as_sql(tree)


def _as_sql(tree: Node) -> str:
    return str(_query("SELECT json_deserialize_sql(?)", json.dumps(tree))[0][0]).removeprefix("SELECT ")


def _varying_part(tree: Node, inside: tuple[str, ...] = ()) -> str | None:
    """Name what depends on chance, the clock or the machine. `inside` has the macros whose definition this is."""
    for node in _nodes(tree):
        function, arguments = node.get("function_name", "").lower(), node.get("arguments") or node.get("children", ())
        if function in _names(_VARYING) - {"error"} or (function == "age" and len(arguments) < 2):
            return str(function)
        if _column(node) in (*_CLOCK, _ROW):
            return _column(node)
        if node.get("sample"):
            return "SAMPLE"
        for definition in map(_parse, () if function in inside else _macros().get(function, ())):
            if _varying_part(definition, (*inside, function)) or _foreign_table(definition):
                return str(function)
    return None


def _foreign_table(tree: Node) -> str | None:
    subqueries = {entry["key"].lower() for node in _nodes(tree) for entry in node.get("cte_map", {}).get("map", ())}
    for node in _nodes(tree):
        match node:
            case {"type": "TABLE_FUNCTION", "function": {"function_name": str(name)}}:
                if name.lower() not in _TABLE_FUNCTIONS:
                    return name
            case {"type": "BASE_TABLE", "table_name": str(name)} if name.lower() not in subqueries:
                return name
            case {"type": "SHOW_REF"}:
                return "SHOW"
    return None


def _used_as_dates(tree: Node) -> Iterator[Node]:
    """Find the column `date` where it is cast to a date, or given to a function of dates such as `year`."""
    for node in _nodes(tree):
        if node.get("function_name", "").lower() in _names(_OF_DATES):
            children = node.get("arguments") or node.get("children", ())
            arguments = [child.get("expression", child) for child in children]
            yield from (argument for argument in arguments if _column(argument) == "date")
        elif node.get("class") == "CAST" and not node["try_cast"] and _column(node["child"]) == "date":
            target = json.dumps(node | {"child": None}).upper()
            if '"DATE"' in target or '"TIMESTAMP' in target:
                yield node["child"]


def _column(node: Node) -> str:
    return str(node["column_names"][-1].lower()) if node.get("class") == "COLUMN_REF" else ""


def _nodes(tree: Node) -> Iterator[Node]:
    waiting: list[Any] = [tree]
    for value in waiting:
        if isinstance(value, dict):
            yield value
            waiting += value.values()
        elif isinstance(value, list):
            waiting += value


def _parse(expression: str, flag: str = "--where") -> Node:
    try:
        tree: Node = json.loads(_query("SELECT json_serialize_sql(?)", f"SELECT {expression}")[0][0])
    except RecursionError:
        raise UsageError(f"{flag} is nested too deeply.") from None
    require(not tree["error"], f"{flag} fails: {tree.get('error_message')}.")
    return tree


@functools.cache
def _names(query: str) -> frozenset[str]:
    return frozenset(name for (name,) in _query(query))


@functools.cache
def _macros() -> dict[str, list[str]]:
    return dict(_query(_MACROS))


def _query(query: str, *parameters: str) -> list[Any]:
    return list(cursor().execute(query, parameters).fetchall())
