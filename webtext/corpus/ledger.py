"""The tables of a corpus: the ledger, with one row per link or document, and the text."""

from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

DROPPED, PENDING = "dropped", "pending"
EARLIER = "in an earlier corpus"  # the rule of a duplicate whose match is not in this ledger
STATED_URL = "url: as the page states it"  # in the detail of a kept page that came without one

LEDGER = pa.schema(
    {
        "id": pa.string(),
        "source": pa.string(),
        "input": pa.string(),
        "source_id": pa.string(),
        "url": pa.string(),
        "final_url": pa.string(),
        "http_status": pa.int32(),
        "outcome": pa.string(),
        "reason": pa.string(),
        "detail": pa.string(),
        "duplicate_of": pa.string(),
        "similarity": pa.float64(),
        "kept_id": pa.string(),
        "rule": pa.string(),  # which the first release did not write
        "fingerprint": pa.string(),  # of a dropped text. Earlier releases wrote neither of these.
        "uncut": pa.string(),  # of a kept text that lost paragraphs
    }
)

TEXT = pa.schema(
    {
        "id": pa.string(),
        "source": pa.string(),
        "source_id": pa.string(),
        "url": pa.string(),
        "text": pa.string(),
        "language": pa.string(),
        "token_count": pa.int64(),  # without the end-of-text token
        "metadata": pa.string(),  # a JSON object; likewise
        "title": pa.string(),
        "date": pa.string(),
    }
)
# More columns of the text, which follow from the ledger. An older corpus lacks them, and a score can have their name.
DERIVED = pa.schema({"domain": pa.string(), "copies": pa.int64()})


def parquet_writer(file: BinaryIO, schema: pa.Schema) -> pq.ParquetWriter:
    repetitive = [name for name in schema.names if name in ("source", "input", "language", "outcome", "reason", "rule")]
    described = [name for name in schema.names if name not in ("text", "metadata", "title", "fingerprint", "uncut")]
    return pq.ParquetWriter(file, schema, compression="zstd", use_dictionary=repetitive, write_statistics=described)
