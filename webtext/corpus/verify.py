"""Checks a finished corpus: its hashes, its totals, and that its tokens are those of its text."""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from webtext.core.errors import WebtextError
from webtext.core.storage import Location
from webtext.corpus.counts import ledger_totals
from webtext.corpus.ledger import DROPPED, EARLIER
from webtext.corpus.manifest import HASHED_FOLDERS, SPLITS, TOKENIZER_FILE, Manifest, ShardInfo
from webtext.corpus.shards import Shard
from webtext.corpus.texts import read_groups
from webtext.corpus.tokenizer import Tokenizer


def check_files(folder: Location, manifest: Manifest, advance: Callable[[int], None]) -> Iterator[str]:
    """Each check yields the faults that it finds."""
    for name in HASHED_FOLDERS:
        for file in (folder / name).files():
            if file.relative_to(folder) not in manifest.files and not file.name.startswith("."):
                yield f"{file.relative_to(folder)} is not in the manifest"
    for path, sha256 in manifest.files.items():
        if not (folder / path).exists():
            yield f"{path} is missing"
        elif (folder / path).sha256() != sha256:
            yield f"{path} does not match its SHA-256 hash"
        advance(1)


def check_totals(folder: Location, manifest: Manifest) -> Iterator[str]:
    ledger_counts: Counter[tuple[str, str, str]] = Counter()
    ids: dict[str, list[NDArray[np.int64]]] = {name: [np.empty(0, np.int64)] for name in ("all", "named", *SPLITS)}
    for path in (path for path in manifest.files if path.startswith("ledger/")):
        for rows in _batches(folder / path, ["id", "source", "outcome", "reason", "duplicate_of", "kept_id", "rule"]):
            ledger_counts.update(
                zip(rows["source"], rows["outcome"], (reason or "" for reason in rows["reason"]), strict=True)
            )
            ids["all"].append(_hashes(rows["id"]))
            matches = zip(rows["duplicate_of"], rows.get("rule") or rows["id"], strict=True)
            named = [name for name, rule in matches if rule != EARLIER] + rows["kept_id"]
            ids["named"].append(_hashes([name for name in named if name]))
            for split in SPLITS:
                ids[split].append(ids["all"][-1][np.array(rows["outcome"]) == split])
    sorted_ids = {name: np.sort(np.concatenate(parts)) for name, parts in ids.items()}

    counts = manifest.counts
    for name, total in ledger_totals(ledger_counts, manifest.shards).items():
        if counts.get(name) != total:
            yield f"the manifest gives {name} as {counts.get(name)}, but the files have {total}"
    if counts.get("read") != ledger_counts.total() + sum(counts.get("skipped", {}).values()):
        yield "the records and the skipped posts do not add up to all that was read"
    if any(bool(reason) != (outcome == DROPPED) for _, outcome, reason in ledger_counts):
        yield "the ledger has a drop without a reason, or a reason without a drop"
    if (sorted_ids["all"][1:] == sorted_ids["all"][:-1]).any():
        yield "an id stands twice in the ledger"
    if not np.isin(sorted_ids["named"], sorted_ids["all"]).all():
        yield "a duplicate names a document that is not in the ledger"
    for split in SPLITS:
        texts = (folder / shard.text for shard in manifest.shards if shard.split == split)
        written = [_hashes(rows["id"].to_pylist()) for file in texts for _, rows in read_groups(file, ["id"])]
        if not np.array_equal(np.sort(np.concatenate([ids[split][0], *written])), sorted_ids[split]):
            yield f"the documents in {split}/ are not those that the ledger puts there"


def check_tokens(folder: Location, manifest: Manifest, advance: Callable[[int], None]) -> Iterator[str]:
    tokenizer = Tokenizer((folder / TOKENIZER_FILE).read_bytes(), manifest.tokenizer.end_of_text)
    if tokenizer.vocab_size != manifest.tokenizer.vocab_size:
        yield f"{TOKENIZER_FILE} is not the tokenizer that the manifest describes"
    for info in manifest.shards:
        with tempfile.TemporaryDirectory() as scratch:
            local = folder if folder.is_local else Location(scratch)
            for suffix in (".bin", ".idx") if local != folder else ():
                (folder / f"{info.prefix}{suffix}").copy_to(local / f"{info.prefix}{suffix}")
            if fault := _check_shard(Shard((local / info.prefix).path), info, folder, tokenizer, advance):
                yield fault


def _check_shard(
    shard: Shard, info: ShardInfo, folder: Location, tokenizer: Tokenizer, advance: Callable[[int], None]
) -> str | None:
    if (len(shard), len(shard.tokens)) != (info.documents, info.tokens):
        return (
            f"{info.prefix} does not have the {info.documents:,} documents and {info.tokens:,} tokens of the manifest"
        )
    number = 0
    with ThreadPoolExecutor() as pool:  # tokenizers release the interpreter's lock
        groups = (group for _, group in read_groups(folder / info.text, ["id", "text", "token_count"]))
        for rows in (batch.to_pydict() for group in groups for batch in group.to_batches(1024)):
            encoded = pool.map(tokenizer.encode, rows["text"])
            for name, tokens, count in zip(rows["id"], encoded, rows["token_count"], strict=True):
                expected = np.append(tokens, tokenizer.end_of_text)
                if number >= len(shard) or count != len(tokens) or not np.array_equal(shard[number], expected):
                    return f"the tokens of document {name} in {info.prefix} are not those of its text in {info.text}"
                number += 1
            advance(len(rows["id"]))
    return None if number == len(shard) else f"{info.text} has fewer documents than {info.prefix}"


def _batches(file: Location, columns: list[str]) -> Iterator[dict[str, list[Any]]]:
    try:
        with file.open() as opened:
            yield from (batch.to_pydict() for batch in pq.ParquetFile(opened).iter_batches(columns=columns))
    except pa.ArrowException as error:
        raise WebtextError(f"Cannot read {file}: {error}") from error


def _hashes(ids: list[str]) -> NDArray[np.int64]:
    """Stand for each id by eight bytes, so that the ids of a large corpus fit in memory."""
    return np.fromiter(map(hash, ids), np.int64, len(ids))
