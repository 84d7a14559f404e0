"""ApplyStage: a CorpusStage as plain Beam."""

import copy
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import apache_beam as beam

from webtext.beam.transform import Decided, DocumentTransform, checked_text, first_hash, ledger_detail, tokenizer_of
from webtext.corpus.tokenizer import Tokenizer
from webtext.curate.document import Document, Dropped, Notes
from webtext.curate.filters.custom import check_names
from webtext.curate.filters.selection import Files
from webtext.curate.records import hash_key
from webtext.curate.settings import CurationSettings
from webtext.curate.stages.after_dedup import apply_decisions
from webtext.curate.stages.base import CorpusStage, Member
from webtext.curate.stages.custom import CustomStage
from webtext.curate.stages.packing import packed, unpacked

_Name = tuple[bytes, str]  # of a document: its hash and its id


class ApplyStage(DocumentTransform):
    """Runs a webtext.CorpusStage of your own, given as a class or an object."""

    def __init__(self, stage: CorpusStage | type[CorpusStage], **options: Any) -> None:
        super().__init__(**options)
        self._stage = CustomStage(stage, self.settings.custom)
        check_names(self.settings.custom, [self._stage.name], may_be_for_others=True)

    def decide(self, documents: Any) -> beam.PCollection[Decided]:
        self.refuse_dask(documents.pipeline)
        judge = Judge(f"custom.{self._stage.name}", self._stage, self.settings)
        return documents | "Check" >> beam.Map(checked_text) | judge


class Judge(beam.PTransform[Any, Any]):
    """documents -> each as the stage leaves it, or a Dropped"""

    def __init__(self, name: str, stage: CorpusStage, settings: CurationSettings) -> None:
        super().__init__(name)
        self._worker = _Worker(name, stage, settings)

    def expand(self, documents: Any) -> Any:
        decided = with_decisions(documents, self._worker)
        return decided | "Apply" >> beam.FlatMapTuple(self._worker.apply).with_output_types(Any)


def with_decisions(documents: Any, worker: "StageWorker") -> Any:
    """documents -> each with the list of its decisions"""

    def keyed(label: str, function: Any, key: Any) -> Any:
        return label >> beam.FlatMapTuple(function).with_output_types(tuple[key, Any])

    named = documents | "Name" >> beam.Map(_named).with_output_types(tuple[_Name, Document])
    groups = named | keyed("Emit", worker.emit, bytes) | "By key" >> beam.GroupByKey()
    decisions = groups | keyed("Decide", worker.decide, _Name)
    if worker.stage.has_second_round:
        emitted = decisions | "By document" >> beam.GroupByKey() | keyed("Emit again", worker.emit_again, bytes)
        decisions = emitted | "By key again" >> beam.GroupByKey() | keyed("Decide again", worker.decide, _Name)
    return (named, decisions) | "Join" >> beam.CoGroupByKey() | "Pair" >> beam.FlatMapTuple(_paired)


def _named(document: Any) -> Any:
    return (first_hash(document), document.id), document


def _paired(_: Any, joined: Any) -> Iterator[Any]:
    documents, decisions = joined
    return ((document, list(map(unpacked, sorted(decisions)))) for document in documents)


class StageWorker:
    """It travels with the stage's files, and sets the stage up at its first use."""

    def __init__(self, stage: CorpusStage) -> None:
        self.stage, self._files = stage, stage.prepare(Files())
        self._ready: CorpusStage | None = None

    def emit(self, name: Any, document: Any) -> Iterator[Any]:
        return self._keyed(name, self._set_up().emit(document))

    def emit_again(self, name: Any, decisions: Any) -> Iterator[Any]:
        return self._keyed(name, self._set_up().emit_again(list(map(unpacked, sorted(decisions)))))

    def decide(self, key: Any, rows: Any) -> Iterator[Any]:
        stage = self._set_up()
        members = [Member(text_hash, name, unpacked(value)) for text_hash, name, value in sorted(rows)]
        if len(members) >= stage.fewest_members:
            for member, decision in stage.decide(unpacked(key), members):
                yield (member.hash, member.id), packed(decision)

    def _keyed(self, name: _Name, pairs: Iterable[tuple[Any, Any]]) -> Iterator[Any]:
        return ((packed(key), (*name, packed(value))) for key, value in pairs)

    def _set_up(self) -> CorpusStage:
        if self._ready is None:
            (ready := copy.copy(self.stage)).setup(self._files)
            self._ready = ready
        return self._ready


class _Worker(StageWorker):
    def __init__(self, name: str, stage: CorpusStage, settings: CurationSettings) -> None:
        super().__init__(stage)
        self._name, self._settings, self._definition = name, settings, tokenizer_of(settings)
        self._tokenizer: Tokenizer | None = None

    def apply(self, given: Any, decisions: Any) -> Iterator[Any]:
        if not decisions:
            yield given
            return
        self._tokenizer = self._tokenizer or Tokenizer(*self._definition)
        notes = Notes(earlier_detail=ledger_detail(given) or "", uncut=given.notes.uncut, hashes=given.notes.hashes)
        notes.failed_limit = given.notes.failed_limit
        before = replace(given, notes=notes, metadata=copy.deepcopy(given.metadata))
        needed = self._settings.of(given.source).filter.min_tokens
        document, drop, _ = apply_decisions(self._set_up(), self._name, before, decisions, self._tokenizer, needed)
        if not drop and document.text != given.text:
            notes.hashes = first_hash(given), hash_key(document.text)
        yield Dropped.of(before, drop) if drop else document
