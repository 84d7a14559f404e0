"""manifest.json: written last, so that only a finished corpus has one."""

from __future__ import annotations

import dataclasses
import hashlib
from dataclasses import dataclass, field
from typing import Any

import pyarrow.parquet as pq

from webtext.core.errors import UsageError, WebtextError, check_version
from webtext.core.storage import Location
from webtext.corpus.ledger import DERIVED

FORMAT_VERSION = 2  # in version 1, every corpus is Parquet and has tokens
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
    prefix: str  # tokens/train-00000, which has a .bin and an .idx; empty without tokens
    documents: int
    tokens: int  # with the end-of-text token of each document


@dataclass(frozen=True)
class CorpusFile:
    path: str  # inside the corpus
    sha256: str
    location: Location

    def checked(self) -> Location:
        if not (self.location.exists() and self.location.sha256() == self.sha256):
            raise WebtextError(f"{self.location} is missing or damaged. Check its corpus with `webtext verify`.")
        return self.location

    def rows(self) -> int:
        """Of a Parquet file."""
        with self.checked().open() as opened:
            return int(pq.read_metadata(opened).num_rows)


@dataclass(frozen=True)
class Manifest:
    settings: dict[str, Any]
    tokenizer: TokenizerInfo
    counts: dict[str, Any]
    shards: list[ShardInfo]
    files: dict[str, str]  # SHA-256 by path inside the corpus
    scores: list[str] = field(default_factory=list)  # the columns beyond those of every corpus
    lineage: list[dict[str, Any]] = field(default_factory=list)  # the corpora that it was made from, or against
    derived: list[str] = field(default_factory=list)  # those columns of DERIVED that the shards have

    @property
    def has_tokens(self) -> bool:
        return TOKENIZER_FILE in self.files

    @property
    def lacking(self) -> list[str]:
        """The derived columns that an earlier release did not write."""
        return [name for name in DERIVED.names if name not in (*self.derived, *self.scores)]

    @property
    def corpus_id(self) -> str:
        """Identify what a trainer sees: the token files, or without those the texts."""
        seen = "tokens/" if self.has_tokens else SPLITS
        hashes = (f"{path} {self.files[path]}\n" for path in sorted(self.files) if path.startswith(seen))
        return hashlib.sha256("".join(hashes).encode()).hexdigest()

    def files_in(self, folder: Location) -> list[CorpusFile]:
        return [CorpusFile(path, sha256, folder / path) for path, sha256 in sorted(self.files.items())]

    def as_parent(self, relation: str, where: str | None = None) -> dict[str, Any]:
        """Return its entry in another corpus's lineage."""
        entry = {"relation": relation, "corpus_id": self.corpus_id, "documents": sum(s.documents for s in self.shards)}
        history = {
            "where": where,
            "settings": self.settings,
            "lineage": self.lineage,
            "records": self.counts["records"],
        }
        return entry | history if relation != "against" else entry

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
                scores=list(stored.get("scores", ())),
                lineage=list(stored.get("lineage", ())),
                derived=list(stored.get("derived", ())),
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
            tokens = (f"{shard.prefix}.bin", f"{shard.prefix}.idx") if shard.prefix or self.has_tokens else ()
            if not {shard.text, *tokens} <= self.files.keys():
                raise ValueError(f"the files of {shard.text} have no hashes")
