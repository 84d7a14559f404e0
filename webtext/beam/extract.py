"""Extract: pages to their main text."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import apache_beam as beam

from webtext.beam.transform import Decided, DocumentTransform, checked, with_note
from webtext.core.errors import require
from webtext.corpus.ledger import STATED_URL
from webtext.curate.document import Dropped
from webtext.curate.extract.sandbox import Sandbox
from webtext.curate.links.rules import LinkRules
from webtext.curate.links.urls import MalformedUrl, parse_url
from webtext.curate.records import Kind, Record
from webtext.curate.settings import CurationSettings


class Extract(DocumentTransform):
    """Extracts pages and repairs all text. Drops blocked domains, Wikipedia, dead pages and pages that opt out."""

    def decide(self, documents: Any) -> beam.PCollection[Decided]:
        return documents | "Extract" >> beam.ParDo(_Extract(self.settings)).with_output_types(Any)


class _Extract(beam.DoFn):
    def __init__(self, settings: CurationSettings) -> None:
        self._settings, self._writing = settings, {source: settings.of(source).writing for source in settings.sources}

    def setup(self) -> None:
        self._rules, self._sandbox = LinkRules(self._settings.links, self._settings.filter.wikipedia), Sandbox()

    def process(self, element: Any) -> Iterator[Any]:
        document, drop = checked(element), None
        require(document.kind is not Kind.LINK, f"{document.url} is still a link. Put Download before Extract.")
        with contextlib.suppress(MalformedUrl):
            drop = self._rules.check_host(parse_url(document.url or ""))
        # A blocked page is extracted too, so that the ledger has its fingerprint.
        body = document.text.encode() if document.kind is Kind.TEXT else document.body
        record = Record(document.kind, body=body, content_type=document.content_type)
        extracted = self._sandbox.extract(record, self._settings.extract)
        writing = self._writing.get(document.source, self._settings.writing)
        document = replace(extracted.as_document(document, writing), kind=Kind.TEXT, body=b"")
        if extracted.address and not document.url:
            document = with_note(replace(document, url=extracted.address), STATED_URL)
        drop = drop or extracted.check(self._settings.filter, document.text)
        yield Dropped.of(document, drop) if drop else document

    def teardown(self) -> None:
        self._sandbox.close()
