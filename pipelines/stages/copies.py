"""The column `copies`: count the duplicates that name each kept document."""

import pyarrow as pa
import pyarrow.compute as pc

from webtext.curate.derived import DUPLICATES, count_duplicates, sum_duplicates
from webtext.curate.records import Reason
from webtext.pipelines.engine.blobs import Blob
from webtext.pipelines.engine.exchange import Partition
from webtext.pipelines.engine.plans import Files, Ranges
from webtext.pipelines.engine.schemas import COPIES, RECORDS
from webtext.pipelines.engine.stage import Stage, Steps
from webtext.pipelines.engine.state import State
from webtext.pipelines.engine.step import Step
from webtext.pipelines.engine.tables import is_alive, join, only, write_by
from webtext.pipelines.engine.units import Output

_KEPT = only(RECORDS, "id", "key")  # by the hash of the id, as are the counts


class CountCopies(Stage):
    """records -> copies"""

    name = "ledger"

    @staticmethod
    def is_needed(state: State) -> bool:
        return Reason.DUPLICATE in state.drops

    def steps(self) -> Steps:
        by_id = ("kept ids", "duplicate counts")
        yield Step("list copies", "records", Files("records"), _list, writes=by_id, minor=True)
        yield Step("count copies", "records", Ranges(*by_id), _count, writes=("copies",), minor=True)


def _list(out: Output, blob: Blob) -> None:
    records = out.store.read([blob], only(RECORDS, "id", "key", "reason", "kept_id"))
    write_by(out, "kept ids", records.select(_KEPT.names).filter(is_alive(records)), "id")
    write_by(out, "duplicate counts", count_duplicates(records), "kept_id")


def _count(out: Output, kept_part: Partition, count_part: Partition) -> None:
    sums = sum_duplicates(count_part.read(out.store, DUPLICATES))
    keys = join(sums["kept_id"], kept_part.read(out.store, _KEPT), on="id")["key"]
    write_by(out, "copies", pa.table([keys, pc.add(sums["duplicates"], 1)], schema=COPIES).drop_null())
