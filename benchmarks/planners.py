"""Runs the real planners and collectors of the default recipe on the file lists of a corpus that does not exist.

python -m benchmarks.planners [DOCUMENTS...]

The input is pages in WARC files, of 4 kB of text each. A third of them have a near-copy. No unit does any work: it
reads its arguments, and names files of the size that it would write. One process plays the driver and all workers.
"""

import gc
import itertools
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any, NamedTuple

from webtext.core.machine import high_water_mark
from webtext.core.storage import Location
from webtext.corpus.manifest import TokenizerInfo
from webtext.curate.filters.selection import Selection
from webtext.curate.settings import CurationSettings
from webtext.pipelines.engine.blobs import END, Blob
from webtext.pipelines.engine.exchange import Partition
from webtext.pipelines.engine.kept import Left
from webtext.pipelines.engine.shared_filters import SharedFilters
from webtext.pipelines.engine.stage import merging
from webtext.pipelines.engine.state import State, Table, Workspace
from webtext.pipelines.engine.status import JobStatus
from webtext.pipelines.engine.step import Step, StepRunner
from webtext.pipelines.engine.summaries import Read, SharedTokenizer
from webtext.pipelines.engine.units import Result, batches
from webtext.pipelines.recipe import Plan, Shared, recipe
from webtext.pipelines.stages.product import Provenance
from webtext.pipelines.stages.shards import WrittenShard

TEXT, RECORD, PAGES_PER_WARC, PAGES_PER_PIECE = 4000, 300, 32_768, 128


class Written(NamedTuple):
    table: str
    rows: float  # for each document
    row_bytes: int
    stays_in_range: bool = False  # or is spread over all sort keys


