"""Redact: take out of the records what must not be published. Until here, a link has to stay as it was given."""

from functools import cache

import pyarrow.compute as pc

from webtext.curate.document import Document
from webtext.curate.records import Reason
from webtext.curate.redaction import replace_values, without_secrets
from webtext.pipelines.engine.blobs import Blob
from webtext.pipelines.engine.plans import Files
from webtext.pipelines.engine.schemas import RECORDS
from webtext.pipelines.engine.shared_filters import SharedFilters, load_chain
from webtext.pipelines.engine.stage import Stage, Steps
from webtext.pipelines.engine.step import Step
from webtext.pipelines.engine.tables import write_records
from webtext.pipelines.engine.units import Output


class Redact(Stage):
    """records -> records"""

    name = "ledger"

    def __init__(self, filters: SharedFilters | None = None) -> None:
        """The masks among `filters` are applied to the inputs' own ids."""
        self._masks = filters if filters and filters.selection.has_masks else None

    def steps(self) -> Steps:
        yield Step("redact", "records", Files("records"), _redact, (self._masks,), minor=True)


def _redact(out: Output, blob: Blob, masks: SharedFilters | None) -> None:
    records = without_secrets(out.store.read([blob], RECORDS))
    if masks:
        chain = load_chain(out.store, masks)
        masked = cache(lambda source, text: chain.masked(Document(text=text, source=source)).text)
        quotes = pc.equal(records["reason"], Reason.BAD_RECORD)  # its detail can quote the input
        for name, is_due in (("source_id", records["source_id"].is_valid()), ("detail", quotes)):
            sources, texts = (records[column].filter(is_due).to_pylist() for column in ("source", name))
            records = replace_values(records, name, is_due, list(map(masked, sources, texts)))
    write_records(out, records)
