"""Clean: repair, filter and tokenize every text.

A page is filtered once, whatever its addresses, so new inputs leave the old verdicts alone. But some filters ask where
a text came from. With one of those on, the pages are first brought to their records, and each record is filtered.
"""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from webtext.corpus.ledger import STATED_URL
from webtext.curate.dedup.fingerprints import for_ledger
from webtext.curate.dedup.shingles import shingles
from webtext.curate.document import Document, Notes
from webtext.curate.filters import counts as filter_counts
from webtext.curate.filters.chain import Chain, Outcome, metadata_json
from webtext.curate.filters.counts import FilterCounts, add_up
from webtext.curate.filters.rules import BATCH
from webtext.curate.filters.selection import SourceRules
from webtext.curate.metadata import merged, parse
from webtext.curate.records import Reason, hash_key
from webtext.curate.settings import Writing
from webtext.curate.stages.boilerplate import RemoveBoilerplate
from webtext.pipelines.engine import tables
from webtext.pipelines.engine.blobs import Blob
from webtext.pipelines.engine.exchange import TEXT_BYTES_PER_UNIT, Partition, count_rows
from webtext.pipelines.engine.grouping import deciding_steps, read_decisions, write_emitted
from webtext.pipelines.engine.plans import Ranges
from webtext.pipelines.engine.schemas import DOCUMENTS, EXCERPTS, EXTRACTED, KEY, RECORDS
from webtext.pipelines.engine.shared_filters import SharedFilter, SharedFilters, load_chain
from webtext.pipelines.engine.stage import Stage, Steps
from webtext.pipelines.engine.state import State
from webtext.pipelines.engine.step import Step
from webtext.pipelines.engine.summaries import Filtered, InputNames
from webtext.pipelines.engine.tables import from_rows, is_alive, join, only, update, write_by, write_records
from webtext.pipelines.engine.units import Output, Unit, batches
from webtext.pipelines.stages.pages import PageText, from_row, join_pages, page_units

_RECORDED = ("reason", "rule", "detail", "language", "metadata", "fingerprint")
_VERDICTS = pa.schema(
    {"key": KEY, "text_key": KEY, "text_bytes": pa.int64(), "tokens": pa.int64()}
    | dict.fromkeys((*_RECORDED, "counts", "excerpt", "address"), pa.string())
)
_EXCERPT_CHARACTERS = 500
_SAMPLES_PER_RULE = 5


class Clean(Stage):
    """records, extracted -> records and documents, both by the hash of their text; excerpts"""

    name = "clean"

    def __init__(self, filters: SharedFilters, boilerplate: SharedFilter[RemoveBoilerplate]) -> None:
        self._filters, self._boilerplate = filters, boilerplate

    def steps(self) -> Steps:
        selection, shared = self._filters.selection, (self._filters,)
        if selection.removes_boilerplate:
            by_source = {source: _writing_if_on(rules) for source, rules in selection.by_source.items()}
            arguments = self._boilerplate, _writing_if_on(selection.default), by_source
            yield Step("list lines", "records", page_units, _list_lines, arguments, ("records", "extracted"))
            yield from deciding_steps(self._boilerplate, "lines")
        if selection.needs_origin:
            plan, read = partial(page_units, others=["decisions"]), ("records", "extracted", "decisions")
            boilerplate = self._boilerplate if selection.removes_boilerplate else None
            yield Step("filter", "records", plan, _filter_records, (*shared, boilerplate), read, finish=_sum_up)
        else:
            yield Step("filter", "documents", _text_units, _filter_pages, shared)
            joined = Ranges("records", "verdicts")
            yield Step("record", "records", joined, _record_pages, shared, finish=_sum_up, minor=True)


def _writing_if_on(rules: SourceRules) -> Writing | None:
    return rules.writing if rules.removes_boilerplate else None


def _list_lines(
    out: Output,
    part: Partition,
    page_part: Partition,
    shared: SharedFilter[RemoveBoilerplate],
    by_default: Writing | None,
    by_source: dict[str, Writing | None],
) -> None:
    """A source that keeps its repeated lines has None."""

    def writing(source: str) -> Writing:
        return by_source.get(source) or by_default or Writing()

    stage, records = shared.load(out.store), part.read(out.store, RECORDS)
    records = records.filter([bool(by_source.get(source, by_default)) for source in records["source"].to_pylist()])
    pages = join_pages(records, page_part.read(out.store, EXTRACTED), writing)
    write_emitted(out, (((page.key, page.document.id), stage.emit(page.document)) for page in pages))


