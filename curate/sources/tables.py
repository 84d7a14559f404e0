"""URL lists and CSV or TSV tables, as editors and spreadsheets save them."""

import functools
from collections.abc import Iterable, Iterator

from webtext.curate.records import Kind, Record, Skipped, bad_record
from webtext.curate.sources.dialect import Dialect
from webtext.curate.sources.fields import FieldReader
from webtext.curate.sources.rows import PADDING, is_comment, split_rows, whole_line
from webtext.curate.sources.streams import too_long

Lines = Iterable[tuple[int, str | None]]
_TOO_LONG = "\0too long"  # stands for a line past the limit


def read_list(lines: Lines, dialect: Dialect, limit: int) -> Iterator[Record]:
    for number, line in lines:
        if line is None:
            yield bad_record(f"line {number}", too_long(limit))
        elif number >= dialect.first_line and not is_comment(line):
            link = whole_line(line)
            if link.strip(",;|" + PADDING) and (link,) != dialect.names:
                yield Record(Kind.LINK, link)


def read_table(lines: Lines, dialect: Dialect, reader: FieldReader, limit: int) -> Iterator[Record | Skipped]:
    assert dialect.separator
    names, column = dialect.names, dialect.url_column
    reader.refuse_repeats(names)
    data = ((number, line or f"{_TOO_LONG}\n") for number, line in lines if number >= dialect.first_line)
    for number, cells in split_rows(data, dialect.separator, limit):
        where = f"line {number}"
        if not any(cells) or tuple(cells) == names or _is_remark(cells, dialect):  # joined files repeat their header
            continue
        if any(_TOO_LONG in cell for cell in cells):
            yield bad_record(where, too_long(limit))
        elif names and any(cells[len(names) :]):
            yield bad_record(where, f"{len(cells)} cells under a header of {len(names)}; a cell lacks its quotes")
        else:
            cells += [""] * (max(len(names), (column or 0) + 1) - len(cells))
            keys = _keys(names, len(cells))
            # A separator at the end of a line makes no field.
            fields = {key: cells[i] for i, key in enumerate(keys) if cells[i] or key in names or i == column}
            yield reader.read(fields, where, None if column is None else keys[column])


@functools.lru_cache(maxsize=16)
def _keys(names: tuple[str, ...], width: int) -> list[str]:
    """A column without a name, or with that of an earlier one, goes by its number."""
    has_name = [i < len(names) and bool(names[i]) and names[i] not in names[:i] for i in range(width)]
    return [names[i] if has_name[i] else f"column {i + 1}" for i in range(width)]


def _is_remark(cells: list[str], dialect: Dialect) -> bool:
    """Tell a comment from a full row whose first cell happens to be "#1" or "# Heading"."""
    is_full = len(cells) >= len(dialect.names) and (any(cells[1:]) or dialect.url_column is None)
    return is_comment(cells[0]) and (dialect.url_column == 0 or not is_full)
