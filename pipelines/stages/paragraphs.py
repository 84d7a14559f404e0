"""Paragraph dedup: list the long paragraphs of the kept documents, count each, and cut all copies but one."""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from webtext.corpus.split import choose_split
from webtext.corpus.tokenizer import Tokenizer
from webtext.curate.dedup.paragraphs import long_paragraphs, without
from webtext.curate.dedup.uncut import difference
from webtext.curate.filters.counts import counted
from webtext.curate.records import Reason
from webtext.curate.settings import DedupSettings, SplitSettings
from webtext.pipelines.engine.blobs import Blob, Blobs
from webtext.pipelines.engine.exchange import ROWS_PER_UNIT, Partition, range_units
from webtext.pipelines.engine.kept import Left, sum_up, write_left
from webtext.pipelines.engine.schemas import DOCUMENTS, KEY, PASSAGES, RECORDS, TEXT_BYTES_PER_UNIT, TEXTS
from webtext.pipelines.engine.stage import Stage, Update
from webtext.pipelines.engine.state import State
from webtext.pipelines.engine.step import Step
from webtext.pipelines.engine.summaries import Kept, SharedTokenizer
from webtext.pipelines.engine.tables import fixed_width, from_rows, is_alive, join, mask, only, sort_keys, update
from webtext.pipelines.engine.units import Output, Unit

RULE = "dedup.paragraphs"
_PLACES = pa.schema({"paragraph": KEY, "key": KEY, "in_train": pa.bool_()})  # by the paragraph's hash
_CUTS = pa.schema({"key": KEY, "paragraph": KEY, "keeps": pa.bool_(), "documents": pa.int64()})  # by the document's
_PLACES_PER_UNIT = 500_000
_MOST_REPEATED = 10
_SHOWN_CHARACTERS = 400


class CutRepeatedParagraphs(Stage):
    """records, documents -> both, and passages. A document keeps its key, and so its side of the split."""

    name = "paragraphs"

    def __init__(self, settings: DedupSettings, split: SplitSettings, min_tokens: dict[str, int]) -> None:
        """`min_tokens` is by source."""
        super().__init__()
        self._settings, self._split, self._min_tokens = settings, split, min_tokens

    def steps(self) -> Iterator[Step[Any] | Update]:
        length, copies = self._settings.paragraph_characters, self._settings.paragraph_documents
        yield Step("list", "records", _ranges, _list, (length, self._split), ("documents",))
        yield Step("count", "paragraphs", _place_ranges, _count, (copies,), ("places",), minor=True)
        yield Step("cut", "records", _cut_ranges, _cut, (length, self._min_tokens), ("cuts",), finish=sum_up)
        yield _prefer_edited


def _ranges(state: State, *others: str, arguments: tuple[Any, ...] = ()) -> list[Unit]:
    rows = state.table("records").rows * TEXT_BYTES_PER_UNIT // max(state.get(Kept).text_bytes, 1)
    return range_units(state, ["records", "documents", *others], *arguments, rows=min(max(rows, 1), ROWS_PER_UNIT))


def _place_ranges(state: State) -> list[Unit]:
    return range_units(state, ["places"], rows=_PLACES_PER_UNIT)


def _cut_ranges(state: State) -> list[Unit]:
    tokenizer = state.get(SharedTokenizer)
    return _ranges(state, "cuts", arguments=(tokenizer.file, tokenizer.info.end_of_text))


def _prefer_edited(state: State) -> None:
    """Of two documents with one key, every reader takes the first."""
    state.set_table("documents", {"": (*state.files("edited"), *state.files("documents"))})


def _texts(out: Output, keys: pa.ChunkedArray, documents: Partition) -> list[str]:
    return list(join(keys, out.store.pick(documents.blobs, TEXTS, sort_keys(keys)))["text"].to_pylist())


def _list(out: Output, part: Partition, documents: Partition, length: int, split: SplitSettings) -> None:
    records, rows = part.read(out.store, only(RECORDS, "key", "reason")), []
    keys = records["key"].filter(is_alive(records))
    for key, text in zip(keys.to_pylist(), _texts(out, keys, documents), strict=True):
        in_train = choose_split(key, split.validation, split.seed) == "train"
        rows += [(own, key, in_train) for own in dict.fromkeys(each.key for each in long_paragraphs(text, length))]
    places = from_rows(rows, _PLACES)
    out.table("places", places, sort_keys(places["paragraph"]))


