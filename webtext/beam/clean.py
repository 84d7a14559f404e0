"""Clean: the language, the filters and the least length."""

import copy
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import apache_beam as beam

from webtext.beam.transform import Decided, DocumentTransform, checked_text
from webtext.corpus.tokenizer import Tokenizer, load_tokenizer
from webtext.curate.document import Document, Dropped, Notes
from webtext.curate.filters.chain import Chain
from webtext.curate.filters.custom import Custom
from webtext.curate.filters.rules import BATCH
from webtext.curate.filters.selection import Selection
from webtext.curate.records import hash_key
from webtext.curate.stages.boilerplate import MIN_OWN_TEXT, line_shares, remove_lines, site_of


class Clean(DocumentTransform):
    """Applies the filters that the settings turn on. `filters` are your own, and follow those of filter.custom."""

    def __init__(self, *, filters: Iterable[Custom] = (), **options: Any) -> None:
        super().__init__(**options)
        self._selection = Selection(self.settings, filters)
        tokenizer = load_tokenizer(self.settings.tokenizer.name, self.settings.tokenizer.end_of_text)
        self._files, self._tokenizer = self._selection.prepare(), (tokenizer.definition, tokenizer.end_of_text)

    def decide(self, documents: Any) -> beam.PCollection[Decided]:
        documents |= "Check" >> beam.Map(checked_text)
        if self._selection.removes_boilerplate:
            self.refuse_dask(documents.pipeline, " with boilerplate.enabled")
            documents |= _RemoveBoilerplate(self._selection, self.settings.boilerplate.min_pages)
        filtering = _Filter(self._selection, self._files, *self._tokenizer)
        return (
            documents
            | "Batch" >> beam.BatchElements(BATCH, BATCH)
            | "Filter" >> beam.ParDo(filtering).with_output_types(Any)
        )


class _Filter(beam.DoFn):
    def __init__(self, selection: Selection, files: list[dict[str, bytes]], tokenizer: bytes, end_of_text: int) -> None:
        self._selection, self._files, self._tokenizer = selection, files, (tokenizer, end_of_text)

    def setup(self) -> None:
        self._chain = Chain(self._selection, self._files, Tokenizer(*self._tokenizer))

    def process(self, batch: Any) -> Iterator[Any]:
        for document, drop, _ in self._chain.run(list(map(_own_copy, batch))):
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


def _own_copy(document: Document) -> Document:
    """A filter adds to the notes, and Beam forbids a change to an input."""
    return replace(document, notes=copy.deepcopy(document.notes), metadata=copy.deepcopy(document.metadata))


class _RemoveBoilerplate(beam.PTransform[Any, Any]):
    """Lines are counted twice. The first count finds the pages with text of their own, and the second counts those."""

    def __init__(self, selection: Selection, min_pages: int) -> None:
        super().__init__()
        self._selection, self._min_pages = selection, min_pages

    def expand(self, documents: Any) -> Any:
        selection, least = self._selection, self._min_pages

        def site_if_on(document: Document) -> str | None:
            return site_of(document) if selection.of(document.source).removes_boilerplate else None

        def lines(document: Document, common: Any) -> Iterator[tuple[int, bytes]]:
            shares = line_shares(site, document.text) if (site := site_if_on(document)) else {}
            if 1 - sum(share for line, share in shares.items() if line in common) >= MIN_OWN_TEXT:
                text = hash_key(f"{site}\0{document.text}")  # exact copies count once
                yield from ((line, text) for line in shares)

        def without_lines(document: Document, repeated: Any) -> Document:
            return remove_lines(_own_copy(document), repeated) if site_if_on(document) else document

        repeated: Any = {}
        for name in ("Count", "Count again"):
            found = (
                documents
                | f"{name}: lines" >> beam.FlatMap(lines, repeated)
                | f"{name}: distinct" >> beam.Distinct()
                | f"{name}: pages" >> beam.combiners.Count.PerKey()
                | f"{name}: repeated" >> beam.Filter(lambda counted: counted[1] >= least)
            )
            repeated = beam.pvalue.AsDict(found)
        return documents | "Remove" >> beam.Map(without_lines, repeated)
