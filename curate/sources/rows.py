"""Lines and their cells. The csv module splits them, and a stray quote spoils no more than its own line."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator

from webtext.curate.sources.streams import Damaged

PADDING = " \t\n\xa0\u2007\u202f\u3000\u200b\u200e\u200f\ufeff\x1a"
FULL_LINK = re.compile(r"(?:https?://|www\.)\S", re.IGNORECASE)
_BARE_LINK = re.compile(
    r"(?://)?(?:(?:[\w-]{1,63}\.){1,9}[^\W\d_]{2,63}|\d+(?:\.\d+){3}|localhost(?=:))(?::\d+)?(?:[/?#]\S*)?$"
)


def is_comment(line: str) -> bool:
    return line.lstrip(PADDING + '"').startswith(("#", "// ", "```"))


def is_link(cell: str) -> bool:
    return bool(FULL_LINK.match(cell) or _BARE_LINK.match(cell))


def whole_line(line: str) -> str:
    """Return the one link of a line, without a comment after it or the quotes around it."""
    text = re.split(r"\s#(?:\s|$)|\s\s#", line, maxsplit=1)[0].strip(PADDING)
    if text[:1] + text[-1:] in ('""', "''", "<>") and len(text) > 1:
        return text[1:-1].replace('""', '"').strip(PADDING)
    return text


def split_rows(
    lines: Iterable[tuple[int, str]], separator: str, limit: int = 1 << 30, is_sample: bool = False
) -> Iterator[tuple[int, list[str]]]:
    """Yield each row with the number of its first line. A sample may end inside a row."""
    csv.field_size_limit(max(limit, csv.field_size_limit()))
    lines, again, taken = iter(lines), deque[tuple[int, str]](), list[tuple[int, str]]()

    def row_lines() -> Iterator[str]:
        """The parser asks for a second line only while it is inside quotes."""
        size = 0
        while size <= limit and (line := again.popleft() if again else next(lines, None)):
            taken.append(line)
            if len(taken) > 1 and _is_row_like(taken[0][1], line[1], separator):
                return
            size += len(line[1])
            yield re.sub(r'" +$', '"', line[1]) if '" ' in line[1] else line[1]
        if taken and size <= limit and not is_sample and (separator != "\t" or taken[-1][1][-1] != "\n"):
            raise Damaged(f"it ends inside the quoted cell that opens on line {taken[0][0]:,}")

    while True:
        try:
            cells = next(csv.reader(row_lines(), delimiter=separator, skipinitialspace=separator != " ", strict=True))
        except StopIteration:
            return
        except csv.Error:  # a quote that is part of the text, as in an unquoted TSV
            again.extendleft(reversed(taken[1:]))
            cells = _loosely(taken[0][1], separator)
        yield taken[0][0], [cell.strip(PADDING) for cell in cells]
        taken.clear()


def _loosely(line: str, separator: str) -> list[str]:
    """Take quotes as quotes only if each pair closes a whole cell, as in `"a, b" , c`."""
    tidy = re.sub(f'" +(?={re.escape(separator)})', '"', line)
    try:
        return next(csv.reader([tidy], delimiter=separator, skipinitialspace=separator != " ", strict=True))
    except csv.Error:
        return line.split(separator)


def _is_row_like(first: str, line: str, separator: str) -> bool:
    """Tell the next row from more of a quoted cell: it is as wide as the first, and has a link in the same place."""
    above, cells = first.split(separator), line.split(separator)
    if len(above) != len(cells) or len(cells) < 2:
        return False
    return any(is_link(one.strip(PADDING)) and is_link(other.strip(PADDING)) for one, other in zip(above, cells))  # noqa: B905
