"""Works out how a list or a table is laid out, from its first lines.

Links hold commas and semicolons themselves, so a separator is believed only on good evidence.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from webtext.curate.settings import InputSettings
from webtext.curate.sources.rows import FULL_LINK, PADDING, is_comment, is_link, split_rows, whole_line
from webtext.curate.sources.streams import Unreadable

_HEADER_WITHIN = 30  # rows
_URL_NAME = re.compile(r"(?:(?:web|page|article|target|full)[ _-]?)?(?:urls?|links?|href|uri|address|website)")
_LINK_TAIL = re.compile(r"[/=&]|\.[a-z]{2,5}(?:$|[?#])")

Rows = list[tuple[int, list[str]]]  # each with the number of its first line
Tables = dict[str | None, Rows]  # the same lines, split by each separator


@dataclass(frozen=True)
class Dialect:
    separator: str | None = None  # None: each line is one link
    first_line: int = 1  # the number of the first line after any title and header
    names: tuple[str, ...] = ()  # the header's cells, if there is one
    url_column: int | None = 0


def split_each_way(lines: list[str], settings: InputSettings) -> Tables:
    separators = {"": "\t,;|", "tab": "\t", "none": ""}.get(settings.separator, settings.separator)
    kept = [
        (n, f"{line}\n") for n, line in enumerate(lines, 1) if line.strip(PADDING + ',;|"') and not is_comment(line)
    ]
    if kept and (hint := re.fullmatch(r'"?sep=(.)"?', kept[0][1].strip("\ufeff\n"), re.IGNORECASE)):  # Excel's
        kept, separators = kept[1:], separators if settings.separator else hint[1]
    tables: Tables = {separator: list(split_rows(kept, separator, is_sample=True)) for separator in separators}
    return tables | {None: [(number, [whole_line(line)]) for number, line in kept]}


def by_header(tables: Tables, settings: InputSettings) -> Dialect | None:
    """Find the widest row above the data that names a column of links or texts. A title can be "Links" too."""
    headers = [header for separator, rows in tables.items() for header in _headers(rows, separator, settings)]
    best = max(headers, key=lambda one: (len(one.names), one.first_line), default=None)
    is_list = best and len(best.names) == 1 and not _names_documents(best.names, settings)
    return Dialect(None, best.first_line, best.names) if best and is_list else best


def _headers(rows: Rows, separator: str | None, settings: InputSettings) -> Iterable[Dialect]:
    linked = [index for index, (_, cells) in enumerate(rows) if any(map(is_link, cells))]
    for index, (number, cells) in enumerate(rows[: min([*linked[1:2], _HEADER_WITHIN])]):
        # One link above a header may name where the table came from.
        if index in linked or (linked and linked[0] < index and len(cells) == 1):
            continue
        names, below = [cell.lower() for cell in cells], [row for _, row in rows[index + 1 :]]
        columns = [i for i, name in enumerate(names) if name == (settings.url_field.lower() or "url")]
        columns = columns or [i for i, name in enumerate(names) if _URL_NAME.fullmatch(name)]
        columns = [int(settings.url_field) - 1] if columns and settings.url_field.isdecimal() else columns
        fits = not below or most(len(row) == len(cells) for row in below) or len(below[0]) == len(cells)
        if _names_documents(names, settings) and separator and fits and max(n.count(" ") for n in names) < 3:
            yield Dialect(separator, number + 1, tuple(cells), columns[0] if columns else None)
            return
        # A name counts only above real links.
        if columns := [i for i in columns if not below or any(is_link(row[i]) for row in below if 0 <= i < len(row))]:
            yield Dialect(separator, number + 1, tuple(cells), _only(columns, cells))


def _names_documents(names: Iterable[str], settings: InputSettings) -> bool:
    return not set(map(str.lower, names)).isdisjoint(map(str.lower, settings.document_fields))


def by_values(tables: Tables, settings: InputSettings) -> Dialect | None:
    """Find the column of links where no header names it. Return None if there is no link."""
    linked = {number for rows in tables.values() for number, cells in rows if any(map(is_link, cells))}
    for separator, rows in tables.items():
        table = [cells for number, cells in rows if number in linked]
        if not (separator and table and (settings.separator or _is_table(table, separator))):
            continue
        above = [cells for number, cells in rows if number < min(linked)]
        names = above[-1] if above and len(above[-1]) >= len(table[0]) else []
        columns = [int(settings.url_field) - 1] if settings.url_field.isdecimal() else []
        for test in (FULL_LINK.match, is_link):
            width = range(max(map(len, table)))
            columns = columns or [i for i in width if most(i < len(row) and test(row[i]) for row in table)]
        if columns:
            return Dialect(separator, min(linked) if names else rows[0][0], tuple(names), _only(columns, names))
    lines = [cells[0] for number, cells in tables[None] if number in linked]
    if not settings.separator and most(" " in line for line in lines):
        raise _whole_or_split(lines[0], " ")
    return Dialect(None, tables[None][0][0]) if linked else None


def _is_table(table: list[list[str]], separator: str) -> bool:
    """Tell "link,12" in a table from "story/0,12.html" in a list. No link holds a tab or a space."""
    split = [row for row in table if len(row) > 1]
    if separator == "\t":
        return any(sum(bool(cell) and not is_comment(cell) for cell in row) > 1 for row in split)
    has_spaces = sum(" " in whole_line("".join(row)) for row in split) > max(len(split) / 2, len(table) / 10)
    if not has_spaces and len(split) < 0.9 * len(table):
        return False
    if not most(is_link(row[0]) for row in split):
        return True
    if most(not any(row[1:]) or any(" " in cell or FULL_LINK.match(cell) for cell in row[1:]) for row in split):
        return True
    if len(set(map(len, split))) > 1 or most(_LINK_TAIL.search(row[-1]) for row in split):
        return False
    raise _whole_or_split(separator.join(split[0]), separator)


def most(votes: Iterable[object]) -> bool:
    return sum(1 if vote else -1 for vote in votes) > 0


def _only(columns: list[int], names: list[str]) -> int:
    if len(columns) > 1:
        listed = " and ".join(f'{i + 1} ("{names[i]}")' if i < len(names) else str(i + 1) for i in columns)
        raise Unreadable(f"columns {listed} hold links. Set input.url_field to the name or number of one")
    return columns[0]


def _whole_or_split(line: str, separator: str) -> Unreadable:
    return Unreadable(
        f'its lines, such as "{line[:100]}", could be whole links or rows of a table. '
        f"Set input.separator=none or input.separator='{separator}'"
    )
