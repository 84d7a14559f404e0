"""The ledger: every record in the order of the inputs, and the totals."""

from collections import Counter
from collections.abc import Iterator

from webtext.corpus.ledger import DROPPED, LEDGER, PENDING, parquet_writer
from webtext.corpus.repeats import is_repeat
from webtext.pipelines.engine.blobs import END, SORT_KEY, Blob
from webtext.pipelines.engine.exchange import ROWS_PER_UNIT, Partition, count_rows, in_rows
from webtext.pipelines.engine.plans import Ranges
from webtext.pipelines.engine.schemas import RECORDS
from webtext.pipelines.engine.stage import Stage, Steps
from webtext.pipelines.engine.state import State
from webtext.pipelines.engine.step import Step
from webtext.pipelines.engine.summaries import Ledger, Read, Repeats
from webtext.pipelines.engine.tables import is_alive, mask, only, update
from webtext.pipelines.engine.units import Output, Unit, batches

Counts = list[tuple[str, str, str, int]]


class WriteLedger(Stage):
    """records -> the ledger's files"""

    name = "ledger"

    def steps(self) -> Steps:
        yield Step("order", "records", _pieces, _order, finish=_count_repeats, minor=True)
        yield Step("write", "records", Ranges("ordered"), _write, finish=_name, cache="checked")


def _pieces(state: State) -> Iterator[Unit]:
    stride = (END - 1) // max(state.get(Read).places or state.get(Read).records, 1)
    for blobs in batches(state.each_file("records"), in_rows, ROWS_PER_UNIT):
        yield Unit((blobs, stride), count_rows(blobs))


def _count_repeats(state: State, counts: list[int]) -> None:
    state.put(Repeats(sum(counts)))


def _name(state: State, values: list[Counts]) -> None:
    rows = Counter[tuple[str, str, str]]()
    for source, outcome, reason, count in (entry for counts in values for entry in counts):
        rows[source, outcome, reason] += count
    files = {f"ledger/ledger-{number:05}.parquet": blob for number, blob in enumerate(state.files("ledger"))}
    state.put(Ledger(files, [(*kind, count) for kind, count in rows.items()]))


def _order(out: Output, blobs: tuple[Blob, ...], stride: int) -> int:
    records = out.store.read(blobs, only(RECORDS, "order", *LEDGER.names))
    records = update(records, mask(records["outcome"].is_null()), {"outcome": PENDING})
    records = update(records, ~is_alive(records), {"outcome": DROPPED})
    out.table("ordered", records.select(LEDGER.names), records["order"].to_numpy() * stride)
    return int((is_alive(records) & is_repeat(records["id"])).sum())


def _write(out: Output, part: Partition) -> Counts:
    rows = part.read(out.store, LEDGER).sort_by([(SORT_KEY, "ascending"), ("id", "ascending")])
    rows = rows.select(LEDGER.names).combine_chunks()
    if not len(rows):
        return []
    with out.store.drafts.draft() as draft:
        with parquet_writer(draft, LEDGER) as writer:
            writer.write_table(rows)
        out.add("ledger", out.store.commit(draft))
    groups = rows.group_by(["source", "outcome", "reason"]).aggregate([([], "count_all")]).to_pylist()
    return [(group["source"], group["outcome"], group["reason"] or "", group["count_all"]) for group in groups]
