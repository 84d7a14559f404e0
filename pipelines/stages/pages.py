"""Extracted pages as rows of a table, and as documents of the records that they belong to."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from webtext.curate.document import Document
from webtext.curate.extract.extracted import Extracted, Medium
from webtext.curate.metadata import parse
from webtext.curate.records import Drop, Reason
from webtext.curate.settings import Writing
from webtext.pipelines.engine.exchange import text_range_units
from webtext.pipelines.engine.state import State
from webtext.pipelines.engine.tables import is_alive
from webtext.pipelines.engine.units import Unit


class PageText(NamedTuple):
    key: bytes
    extracted: Extracted
    document: Document  # before any filter


def as_row(key: bytes, extracted: Extracted) -> tuple[Any, ...]:
    """Return a row of EXTRACTED."""
    findings = (drop and drop.detail for drop in (extracted.wikipedia, extracted.dead_page))
    stated = (
        extracted.title,
        extracted.date,
        extracted.address or None,
        extracted.adult_mark and extracted.adult_mark.detail,
    )
    return key, extracted.text, *(extracted.drop or (None, None))[:2], *findings, extracted.medium, *stated


def from_row(row: dict[str, Any], origin: Document, writing: Writing) -> PageText:
    findings = (
        (row["reason"], row["detail"]),
        (Reason.WIKIPEDIA, row["wikipedia"]),
        (Reason.DEAD_PAGE, row["dead_page"]),
        (Reason.ADULT, row["adult"]),
    )
    drops = [Drop(Reason(why), detail) if why and detail else None for why, detail in findings]
    drop, wikipedia, dead_page, adult = drops
    medium = Medium(row["medium"]) if row["medium"] else None
    text, title, date, address = (row[name] or "" for name in ("text", "title", "date", "address"))
    extracted = Extracted(text, medium, title, date, drop, wikipedia, dead_page, adult, address=address)
    return PageText(row["key"], extracted, extracted.as_document(origin, writing))


def page_units(state: State, others: Sequence[str] = ()) -> Iterable[Unit]:
    """Give each unit a Partition of the records, of the extracted pages and of other tables, all by the page's hash."""
    return text_range_units(state, ["records", "extracted", *others], state.table("extracted").memory)


def join_pages(records: pa.Table, pages: pa.Table, writing: Callable[[str], Writing]) -> Iterator[PageText]:
    """Yield the page of each record that is still alive, written as its source wants it."""
    by_key: dict[bytes, dict[str, Any]] = {}
    for page in pages.to_pylist():
        if page["text"] or page["key"] not in by_key:  # the watchdog can stop one of two equal pages
            by_key[page["key"]] = page
    names = ["key", "id", "url", "final_url", "source", "source_id", "metadata", "scores"]
    for record in records.filter(is_alive(records)).select(names).to_pylist():
        record |= {name: parse(record[name]) for name in ("metadata", "scores")}
        page = by_key[record.pop("key")]
        record["url"] = record["url"] or page["address"]
        yield from_row(page, Document(**record), writing(record["source"]))