def _text_units(state: State) -> Iterator[Unit]:
    """No unit holds the texts of two inputs, so a new input changes no other's units."""
    names = state.get(InputNames).by_group
    for group, blobs in state.groups("extracted"):
        for batch in batches(blobs, lambda blob: blob.memory, TEXT_BYTES_PER_UNIT):
            yield Unit((batch,), count_rows(batch), about=names.get(group, ""))


def _sum_up(state: State, counts: list[FilterCounts]) -> None:
    state.put(Filtered(add_up(counts)))


def _filter_pages(out: Output, blobs: tuple[Blob, ...], filters: SharedFilters) -> None:
    rows, writing = out.store.read(blobs, EXTRACTED).to_pylist(), filters.selection.default.writing
    pages = (from_row(row, Document(), writing) for row in rows)
    verdicts = _filter(out, ((page, page.document) for page in pages), filters)
    write_by(out, "verdicts", verdicts)


def _record_pages(out: Output, part: Partition, verdict_part: Partition, filters: SharedFilters) -> FilterCounts:
    records = part.read(out.store, RECORDS)
    # The same page can stand in two units, and the watchdog can stop just one. A result beats that.
    verdicts = verdict_part.read(out.store, _VERDICTS).sort_by(
        [("text_bytes", "descending"), ("excerpt", "descending")]
    )
    verdicts, given = join(records["key"], verdicts), records["metadata"].to_pylist()
    if any(given) and filters.selection.has_masks:
        chain = load_chain(out.store, filters)
        given = [fields and metadata_json(chain.masked(Document(metadata=parse(fields)))) for fields in given]
    # A record that its address ruled out has a text all the same, by which `webtext remove` finds its copies.
    is_blocked = _is_blocked(records) & tables.mask(verdicts["key"].is_valid())
    text = {"key": verdicts["text_key"], "text_bytes": verdicts["text_bytes"], "fingerprint": verdicts["fingerprint"]}
    records = update(records, is_blocked, text)
    metadata = pa.array(map(merged, given, verdicts["metadata"].to_pylist()), pa.string())
    return _record(out, records, update(verdicts, is_alive(records), {"metadata": metadata}))


def _filter_records(
    out: Output,
    part: Partition,
    page_part: Partition,
    decision_part: Partition,
    filters: SharedFilters,
    boilerplate: SharedFilter[RemoveBoilerplate] | None,
) -> FilterCounts:
    records = part.read(out.store, RECORDS)
    extracted = page_part.read(out.store, EXTRACTED)
    records = _with_blocked_fingerprints(records, extracted, load_chain(out.store, filters))
    decisions = read_decisions(out.store, decision_part)

    def pages() -> Iterator[tuple[PageText, Document]]:
        for page in join_pages(records, extracted, lambda source: filters.selection.of(source).writing):
            document = page.document
            if boilerplate and (repeated := decisions.get((page.key, document.id))):
                document = boilerplate.filter.apply_decisions(document, repeated)
            yield page, document

    alive = is_alive(records)
    return _record(out, records, _filter(out, pages(), filters).take(pa.array(np.cumsum(alive) - 1, mask=~alive)))


def _is_blocked(records: pa.Table) -> tables.Mask:
    return tables.mask(pc.is_in(records["reason"], pa.array([Reason.BLOCKED_DOMAIN, Reason.WIKIPEDIA], pa.string())))


def _with_blocked_fingerprints(records: pa.Table, extracted: pa.Table, chain: Chain) -> pa.Table:
    is_blocked, writing = _is_blocked(records), chain.selection.default.writing
    rows = extracted.filter(pc.is_in(extracted["key"], records["key"].filter(is_blocked).combine_chunks())).to_pylist()
    blocked = [(row["key"], _fingerprint(chain, from_row(row, Document(), writing).document)) for row in rows]
    fingerprints = join(records["key"], from_rows(blocked, only(RECORDS, "key", "fingerprint")))["fingerprint"]
    return update(records, is_blocked, {"fingerprint": fingerprints})


