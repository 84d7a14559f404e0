"""Mix: take each kept document as often as the mixture asks. No process holds more than a range of them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from webtext.corpus.repeats import is_repeat, repeat_id
from webtext.curate.filters.counts import add_up
from webtext.curate.mixture import OFFERS, Mixture, Quota, find_quota, name_of_pool, offers, tokens_in
from webtext.curate.records import Reason, hash_key
from webtext.pipelines.engine.exchange import ROWS_PER_UNIT, TEXT_BYTES_PER_UNIT, Partition
from webtext.pipelines.engine.kept import Left, sum_up, write_left
from webtext.pipelines.engine.plans import Ranges, TextRanges
from webtext.pipelines.engine.schemas import COPIES, DOCUMENTS, KEY, RECORDS, TEXTS
from webtext.pipelines.engine.stage import Stage, Steps
from webtext.pipelines.engine.state import State
from webtext.pipelines.engine.step import Step
from webtext.pipelines.engine.summaries import Columns, Kept, Read
from webtext.pipelines.engine.tables import (
    EVERY_ROW,
    find_rows,
    is_alive,
    join,
    mask,
    sort_keys,
    update,
    write_by,
    write_records,
)
from webtext.pipelines.engine.units import Output, batches
from webtext.pipelines.stages.shards import text_rows

# By the record's key. The documents of a pool share a budget: it is their source, or "" without weights.
_OFFERED = pa.schema([("id", pa.string()), ("pool", pa.string()), ("is_train", pa.bool_()), *OFFERS])
_WITH_TEXTS = ("records", "documents", "copies")
_DETAILS = {
    "select.copies": "it gets no copy",
    "select.weights": "its source has the weight 0",
    "select.tokens": "the budget ends before it",
}

Totals = tuple[dict[str, int], dict[str, int]]  # the train documents of each pool, and their tokens with all copies


@dataclass(frozen=True)
class _Quotas:
    by_pool: dict[str, Quota] = field(default_factory=dict)


class Mix(Stage):
    """records, documents, copies -> records, with a new one for each repeat"""

    name = "mix"

    def __init__(self, mixture: Mixture, generation: int) -> None:
        self._mixture, self._generation = mixture, generation

    @staticmethod
    def is_needed(state: State) -> bool:
        return state.get(Kept).documents > 0

    def steps(self) -> Steps:
        mixture, generation = self._mixture, self._generation
        shared = mixture.order_by, mixture.copies, mixture.weights is not None, generation
        finish = partial(_set_quotas, mixture=mixture)
        plan = TextRanges(*_WITH_TEXTS, given=[Columns])
        yield Step("rank", "records", plan, _rank, shared, writes=("offered",), finish=finish)
        ranges = Ranges("records", "offered", given=[_Quotas])
        yield Step("take", "records", ranges, _take, (generation,), finish=_sum_up, minor=True)


class SpreadRepeats(Stage):
    """records, documents, copies -> all three. A repeat gets a key of its own, and so its own place in the shards."""

    name = "mix"

    def steps(self) -> Steps:
        written = ("repeated documents", "repeated copies")
        yield Step("spread repeats", "records", TextRanges(*_WITH_TEXTS), _spread, writes=written, minor=True)
        yield _add_repeats


def _rank(
    out: Output,
    part: Partition,
    documents: Partition,
    copy_counts: Partition,
    shown: Columns,
    order_by: str | None,
    copies: str | None,
    by_source: bool,
    generation: int,
) -> Totals:
    records = part.read(out.store, RECORDS)
    kept = records.filter(is_alive(records)).sort_by([("key", "ascending"), ("id", "ascending")])
    texts = find_rows(out.store, documents.blobs if order_by or copies else (), TEXTS, kept["key"])
    rows = text_rows(kept, texts, copy_counts.read(out.store, COPIES), shown.scores)
    rows = rows.append_column("split", kept["outcome"])
    pools = kept["source"] if by_source else pa.repeat("", len(kept))
    columns = [kept["id"], pools, pc.equal(kept["outcome"], "train")]
    offered = pa.table([*columns, *offers(rows, order_by, copies, generation).columns], schema=_OFFERED)
    out.table("offered", offered, sort_keys(kept["key"]))
    train = {pool: _train_of(offered, pool) for pool in pools.unique().to_pylist()}
    tokens = {pool: int(tokens_in(offer).sum()) for pool, offer in train.items()}
    return {pool: len(offer) for pool, offer in train.items()}, tokens


def _train_of(offered: pa.Table, pool: str) -> pa.Table:
    return offered.filter(pc.and_(offered["is_train"], pc.equal(offered["pool"], pool))).select(OFFERS.names)


def _set_quotas(state: State, totals: list[Totals], mixture: Mixture) -> None:
    def read(pool: str) -> Iterator[pa.Table]:
        return (_train_of(state.space.store.read([blob], _OFFERED), pool) for blob in state.each_file("offered"))

    if not mixture.has_budget:
        state.put(_Quotas({"": Quota(passes=1)}))
        return
    documents, tokens = add_up(each for each, _ in totals), add_up(each for _, each in totals)
    quotas = {}
    for pool, budget in sorted(mixture.budgets(tokens).items()):
        quotas[pool] = find_quota(partial(read, pool), documents[pool], tokens[pool], budget)
        if budget > tokens[pool]:
            state.say(
                f"Warning: {name_of_pool(pool)} has {tokens[pool]:,} tokens for a budget of {budget:,}, "
                f"so it is taken {budget / tokens[pool]:.2f} times."
            )
    state.put(_Quotas(quotas))


def _take(out: Output, part: Partition, offered: Partition, quotas: _Quotas, generation: int) -> list[Left]:
    """Validation is cut at the same place in the order as train, and never repeated."""
    records = part.read(out.store, RECORDS)
    rows = join(records["id"], offered.read(out.store, _OFFERED), on="id").to_pydict()
    times, rules = np.zeros(len(records), np.int64), list[str | None]([None] * len(records))
    for row in np.flatnonzero(is_alive(records)).tolist():
        quota, copies = quotas.by_pool.get(rows["pool"][row]), rows["copies"][row]
        wanted = quota.times(rows["rank"][row], copies) if quota else 0
        times[row] = wanted if rows["is_train"][row] else min(wanted, 1)
        if not wanted:
            rules[row] = "select.weights" if not quota else "select.tokens" if copies else "select.copies"
    details = pa.array([rule and f"{rule}: {_DETAILS[rule]}" for rule in rules], pa.string())
    drop = {"reason": Reason.LOW_QUALITY, "rule": pa.array(rules, pa.string()), "detail": details}
    counts = {"rules": Counter(filter(None, rules))}
    left = [write_left(out, update(records, mask(details.is_valid()), drop), counts)]

    ids, sizes = records["id"].to_pylist(), pc.fill_null(pc.binary_length(records["metadata"]), 0).to_pylist()
    repeats = ((row, number) for row in np.flatnonzero(times > 1).tolist() for number in range(1, times[row]))
    for batch in batches(repeats, lambda repeat: _in_rows(sizes[repeat[0]]), ROWS_PER_UNIT):
        new = {"id": pa.array(repeat_id(ids[row], generation, number) for row, number in batch)}
        left.append(write_left(out, update(records.take([row for row, _ in batch]), EVERY_ROW, new)))
    return left


def _in_rows(size: int) -> int:
    return 1 + size * ROWS_PER_UNIT // TEXT_BYTES_PER_UNIT


def _sum_up(state: State, values: list[list[Left]]) -> None:
    """A repeat has the place of its document in the ledger."""
    sum_up(state, [left for lefts in values for left in lefts])
    read = state.get(Read)
    state.put(replace(read, records=state.table("records").rows, places=read.records))


def _spread(out: Output, part: Partition, documents: Partition, copy_counts: Partition) -> None:
    records, copies = part.read(out.store, RECORDS), copy_counts.read(out.store, COPIES)
    moves = is_alive(records) & is_repeat(records["id"])
    write_records(out, records.filter(~moves))
    repeats = records.filter(moves).sort_by([("key", "ascending"), ("id", "ascending")])
    sizes = repeats["text_bytes"].to_pylist()
    for rows in batches(range(len(repeats)), sizes.__getitem__, TEXT_BYTES_PER_UNIT):
        some = repeats.slice(rows[0], len(rows))
        keys = pa.chunked_array([[hash_key(f"repeat {name}") for name in some["id"].to_pylist()]], KEY)
        texts = find_rows(out.store, documents.blobs, DOCUMENTS, some["key"])
        write_by(out, "repeated documents", pa.table([keys, texts["text"], texts["tokens"]], schema=DOCUMENTS))
        counts = pa.table([keys, join(some["key"], copies)["copies"]], schema=COPIES)
        write_by(out, "repeated copies", counts.drop_null())
        write_records(out, update(some, EVERY_ROW, {"key": keys}))


def _add_repeats(state: State) -> None:
    for table in ("documents", "copies"):
        state.concatenate(table, table, f"repeated {table}")
