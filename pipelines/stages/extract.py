"""Extraction: the costly half of cleaning, kept apart so that a change of filter does not repeat it."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from webtext.curate.extract import media
from webtext.curate.extract.extracted import Medium
from webtext.curate.extract.sandbox import borrow_sandbox
from webtext.curate.fetch.store import PageStore, Segment
from webtext.curate.records import Kind, Reason, Record
from webtext.curate.settings import Engine, ExtractSettings
from webtext.curate.sources.inputs import InputFile
from webtext.curate.sources.warc import read_again
from webtext.pipelines.engine.blobs import END, Blob
from webtext.pipelines.engine.schemas import BODIES, EXTRACTED
from webtext.pipelines.engine.stage import Stage, Steps
from webtext.pipelines.engine.state import State
from webtext.pipelines.engine.step import Step
from webtext.pipelines.engine.summaries import Fetched, Sample, WarcFiles
from webtext.pipelines.engine.tables import from_rows, mask, sort_keys, update, write_by
from webtext.pipelines.engine.units import OUTSIDE_FINGERPRINT, Conditions, Output, Result, Unit
from webtext.pipelines.engine.versions import code_version
from webtext.pipelines.stages.pages import as_row

Advance = Callable[[int], None]
Pages = Iterable[tuple[bytes, Record]]  # each with its hash


class Extract(Stage):
    """bodies, and the page store -> extracted"""

    name = "clean"

    def __init__(self, settings: ExtractSettings, retry_failed: bool) -> None:
        self._options = settings, retry_failed

    def steps(self) -> Steps:
        yield _step("extract inputs", _body_units, _from_input, *self._options)
        yield replace(_step("extract pages", _segment_units, _from_segment, *self._options), finish=_join_tables)


def discarding(settings: ExtractSettings, retry_failed: bool) -> Step[None]:
    """Put the text of each segment in the place of its pages."""
    plan = partial(_segment_units, with_pages=True)
    return _step("extract and discard pages", plan, _replace_pages, settings, retry_failed)


def _step(
    name: str,
    plan: Callable[[State], Iterable[Unit]],
    function: Callable[..., Any],
    settings: ExtractSettings,
    retry_failed: bool,
) -> Step[Any]:
    conditions = Conditions({"watchdog": settings.watchdog, "pdf": settings.pdf})
    return Step(
        name,
        "documents",
        plan,
        function,
        (settings.engine, conditions),
        reusable=partial(is_reusable, conditions, retry_failed),
    )


def is_reusable(conditions: Conditions, retry_failed: bool, result: Result[Any]) -> bool:
    return conditions.hold_for(result) and not (retry_failed and "watchdog" in result.rests_on)


@dataclass(frozen=True)
class _Holder:
    """The hashes of a unit's pages decide its result, not the file in which it finds them."""

    file: InputFile | None = field(repr=OUTSIDE_FINGERPRINT)


def _body_units(state: State) -> Iterator[Unit]:
    last, files = state.get(Sample).sort_key, state.get(WarcFiles).files
    for group, blobs in state.groups("bodies"):
        holder = _Holder(files.get(group))
        yield from (Unit((blob, holder, last), math.ceil(blob.rows * (last + 1) / END), group) for blob in blobs)


def _segment_units(state: State, with_pages: bool = False) -> Iterable[Unit]:
    used = state.get(Fetched).segments
    segments = PageStore(state.space.work / "pages").segments() if used else []
    return [Unit((s,), s.pages) for s in segments if s.name in used and (s.warc_bytes or not with_pages)]


def _join_tables(state: State, outdated: list[int]) -> None:
    state.concatenate("extracted", "from inputs", "as read", "from downloads")
    if sum(outdated):
        state.say(
            f"Warning: the text of {sum(outdated):,} discarded pages is from another version of the extractor, and is "
            f"used as it is. To download them again, delete {state.space.work}/pages/*.text.parquet."
        )


