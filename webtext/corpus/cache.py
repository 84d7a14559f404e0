"""The token files that a trainer keeps on its machine: copies from an object store, and text in other tokenizers."""

import os
import shutil
from pathlib import Path

from webtext.core.errors import WebtextError
from webtext.core.folders import file_lock
from webtext.core.storage import Location
from webtext.corpus.manifest import Manifest


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "webtext"


def retokenized_file(version: int, tokenizer: str, text_sha256: str, documents: int) -> Path:
    """Return the place of the first `documents` of a text shard, in the tokenizer of this name."""
    return cache_folder() / f"retokenized-{version}" / tokenizer / f"{text_sha256[:32]}-{documents}.bin"


def forget_replaced(old: Manifest, new: Manifest) -> None:
    """Delete the tokens of the files that a corpus no longer has."""
    shutil.rmtree(cache_folder() / old.corpus_id, ignore_errors=True)
    replaced = {sha256[:32] for sha256 in set(old.files.values()) - set(new.files.values())}
    for file in cache_folder().glob("retokenized-*/*/*"):
        if file.name[:32] in replaced:
            file.unlink(missing_ok=True)


def local_corpus(folder: Location, manifest: Manifest) -> Path:
    """Return a local folder that holds the corpus's tokens/. Ranks on one machine share one copy."""
    if folder.is_local:
        return Path(folder.path)
    cache = cache_folder() / manifest.corpus_id
    with file_lock(Location.parse(cache / "lock"), wait=True):
        for path, sha256 in manifest.files.items():
            if path.startswith("tokens/") and not (cache / path).exists():
                _download(folder / path, cache / path, sha256)
    return cache


def _download(source: Location, target: Path, sha256: str) -> None:
    unchecked = Location.parse(f"{target}.unchecked")
    source.copy_to(unchecked)
    if unchecked.sha256() != sha256:
        unchecked.delete()
        raise WebtextError(f"{source} does not match its hash in the manifest. Check it with `webtext verify`.")
    os.replace(unchecked.path, target)
