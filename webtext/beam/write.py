"""WriteCorpus: documents to a corpus that `verify`, `compare` and `pretrain` accept."""

import logging
import math
import os
import uuid
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import apache_beam as beam
import pyarrow as pa

from webtext.beam.transform import Configured, checked, checked_text, precedence
from webtext.core.errors import WebtextError, plain_errors, require
from webtext.core.storage import Location
from webtext.corpus.counts import summarize
from webtext.corpus.ledger import DROPPED, LEDGER, STATED_URL
from webtext.corpus.manifest import TOKENIZER_FILE, Manifest, TokenizerInfo
from webtext.corpus.split import choose_split
from webtext.corpus.texts import GROUP_BYTES, titles_and_dates
from webtext.corpus.tokenizer import Tokenizer, load_tokenizer
from webtext.curate import removals
from webtext.curate.dedup.fingerprints import for_ledger
from webtext.curate.dedup.shingles import shingles
from webtext.curate.document import UNDETERMINED, Document, Dropped
from webtext.curate.filters.chain import metadata_json
from webtext.curate.filters.counts import describe
from webtext.curate.filters.language import detect_language
from webtext.curate.links.secrets import public_url, with_public_urls
from webtext.curate.metadata import with_strings
from webtext.curate.records import Drop, Reason, hash_key
from webtext.curate.settings import CurationSettings
from webtext.pipelines.engine.blobs import END, Blob, Blobs
from webtext.pipelines.engine.exchange import ROWS_PER_UNIT
from webtext.pipelines.engine.shared_removals import load_removals
from webtext.pipelines.engine.state import Workspace
from webtext.pipelines.engine.tables import sort_key_of
from webtext.pipelines.engine.units import batches
from webtext.pipelines.folders import Need, claim_folders, lock
from webtext.pipelines.publish import publish_corpus
from webtext.pipelines.replacing import OWN_PIPELINE, is_finished, remember_inputs
from webtext.pipelines.stages.ledger import ledger_files, write_ledger_file
from webtext.pipelines.stages.remove import removed_texts
from webtext.pipelines.stages.shards import Layout, name_shards, write_shard


@dataclass(frozen=True)
class _Target:
    out: Location
    store: Blobs  # where the files wait until all are written
    settings: CurationSettings
    tokenizer: Blob
    info: TokenizerInfo
    removals: Blob | None  # of the folder


class WriteCorpus(Configured):
    """Splits, tokenizes and writes documents as they are. It gives one element at the end, the corpus's id.

    Apply it to a tuple, as in `(kept, dropped, more_dropped) | WriteCorpus(out)`, to have the drops in the ledger too.
    It replaces a corpus that `webtext dataset` or `select` made only if `replace` is set.
    """

    def __init__(self, out: str | os.PathLike[str], *, replace: bool = False, **options: Any) -> None:
        super().__init__(**options)
        require(not self.settings.tokenizer.train, "WriteCorpus trains no tokenizer. Name one in tokenizer.name.")
        self._out, self._replaces = Location.parse(out), replace

    def expand(self, given: Any) -> beam.PCollection[str]:
        collections = [given] if isinstance(given, beam.PCollection) else list(given)
        self.refuse_dask(collections[0].pipeline)
        target = self._claim()
        keyed = [
            each | f"Ids {number}" >> beam.Map(_by_id, target).with_output_types(tuple[str, Any])
            for number, each in enumerate(collections)
        ]
        entries = keyed | beam.Flatten() | "Same ids" >> beam.GroupByKey() | "Number" >> beam.FlatMap(_number_repeats)
        kept = entries | "Kept" >> beam.Filter(lambda entry: isinstance(entry, Document))
        size = kept | "Sizes" >> beam.Map(lambda document: len(document.text.encode())) | beam.CombineGlobally(sum)
        shards = (
            kept
            | "Place" >> beam.Map(_place, target, beam.pvalue.AsSingleton(size)).with_output_types(tuple[Any, Document])
            | "Gather shards" >> beam.GroupByKey()
            | "Write shards" >> beam.ParDo(_WriteShard(target))
        )
        count = entries | "Rows" >> beam.combiners.Count.Globally()
        ledger = (
            entries
            | "Row" >> beam.Map(_ledger_row, target, beam.pvalue.AsSingleton(count)).with_output_types(tuple[int, Any])
            | "Gather ledger" >> beam.GroupByKey()
            | "Write ledger" >> beam.Map(_write_ledger, target)
        )
        return count | "Publish" >> beam.Map(_publish, target, beam.pvalue.AsList(shards), beam.pvalue.AsList(ledger))

    @plain_errors()
    def _claim(self) -> _Target:
        tokenizer = load_tokenizer(self.settings.tokenizer.name, self.settings.tokenizer.end_of_text)
        definition = tokenizer.definition
        info = TokenizerInfo(
            self.settings.for_manifest()["tokenizer"]["name"], tokenizer.vocab_size, tokenizer.end_of_text
        )
        with claim_folders(self._out, None, Need.NOTHING) as work:
            if is_finished(self._out) and not self._replaces:
                old = Manifest.read(self._out)
                remedy = "Choose another folder, or give WriteCorpus replace=True."
                require(not (old.lineage or "filter" in old.settings), f"{self._out} holds a finished corpus. {remedy}")
            store, listed = Workspace(work, uuid.uuid4().hex).scratch, self._out / removals.FILE
            shared = store.write_bytes(listed.read_bytes()) if removals.Removals.of_corpus(self._out) else None
            return _Target(self._out, store, self.settings, store.write_bytes(definition), info, shared)


