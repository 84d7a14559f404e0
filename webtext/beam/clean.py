"""Clean: the scores, the language, the filters and the least length."""

import copy
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import apache_beam as beam

from webtext.beam.stage import StageWorker, with_decisions
from webtext.beam.transform import Decided, DocumentTransform, checked_text, tokenizer_of
from webtext.corpus.tokenizer import Tokenizer
from webtext.curate.document import Document, Dropped, Notes
from webtext.curate.filters.chain import Chain, prepare_chain
from webtext.curate.filters.custom import Custom
from webtext.curate.filters.rules import BATCH
from webtext.curate.filters.selection import Files, Selection
from webtext.curate.scores.base import first_failure
from webtext.curate.scores.choice import score_limits, scorers
from webtext.curate.settings import CurationSettings
from webtext.curate.stages.boilerplate import RemoveBoilerplate


class Clean(DocumentTransform):
    """Applies the filters that the settings turn on. `filters` are your own, and follow those of filter.custom."""

    def __init__(self, *, filters: Iterable[Custom] = (), **options: Any) -> None:
        super().__init__(**options)
        self._selection = Selection(self.settings, filters, may_be_for_others=True)
        self._filtering = _Filter(self._selection, prepare_chain(self._selection), tokenizer_of(self.settings))
        self._scoring = _ComputeScores(self.settings)

    def decide(self, documents: Any) -> beam.PCollection[Decided]:
        documents |= "Check" >> beam.Map(checked_text)
        if self._scoring.scorers:
            documents |= "Batch to score" >> beam.BatchElements(BATCH, BATCH) | "Score" >> beam.ParDo(self._scoring)
        if self._selection.removes_boilerplate:
            self.refuse_dask(documents.pipeline, " with boilerplate.enabled")
            worker = _Boilerplate(self.settings.boilerplate.min_pages, self._selection)
            documents = with_decisions(documents, worker) | "Remove boilerplate" >> beam.MapTuple(worker.apply)
        return (
            documents
            | "Batch" >> beam.BatchElements(BATCH, BATCH)
            | "Filter" >> beam.ParDo(self._filtering).with_output_types(Any)
        )


class _ComputeScores(beam.DoFn):
    def __init__(self, settings: CurationSettings) -> None:
        self.scorers, self._limits = scorers(settings), score_limits(settings)
        self._files = [scorer.prepare(Files()) for scorer in self.scorers]

    def setup(self) -> None:
        for scorer, files in zip(self.scorers, self._files, strict=True):
            scorer.setup(files)

    def process(self, batch: Any) -> Iterator[Any]:
        """As in the command, a scorer is not told where a text came from."""
        texts = [Document(text=document.text, metadata=document.metadata) for document in batch]
        for scorer in self.scorers:
            texts = list(scorer.apply_batch(texts))
        for document, scored in zip(batch, texts, strict=True):
            notes = replace(document.notes, failed_limit=first_failure(self._limits, scored.scores))
            yield replace(document, scores=document.scores | scored.scores, notes=notes)


class _Boilerplate(StageWorker):
    def __init__(self, min_pages: int, selection: Selection) -> None:
        super().__init__(RemoveBoilerplate(min_pages))
        self._selection = selection

    def emit(self, name: Any, document: Any) -> Iterator[Any]:
        return super().emit(name, document) if self._selection.of(document.source).removes_boilerplate else iter(())

    def apply(self, document: Any, decisions: Any) -> Any:
        is_on = decisions and self._selection.of(document.source).removes_boilerplate
        return self.stage.apply_decisions(_editable_copy(document), decisions) if is_on else document


class _Filter(beam.DoFn):
    def __init__(self, selection: Selection, files: list[dict[str, bytes]], tokenizer: tuple[bytes, int]) -> None:
        self._selection, self._files, self._tokenizer = selection, files, tokenizer

    def setup(self) -> None:
        self._chain = Chain(self._selection, self._files, Tokenizer(*self._tokenizer))

    def process(self, batch: Any) -> Iterator[Any]:
        for document, drop, _ in self._chain.run(list(map(_editable_copy, batch))):
            if self._selection.has_masks:
                document = self._masked(document, is_dropped=bool(drop))
            yield Dropped.of(document, drop) if drop else document

    def _masked(self, document: Document, is_dropped: bool) -> Document:
        """The filters have masked only the text and metadata of a document that passed them all."""
        if is_dropped:
            document = replace(self._chain.masked(replace(document, notes=Notes())), notes=document.notes)
        if not document.source_id:
            return document
        masked = self._chain.masked(Document(text=document.source_id, source=document.source))
        return replace(document, source_id=masked.text)


def _editable_copy(document: Document) -> Document:
    """A filter adds to the notes, and Beam forbids a change to an input."""
    return replace(document, notes=copy.deepcopy(document.notes), metadata=copy.deepcopy(document.metadata))
