"""Runs a CorpusStage on the kept documents, and keeps the ledger, the counts and the tokens true to its verdicts."""

from collections.abc import Iterator

import pyarrow as pa

from webtext.curate.document import Document, Notes
from webtext.curate.filters import counts as filter_counts
from webtext.curate.filters.chain import metadata_json
from webtext.curate.metadata import parse
from webtext.curate.stages.after_dedup import apply_decisions
from webtext.curate.stages.base import CorpusStage
from webtext.pipelines.engine.blobs import Blobs
from webtext.pipelines.engine.exchange import Partition
from webtext.pipelines.engine.grouping import Name, deciding_steps, read_decisions, write_emitted
from webtext.pipelines.engine.kept import Left, sum_up, write_left
from webtext.pipelines.engine.plans import TextRanges
from webtext.pipelines.engine.schemas import DOCUMENTS, PASSAGES, RECORDS, TEXTS
from webtext.pipelines.engine.shared_filters import SharedFilter, load_tokenizer
from webtext.pipelines.engine.stage import Stage, Steps
from webtext.pipelines.engine.state import State
from webtext.pipelines.engine.step import Step
from webtext.pipelines.engine.summaries import TokenizerFile
from webtext.pipelines.engine.tables import find_rows, from_rows, is_alive, join, mask, only, update, write_by
from webtext.pipelines.engine.units import Output

_CHANGES = only(RECORDS, "id", "reason", "rule", "detail", "text_bytes", "tokens", "language", "metadata", "uncut")
_AS_IN_A_DOCUMENT = ("id", "url", "final_url", "source", "source_id", "language", "input", "http_status")
_MOST_REPEATED = 10


class RunCorpusStage(Stage):
    """records, documents -> both, edited and passages. A document keeps its key, and so its side of the split."""

    def __init__(self, shared: SharedFilter[CorpusStage], tokenizer: TokenizerFile, min_tokens: dict[str, int]) -> None:
        """`min_tokens` is by source."""
        self.name, self._shared = shared.name.rpartition(".")[2], shared
        self._tokenizer, self._min_tokens = tokenizer, min_tokens

    def steps(self) -> Steps:
        yield Step("list", "records", TextRanges("records", "documents"), _emit, (self._shared,), writes=("emitted",))
        yield from deciding_steps(self._shared, "keys")
        plan = TextRanges("records", "documents", "decisions")
        shared = self._tokenizer, self._shared, self._min_tokens
        yield Step("apply", "records", plan, _apply, shared, writes=("new texts", "new passages"), finish=sum_up)
        yield _prefer_new_texts


def _prefer_new_texts(state: State) -> None:
    """Of two documents with one key, every reader takes the first."""
    for table, new in (("edited", "new texts"), ("documents", "new texts"), ("passages", "new passages")):
        state.concatenate(table, new, table)


def _documents(store: Blobs, records: pa.Table, documents: Partition) -> Iterator[tuple[Name, Document]]:
    texts = find_rows(store, documents.blobs, TEXTS, records["key"])["text"]
    rows = records.select(["key", "metadata", "scores", "detail", "uncut", *_AS_IN_A_DOCUMENT]).to_pylist()
    for row, text in zip(rows, texts.to_pylist(), strict=True):
        fields = {name: row[name] for name in _AS_IN_A_DOCUMENT}
        fields |= {name: parse(row[name]) for name in ("metadata", "scores")}
        notes = Notes(earlier_detail=row["detail"] or "", uncut=row["uncut"])
        yield (row["key"], row["id"]), Document(text=text, notes=notes, **fields)


def _emit(out: Output, part: Partition, documents: Partition, shared: SharedFilter[CorpusStage]) -> None:
    stage, records = shared.load(out.store), part.read(out.store, RECORDS)
    kept = _documents(out.store, records.filter(is_alive(records)), documents)
    write_emitted(out, ((name, stage.emit(document)) for name, document in kept))


def _apply(
    out: Output,
    part: Partition,
    documents: Partition,
    decision_part: Partition,
    tokenizer_file: TokenizerFile,
    shared: SharedFilter[CorpusStage],
    min_tokens: dict[str, int],
) -> Left:
    stage, tokenizer = shared.load(out.store), load_tokenizer(out.store, tokenizer_file)
    records, decisions = part.read(out.store, RECORDS), read_decisions(out.store, decision_part)
    decided = join(pa.array([name for _, name in decisions], pa.string()), records, on="id")
    changes, new_texts, passages, counts = [], [], [], []
    for (name, before), row in zip(_documents(out.store, decided, documents), decided.to_pylist(), strict=True):
        needed = min_tokens[before.source]
        document, drop, tokens = apply_decisions(stage, shared.name, before, decisions[name], tokenizer, needed)
        row |= {"detail": filter_counts.describe(document, drop), "uncut": document.notes.uncut}
        row["language"] = document.language
        if document.metadata != parse(row["metadata"]):
            row["metadata"] = metadata_json(document)
        if drop:
            row |= {"reason": drop.reason, "rule": drop.rule or None}
        if tokens is not None:
            row |= {"text_bytes": len(document.text.encode()), "tokens": len(tokens)}
        if tokens is not None and not drop:
            new_texts.append((row["key"], document.text, tokens.tobytes()))
        changes.append(row)
        passages += document.notes.passages
        counts.append(filter_counts.count(document, drop))

    write_by(out, "new texts", from_rows(new_texts, DOCUMENTS))
    most_repeated = sorted(passages, key=lambda passage: (-passage[1], passage[0]))[:_MOST_REPEATED]
    out.table("new passages", from_rows(most_repeated, PASSAGES))
    changed = join(records["id"], pa.Table.from_pylist(changes, _CHANGES), on="id")
    records = update(records, mask(changed["id"].is_valid()), {name: changed[name] for name in _CHANGES.names})
    return write_left(out, records, filter_counts.add_up(counts))
