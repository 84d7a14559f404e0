"""WriteCorpus: hands documents to the stages with which `webtext dataset` ends."""

import itertools
import logging
import os
import uuid
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import apache_beam as beam
import pyarrow as pa

from webtext.beam.transform import (
    Configured,
    checked,
    checked_text,
    first_hash,
    ledger_detail,
    precedence,
    within_limits,
)
from webtext.core.errors import WebtextError, plain_errors, require
from webtext.core.storage import Location
from webtext.corpus.manifest import Manifest
from webtext.corpus.split import choose_split
from webtext.curate.dedup.fingerprints import for_ledger
from webtext.curate.dedup.shingles import shingles
from webtext.curate.dedup.uncut import restored
from webtext.curate.document import UNDETERMINED, Document, Dropped
from webtext.curate.filters.chain import metadata_json
from webtext.curate.filters.counts import add_up, describe
from webtext.curate.languages.detection import detect_language
from webtext.curate.metadata import from_fields
from webtext.curate.records import Drop, Reason, hash_key
from webtext.curate.removals import Removals
from webtext.curate.settings import SplitSettings
from webtext.pipelines.engine.exchange import ROWS_PER_UNIT, TEXT_BYTES_PER_UNIT
from webtext.pipelines.engine.graph import RunStage
from webtext.pipelines.engine.kept import sum_up, write_left
from webtext.pipelines.engine.schemas import DOCUMENTS, RECORDS
from webtext.pipelines.engine.shared_filters import load_tokenizer
from webtext.pipelines.engine.shared_removals import share_removals
from webtext.pipelines.engine.state import RUNS, State, Workspace
from webtext.pipelines.engine.status import JobStatus
from webtext.pipelines.engine.summaries import Columns, Read, Report, SharedTokenizer
from webtext.pipelines.engine.tables import from_rows, sort_keys
from webtext.pipelines.engine.units import Output
from webtext.pipelines.folders import Need, claim_folders, lock
from webtext.pipelines.publish import publish_corpus
from webtext.pipelines.recipe import writing
from webtext.pipelines.replacing import USER_PIPELINE, is_finished, remember_inputs
from webtext.pipelines.stages.copies import CountCopies
from webtext.pipelines.stages.product import Provenance, product_of
from webtext.pipelines.stages.relink import RelinkDuplicates
from webtext.pipelines.stages.report import WriteReport
from webtext.pipelines.stages.tokenizer import share_tokenizer

_BUNDLES = 256
# They have many light steps. A user's pipeline is one job, and with all their shuffles it would be too long for Flink.
_ON_ONE_WORKER = (RelinkDuplicates, CountCopies, WriteReport)
_IN_THE_LEDGER = ("id", "source", "input", "source_id", "url", "final_url", "http_status")


class WriteCorpus(Configured):
    """Splits, tokenizes and writes documents as they are. It gives one element at the end, the corpus's id.

    Apply it to a tuple, as in `(kept, dropped, more_dropped) | WriteCorpus(out)`, to have the drops in the ledger too.
    It replaces a corpus that `webtext dataset` or `select` made only if `replace` is set.
    """

    def __init__(self, out: str | os.PathLike[str], *, replace: bool = False, **options: Any) -> None:
        super().__init__(**options)
        self._out, self._replaces = Location.parse(out), replace

    def expand(self, given: Any) -> beam.PCollection[str]:
        collections = [given] if isinstance(given, beam.PCollection) else list(given)
        self.refuse_dask(collections[0].pipeline)
        start, saved = self._claim(), self.settings.for_manifest()
        removals = share_removals(start, Removals.of_corpus(self._out))
        provenance = Provenance({name: saved[name] for name in ("split", "tokenizer", "output", "card")}, {})
        keyed = [
            each | f"Ids {number}" >> beam.Map(_by_id).with_output_types(tuple[str, Any])
            for number, each in enumerate(collections)
        ]
        entries = keyed | beam.Flatten() | "Same ids" >> beam.GroupByKey() | "Number" >> beam.FlatMap(_number_repeats)
        sizes = beam.pvalue.AsDict(
            entries
            | "Places" >> beam.Map(_place).with_output_types(tuple[int, Any])
            | "Last place and count" >> beam.CombinePerKey(beam.combiners.TupleCombineFn(max, sum))
            | "Sizes" >> beam.MapTuple(lambda file, both: (file, max(both)))
        )
        state = (
            entries
            | "Batch" >> beam.BatchElements(TEXT_BYTES_PER_UNIT, TEXT_BYTES_PER_UNIT, element_size_fn=_size)
            | "Store" >> beam.Map(_store, start, self.settings.split, sizes)
            | "Files" >> beam.combiners.ToList()
            | "State" >> beam.Map(_with_tables, start, sizes).with_output_types(Any)
        )
        for stage in writing(self.settings, self._out, removals, provenance):
            state |= RunStage(stage, on_one_worker=isinstance(stage, _ON_ONE_WORKER))
        return state | "Publish" >> beam.Map(_publish, self._out, provenance)

    @plain_errors()
    def _claim(self) -> State:
        """The pipeline has a cache of its own, which is deleted at the end."""
        with claim_folders(self._out, None, Need.NOTHING) as work:
            if is_finished(self._out) and not self._replaces:
                old = Manifest.read(self._out)
                remedy = "Choose another folder, or give WriteCorpus replace=True."
                require(not (old.lineage or "filter" in old.settings), f"{self._out} holds a finished corpus. {remedy}")
            space = Workspace(work / RUNS / uuid.uuid4().hex, "job")
            state = State(space, JobStatus(space.folder), _BUNDLES)
            state.job.open()
            share_tokenizer(state, self.settings)
            return state


