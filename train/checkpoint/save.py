"""Saving: each rank writes its own runs of the parameters into a draft folder, which one rename makes a checkpoint.

Training waits only for a copy to host memory. A thread does all that touches the disk, and never talks to other ranks.
"""

import copy
import dataclasses
import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import torch
from torch import Tensor

from webtext.core.machine import host_memory
from webtext.core.storage import Location
from webtext.train.checkpoint.description import TOKENIZER, Checkpoint, StoredFile, checkpoint_folder
from webtext.train.checkpoint.retention import draft_of
from webtext.train.data.corpus import TokenizedCorpus
from webtext.train.state import RunState
from webtext.train.step import Diverged, Trainer

_FILE_BYTES = 256 << 20  # unless one parameter has more
_MOST_COPIED = 0.25  # of the host's memory, for all its ranks
_TYPES = {torch.float32: "F32", torch.float64: "F64"}
_Slice = tuple[str, range, Tensor]


class Saver:
    """Every rank makes the same calls. One save at most is under way."""

    def __init__(self, trainer: Trainer, corpus: TokenizedCorpus, run: Path, saved: Callable[[RunState], None]) -> None:
        """Rank 0 calls `saved` in the thread, once a checkpoint has its name."""
        self._trainer, self._corpus, self._run, self._saved = trainer, corpus, run, saved
        self._world, self._thread = trainer.mesh.world, ThreadPoolExecutor(1, "save")
        self._writing: Future[Checkpoint] | None = None
        self._naming: Future[None] | None = None

    def start(self, goes_on: bool) -> None:
        """If training does not go on, or a copy would not fit, this returns only once the checkpoint is there."""
        self.finish()
        trainer, corpus, state = self._trainer, self._corpus, copy.deepcopy(self._trainer.state)
        runs = {kind: list(trainer.optimizer.counted(kind)) for kind in trainer.optimizer.kinds}
        is_finite = all(torch.stack(values.aminmax()).isfinite().all() for _, _, values in runs["weights"])
        size = sum(values.nbytes for slices in runs.values() for _, _, values in slices)
        neighbours = min(self._world.size, torch.cuda.device_count() or self._world.size)
        votes = self._world.gather_values((is_finite, size * neighbours <= _MOST_COPIED * host_memory()))
        are_finite, fit = map(all, zip(*votes, strict=True))
        if not are_finite:
            raise Diverged("model", state.step)
        if goes_on and fit:
            runs = {kind: [(*run[:2], run[2].to("cpu", copy=True)) for run in slices] for kind, slices in runs.items()}

        draft = draft_of(checkpoint_folder(self._run, state.step))
        shapes = {name: list(placement.shape) for name, placement in trainer.placements.items()}
        ids = corpus.corpus_id, corpus.tokenizer.end_of_text
        part = Checkpoint(draft, *ids, trainer.settings, state, shapes, {}, corpus.tokenizer_config)
        self._writing = self._thread.submit(_write_part, part, runs, self._world.rank)
        if not (goes_on and fit):
            self.finish()

    def poll(self) -> None:
        """Take a save further if all ranks have written their files, and raise if it has failed."""
        if self._writing and all(self._world.gather_values(self._writing.done())):
            self._collect(self._writing)
        if self._naming and self._naming.done():
            self._naming.result()

    def finish(self) -> None:
        if self._writing:
            self._collect(self._writing)
        if self._naming:
            self._naming.result()
        self._world.barrier()

    def close(self) -> None:
        """A draft that is left is deleted by the next call of the run."""
        self._thread.shutdown()

    def _collect(self, writing: Future[Checkpoint]) -> None:
        self._writing, whole = None, writing.result()
        parts = self._world.gather_values((whole.files, whole.shapes))
        if self._world.rank == 0:
            for files, shapes in parts[1:]:
                whole.files.update(files)
                whole.shapes.update(shapes)
            self._naming = self._thread.submit(self._name, whole)

    def _name(self, draft: Checkpoint) -> None:
        digest = _write(draft.folder / TOKENIZER, [self._corpus.definition])
        draft.files[TOKENIZER] = StoredFile(digest, "tokenizer", {})
        draft.write()
        _sync_folder(draft.folder)
        folder = draft.folder.rename(checkpoint_folder(self._run, draft.state.step))
        _sync_folder(folder.parent)  # before any older checkpoint is deleted
        self._saved(draft.state)


def _write_part(part: Checkpoint, by_kind: dict[str, list[_Slice]], rank: int) -> Checkpoint:
    files = {}
    for kind, slices in by_kind.items():
        for index, runs in enumerate(_fill_files(slices)):
            bounds = {name: [elements.start, elements.stop] for name, elements, _ in runs}
            name = f"{kind}-{rank:05}-{index:03}.safetensors"
            files[name] = StoredFile(_write(part.folder / name, _as_safetensors(runs)), kind, bounds)
    return dataclasses.replace(part, files=files)


def _fill_files(runs: Iterable[_Slice]) -> Iterator[list[_Slice]]:
    file: list[_Slice] = []
    size = 0
    for run in runs:
        if file and size + run[2].nbytes > _FILE_BYTES:
            yield file
            file, size = [], 0
        file.append(run)
        size += run[2].nbytes
    if file:
        yield file


def _as_safetensors(runs: list[_Slice]) -> Iterator[bytes | memoryview]:
    """The library's own `save` copies all values while it holds the interpreter's lock, which would stop training."""
    entries, end = {}, 0
    for name, _, values in runs:
        start, end = end, end + values.nbytes
        entries[name] = {"dtype": _TYPES[values.dtype], "shape": [len(values)], "data_offsets": [start, end]}
    header = json.dumps(entries).encode()
    header += b" " * (-len(header) % 8)
    yield len(header).to_bytes(8, "little") + header
    for _, _, values in runs:
        yield values.cpu().numpy().data


def _write(path: Path, content: Iterable[bytes | memoryview]) -> str:
    digest = hashlib.sha256()
    with Location.parse(path).create() as file:
        for piece in content:
            file.write(piece)
            digest.update(piece)
    return digest.hexdigest()


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
