"""manifest.json: written last, so that only a finished corpus has one."""

from __future__ import annotations

import dataclasses
import hashlib
from dataclasses import dataclass
from typing import Any

from webtext.core.errors import UsageError, WebtextError, check_version
from webtext.core.storage import Location

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
TOKENIZER_FILE = "tokens/tokenizer.json"
SPLITS = ("train", "validation")
HASHED_FOLDERS = (*SPLITS, "tokens", "ledger")


@dataclass(frozen=True)
class TokenizerInfo:
    name: str
    vocab_size: int
    end_of_text: int


@dataclass(frozen=True)
class ShardInfo:
    """Documents of one source and one split: row i of `text` is document i of the token shard."""

    split: str
    source: str
    text: str  # train/train-00000.parquet
    prefix: str  # tokens/train-00000, which has a .bin and an .idx
    documents: int
    tokens: int  # with the end-of-text token of each document


@dataclass(frozen=True)
class Manifest:
    settings: dict[str, Any]
    tokenizer: TokenizerInfo
    counts: dict[str, Any]
    shards: list[ShardInfo]
    files: dict[str, str]  # SHA-256 by path inside the corpus

    @property
    def corpus_id(self) -> str:
        """Identify what a trainer sees: the token files and nothing else."""
        hashes = (f"{path} {self.files[path]}\n" for path in sorted(self.files) if path.startswith("tokens/"))
        return hashlib.sha256("".join(hashes).encode()).hexdigest()

    def write(self, folder: Location) -> None:
        header = {"format_version": FORMAT_VERSION, "corpus_id": self.corpus_id}
        (folder / MANIFEST).write_json(header | dataclasses.asdict(self))

    @classmethod
    def read(cls, folder: Location) -> Manifest:
        file = folder / MANIFEST
        entry = folder.stat()
        if entry is None or not entry.is_folder:
            raise UsageError(f"There is no corpus folder at {folder}. Make one with `webtext dataset`.")
        if not file.exists():
            raise WebtextError(f"{folder} has no {MANIFEST}, so it is no finished corpus. Run `webtext dataset` on it.")
        return cls.parse(file)

    @classmethod
    def parse(cls, file: Location) -> Manifest:
        try:
            stored = file.read_json()
            check_version(stored.get("format_version"), FORMAT_VERSION, str(file))
            manifest = cls(
                settings=dict(stored["settings"]),
                tokenizer=TokenizerInfo(**stored["tokenizer"]),
                counts=dict(stored["counts"]),
                shards=[ShardInfo(**shard) for shard in stored["shards"]],
                files=dict(stored["files"]),
            )
            manifest._check(stored["corpus_id"])
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise WebtextError(f"{file} is damaged ({error!r}). Run `webtext dataset` again to rebuild it.") from error
        return manifest

    def _check(self, stored_id: str) -> None:
        if stored_id != self.corpus_id:
            raise ValueError("corpus_id does not follow from the hashes of the token files")
        for path in self.files:
            folder, _, name = path.partition("/")
            if folder not in HASHED_FOLDERS or "/" in name:
                raise ValueError(f"{path} lies outside the corpus")
        for shard in self.shards:
            if not {shard.text, f"{shard.prefix}.bin", f"{shard.prefix}.idx"} <= self.files.keys():
                raise ValueError(f"the files of {shard.prefix} have no hashes")
