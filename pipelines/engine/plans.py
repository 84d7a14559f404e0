"""The usual ways to cut a step into units.

`given` is what else each unit gets from the state: a whole table for its name, and a summary for its type.
"""

from collections.abc import Iterator, Sequence

from webtext.pipelines.engine.exchange import file_units, range_units, text_range_units
from webtext.pipelines.engine.state import State
from webtext.pipelines.engine.summaries import Kept
from webtext.pipelines.engine.units import Unit

Given = Sequence[str | type]


class Files:
    """Each unit gets one file of a table."""

    def __init__(self, table: str, given: Given = ()) -> None:
        self._table, self._given = table, given

    def __call__(self, state: State) -> Iterator[Unit]:
        return file_units(state, self._table, *_arguments(state, self._given))


class Ranges:
    """Each unit gets the same Partition of all these tables, with about `rows` rows of the first."""

    def __init__(self, *tables: str, given: Given = (), rows: int | None = None) -> None:
        self.tables, self._given, self._rows = tables, given, rows

    def __call__(self, state: State) -> Iterator[Unit]:
        return range_units(state, self.tables, *_arguments(state, self._given), rows=self._rows)


class TextRanges(Ranges):
    """Ranges of the records that are so narrow that their kept texts fit in memory."""

    def __call__(self, state: State) -> Iterator[Unit]:
        return text_range_units(state, self.tables, state.get(Kept).text_bytes, *_arguments(state, self._given))


def _arguments(state: State, given: Given) -> list[object]:
    return [state.table(each) if isinstance(each, str) else state.get(each) for each in given]
