"""Finds the lines that a site repeats. Lines are counted by their own hash, so one huge site is no harder than many.

They are counted twice. The first count shows which pages have text of their own, and the second counts only those.
"""

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa

from webtext.curate.filters.boilerplate import MIN_OWN_TEXT, line_shares, site_of
from webtext.curate.filters.selection import Selection, SourceRules
from webtext.curate.records import hash_key
from webtext.curate.settings import Writing
from webtext.pipelines.engine.exchange import Partition, range_units
from webtext.pipelines.engine.schemas import EXTRACTED, RECORDS
from webtext.pipelines.engine.state import State
from webtext.pipelines.engine.step import Step
from webtext.pipelines.engine.tables import from_rows, sort_key_of
from webtext.pipelines.engine.units import Output, Unit
from webtext.pipelines.stages.pages import join_pages, page_units

LINES = pa.schema(
    {
        "line": pa.int64(),  # a hash of the line and its site
        "page": pa.int64(),  # the page's position
        "text": pa.int64(),  # a hash of the page's text and its site: exact copies count once
        "share": pa.float32(),  # of the page's characters
        "is_original": pa.bool_(),  # its page has text of its own
    }
)
_LINES_PER_UNIT = 1_000_000


def find_repeated_lines(min_pages: int, selection: Selection) -> Iterator[Step[None]]:
    """records, extracted -> lines: every place of every repeated line, by the position of its page"""

    def on_lines(name: str, function: Callable[..., None], *shared: object) -> Step[None]:
        return Step(name, "lines", _line_units, function, shared, ("lines",), writes=("lines",), minor=True)

    def writing(rules: SourceRules) -> Writing | None:
        return rules.writing if rules.removes_boilerplate else None

    sources = writing(selection.default), {source: writing(own) for source, own in selection.by_source.items()}
    yield Step("list lines", "records", page_units, _list, sources, ("records", "extracted"))
    yield on_lines("count lines", _count, min_pages)
    yield on_lines("find original pages", _mark_originals)
    yield on_lines("count lines again", _count, min_pages)


def _line_units(state: State) -> list[Unit]:
    return range_units(state, ["lines"], rows=_LINES_PER_UNIT)


def _list(
    out: Output, part: Partition, page_part: Partition, by_default: Writing | None, by_source: dict[str, Writing | None]
) -> None:
    """A source that keeps its repeated lines has None."""
    rows, listed = [], set()
    records, pages = part.read(out.store, RECORDS), page_part.read(out.store, EXTRACTED)
    for key, _, document in join_pages(records, pages, lambda source: by_source.get(source, by_default) or Writing()):
        site = site_of(document) if by_source.get(document.source, by_default) else None
        if site and (key, site) not in listed:
            listed.add((key, site))
            place = sort_key_of(key), sort_key_of(hash_key(f"{site}\0{document.text}"))
            rows += [(number, *place, share, True) for number, share in line_shares(site, document.text).items()]
        out.advance(1)
    lines = from_rows(rows, LINES)
    out.table("lines", lines, lines["line"].to_numpy())


def _count(out: Output, part: Partition, min_pages: int) -> None:
    lines = part.read(out.store, LINES)
    counts = lines.filter(lines["is_original"]).group_by("line").aggregate([("text", "count_distinct")])
    repeated = counts["line"].to_numpy()[counts["text_count_distinct"].to_numpy() >= min_pages]
    lines = lines.filter(np.isin(lines["line"].to_numpy(), repeated))
    out.table("lines", lines, lines["page"].to_numpy())


def _mark_originals(out: Output, part: Partition) -> None:
    lines = part.read(out.store, LINES).sort_by("line")  # so that every run adds in the same order
    _, page = np.unique(np.stack([lines["page"], lines["text"]]), axis=1, return_inverse=True)
    own = 1 - np.bincount(page, lines["share"].to_numpy())[page]
    lines = lines.set_column(LINES.get_field_index("is_original"), "is_original", pa.array(own >= MIN_OWN_TEXT))
    out.table("lines", lines, lines["line"].to_numpy())