_IN_PLACE = [Written("records", 1, RECORD, True)]
# By the function of a step.
WRITTEN = {
    "_apply_rules": [Written("records", 1, RECORD)],
    "_drop_duplicates": _IN_PLACE,
    "_from_input": [Written("from inputs", 1, TEXT)],
    "_filter_pages": [Written("documents", 1, TEXT * 3 // 2), Written("verdicts", 1, 200)],
    "_record_pages": [Written("records", 1, RECORD)],
    "_sign": [Written("signatures", 1, 600)],
    "_number": [Written("numbered", 1, RECORD, True), Written("distinct", 1, 250, True), Written("bands", 16, 16)],
    "_find_shared_buckets": [Written("shared buckets", 3, 16)],
    "_add_sketches": [Written("sketched", 3, 144)],
    "_link": [Written("links", 2, 17)],
    "_join": [Written("links", 1 / 2, 17)],
    "_gather": [Written("members", 1 / 3, TEXT)],
    "_decide": [Written("duplicates", 1 / 6, 44)],
    "_record": _IN_PLACE,
    "_fingerprint": _IN_PLACE,
    "_redact": _IN_PLACE,
    "_order": [Written("ordered", 1, RECORD)],
    "_index_ledger": [Written("index urls", 1, 52)],
    "_index_texts": [Written("index places", 1, 90), Written("index bands", 16, 16)],
    "_tally_records": [Written("tallies", 1 / 2, 80)],
}
VALUES = {"_drop_duplicates": 0, "_find_shared_buckets": 0, "_join": True, "_decide": [], "_record_pages": {}}
VALUES |= {"_tally_records": {}, "_order": 0}
_names = (f"{number * 0x9E3779B97F4A7C15 % 2**64:016x}" * 4 for number in itertools.count())


def made_up(rows: int, row_bytes: int, first: int = 0, last: int = END - 1) -> Blob:
    return Blob(next(_names), rows * row_bytes // 2, rows, rows * row_bytes, first, last)


class Pretender(StepRunner):
    opened = 0
    documents_per_weight = 0.0

    def _look_up(self, bundle: Any, task: Any) -> None:
        return None

    def _run_unit(self, bundle: Any, task: Any, *_: Any) -> Result[Any]:
        arguments, function = self._arguments(bundle.space, task.unit), self._step.function.__name__
        documents = max(round(task.unit.weight * self.documents_per_weight), 1)
        Pretender.opened += sum(_files_in(argument, bundle.space) for argument in arguments)
        if function == "merge":
            table, part = arguments
            row_bytes = part.blobs[0].memory // part.blobs[0].rows
            return Result(None, {table: [made_up(task.unit.weight, row_bytes, part.low, part.high - 1)]}, 0, {}, None)
        if self._step.name == "write":
            return Result([], {"ledger": [made_up(0, 0)]}, 0, {}, None)
        value, writes = VALUES.get(function), WRITTEN.get(function, [])
        if function == "_record":
            value = Left(documents * 5 // 6, documents * 5 // 6 * TEXT, 0, {})
        if self._step.name == "shards":
            value, writes = [WrittenShard("train", "main", documents, 0, {"parquet": made_up(0, 0)})], _IN_PLACE
        blobs = {}
        for table, rows, row_bytes, stays_in_range in writes:
            ends = _ends(arguments[0]) if stays_in_range else ()
            blobs[table] = [made_up(math.ceil(rows * documents), row_bytes, *ends)]
        return Result(value, blobs, 0, {}, None)


def _ends(argument: Blob | Partition) -> tuple[int, int]:
    return (argument.first, argument.last) if isinstance(argument, Blob) else (argument.low, argument.high - 1)


def _files_in(argument: object, space: Workspace) -> int:
    match argument:
        case Partition():
            return len(argument.blobs)
        case Table() if argument.files:  # the index of a shard picks from one narrow range
            return len(space.files_between(argument, END // 3, END // 3 + 1))
        case tuple():
            return len(argument)
    return isinstance(argument, Blob)


def _as_read(space: Workspace, documents: int) -> State:
    state = State(space, JobStatus(space.folder), bundles=16)
    state.job.open()
    for table, rows, row_bytes in (("records", PAGES_PER_WARC, RECORD), ("bodies", PAGES_PER_PIECE, 40)):
        files = ((str(first // PAGES_PER_WARC), made_up(rows, row_bytes)) for first in range(0, documents, rows))
        state.tables[table] = space.table_of(map(space.write_list, batches(files, lambda _: 1, 20_000)))
    state.put(Read(documents, {}, []))
    state.put(SharedTokenizer(state.share(b""), TokenizerInfo("gpt2", 50_257, 50_256)))
    return state


def _steps(state: State) -> Iterator[tuple[str, Step[Any]]]:
    """Leave out the reading of the inputs, and stop where the report looks into its files."""
    settings, runner = CurationSettings(), SimpleNamespace(is_local=False, workers=1, advice="")
    filters = SharedFilters.share(state, selection := Selection(settings), state.get(SharedTokenizer).for_workers)
    _, *stages = recipe(Plan(settings, selection), ("main",), Shared(filters, [], [], None), Provenance({}, {}), runner)
    for stage in stages:
        for step in stage.steps() if stage.is_needed(state) else ():
            if isinstance(step, Step):
                yield from ((stage.name, merging(step.exchanges)), (stage.name, step))
                if step.name == "leaders":
                    return


def simulate(documents: int) -> None:
    gc.freeze()  # as a worker does
    gc.set_threshold(50_000)
    units, most, started_at = 0, 0, time.process_time()
    with tempfile.TemporaryDirectory() as folder:
        state = _as_read(Workspace(Location(folder), "run"), documents)
        for stage, step in _steps(state):
            *bundles, started = (runner := Pretender(stage, step)).plan(state)
            runner.documents_per_weight, before = documents / max(started.timing.total, 1), Pretender.opened
            state = runner.collect(started, list(map(runner.run, bundles))).state
            units += started.timing.units
            most = max(most, (Pretender.opened - before) // max(started.timing.units, 1))
    seconds, peak = time.process_time() - started_at, high_water_mark(os.getpid()) / 1e6
    print(
        f"{documents:,} documents: {units:,} units are given {Pretender.opened:,} files, at most {most:,} each in any "
        f"step; {seconds:,.0f} CPU-s, peak {peak:,.0f} MB"
    )


if __name__ == "__main__":
    if len(sys.argv) == 2:
        simulate(int(float(sys.argv[1])))
    else:
        for size in sys.argv[1:] or ("1e7", "1e8", "1e9"):
            subprocess.run([sys.executable, "-m", "benchmarks.planners", size], check=True)
