"""Redact: take out of the records what must not be published. Until here, a link has to stay as it was given."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from webtext.curate.document import Document
from webtext.curate.links.secrets import MAY_HOLD_SECRET, public_url, with_public_urls
from webtext.curate.metadata import from_fields, parse, with_strings
from webtext.curate.records import Reason
from webtext.pipelines.engine.blobs import Blob
from webtext.pipelines.engine.exchange import file_units
from webtext.pipelines.engine.schemas import RECORDS
from webtext.pipelines.engine.shared_filters import SharedFilters, load_chain
from webtext.pipelines.engine.stage import Stage
from webtext.pipelines.engine.step import Step
from webtext.pipelines.engine.tables import Mask, mask, write_records
from webtext.pipelines.engine.units import Output

_HAS_LINK = rf'[/?:][^\s"]*{MAY_HOLD_SECRET}'


class Redact(Stage):
    """records -> records"""

    name = "ledger"

    def __init__(self, filters: SharedFilters | None = None) -> None:
        """The masks among `filters` are applied to the inputs' own ids."""
        super().__init__()
        self._masks = filters if filters and filters.selection.has_masks else None

    def steps(self) -> Iterator[Step[Any]]:
        yield Step("redact", "records", partial(file_units, table="records"), _redact, (self._masks,), minor=True)


def _public_metadata(text: str) -> str:
    fields = parse(text)
    public = with_strings(fields, with_public_urls)
    return text if public == fields else from_fields(public) or "{}"


def _replace(rows: pa.Table, name: str, where: Mask, values: list[str]) -> pa.Table:
    if not values:
        return rows
    column = pc.replace_with_mask(rows[name].combine_chunks(), pa.array(where), pa.array(values, pa.string()))
    return rows.set_column(rows.schema.get_field_index(name), rows.field(name), column)


def _redact(out: Output, blob: Blob, masks: SharedFilters | None) -> None:
    records = out.store.read([blob], RECORDS)
    for name, pattern, edit in (
        ("url", MAY_HOLD_SECRET, public_url),
        ("final_url", MAY_HOLD_SECRET, public_url),
        ("source_id", _HAS_LINK, with_public_urls),
        ("detail", _HAS_LINK, with_public_urls),
        ("metadata", _HAS_LINK, _public_metadata),
    ):
        is_due = mask(pc.match_substring_regex(records[name], pattern))
        records = _replace(records, name, is_due, list(map(edit, records[name].filter(is_due).to_pylist())))
    if masks:
        chain = load_chain(out.store, masks)
        masked = cache(lambda source, text: chain.masked(Document(text=text, source=source)).text)
        quotes = mask(pc.equal(records["reason"], Reason.BAD_RECORD))  # its detail can quote the input
        for name, is_due in (("source_id", mask(records["source_id"].is_valid())), ("detail", quotes)):
            sources, texts = (records[column].filter(is_due).to_pylist() for column in ("source", name))
            records = _replace(records, name, is_due, list(map(masked, sources, texts)))
    write_records(out, records)
