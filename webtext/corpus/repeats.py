"""A mixture can hold a document several times. Each repeat has a ledger row, under the document's id and a suffix."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

REPEAT = r"-repeat\d+\.\d+"


def repeat_id(original: str, generation: int, number: int) -> str:
    """`generation` is higher than that of any corpus behind this one, so the id is new."""
    return f"{original}-repeat{generation}.{number}"


def is_repeat(ids: pa.ChunkedArray) -> NDArray[np.bool_]:
    return np.asarray(pc.match_substring_regex(ids, REPEAT), bool)


def original_ids(ids: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.replace_substring_regex(ids, REPEAT, "")
