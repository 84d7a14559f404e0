"""Clean: extract and repair every page, then filter and tokenize its text."""

import functools
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from curate.corpus.storage import Location
from curate.corpus.tokenizer import Tokenizer
from curate.filters.language import detect_language, judge_language
from curate.filters.length import judge_length
from curate.records import Drop, Reason, hash_key
from curate.settings import CurationSettings, FilterSettings
from pipelines.blobs import Blob
from pipelines.exchange import Span, batches, count_rows, range_units
from pipelines.run import Run
from pipelines.stages.extract import EXTRACTED, extract_downloads, extract_inputs
from pipelines.stages.fetch import Fetched
from pipelines.stages.links import Links
from pipelines.stages.sources import Sources
from pipelines.tables import KEY, RECORDS, from_rows, is_alive, join, mask, positions, update
from pipelines.units import Output, Unit, blobs_of

# Text is tokenized once, here, and the tokens travel with it.
DOCUMENTS = pa.schema({"key": KEY, "text": pa.string(), "language": pa.string(), "tokens": pa.binary()})
_VERDICTS = pa.schema(
    {"key": KEY, "reason": pa.string(), "detail": pa.string(), "text_key": KEY, "text_bytes": pa.int64()}
)
_TEXT_BYTES_PER_UNIT = 16_000_000


@dataclass(frozen=True)
class Cleaned:
    records: tuple[Blob, ...]  # by the hash of their text
    documents: tuple[Blob, ...]  # likewise


def clean(
    run: Run,
    sources: Sources,
    links: Links,
    fetched: Fetched,
    settings: CurationSettings,
    tokenizer: Blob,
    retry_failed: bool,
) -> Cleaned:
    extracted = extract_inputs(run, sources.bodies, links.sample, settings.extract, retry_failed)
    extracted.append(extract_downloads(run, fetched.segments, settings.extract, retry_failed))

    groups = (group for blobs in extracted for group in batches(blobs, lambda blob: blob.memory, _TEXT_BYTES_PER_UNIT))
    units = [Unit((group,), count_rows(group)) for group in groups]
    results = run.step(
        "filter", "documents", _filter, units, settings.filter, tokenizer, settings.tokenizer.end_of_text
    )
    units = range_units(run, fetched.records, blobs_of(results, "verdicts"))
    return Cleaned(
        blobs_of(run.step("record", "records", _record, units, minor=True), "records"), blobs_of(results, "documents")
    )


def _filter(out: Output, blobs: tuple[Blob, ...], settings: FilterSettings, definition: Blob, end_of_text: str) -> None:
    tokenizer = _load_tokenizer(out.store.location(definition.name), end_of_text)
    verdicts, documents = list[tuple[Any, ...]](), {}
    for page in out.store.read(blobs, EXTRACTED).to_pylist():
        text = page["text"]
        drop = _judge_page(page, settings)
        if not drop:
            language = detect_language(text)
            drop = judge_language(language, settings.languages)
        if not drop:
            tokens = tokenizer.encode(text)
            drop = judge_length(len(tokens), settings.min_tokens)
        if drop:
            verdicts.append((page["key"], *drop, page["key"], None))
        else:
            encoded = text.encode()
            key = hash_key("", encoded)
            documents[key] = (key, text, language, tokens.tobytes())
            verdicts.append((page["key"], None, None, key, len(encoded)))
        out.advance(1)
    for name, table in (
        ("verdicts", from_rows(verdicts, _VERDICTS)),
        ("documents", from_rows([*documents.values()], DOCUMENTS)),
    ):
        out.table(name, table, positions(table["key"]))


def _judge_page(page: dict[str, str], settings: FilterSettings) -> Drop | None:
    """Apply what extraction found."""
    if page["reason"]:
        return Drop(Reason(page["reason"]), page["detail"])
    if settings.wikipedia and page["wikipedia"]:
        return Drop(Reason.WIKIPEDIA, page["wikipedia"])
    if settings.dead_pages and page["dead_page"]:
        return Drop(Reason.DEAD_PAGE, page["dead_page"])
    return None if page["text"] else Drop(Reason.NO_TEXT, "no main text")


@functools.lru_cache(maxsize=1)
def _load_tokenizer(definition: Location, end_of_text: str) -> Tokenizer:
    return Tokenizer(definition.read_bytes(), end_of_text)


def _record(out: Output, span: Span, verdict_span: Span) -> None:
    records = span.read(out.store, RECORDS)
    # The same page can stand in two units, and the watchdog can stop just one. A result beats that.
    verdicts = join(records["key"], verdict_span.read(out.store, _VERDICTS).sort_by([("text_bytes", "descending")]))
    alive = is_alive(records)
    assert mask(verdicts["key"].is_valid())[alive].all(), "a page was never extracted"
    records = update(records, alive, {name: verdicts[name] for name in ("reason", "detail", "text_bytes")})
    records = update(records, alive, {"key": verdicts["text_key"]})
    out.table("records", records, positions(records["key"]))