def _filter(out: Output, pages: Iterable[tuple[PageText, Document]], filters: SharedFilters) -> pa.Table:
    """Write the documents that pass, and return a verdict on each page."""
    chain, verdicts, texts = load_chain(out.store, filters), [], {}
    for batch in batches(pages, lambda _: 1, BATCH):
        drops = [page.extracted.check(filters.selection.default.settings, page.document.text) for page, _ in batch]
        outcomes = chain.run([document for (_, document), drop in zip(batch, drops, strict=True) if not drop])
        for (page, document), ruled_out in zip(batch, drops, strict=True):
            document, drop, tokens = Outcome(document, ruled_out) if ruled_out else next(outcomes)
            detail, counts = filter_counts.describe(document, drop), filter_counts.count(document, drop)
            row: dict[str, Any] = {"key": page.key, "detail": detail, "counts": json.dumps(counts) if counts else None}
            row["address"] = page.extracted.address or None
            if drop:
                excerpt = None if drop.reason is Reason.ADULT else _excerpt(chain, document, page.document.text)
                row |= {"text_key": page.key, "reason": drop.reason, "rule": drop.rule or None, "excerpt": excerpt}
                row["tokens"] = chain.count_tokens(document.text) or None
                row["fingerprint"] = _fingerprint(chain, document)
            else:
                assert tokens is not None
                key = hash_key("", encoded := document.text.encode())
                texts[key] = key, document.text, tokens.tobytes()
                row |= {"text_key": key, "text_bytes": len(encoded), "language": document.language}
                row |= {"metadata": metadata_json(document), "tokens": len(tokens)}
            verdicts.append(row)
        out.advance(len(batch))
    write_by(out, "documents", from_rows([*texts.values()], DOCUMENTS))
    return pa.Table.from_pylist(verdicts, _VERDICTS)


def _fingerprint(chain: Chain, document: Document) -> str | None:
    """A copy that is kept has been masked."""
    return for_ledger(shingles(chain.masked(replace(document, notes=Notes())).text))


def _excerpt(chain: Chain, document: Document, text: str) -> str | None:
    """More is masked than is shown, so that no address is cut in two."""
    opening = replace(document, text=text[: 4 * _EXCERPT_CHARACTERS], notes=Notes())
    return (opening.text and chain.masked(opening).text[:_EXCERPT_CHARACTERS]) or None


def _with_stated_urls(records: pa.Table, addresses: pa.ChunkedArray) -> pa.Table:
    """A page that came without a URL gets the one that it states, with a note that says so."""
    is_due = is_alive(records) & tables.mask(records["url"].is_null()) & tables.mask(addresses.is_valid())
    noted = pc.binary_join_element_wise(records["detail"], STATED_URL, "; ", null_handling="skip")
    return update(records, is_due, {"url": addresses, "detail": noted})


def _record(out: Output, records: pa.Table, verdicts: pa.Table) -> FilterCounts:
    """Row i of `verdicts` is about row i of `records`. Counting happens here, where no record stands twice."""
    alive = is_alive(records)
    assert tables.mask(verdicts["key"].is_valid())[alive].all(), "a page was never extracted"
    records = _with_stated_urls(records, verdicts["address"])
    # A reader's note stays beside what the filters say of a document that they keep.
    noted = tables.mask(records["detail"].is_valid()) & alive & is_alive(verdicts)
    both = pc.coalesce(pc.binary_join_element_wise(records["detail"], verdicts["detail"], "; "), records["detail"])
    records = update(records, alive, {name: verdicts[name] for name in (*_RECORDED, "text_bytes", "tokens")})
    records = update(records, noted, {"detail": both})
    records = update(records, alive, {"key": verdicts["text_key"]})
    write_records(out, records)

    dropped = pa.table([records["id"], records["reason"], records["rule"], verdicts["excerpt"]], schema=EXCERPTS)
    dropped = dropped.filter(alive & tables.mask(verdicts["excerpt"].is_valid())).sort_by("id")
    shown, rows = Counter[tuple[str, str]](), []
    for row, kind in enumerate(zip(dropped["reason"].to_pylist(), dropped["rule"].to_pylist(), strict=True)):
        shown[kind] += 1
        if shown[kind] <= _SAMPLES_PER_RULE:
            rows.append(row)
    out.table("excerpts", dropped.take(pa.array(rows, pa.int64())))
    return add_up(map(json.loads, pc.drop_null(verdicts["counts"].filter(alive)).to_pylist()))
