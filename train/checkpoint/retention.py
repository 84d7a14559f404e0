"""Which checkpoints stay, and the names of those that are half written or damaged. Only rank 0 changes any."""

import contextlib
import itertools
import shutil
from collections.abc import Container
from pathlib import Path

from webtext.core.errors import WebtextError
from webtext.core.storage import DRAFT_SUFFIX
from webtext.train.checkpoint.description import (
    CHECKPOINTS,
    DESCRIPTION,
    Checkpoint,
    CorruptCheckpoint,
    checkpoint_folder,
    saved_steps,
)


def delete_drafts(run: Path) -> None:
    for draft in (run / CHECKPOINTS).glob(f".step-*{DRAFT_SUFFIX}"):
        shutil.rmtree(draft)


def try_renaming(run: Path) -> None:
    """A save ends by renaming a folder, which a mounted bucket may refuse."""
    before, after = (run / f".{name}{DRAFT_SUFFIX}" for name in ("before", "after"))
    try:
        shutil.rmtree(after, ignore_errors=True)
        before.mkdir(exist_ok=True)
        (before / DESCRIPTION).touch()  # some rename only an empty one
        try:
            before.rename(after)
        except OSError as error:
            raise WebtextError(
                f"A folder in {run} cannot be renamed ({error.strerror}), and every save needs that. Put --out on "
                "another file system or, with gcsfuse, in a bucket with a hierarchical namespace."
            ) from error
    finally:
        for folder in (before, after):
            shutil.rmtree(folder, ignore_errors=True)


def draft_of(checkpoint: Path) -> Path:
    """Return the name that a checkpoint has while it is half written or half deleted."""
    return checkpoint.with_name(f".{checkpoint.name}{DRAFT_SUFFIX}")


def set_aside(checkpoint: Path) -> Path:
    """Free a damaged checkpoint's name, and keep its files."""
    names = (checkpoint.with_name(f"damaged-{checkpoint.name}" + (f"-{n}" if n else "")) for n in itertools.count())
    return checkpoint.rename(next(name for name in names if not name.exists()))


def prune(run: Path, keep: int, spared: Container[int | None]) -> None:
    """Delete all but the checkpoints of the `spared` steps and the newest `keep`. Zero keeps them all."""
    for step in saved_steps(run)[keep:] if keep else []:
        folder = checkpoint_folder(run, step)
        with contextlib.suppress(CorruptCheckpoint):
            ours = {DESCRIPTION, *Checkpoint.read(folder).files}
            if step not in spared and not folder.is_symlink() and all(path.name in ours for path in folder.iterdir()):
                shutil.rmtree(folder.rename(draft_of(folder)))
