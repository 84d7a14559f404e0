"""Saving: each rank writes its own runs of the parameters into a draft folder, which one rename makes a checkpoint."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import safetensors.torch
from torch import Tensor

from webtext.core.storage import Location
from webtext.train.checkpoint.description import TOKENIZER, Checkpoint, StoredFile, checkpoint_folder
from webtext.train.checkpoint.retention import draft_of
from webtext.train.data.corpus import TokenizedCorpus
from webtext.train.step import Diverged, Trainer

# A file is put together in host memory, so this bounds what a save needs beyond the largest parameter.
_FILE_BYTES = 256 << 20
_Slice = tuple[str, range, Tensor]


def save_checkpoint(trainer: Trainer, corpus: TokenizedCorpus, run: Path) -> None:
    """Every rank must call this."""
    world, step = trainer.mesh.world, trainer.state.step
    finite = all(values.isfinite().all() for _, _, values in trainer.optimizer.counted("weights"))
    if not all(world.gather_values(finite)):
        raise Diverged("model", step)

    folder = checkpoint_folder(run, step)
    draft = draft_of(folder)
    files = {}
    for kind in trainer.optimizer.kinds:
        for part, runs in enumerate(_fill_files(trainer.optimizer.counted(kind))):
            content = safetensors.torch.save({name: values.cpu() for name, _, values in runs})
            bounds = {name: [elements.start, elements.stop] for name, elements, _ in runs}
            name = f"{kind}-{world.rank:05}-{part:03}.safetensors"
            files[name] = StoredFile(_write(draft / name, content), kind, bounds)
    shapes = {name: list(placement.shape) for name, placement in trainer.placements.items()}

    written = world.gather_values((files, shapes))
    if world.rank == 0:
        for their_files, their_shapes in written[1:]:
            files |= their_files
            shapes |= their_shapes
        files[TOKENIZER] = StoredFile(_write(draft / TOKENIZER, corpus.definition), "tokenizer", {})
        ids = corpus.corpus_id, corpus.tokenizer.end_of_text
        Checkpoint(draft, *ids, trainer.settings, trainer.state, shapes, files, corpus.tokenizer_config).write()
        _sync_folder(draft)
        draft.rename(folder)
        _sync_folder(folder.parent)  # before any older checkpoint is deleted
    world.barrier()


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


def _write(path: Path, content: bytes) -> str:
    Location.parse(path).write_bytes(content)
    return hashlib.sha256(content).hexdigest()


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
