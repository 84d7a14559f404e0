"""What stages tell later ones, besides their tables. A stage that did not run leaves the defaults."""

from dataclasses import dataclass, field
from typing import Any

from webtext.core.storage import Location
from webtext.corpus.ledger import DERIVED
from webtext.corpus.manifest import CorpusFile, ShardInfo, TokenizerInfo
from webtext.curate.sources.inputs import InputFile
from webtext.pipelines.engine.blobs import END, Blob


@dataclass(frozen=True)
class Inputs:
    files: list[InputFile]  # by priority


@dataclass(frozen=True)
class InputNames:
    by_group: dict[str, str] = field(default_factory=dict)  # for messages. Of small files, it is the first.


@dataclass(frozen=True)
class InPlace:
    """The corpus that `webtext remove` changes. Its texts are not copied into the cache."""

    shards: list[ShardInfo]
    files: dict[str, CorpusFile]


@dataclass(frozen=True)
class WarcFiles:
    files: dict[str, InputFile] = field(default_factory=dict)  # by the group of the bodies that have offsets in them


@dataclass(frozen=True)
class Read:
    records: int
    skipped: dict[str, int]
    damaged: list[dict[str, str]]
    places: int = 0  # if the records' `order` has gaps or ties: one more than the last


@dataclass(frozen=True)
class Sample:
    """The records up to this one, in the order of their hashes. Copies of a URL or a text stay together."""

    sort_key: int = END - 1
    order: int = END - 1


@dataclass(frozen=True)
class Links:
    to_fetch: int


@dataclass(frozen=True)
class Fetched:
    segments: frozenset[str] = frozenset()  # of the page store, that hold any of the links' pages
    transient: int = 0  # failures that --retry-failed would try again


@dataclass(frozen=True)
class Filtered:
    counts: dict[str, Any] = field(default_factory=dict)  # see webtext.curate.filters.counts


@dataclass(frozen=True)
class Kept:
    documents: int = 0
    text_bytes: int = 0
    metadata_bytes: int = 0


@dataclass(frozen=True)
class Columns:
    scores: list[str] = field(default_factory=list)
    derived: tuple[str, ...] = tuple(DERIVED.names)  # `remove` adds none, since it leaves most shards as they are


@dataclass(frozen=True)
class Repeats:
    kept: int = 0


@dataclass(frozen=True)
class Crowded:
    buckets: int = 0


@dataclass(frozen=True)
class NearMisses:
    pairs: list[tuple[str, str, float]] = field(default_factory=list)  # two ids, and their similarity


@dataclass(frozen=True)
class TokenizerFile:
    """All that the tokens of a text depend on."""

    definition: Blob
    end_of_text: int


@dataclass(frozen=True)
class SharedTokenizer:
    file: Blob
    info: TokenizerInfo
    measures: dict[str, Any] | None = None  # of a trained one

    @property
    def for_workers(self) -> TokenizerFile:
        return TokenizerFile(self.file, self.info.end_of_text)


@dataclass(frozen=True)
class Shards:
    shards: list[ShardInfo] = field(default_factory=list)
    files: dict[str, Blob] = field(default_factory=dict)  # by their path in the corpus
    in_place: dict[str, Location] = field(default_factory=dict)  # by their name, those that the cache does not hold


@dataclass(frozen=True)
class Ledger:
    files: dict[str, Blob]  # likewise
    rows: list[tuple[str, str, str, int]]  # how many have each source, outcome and reason


@dataclass(frozen=True)
class Report:
    html: str
