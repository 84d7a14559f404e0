"""The shingles of many texts, which a check asks for in any order. What does not fit in memory goes to a file."""

import tempfile
from collections.abc import Iterable
from typing import Self

import numpy as np

from webtext.curate.dedup.shingles import Shingles

_BYTES_IN_MEMORY = 64_000_000


class ShingleFile:
    def __init__(self, numbered: Iterable[tuple[int, Shingles]]) -> None:
        self._file = tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY, prefix="webtext-")  # noqa: SIM115
        self._spans: dict[int, tuple[int, int]] = {}
        for number, shingles in numbered:
            self._spans[number] = self._file.tell(), shingles.nbytes
            self._file.write(shingles.tobytes())

    def load(self, number: int) -> Shingles:
        start, size = self._spans[number]
        self._file.seek(start)
        return np.frombuffer(self._file.read(size), np.uint64)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()
