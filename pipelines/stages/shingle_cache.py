"""The shingles of candidates, made again from their text for the unit that checks them.

Storing every document's shingles would take more disk than the text, and few documents are ever checked. The texts are
read once, in the order of their files, since a check asks for them in any order.
"""

import tempfile
from collections import defaultdict

import numpy as np
import pyarrow as pa

from webtext.curate.dedup.shingles import Shingles, shingles
from webtext.curate.dedup.uncut import restored
from webtext.pipelines.cache.blobs import POSITION, Blobs
from webtext.pipelines.stages.schemas import DISTINCT, TEXTS
from webtext.pipelines.stages.tables import only, position_of

PLACE = only(DISTINCT, "key", "blob", "uncut")  # what it needs to know of each text
_BYTES_IN_MEMORY = 64_000_000  # more go to a temporary file


class ShingleCache:
    def __init__(self, store: Blobs, distinct: pa.Table) -> None:
        self._file = tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY, prefix="webtext-")  # noqa: SIM115
        self._spans: dict[int, tuple[int, int]] = {}
        numbers, uncut = distinct[POSITION].to_pylist(), distinct["uncut"]
        rows = defaultdict[str, dict[bytes, list[int]]](dict)  # by blob and key
        for row, (blob, key) in enumerate(zip(distinct["blob"].to_pylist(), distinct["key"].to_pylist(), strict=True)):
            rows[blob].setdefault(key, []).append(row)
        for blob, wanted in rows.items():
            with store.open(blob, TEXTS) as table:
                for batch in table.at(np.array(sorted(map(position_of, wanted)), np.int64)):
                    for key, text in zip(batch["key"].to_pylist(), batch["text"].to_pylist(), strict=True):
                        for row in wanted.pop(key, ()):
                            self._add(numbers[row], restored(shingles(text), uncut[row].as_py()))

    def load(self, number: int) -> Shingles:
        start, size = self._spans[number]
        self._file.seek(start)
        return np.frombuffer(self._file.read(size), np.uint64)

    def close(self) -> None:
        self._file.close()

    def _add(self, number: int, own: Shingles) -> None:
        self._spans[number] = self._file.tell(), own.nbytes
        self._file.write(own.tobytes())