def _by_id(entry: Any, target: _Target) -> Any:
    if target.removals:
        entry = _unless_removed(entry, target.store, target.removals, target.settings.dedup.threshold)
    if isinstance(entry, Dropped):
        require(
            entry.reason in list(Reason), f"{entry.reason!r} is no reason of the ledger. Try low_quality, with a rule."
        )
        document = _public(checked(entry.document))
        # The ledger needs only the fingerprint of a dropped text, so that travels in its place.
        document = replace(document, text=for_ledger(shingles(document.text)) or "", body=b"")
        return document.id, replace(entry, document=document, detail=with_public_urls(entry.detail))
    return (document := _public(checked_text(entry))).id, document


def _unless_removed(entry: Any, store: Blobs, shared: Blob, threshold: float) -> Any:
    """What `webtext remove` took out of the folder stays out."""
    document, listed = checked(_document_of(entry)), load_removals(store, shared)
    line = listed.entry_for(document.id, None, document.url, document.final_url)
    detail = listed.detail_of(document.id) or (line and listed.listed_as(line))
    if not detail and removed_texts(store, (), shared, threshold).has_original_of(shingles(document.text)):
        detail = removals.A_COPY
    return Dropped.of(replace(document, text=""), Drop(Reason.REMOVED, detail)) if detail else entry


def _public(document: Document) -> Document:
    url, final_url = (own and public_url(own) for own in (document.url, document.final_url))
    source_id, metadata = (with_strings(own, with_public_urls) for own in (document.source_id, document.metadata))
    return replace(document, url=url, final_url=final_url, source_id=source_id, metadata=metadata)


def _document_of(entry: Document | Dropped) -> Document:
    return entry.document if isinstance(entry, Dropped) else entry


def _precedence(entry: Document | Dropped) -> tuple[Any, ...]:
    if isinstance(entry, Dropped):
        return 1, *precedence(entry.document), entry.reason, entry.rule, entry.detail
    return 0, *precedence(entry)


def _number_repeats(group: Any) -> Iterator[Any]:
    """Make ids unique: the second of an id gets -1, and so on. One that stays is first, since drops refer to it."""
    entries = sorted(group[1], key=_precedence)
    for number, entry in enumerate(entries):
        document = replace(_document_of(entry), id=f"{group[0]}-{number}" if number else group[0])
        yield replace(entry, document=document) if isinstance(entry, Dropped) else document


def _side(document: Document, settings: CurationSettings) -> str:
    return choose_split(hash_key(document.text), settings.split.validation, settings.split.seed)


