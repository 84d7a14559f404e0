"""Each replica's share of the training and validation batches."""

import itertools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from webtext.train.data.samples import Stream
from webtext.train.parallel.layout import even_share
from webtext.train.parallel.mesh import Mesh
from webtext.train.settings import TrainConfig


class Draw(NamedTuple):
    """One sequence of a run: a stream's draw with this index, counted over all epochs."""

    stream: Stream
    draw_index: int
    seed: int

    def read(self) -> NDArray[np.int64]:
        return self.stream.draw(self.draw_index, self.seed)


def training_batches(draws: Iterator[Draw], batch_size: int, mesh: Mesh) -> Iterator[Tensor]:
    """Cut endless draws into batches, and read this replica's share of each. A batch may span two epochs."""
    local_rows = even_share(batch_size, mesh.data.size, mesh.data.rank)
    batches = (list(itertools.islice(draws, batch_size)) for _ in itertools.count())
    return _prefetch((np.concatenate([batch[index].read() for index in local_rows]) for batch in batches), mesh.device)


class ValidationSet:
    """The whole split or, if that is over train.validation_sequences, that many spread evenly across it."""

    def __init__(self, sequences: Stream, train: TrainConfig) -> None:
        count = min(len(sequences), train.validation_sequences or len(sequences))
        self.files = sequences.files
        self._sequences, self._micro_batch_size = sequences, train.micro_batch_size
        self._indices = [index * len(sequences) // count for index in range(count)]

    def __len__(self) -> int:
        return len(self._indices)

    def micro_batches(self, mesh: Mesh) -> Iterator[Tensor]:
        """Yield as many on every replica, all of one shape: sequences of padding fill up the last ones."""
        size, beyond_the_end = self._micro_batch_size, len(self._sequences)
        indices = self._indices + [beyond_the_end] * (-len(self._indices) % (size * mesh.data.size))
        rows = indices[mesh.data.rank :: mesh.data.size]
        return _prefetch((self._sequences.read(rows[at : at + size]) for at in range(0, len(rows), size)), mesh.device)


def _prefetch(batches: Iterator[NDArray[np.int64]], device: torch.device) -> Iterator[Tensor]:
    """Read each batch while the one before it is in use, into pinned memory that a GPU copies without a wait."""

    def read_next() -> Tensor | None:
        if (tokens := next(batches, None)) is None:
            return None
        batch = torch.from_numpy(tokens)
        if device.type != "cuda":
            return batch
        with torch.cuda.device(device):  # a new thread starts on GPU 0, and would leave a context there
            return batch.pin_memory()

    with ThreadPoolExecutor(1, "prefetch") as reader:
        upcoming = reader.submit(read_next)
        while (batch := upcoming.result()) is not None:
            upcoming = reader.submit(read_next)
            yield batch.to(device, non_blocking=True)
