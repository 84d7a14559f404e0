"""What a run has made, put together from what its stages left in the state."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from webtext.corpus.counts import summarize
from webtext.corpus.manifest import TOKENIZER_FILE, Manifest
from webtext.curate.filters.counts import for_manifest
from webtext.curate.records import Skipped
from webtext.pipelines.engine.blobs import Blob
from webtext.pipelines.engine.state import State
from webtext.pipelines.engine.summaries import (
    Columns,
    Crowded,
    Fetched,
    Filtered,
    Ledger,
    Read,
    Repeats,
    Shards,
    SharedTokenizer,
)


@dataclass(frozen=True)
class Provenance:
    """What the manifest tells of the call."""

    settings: dict[str, Any]
    benchmarks: dict[str, dict[str, int]]
    lineage: list[dict[str, Any]] = field(default_factory=list)
    counts: dict[str, Any] = field(default_factory=dict)  # of the corpus that this one is made from


@dataclass(frozen=True)
class Product:
    counts: dict[str, Any]
    files: dict[str, Blob]  # by their path in the corpus
    manifest: Manifest | None  # None after --until, or if no document is left
    transient: int  # failed downloads that --retry-failed would try again


def product_of(state: State, provenance: Provenance) -> Product:
    read, ledger, written = state.get(Read), state.get(Ledger), state.get(Shards)
    skipped = Counter(read.skipped) + Counter({str(Skipped.OUTSIDE_SAMPLE): read.records - state.table("records").rows})
    rows = {row[:3]: row[3] for row in ledger.rows}
    counts = summarize(rows, skipped, written.shards, state.get(Crowded).buckets, read.damaged)
    of_filters = for_manifest(state.get(Filtered).counts, provenance.benchmarks)
    rules = Counter[str](provenance.counts.get("rules")) + Counter(of_filters.get("rules"))
    counts |= provenance.counts | of_filters | ({"rules": dict(sorted(rules.items()))} if rules else {})
    if repeats := state.get(Repeats).kept:
        counts["repeats"] = repeats
    if not written.shards:
        return Product(counts, ledger.files, None, state.get(Fetched).transient)
    tokenizer = state.get(SharedTokenizer)
    counts |= {"tokenizer": tokenizer.measures} if tokenizer.measures else {}
    definition = {TOKENIZER_FILE: tokenizer.file} if written.shards[0].prefix else {}
    files = dict(sorted((written.files | ledger.files | definition).items()))
    hashes = {path: blob.name for path, blob in files.items()}
    columns = state.get(Columns)
    derived = [name for name in columns.derived if name not in columns.scores]
    manifest = Manifest(
        provenance.settings, tokenizer.info, counts, written.shards, hashes, columns.scores, provenance.lineage, derived
    )
    return Product(counts, files, manifest, state.get(Fetched).transient)