def _place(document: Any, target: _Target, text_bytes: int) -> Any:
    count = math.ceil(text_bytes / target.settings.output.shard_bytes)
    part = sort_key_of(hash_key(document.text)) * count // END
    return (part, _side(document, target.settings), document.source), document


class _WriteShard(beam.DoFn):
    def __init__(self, target: _Target) -> None:
        self._target = target

    def setup(self) -> None:
        definition = self._target.store.read_bytes(self._target.tokenizer)
        self._tokenizer = Tokenizer(definition, self._target.info.end_of_text)

    def process(self, shard: Any) -> Iterator[Any]:
        (_, split, source), documents = shard
        documents = sorted(documents, key=lambda document: (hash_key(document.text), document.id))
        groups = batches(documents, lambda document: len(document.text), GROUP_BYTES)
        layout = Layout(self._target.info, self._target.settings.output.format, self._target.settings.output.tokens)
        tables = (self._table(list(map(self._row, group)), layout) for group in groups)
        yield shard[0], write_shard(self._target.store, split, source, tables, layout)

    @staticmethod
    def _table(rows: list[dict[str, Any]], layout: Layout) -> pa.RecordBatch:
        columns = {name: [row[name] for row in rows] for name in rows[0]}
        return pa.RecordBatch.from_pydict(columns | titles_and_dates(columns["metadata"]), layout.schema)

    def _row(self, document: Document) -> dict[str, Any]:
        tokens, is_known = self._tokenizer.encode(document.text), document.language != UNDETERMINED
        return {name: getattr(document, name) for name in ("id", "source", "source_id", "url", "text")} | {
            "language": document.language if is_known else detect_language(document.text),
            "metadata": metadata_json(document),
            "token_count": len(tokens),
            "tokens": tokens.tobytes(),
        }


def _ledger_row(entry: Any, target: _Target, count: int) -> Any:
    document = _document_of(entry)
    row = {
        name: getattr(document, name)
        for name in ("id", "source", "input", "source_id", "url", "final_url", "http_status")
    }
    if isinstance(entry, Dropped):
        drop = Drop(Reason(entry.reason), entry.detail, entry.rule)
        detail = entry.detail if drop.reason is Reason.DUPLICATE else describe(document, drop)
        row |= {name: getattr(entry, name) for name in ("reason", "duplicate_of", "similarity", "kept_id")}
        row |= {"outcome": DROPPED, "rule": entry.rule or None, "detail": detail, "fingerprint": document.text or None}
    else:
        notes = STATED_URL if document.notes.has_stated_url else None, describe(document, None)
        row |= {"outcome": _side(document, target.settings), "detail": "; ".join(filter(None, notes)) or None}
    return int.from_bytes(hash_key(document.id)) % math.ceil(count / ROWS_PER_UNIT), (document.order, document.id, row)


def _write_ledger(part: Any, target: _Target) -> Any:
    rows = [row for *_, row in sorted(part[1], key=lambda entry: entry[:2])]
    return part[0], *write_ledger_file(target.store, pa.Table.from_pylist(rows, LEDGER))


def _publish(count: int, target: _Target, shards: Any, ledger: Any) -> str:
    if not shards:
        raise WebtextError(f"No document is left for {target.out}, of {count:,} that reached WriteCorpus.")
    written, rows = name_shards(shard for _, shard in sorted(shards)), Counter[tuple[str, str, str]]()
    for source, outcome, reason, amount in (entry for _, _, counts in ledger for entry in counts):
        rows[source, outcome, reason] += amount
    files = written.files | ledger_files(blob for _, blob, _ in sorted(ledger))
    files |= {TOKENIZER_FILE: target.tokenizer} if target.settings.output.tokens else {}
    saved = {name: target.settings.for_manifest()[name] for name in ("split", "tokenizer", "output")}
    hashes = {path: files[path].name for path in sorted(files)}
    manifest = Manifest(saved, target.info, summarize(rows, {}, written.shards, 0, []), written.shards, hashes)
    with lock(target.out / "work"):
        publish_corpus(target.out, target.store, files, manifest, None, logging.warning)
        remember_inputs(target.out, [OWN_PIPELINE])
    target.store.folder.delete_folder()
    return manifest.corpus_id
