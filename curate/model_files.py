"""Loads a user's model from the bytes that the workers get."""

import contextlib
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from webtext.core.errors import UsageError, require

FASTTEXT_MAGIC = (793712314).to_bytes(4, "little")


@contextlib.contextmanager
def on_disk(files: Mapping[str, bytes]) -> Iterator[Path]:
    """For a library that loads a model only from a path."""
    with tempfile.TemporaryDirectory(prefix="webtext-") as folder:
        for name, data in files.items():
            Path(folder, name).write_bytes(data)
        yield Path(folder)


def load_fasttext(data: bytes, setting: str, name: str) -> Any:
    import fasttext

    require(data.startswith(FASTTEXT_MAGIC), f"{setting}: {name} is no fastText model.")
    try:
        with on_disk({"model": data}) as folder:
            return fasttext.load_model(str(folder / "model"))
    except (ValueError, MemoryError) as error:
        raise UsageError(f"{setting}: {name} is a damaged fastText model.") from error