def _document_of(entry: Document | Dropped) -> Document:
    return entry.document if isinstance(entry, Dropped) else entry


def _place(entry: Any) -> Any:
    file, place = _document_of(entry).order
    return file, (place + 1, 1)


def _size(entry: Document | Dropped) -> int:
    return max(len(_document_of(entry).text), TEXT_BYTES_PER_UNIT // ROWS_PER_UNIT)


def _by_id(entry: Any) -> Any:
    if not isinstance(entry, Dropped):
        entry = within_limits(checked_text(entry))
    if not isinstance(entry, Dropped):
        return entry.id, entry
    require(entry.reason in list(Reason), f"{entry.reason!r} is no reason of the ledger. Try low_quality, with a rule.")
    document = checked(entry.document)
    # The ledger needs only the fingerprint of a dropped text, so that travels in its place.
    fingerprint = for_ledger(restored(shingles(document.text), document.notes.uncut))
    return document.id, replace(entry, document=replace(document, text=fingerprint or "", body=b""))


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


def _store(entries: Any, start: Any, split: SplitSettings, sizes: Any) -> Any:
    """Write them as the tables "records" and "documents". `sizes` has the number of places in each input."""
    out = Output(start.space, start.job, lambda _: None)
    tokenizer = load_tokenizer(out.store, start.get(SharedTokenizer).for_workers)
    firsts = dict(zip(sorted(sizes), itertools.accumulate((sizes[n] for n in sorted(sizes)), initial=0), strict=False))
    rows, texts = [], []
    for entry in entries:
        document = _document_of(entry)
        file, place = document.order
        if not document.input:  # it has no place, and so is spread by its id
            place = int.from_bytes(hash_key(document.id)) % sizes[file]
        row = {name: getattr(document, name) for name in _IN_THE_LEDGER} | {"order": firsts[file] + place}
        row["scores"] = from_fields(document.scores)
        if isinstance(entry, Dropped):
            rows.append(row | _drop_columns(entry))
            continue
        key, tokens = hash_key(document.text), tokenizer.encode(document.text)
        texts.append((key, document.text, tokens.tobytes()))
        row |= {"key": key, "text_bytes": len(document.text.encode()), "tokens": len(tokens)}
        row |= {"metadata": metadata_json(document), "detail": ledger_detail(document), "uncut": document.notes.uncut}
        row["language"] = detect_language(document.text) if document.language == UNDETERMINED else document.language
        rows.append(row | {"outcome": choose_split(first_hash(document), split.validation, split.seed)})
    if texts:
        documents = from_rows(texts, DOCUMENTS)
        blob = out.add("documents", out.store.write(documents, where := sort_keys(documents["key"])))
        out.table("distinct", pa.table({"blob": pa.repeat(blob.name, len(documents))}), where)
    left = write_left(out, pa.Table.from_pylist(rows, RECORDS))
    return out.blobs, out.drops, left, sorted({tuple(_document_of(entry).scores) for entry in entries})


def _drop_columns(entry: Dropped) -> dict[str, Any]:
    document, drop = entry.document, Drop(Reason(entry.reason), entry.detail, entry.rule)
    columns = {name: getattr(entry, name) for name in ("reason", "duplicate_of", "similarity", "kept_id")}
    columns["detail"] = entry.detail if drop.reason is Reason.DUPLICATE else describe(document, drop)
    return columns | {"key": hash_key(document.id), "rule": entry.rule or None, "fingerprint": document.text or None}


def _with_tables(stored: Any, start: Any, sizes: Any) -> Any:
    state: State = replace(start, tables={}, summaries=dict(start.summaries))
    for table in ("records", "documents", "distinct"):
        state.set_table(table, (blob for blobs, *_ in stored for blob in blobs.get(table, ())))
    state.drops = add_up(drops for _, drops, *_ in stored)
    sum_up(state, [left for *_, left, _ in stored])
    columns = sorted({names for *_, scores in stored for names in scores}, key=lambda names: (-len(names), names))
    state.put(Columns([*dict.fromkeys(itertools.chain(*columns))]))
    state.put(Read(state.table("records").rows, {}, [], places=sum(sizes.values())))
    return state


def _publish(state: Any, out: Location, provenance: Provenance) -> str:
    product = product_of(state, provenance)
    if product.manifest is None:
        raise WebtextError(f"No document is left for {out}, of {state.get(Read).records:,} that reached WriteCorpus.")
    with lock(out / "work"):
        publish_corpus(out, state.space.store, product.files, product.manifest, state.get(Report).html, logging.warning)
        remember_inputs(out, [USER_PIPELINE])
    state.space.work.delete_folder()
    return product.manifest.corpus_id