def _count(out: Output, part: Partition, copies: int) -> None:
    """A validation document keeps a paragraph before any in train, and then the one with the lowest hash."""
    places = part.read(out.store, _PLACES).sort_by([(name, "ascending") for name in ("paragraph", "in_train", "key")])
    hashes, in_train = fixed_width(places["paragraph"], np.uint64), mask(places["in_train"])
    is_first = np.ones(len(places), bool)
    is_first[1:] = (hashes[1:] != hashes[:-1]).any(axis=1)
    group = np.cumsum(is_first) - 1
    documents, in_trains = np.bincount(group)[group], np.bincount(group, in_train)[group]
    is_repeated = (documents >= copies) | ((in_trains > 0) & (in_trains < documents))
    cuts = pa.table([places["key"], places["paragraph"], is_first, documents], schema=_CUTS).filter(is_repeated)
    out.table("cuts", cuts, sort_keys(cuts["key"]))


def _cut(
    out: Output,
    part: Partition,
    documents: Partition,
    cut_part: Partition,
    definition: Blob,
    end_of_text: int,
    length: int,
    min_tokens: dict[str, int],
) -> Left:
    records = part.read(out.store, RECORDS)
    cuts: dict[bytes, dict[bool, dict[bytes, int]]] = defaultdict(lambda: {False: {}, True: {}})
    for row in cut_part.read(out.store, _CUTS).to_pylist():
        cuts[row["key"]][row["keeps"]][row["paragraph"]] = row["documents"]
    keys = pa.chunked_array([list(cuts)], KEY)
    holders = join(keys, records.filter(is_alive(records)).select(["key", "source", "detail"])).to_pylist()

    changes, edited, passages, counts = [], [], [], Counter[str]()
    for holder, before in zip(holders, _texts(out, keys, documents), strict=True):
        key, kept = holder["key"], cuts[holder["key"]][True]
        shown = (
            {own: before[start:end] for start, end, own in long_paragraphs(before, length) if own in kept}
            if kept
            else {}
        )
        passages += [(" ".join(text.split())[:_SHOWN_CHARACTERS], kept[own]) for own, text in shown.items()]
        text, removed = without(before, length, cuts[key][False], kept)
        if not removed:
            continue
        tokens, needed = _load(out.store, definition, end_of_text).encode(text), max(min_tokens[holder["source"]], 1)
        note = f"{RULE}: {counted(len(removed), 'paragraphs cut')}, {counted(sum(map(len, removed)), 'characters')}"
        reason = Reason.TOO_SHORT if len(tokens) < needed or text.isspace() else None
        if reason:
            note = f"{len(tokens)} tokens, of {needed} needed; {note}"
        else:
            edited.append((key, text, tokens.tobytes()))
            counts.update(
                {f"findings\0{RULE}\0documents": 1, f"findings\0{RULE}\0amount\0paragraphs cut": len(removed)}
            )
        detail, uncut = "; ".join(filter(None, (note, holder["detail"]))), None if reason else difference(before, text)
        changes.append((key, reason, detail, len(text.encode()), len(tokens), uncut))

    schema = only(RECORDS, "key", "reason", "detail", "text_bytes", "tokens", "uncut")
    table = from_rows(edited, DOCUMENTS)
    out.table("edited", table, sort_keys(table["key"]))
    out.table("passages", from_rows(sorted(passages, key=lambda own: (-own[1], own[0]))[:_MOST_REPEATED], PASSAGES))
    changed = join(records["key"], from_rows(changes, schema))
    is_changed = mask(changed["key"].is_valid()) & is_alive(records)
    return write_left(out, update(records, is_changed, {name: changed[name] for name in schema.names}), counts)


@functools.lru_cache(maxsize=1)
def _load(store: Blobs, definition: Blob, end_of_text: int) -> Tokenizer:
    return Tokenizer(store.read_bytes(definition), end_of_text)
