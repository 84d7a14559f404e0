"""Extraction and repair: the costly half of cleaning, kept apart so that a change of filter does not repeat it."""

from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from curate.fetch.store import PageStore, Segment
from curate.records import Kind, Reason
from curate.settings import CurationSettings, ExtractSettings
from curate.text.extracted import from_ready_text
from curate.text.sandbox import borrow_sandbox
from pipelines.blobs import END, Blob
from pipelines.run import Run
from pipelines.stages.links import Sample
from pipelines.stages.sources import BODIES
from pipelines.tables import KEY, from_rows, mask, positions
from pipelines.units import Output, Result, Unit, blobs_of

# The page store keeps this table in place of discarded pages, so it is part of that store's format.
EXTRACTED = pa.schema(
    {
        "key": KEY,  # of the page
        "text": pa.string(),
        "reason": pa.string(),
        "detail": pa.string(),
        "wikipedia": pa.string(),  # the evidence, if it is a copy
        "dead_page": pa.string(),
    }
)


def extract_inputs(
    run: Run, bodies: list[tuple[Blob, ...]], sample: Sample, settings: CurationSettings, retry_failed: bool
) -> list[tuple[Blob, ...]]:
    """Return the texts of each input."""
    units = [Unit((blob,), -(-blob.rows * (sample.position + 1) // END)) for blobs in bodies for blob in blobs]
    results = iter(_step(run, "extract inputs", _from_input, units, (settings.extract, sample.position), retry_failed))
    return [blobs_of([next(results) for _ in blobs], "extracted") for blobs in bodies]


def extract_downloads(
    run: Run, segments: list[Segment], settings: CurationSettings, retry_failed: bool
) -> tuple[Blob, ...]:
    units = [Unit((segment,), segment.pages) for segment in segments]
    return blobs_of(
        _step(run, "extract pages", _from_segment, units, (settings.extract, False), retry_failed), "extracted"
    )


def discard_pages(run: Run, segments: list[Segment], settings: CurationSettings, retry_failed: bool) -> None:
    """Put the text of each segment in the place of its pages."""
    units = [Unit((segment,), segment.pages) for segment in segments if segment.warc_bytes]
    _step(run, "extract and discard pages", _from_segment, units, (settings.extract, True), retry_failed)


def _step(
    run: Run, name: str, function: Any, units: list[Unit], shared: tuple[Any, ...], retry_failed: bool
) -> list[Result]:
    def reusable(result: Result) -> bool:
        return not (retry_failed and result.counts[Reason.EXTRACT_FAILED])

    return run.step(name, "documents", function, units, *shared, reusable=reusable)


def _from_input(out: Output, blob: Blob, settings: ExtractSettings, last_position: int) -> None:
    bodies = out.store.read([blob], BODIES)
    bodies = bodies.filter(positions(bodies["key"]) <= last_position)
    rows = zip(*(bodies[name].to_pylist() for name in BODIES.names), strict=True)
    del bodies
    out.table("extracted", _extract(out, rows, settings))


def _from_segment(out: Output, segment: Segment, settings: ExtractSettings, discard: bool) -> None:
    store = PageStore(out.work / "pages")
    if store.has_text(segment, settings.engine):
        texts = store.text(segment, settings.engine)
    else:
        pages = ((key, page.kind, page.content_type, page.body) for key, page in store.pages(segment))
        texts = _extract(out, pages, settings)
    if not discard:
        out.table("extracted", texts)
    elif not out.result.counts[Reason.EXTRACT_FAILED]:  # --retry-failed would need those pages
        store.replace_pages(segment, settings.engine, texts)


def _extract(out: Output, bodies: Iterable[tuple[bytes, str, str, bytes]], settings: ExtractSettings) -> pa.Table:
    rows = {}
    with borrow_sandbox() as sandbox:
        for key, kind, content_type, body in bodies:
            if key not in rows:
                found = from_ready_text(body) if kind == Kind.TEXT else sandbox.extract(body, content_type, settings)
                findings = (drop and drop.detail for drop in (found.wikipedia, found.dead_page))
                rows[key] = (key, found.text, *(found.drop or (None, None)), *findings)
            out.advance(1)
    table = from_rows(list(rows.values()), EXTRACTED)
    out.result.counts[Reason.EXTRACT_FAILED] = int(mask(pc.equal(table["reason"], Reason.EXTRACT_FAILED)).sum())
    return table
