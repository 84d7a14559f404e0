"""URL lists and CSV or TSV tables, as editors and spreadsheets save them."""

import csv
import re
from collections.abc import Iterable, Iterator

from curate.records import Kind, Record, Skipped, bad_record, valid_unicode
from curate.settings import InputSettings
from curate.sources.fields import URL_FIELDS, FieldReader
from curate.sources.layout import PADDING, Layout, is_comment, whole_line
from curate.sources.streams import Damaged, too_long

_UNDECODED = re.compile("[\udc80-\udcff]")
Lines = Iterable[tuple[int, str | None]]


def as_windows_text(line: str) -> str:
    """Read what was not UTF-8 as Windows-1252, which spreadsheets write by default."""
    if line.isascii():
        return line
    return valid_unicode(_UNDECODED.sub(lambda byte: bytes([ord(byte[0]) & 0xFF]).decode("cp1252", "replace"), line))


def read_list(lines: Lines, layout: Layout, settings: InputSettings) -> Iterator[Record]:
    for number, line in lines:
        if line is None:
            yield bad_record(f"line {number}", too_long(settings.max_record_bytes))
        elif number >= layout.first_line and not is_comment(line):
            link = whole_line(as_windows_text(line))
            if link.strip(",;|" + PADDING) and (link,) != layout.names:
                yield Record(Kind.LINK, link)


def read_table(
    lines: Lines, layout: Layout, reader: FieldReader, settings: InputSettings
) -> Iterator[Record | Skipped]:
    names = [reader.spelling(name) for name in layout.names]
    url_name = settings.url_field or URL_FIELDS[0]
    for number, row in _rows(lines, layout, settings.max_record_bytes):
        where = f"line {number}"
        if isinstance(row, str):
            yield bad_record(where, row)
            continue
        cells = [cell.strip(PADDING) for cell in row]
        if not any(cells) or tuple(cells) == layout.names:  # joined files repeat their header
            continue
        if names and any(cells[len(names) :]):
            yield bad_record(where, f"{len(cells)} cells under a header of {len(names)}; a cell lacks its quotes")
            continue
        cells += [""] * (len(names) - len(cells))
        fields = dict(zip(names, cells, strict=False))
        if layout.url_column is not None:
            fields[url_name] = cells[layout.url_column] if layout.url_column < len(cells) else ""
            if "\n" in fields[url_name] and str(layout.separator) in fields[url_name]:
                yield bad_record(where, "a stray quote joins this line to the next ones")
                continue
        yield reader.read(fields, where)


def _rows(lines: Lines, layout: Layout, limit: int) -> Iterator[tuple[int, list[str] | str]]:
    """Yield each row with its first line's number, or in place of a row, what is wrong with it."""
    assert layout.separator
    csv.field_size_limit(max(limit, csv.field_size_limit()))
    lines = iter(lines)

    def row_lines(start: int, first: str) -> Iterator[str]:
        """The parser asks for another line only while it is inside quotes."""
        yield as_windows_text(first)
        size = len(first)
        for _, line in lines:
            size += limit if line is None else len(line)
            if line is None or size > limit:
                raise Damaged(f"the quoted cell that opens on line {start:,} is {too_long(limit)}")
            yield as_windows_text(line)
        raise Damaged(f"it ends inside the quoted cell that opens on line {start:,}")

    for number, line in lines:
        if line is None:
            yield number, too_long(limit)
        elif number < layout.first_line or _is_remark(line, layout):
            continue
        elif '"' not in line:
            yield number, as_windows_text(line).split(layout.separator)
        else:
            try:
                spaces = layout.separator != " "
                yield (
                    number,
                    next(csv.reader(row_lines(number, line), delimiter=layout.separator, skipinitialspace=spaces)),
                )
            except csv.Error as error:
                yield number, str(error)


def _is_remark(line: str, layout: Layout) -> bool:
    """Tell a comment from a full row whose first cell happens to be "#1" or "# Heading"."""
    assert layout.separator
    if not is_comment(line):
        return False
    cells = line.split(layout.separator)
    is_full = len(cells) >= max(len(layout.names), 2) and any(cell.strip(PADDING) for cell in cells[1:])
    opens_text = layout.url_column is None and line.startswith('"')
    return layout.url_column == 0 or not (is_full or opens_text)