def _from_input(
    out: Output, blob: Blob, holder: _Holder, last_sort_key: int, engine: Engine, conditions: Conditions
) -> None:
    bodies = out.store.read([blob], BODIES)
    rows = bodies.filter(sort_keys(bodies["key"]) <= last_sort_key).to_pylist()
    pages: Pages
    if holder.file and rows and rows[0]["offset"] is not None:
        pages = read_again(holder.file, {row["offset"]: row["key"] for row in rows})
    else:
        pages = (
            (row["key"], Record(Kind(row["kind"]), body=row["body"], content_type=row["content_type"])) for row in rows
        )
    _write(out, "from inputs", _extract(pages, ExtractSettings(engine, **conditions.values), out.advance), conditions)


@dataclass(frozen=True)
class ExtractAsRead:
    """Extraction for the reader of an input. Only the units that use it rest on its settings and its code."""

    settings: ExtractSettings = field(repr=OUTSIDE_FINGERPRINT)
    retry_failed: bool = field(repr=OUTSIDE_FINGERPRINT)

    def __call__(self, out: Output, pages: Pages) -> None:
        _write(out, "as read", _extract(pages, self.settings, lambda _: None), self._conditions)
        self._conditions.record(out, extractor=True, engine=any(page.kind is Kind.PAGE for _, page in pages))

    def holds_for(self, result: Result[Any]) -> bool:
        return is_reusable(self._conditions, self.retry_failed, result)

    @property
    def _conditions(self) -> Conditions:
        return Conditions(vars(self.settings) | {"extractor": code_version(__name__)})


def _from_segment(out: Output, segment: Segment, engine: Engine, conditions: Conditions) -> int:
    """Return the number of pages whose text is from another version of the extractor."""
    store = PageStore(out.space.work / "pages")
    texts, version = _segment_text(store, segment, ExtractSettings(engine, **conditions.values), out.advance)
    _write(out, "from downloads", texts, conditions)
    return 0 if version == _extractor_version() else len(texts)


def _write(out: Output, name: str, texts: pa.Table, conditions: Conditions) -> None:
    is_pdf = mask(pc.equal(texts["medium"], Medium.PDF))
    if is_pdf.any() and not conditions.values["pdf"]:  # the text of a discarded PDF is stored all the same
        refused = {"text": "", "reason": Reason.NOT_TEXT, "detail": media.MAY_BE_PDF[0], "title": "", "date": ""}
        texts = update(texts, is_pdf, refused)
    conditions.record(out, watchdog=_has_failures(texts), pdf=is_pdf.any())
    write_by(out, name, texts)


def _replace_pages(out: Output, segment: Segment, engine: Engine, conditions: Conditions) -> None:
    store, settings = PageStore(out.space.work / "pages"), ExtractSettings(engine, **conditions.values)
    conditions.record(out, watchdog=not discard(store, segment, settings, out.advance))


def discard(store: PageStore, segment: Segment, settings: ExtractSettings, advance: Advance) -> bool:
    """Return False if the pages stay, since --retry-failed would need those that were stopped."""
    if store.has_pages(segment):
        texts, version = _segment_text(store, segment, replace(settings, pdf=True), advance)  # for a later run
        if _has_failures(texts):
            return False
        store.replace_pages(segment, settings.engine, version, texts)
    return True


def _segment_text(
    store: PageStore, segment: Segment, settings: ExtractSettings, advance: Advance
) -> tuple[pa.Table, str]:
    """Return the text, and the version of the extractor that made it."""
    if store.has_text(segment, settings.engine):
        texts, version = store.text(segment, settings.engine)
        if version == _extractor_version() or not store.has_pages(segment):
            return pa.concat_tables([EXTRACTED.empty_table(), texts], promote_options="default"), version
    return _extract(store.pages(segment), settings, advance), _extractor_version()


def _extractor_version() -> str:
    return code_version(borrow_sandbox.__module__)


def _has_failures(texts: pa.Table) -> bool:
    return bool(pc.any(pc.equal(texts["reason"], Reason.EXTRACT_FAILED)).as_py())


def _extract(pages: Pages, settings: ExtractSettings, advance: Advance) -> pa.Table:
    rows = {}
    with borrow_sandbox() as sandbox:
        for key, record in pages:
            if key not in rows:
                rows[key] = as_row(key, sandbox.extract(record, settings))
            advance(1)
    return from_rows(list(rows.values()), EXTRACTED)
