"""The condition of `webtext select`, as DuckDB evaluates it. It sees one document at a time, and no file."""

import functools
import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from webtext.core.errors import UsageError, first_line, require
from webtext.core.sql import cursor
from webtext.corpus.texts import text_schema

Node = dict[str, Any]  # of DuckDB's syntax tree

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
    require(isinstance(where, str) and bool(where.strip()), '--where must be a condition, such as "edu > 3".')
    passing(where, text_schema(scores).empty_table(), "train")


def passing(where: str, documents: pa.Table, split: str) -> NDArray[np.bool_]:
    import duckdb

    table = documents.append_column("split", pa.repeat(split, len(documents)))
    rows = table.append_column(_ROW, pa.array(np.arange(len(table))))
    try:
        duckdb.SQLExpression(where)  # it must be one expression, and no more of a query
        condition = duckdb.SQLExpression(_prepared(where))
        passing = cursor().from_arrow(rows).filter(condition).project(_ROW).fetchnumpy()
    except duckdb.Error as error:
        raise UsageError(
            f"--where fails: {first_line(error)}. The columns are {', '.join(table.column_names)}."
        ) from error
    return np.isin(np.arange(len(table)), passing[_ROW])


@functools.cache
def _prepared(where: str) -> str:
    """Check the condition before DuckDB binds it, which would already run a table function."""
    tree = _parse(where)
    if used := _varying_part(tree):
        remedy = "For a sample of a tenth, write hash(id) % 10 = 0."
        raise UsageError(f"--where uses {used}, which would give another corpus each time. {remedy}")
    if used := _foreign_table(tree):
        raise UsageError(f"--where fails: it uses {used}, but may only look at the document.")
    if not (dates := list(_used_as_dates(tree))):
        return where
    for node in dates:
        node.clear()
        node.update(_parse(_AS_DATE)["statements"][0]["node"]["select_list"][0])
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


def _parse(expression: str) -> Node:
    try:
        tree: Node = json.loads(_query("SELECT json_serialize_sql(?)", f"SELECT {expression}")[0][0])
    except RecursionError:
        raise UsageError("--where is nested too deeply.") from None
    require(not tree["error"], f"--where fails: {tree.get('error_message')}.")
    return tree


@functools.cache
def _names(query: str) -> frozenset[str]:
    return frozenset(name for (name,) in _query(query))


@functools.cache
def _macros() -> dict[str, list[str]]:
    return dict(_query(_MACROS))


def _query(query: str, *parameters: str) -> list[Any]:
    return list(cursor().execute(query, parameters).fetchall())
