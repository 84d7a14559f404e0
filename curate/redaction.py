"""Takes the secrets out of the links in a table of records or documents."""

import pyarrow as pa
import pyarrow.compute as pc

from webtext.curate.links.secrets import MAY_HOLD_SECRET, public_url, with_public_urls
from webtext.curate.metadata import from_fields, parse, with_strings

_HAS_LINK = rf'[/?:][^\s"]*{MAY_HOLD_SECRET}'


def without_secrets(rows: pa.Table) -> pa.Table:
    for name, pattern, edit in (
        ("url", MAY_HOLD_SECRET, public_url),
        ("final_url", MAY_HOLD_SECRET, public_url),
        ("source_id", _HAS_LINK, with_public_urls),
        ("detail", _HAS_LINK, with_public_urls),
        ("metadata", _HAS_LINK, _public_metadata),
    ):
        if name in rows.column_names:
            is_due = pc.match_substring_regex(rows[name], pattern)
            rows = replace_values(rows, name, is_due, list(map(edit, rows[name].filter(is_due).to_pylist())))
    return rows


def replace_values(rows: pa.Table, name: str, where: pa.ChunkedArray, values: list[str]) -> pa.Table:
    """There is a value for each row in which `where` is true."""
    if not values:
        return rows
    is_due = pc.fill_null(where, False).combine_chunks()
    column = pc.replace_with_mask(rows[name].combine_chunks(), is_due, pa.array(values, pa.string()))
    return rows.set_column(rows.schema.get_field_index(name), rows.field(name), column)


def _public_metadata(text: str) -> str:
    fields = parse(text)
    public = with_strings(fields, with_public_urls)
    return text if public == fields else from_fields(public) or "{}"
