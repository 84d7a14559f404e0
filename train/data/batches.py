"""Each replica's share of the training and validation batches."""

import itertools
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor

from train.data.corpus import Sequences
from train.data.order import sequence_at
from train.parallel.layout import even_share
from train.parallel.mesh import Mesh
from train.settings import TrainConfig


def training_batches(sequences: Sequences, train: TrainConfig, mesh: Mesh, position: int) -> Iterator[Tensor]:
    """Yield batches without end, from a position on. A batch may span two epochs."""
    own = even_share(train.batch_size, mesh.data.size, mesh.data.rank)
    starts = itertools.count(position, train.batch_size)
    batches = ([sequence_at(start + offset, sequences.whole, train.seed) for offset in own] for start in starts)
    return _prefetch(sequences, batches, mesh.device)


class ValidationSet:
    """The whole split or, if that is over train.validation_sequences, that many spread evenly across it."""

    def __init__(self, sequences: Sequences, train: TrainConfig) -> None:
        count = min(len(sequences), train.validation_sequences or len(sequences))
        self._sequences, self._micro_batch_size = sequences, train.micro_batch_size
        self._indices = [index * len(sequences) // count for index in range(count)]
        self.targets = sum(min(sequences.length, sequences.targets - i * sequences.length) for i in self._indices)

    def micro_batches(self, mesh: Mesh) -> Iterator[Tensor]:
        """Yield as many on every replica, all of one shape: sequences of padding fill up the last ones."""
        size, beyond_the_end = self._micro_batch_size, len(self._sequences)
        indices = self._indices + [beyond_the_end] * (-len(self._indices) % (size * mesh.data.size))
        own = indices[mesh.data.rank :: mesh.data.size]
        return _prefetch(self._sequences, (own[at : at + size] for at in range(0, len(own), size)), mesh.device)


def _prefetch(sequences: Sequences, batches: Iterable[list[int]], device: torch.device) -> Iterator[Tensor]:
    """Read each batch while the one before it is in use, into pinned memory that a GPU copies without a wait."""
    remaining = iter(batches)

    def read_next() -> Tensor | None:
        if (indices := next(remaining, None)) is None:
            return None
        batch = torch.from_numpy(sequences.read(indices))
        if device.type != "cuda":
            return batch
        with torch.cuda.device(device):  # a new thread starts on GPU 0, and would leave a context there
            return batch.pin_memory()

    with ThreadPoolExecutor(1, "prefetch") as reader:
        upcoming = reader.submit(read_next)
        while (batch := upcoming.result()) is not None:
            upcoming = reader.submit(read_next)
            yield batch.to(device, non_blocking=True)
