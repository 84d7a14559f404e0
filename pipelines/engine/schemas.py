"""The tables that pass from one stage to another, under their names in the state.

A record is a ledger row in the making. Its `key` is the hash that the next wide step groups by: first of its URL, then
of the URL it was redirected to, then of its page, and at last of its text. Pages and texts stay in tables of their own.
"""

import pyarrow as pa

from webtext.corpus.ledger import LEDGER

KEY = pa.binary(16)

# "records"
RECORDS = pa.schema(
    [
        ("key", KEY),
        ("order", pa.int64()),  # in the inputs
        ("kind", pa.string()),
        ("posted", pa.int64()),  # of a link, in seconds since 1970
        ("page", KEY),  # of a link, once downloaded
        ("text_bytes", pa.int64()),
        ("tokens", pa.int64()),  # of its text, if it got as far as having one
        ("language", pa.string()),  # once it has passed the filters
        ("metadata", pa.string()),  # these two are JSON objects
        ("scores", pa.string()),
        *LEDGER,
    ]
)
# "records", as they come from the inputs
READ = pa.schema(
    RECORDS.field(name)
    for name in (
        "key",
        "id",
        "kind",
        "source",
        "input",
        "source_id",
        "url",
        "http_status",
        "reason",
        "detail",
        "posted",
        "metadata",
    )
)
# "bodies": the pages and ready texts of the inputs. One in a WARC file stays there, and has its offset in its place.
BODIES = pa.schema(
    {"key": KEY, "kind": pa.string(), "content_type": pa.string(), "body": pa.large_binary(), "offset": pa.int64()}
)
# "to_do": links, by the hash of their site
TO_DO = pa.schema(
    {"site": pa.string(), "url": pa.string(), "target": pa.string(), "redirects": pa.int8(), "seconds": pa.float32()}
)
# "extracted". The page store keeps this table in place of discarded pages, so it is part of that store's format.
EXTRACTED = pa.schema(
    {
        "key": KEY,  # of the page
        "text": pa.string(),  # see Extracted
        "reason": pa.string(),
        "detail": pa.string(),
        "wikipedia": pa.string(),  # the evidence, if it is a copy
        "dead_page": pa.string(),
        "medium": pa.string(),  # these three are null in a store of version 1
        "title": pa.string(),
        "date": pa.string(),
        "address": pa.string(),  # these two are null in a store from before they were looked for
        "adult": pa.string(),  # how the page marks itself so
    }
)
# "documents", by the hash of their text. Text is tokenized once, and the tokens travel with it.
DOCUMENTS = pa.schema({"key": KEY, "text": pa.string(), "tokens": pa.binary()})
TEXTS = pa.schema(map(DOCUMENTS.field, ("key", "text")))
# "excerpts": of the dropped texts with the lowest ids, for every reason and rule
EXCERPTS = pa.schema(dict.fromkeys(("id", "reason", "rule", "excerpt"), pa.string()))
# "distinct": each distinct text by its number, with the blob that holds it, and any `uncut` that counts
DISTINCT = pa.schema(
    {"key": KEY, "sketch": pa.binary(128)} | dict.fromkeys(("id", "source", "blob", "uncut"), pa.string())
)
# "uncut": what the documents of finished corpora have lost to cuts, if any has. Each row is delivered to the file that
# holds its text, so it is not found once the files of "documents" have been merged.
UNCUT = pa.schema(map(RECORDS.field, ("key", "uncut")))
# "signatures", by the hash of their text, and "bands", by bucket
SIGNATURES = pa.schema({"key": KEY, "blob": pa.string(), "uncut": pa.string(), "signature": pa.binary(4 * 128)})
BANDS = pa.schema({"document": pa.int64()})
# "copies": the kept documents that have duplicates, by their key
COPIES = pa.schema({"key": KEY, "copies": pa.int64()})
# "passages": the start of the most repeated paragraphs
PASSAGES = pa.schema({"passage": pa.string(), "documents": pa.int64()})
