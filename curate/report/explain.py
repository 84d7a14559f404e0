"""Tells what became of one link or document."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from webtext.core.errors import WebtextError
from webtext.core.inert import one_line
from webtext.core.storage import Location
from webtext.core.tables import table as aligned
from webtext.curate.links.secrets import public_form, public_url
from webtext.curate.links.urls import MalformedUrl, normal_form, parse_url
from webtext.curate.records import Reason

Row = dict[str, Any]

MEANINGS = {
    Reason.BAD_RECORD: "the input's record could not be read",
    Reason.MALFORMED_URL: "not an http or https address",
    Reason.SHORT_URL: "too short to be a real address",
    Reason.DUPLICATE_URL: "another link has the same address",
    Reason.BLOCKED_DOMAIN: "its domain is on the block list",
    Reason.BLOCKED_EXTENSION: "its file type is on the block list",
    Reason.WIKIPEDIA: "Wikipedia, or a copy of it",
    Reason.PRIVATE_ADDRESS: "its address is not a public one",
    Reason.ROBOTS: "the site's robots.txt does not allow it",
    Reason.OPTED_OUT: "the publisher asks not to be trained on",
    Reason.UNREACHABLE: "no usable connection",
    Reason.HTTP_ERROR: "the server did not send the page",
    Reason.TIMEOUT: "the download took too long",
    Reason.TOO_LARGE: "past a limit on size or structure",
    Reason.TRUNCATED: "only the first part of the page arrived",
    Reason.NOT_TEXT: "neither HTML nor plain text, nor a PDF that is read",
    Reason.DEAD_PAGE: "the page is gone, though the server answered",
    Reason.ADULT: "an adult page, by filter.adult",
    Reason.EXTRACT_FAILED: "extraction was stopped",
    Reason.NO_TEXT: "it has no main text",
    Reason.TOO_SHORT: "fewer tokens than filter.min_tokens",
    Reason.LANGUAGE: "its language is not in filter.languages",
    Reason.LOW_QUALITY: "a filter's rule refused it",
    Reason.CONTAMINATED: "too little is left without the passages that it shares with a benchmark",
    Reason.DUPLICATE: "a copy of another document",
    Reason.COPY_OF_DROPPED: "a copy of a document that was itself dropped later",
    Reason.REMOVED: "taken out for good, by `webtext remove` or --exclude",
}


def find_rows(ledger: Location, query: str) -> list[Row]:
    """Find rows by id, by the input's own id, or by any spelling of their first or final URL."""
    query = public_url(query) if normal_form(query) or "://" in query else query
    try:
        url = parse_url(query)
    except MalformedUrl:
        url = None
    rows = []
    for table in _tables(ledger):
        exact = _any(pc.equal(table[name], query) for name in ("id", "source_id", "url", "final_url"))
        near = [_may_be_at(table[name], url.site) for name in ("url", "final_url")] if url else []
        for row, is_exact in zip(
            *(part.filter(_any([exact, *near])).to_pylist() for part in (table, exact)), strict=True
        ):
            if is_exact or (url and url.normal_form in (public_form(row[name] or "") for name in ("url", "final_url"))):
                rows.append(row)
    return rows


def _may_be_at(urls: pa.ChunkedArray, site: str) -> pa.ChunkedArray:
    """Narrow the search cheaply. A name outside ASCII is spelt differently in its normal form."""
    if "xn--" in site:
        return pc.or_(pc.invert(pc.string_is_ascii(urls)), pc.match_substring(urls, site, ignore_case=True))
    return pc.match_substring(urls, site, ignore_case=True)


def _any(conditions: Any) -> pa.ChunkedArray:
    return functools.reduce(pc.or_, (pc.fill_null(condition, False) for condition in conditions))


def describe(ledger: Location, rows: list[Row], texts: Mapping[str, str]) -> str:
    """`texts` are shown under the rows, by their id."""
    wanted = pa.array({row[name] for row in rows for name in ("duplicate_of", "kept_id") if row[name]}, pa.string())
    tables = (table.filter(pc.is_in(table["id"], wanted)) for table in _tables(ledger)) if len(wanted) else ()
    others = {row["id"]: row for table in tables for row in table.to_pylist()}
    return "\n\n".join(part for row in rows for part in (_describe_row(row, others), texts.get(row["id"])) if part)


def _describe_row(row: Row, others: dict[str, Row]) -> str:
    def named(other_id: str | None) -> str | None:
        other = others.get(other_id or "")
        if other is None:
            return other_id
        return f"{other_id}  {other['url'] or other['source_id'] or ''}  ({other['reason'] or other['outcome']})"

    fields = {
        "url": row["url"],
        "id": row["id"],
        "input": f"{row['input']} (source {row['source']})",
        "source id": row["source_id"],
        "final url": row["final_url"] if row["final_url"] != row["url"] else None,
        "http status": row["http_status"],
        "outcome": row["outcome"],
        "reason": row["reason"] and f"{row['reason']}: {MEANINGS.get(row['reason'], '')}",
        "detail": row["detail"],
        "duplicate of": named(row["duplicate_of"]),
        "similarity": row["similarity"] and f"{row['similarity']:.4f}",
        "kept": named(row["kept_id"]) if row["kept_id"] != row["duplicate_of"] else None,
    }
    return aligned(((name, one_line(str(value))) for name, value in fields.items() if value), text_columns=(0, 1))


def _tables(ledger: Location) -> Iterator[pa.Table]:
    for file in ledger.files(".parquet"):
        try:
            with file.open() as opened:
                yield pq.read_table(opened)
        except (pa.ArrowException, OSError) as error:
            raise WebtextError(f"Cannot read {file} ({error}). Check the corpus with `webtext verify`.") from error
