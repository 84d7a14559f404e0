"""Tables for a terminal."""

from collections.abc import Collection, Iterable


def table(rows: Iterable[Iterable[object]], text_columns: Collection[int] = (0,), indent: str = "") -> str:
    """Align text to the left, and all else to the right.

    >>> print(table([("split", "tokens"), ("train", 1200), ("validation", 64)]))
    split       tokens
    train         1200
    validation      64
    """
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    aligned = (
        [cell.ljust(widths[at]) if at in text_columns else cell.rjust(widths[at]) for at, cell in enumerate(row)]
        for row in cells
    )
    return "\n".join((indent + "  ".join(row)).rstrip() for row in aligned)
