"""Runs the real planners and collectors of a recipe on the file lists of a corpus that does not exist.

python -m benchmarks.planners [--all | --select] [DOCUMENTS...]

The input is pages in WARC files, of 4 kB of text each. A third of them have a near-copy. No unit does any work: it
reads its arguments, and names files of the size that it would write. One process plays the driver and all workers.

--all adds paragraph dedup, which cuts a tenth of the texts, and --against a corpus of the same size that has no index.
--select merges two corpora of half the size instead, in which a tenth of the texts are cut and of the ids are shared.
"""

import argparse
import gc
import itertools
import math
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any, Literal, NamedTuple

from webtext.core.machine import high_water_mark
from webtext.core.storage import Location
from webtext.corpus.manifest import CorpusFile, ShardInfo, TokenizerInfo
from webtext.curate.filters.selection import Selection
from webtext.curate.records import Reason
from webtext.curate.settings import CurationSettings
from webtext.curate.stages.after_dedup import corpus_stages
from webtext.pipelines.engine.blobs import END, Blob
from webtext.pipelines.engine.exchange import ROWS_PER_UNIT, Partition
from webtext.pipelines.engine.kept import Left
from webtext.pipelines.engine.shared_filters import SharedFilter, SharedFilters
from webtext.pipelines.engine.stage import Stage, Update, merging
from webtext.pipelines.engine.state import State, Table, Workspace
from webtext.pipelines.engine.status import JobStatus
from webtext.pipelines.engine.step import Step, StepRunner
from webtext.pipelines.engine.summaries import Read, SharedTokenizer
from webtext.pipelines.engine.units import Result, batches
from webtext.pipelines.recipe import Plan, Shared, recipe
from webtext.pipelines.revise import Revision, selecting
from webtext.pipelines.stages.product import Provenance
from webtext.pipelines.stages.shards import WrittenShard

Run = Literal["default", "all", "select"]
TEXT, RECORD, PAGES_PER_WARC, PAGES_PER_PIECE = 4000, 300, 32_768, 128
GPT2 = TokenizerInfo("gpt2", 50_257, 50_256)
PICKED = ("leaders", "samples", "near copies", "passages")  # the tables that one worker reads for the report


class Written(NamedTuple):
    table: str
    rows: float  # for each document
    row_bytes: int
    stays_in_range: bool = False  # or is spread over all sort keys


_IN_PLACE = [Written("records", 1, RECORD, True)]
# By the module and the function of a step.
WRITTEN = {
    "links.apply_rules": [Written("records", 1, RECORD)],
    "links.drop_duplicates": _IN_PLACE,
    "extract.from_input": [Written("from inputs", 1, TEXT)],
    "clean.filter_pages": [Written("documents", 1, TEXT * 3 // 2), Written("verdicts", 1, 200)],
    "clean.record_pages": [Written("records", 1, RECORD)],
    "signatures.sign": [Written("signatures", 1, 600)],
    "signatures.number": [
        Written("numbered", 1, RECORD, True),
        Written("distinct", 1, 250, True),
        Written("bands", 16, 16),
    ],
    "against.propose": [Written("pairs", 2, 16)],
    "against.locate": [Written("located", 1 / 3, 100)],
    "against.add_cuts": [Written("candidates", 1 / 3, 200)],
    "against.check": [Written("earlier", 1 / 3, 50)],
    "against.drop_texts": _IN_PLACE,
    "candidates.find_shared_buckets": [Written("shared buckets", 3, 16)],
    "candidates.add_sketches": [Written("sketched", 3, 144)],
    "candidates.link": [Written("links", 2, 17)],
    "candidates.join": [Written("links", 1 / 2, 17)],
    "dedup.gather": [Written("members", 1 / 3, TEXT)],
    "dedup.decide": [Written("duplicates", 1 / 6, 44)],
    "dedup.record": _IN_PLACE,
    "fingerprints.fingerprint": _IN_PLACE,
    "corpus_stage.emit": [Written("emitted", 10, 80)],
    "grouping.decide": [Written("decisions", 1 / 2, 90)],
    "corpus_stage.apply": [*_IN_PLACE, Written("new texts", 1 / 10, TEXT, True), Written("new passages", 1 / 400, 400)],
    "relink.list": [Written("drops", 1 / 5, 150), Written("to follow", 1 / 6, 170)],
    "relink.follow": [Written("moved", 1 / 50, 180), Written("to follow", 1 / 50, 170)],
    "relink.relink": _IN_PLACE,
    "redact.redact": _IN_PLACE,
    "copies.list": [Written("kept ids", 5 / 6, 50), Written("duplicate counts", 1 / 6, 40)],
    "copies.count": [Written("copies", 1 / 6, 32)],
    "shards.write": _IN_PLACE,
    "ledger.order": [Written("ordered", 1, RECORD)],
    "index.index_ledger": [Written("index urls", 1, 52)],
    "index.ask_for_cuts": [Written("requests", 1, 50)],
    "index.index_texts": [Written("index places", 1, 90), Written("index bands", 16, 16)],
    "corpora.read_ledger": [Written("listed", 1, RECORD), Written("ledger cuts", 1 / 10, 1000)],
    "corpora.ask_for_cuts": [Written("requests", 1, 50)],
    "corpora.read_shard": [
        Written("documents", 1, TEXT * 3 // 2),
        Written("distinct", 1, 80),
        Written("described", 1, 200),
        Written("uncut", 1, 120),
    ],
    "corpora.join": [Written("records", 1, RECORD), Written("renamed", 1 / 10, 80)],
    "corpora.ask_for_ids": [Written("requests", 1 / 6, 50)],
    "corpora.follow_new_ids": _IN_PLACE,
    "report.tally_records": [
        Written("tallies", 1 / 2, 80),
        *(Written(table, 1 / 2000, RECORD) for table in PICKED[1:3]),
    ],
    "report.find_leaders": [Written("leaders", 1 / 2000, 80)],
}
CUTS = Written("index cuts", 1 / 10, 1000)
VALUES = {"links.drop_duplicates": 0, "candidates.find_shared_buckets": 0, "ledger.order": 0, "candidates.join": True}
VALUES |= {"dedup.decide": [], "clean.record_pages": {}, "report.tally_records": {}}
_names = (f"{number * 0x9E3779B97F4A7C15 % 2**64:016x}" * 4 for number in itertools.count())


def made_up(rows: int, row_bytes: int, first: int = 0, last: int = END - 1) -> Blob:
    return Blob(next(_names), rows * row_bytes // 2, rows, rows * row_bytes, first, last)


class Pretender(StepRunner):
    opened = 0
    documents_per_weight = 0.0
    has_cuts = False

    def _look_up(self, bundle: Any, task: Any) -> None:
        return None

    def _run_unit(self, bundle: Any, task: Any, *_: Any) -> Result[Any]:
        arguments, function = self._arguments(bundle.space, task.unit), self._folder
        documents = max(round(task.unit.weight * self.documents_per_weight), 1)
        self.opened += sum(_files_in(argument, bundle.space) for argument in arguments)
        if function == "against.check":  # at worst, each new text is found through one file, and read from another
            self.opened += 2 * task.unit.weight
        if function == "report.thin":
            return Result(None, {arguments[0]: [made_up(50, RECORD)]}, 0, {}, None)
        if function == "exchange.merge":
            table, part = arguments
            if not part.blobs:
                return Result(None, {}, 0, {}, None)
            row_bytes = part.blobs[0].memory // part.blobs[0].rows
            return Result(None, {table: [made_up(task.unit.weight, row_bytes, part.low, part.high - 1)]}, 0, {}, None)
        if function == "ledger.write":
            return Result([], {"ledger": [made_up(0, 0)]}, 0, {}, None)
        value, writes = VALUES.get(function), WRITTEN.get(function, [])
        if function == "delivery.deliver":
            row_bytes = arguments[0].blobs[0].memory // arguments[0].blobs[0].rows
            return Result(None, {self._step.shared[0]: [made_up(task.unit.weight, row_bytes)]}, 0, {}, None)
        if function in ("dedup.record", "against.drop_texts", "corpus_stage.apply", "corpora.join"):
            value = Left(documents * 5 // 6, documents * 5 // 6 * TEXT, 0, {})
        if function == "shards.write":
            value = [WrittenShard("train", "main", documents, 0, {"parquet": made_up(0, 0)})]
        if function == "index.index_ledger" and self.has_cuts:
            writes = [*writes, CUTS]
        blobs = {}
        for table, rows, row_bytes, stays_in_range in writes:
            ends = _ends(arguments[0]) if stays_in_range else ()
            if table == "uncut":  # each file of it is for one unit
                ends = (int(next(_names)[:15], 16) * 8,) * 2
            blobs[table] = [made_up(math.ceil(rows * documents), row_bytes, *ends)]
        return Result(value, blobs, 0, {}, None)


def _ends(argument: Blob | Partition) -> tuple[int, int]:
    return (argument.first, argument.last) if isinstance(argument, Blob) else (argument.low, argument.high - 1)


def _files_in(argument: object, space: Workspace) -> int:
    match argument:
        case Partition():
            return len(argument.blobs)
        case Table() if argument.files:  # from which a unit picks one narrow range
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
    state.drops = {Reason.DUPLICATE: documents // 6}
    state.put(SharedTokenizer(state.share(b""), GPT2))
    return state


def _earlier_corpus(folder: Location, documents: int) -> tuple[Location, Any]:
    shards = math.ceil(documents * TEXT / CurationSettings().output.shard_bytes)
    paths = [f"train/{n}" for n in range(shards)] + [f"ledger/{n}" for n in range(0, documents, ROWS_PER_UNIT)]
    files = [CorpusFile(path, next(_names), folder / path) for path in paths]
    return folder, SimpleNamespace(corpus_id=next(_names), files_in=lambda _: files)


def _stages(state: State, documents: int, has_all: bool) -> list[Stage]:
    """Leave out those that look at the inputs."""
    settings = CurationSettings().with_values({"dedup.paragraphs": has_all})
    filters = SharedFilters.share(state, selection := Selection(settings), state.get(SharedTokenizer).for_workers)
    shared = Shared(filters, [], [SharedFilter.of(*named) for named in corpus_stages(settings)], None)
    against = [_earlier_corpus(state.space.work / "earlier", documents)] if has_all else []
    runner = SimpleNamespace(is_local=False, workers=1, advice="")
    stages = recipe(Plan(settings, selection, against=against), ("main",), shared, Provenance({}, {}), runner)
    return [stage for stage in stages if stage.name != "sources"]


class _LedgerFile(CorpusFile):
    def rows(self) -> int:
        return ROWS_PER_UNIT


def _corpus_to_merge(folder: Location, documents: int) -> tuple[Location, Any]:
    per_shard = CurationSettings().output.shard_bytes // TEXT
    shards = [ShardInfo("train", "main", f"train/{n}", "", per_shard, 0) for n in range(0, documents, per_shard)]
    files = [CorpusFile(shard.text, next(_names), folder / shard.text) for shard in shards]
    files += [_LedgerFile(f"ledger/{n}", next(_names), folder / f"{n}") for n in range(0, documents, ROWS_PER_UNIT)]
    described = {"shards": shards, "tokenizer": GPT2, "scores": [], "lacking": [], "counts": {"sources": ["main"]}}
    return folder, SimpleNamespace(files_in=lambda _: files, **described)


def _merge_stages(state: State, documents: int) -> list[Stage]:
    corpora = [_corpus_to_merge(state.space.work / name, documents // 2) for name in "ab"]
    state.tables.clear()
    revision = Revision(corpora, CurationSettings().with_values({"output.tokens": False}))
    return list(selecting(revision, [], None, Provenance({}, {})))


def _steps(stages: list[Stage]) -> Iterator[tuple[Stage, Step[Any] | Update]]:
    """Stop where the report looks into its files."""
    for stage in stages:
        for step in stage.steps():
            if isinstance(step, Step):
                if (stage.name, step.name) == ("report", "look up"):
                    return
                yield stage, merging(step.exchanges)
            yield stage, step


class Totals(NamedTuple):
    units: int
    files: int  # that all units are given
    most_files: dict[str, int]  # for a unit of each step, on average
    picked_files: int


def simulate(documents: int, run: Run) -> Totals:
    units, files, most = 0, 0, Counter[str]()
    with tempfile.TemporaryDirectory() as folder:
        state = _as_read(Workspace(Location(folder), "run"), documents)
        has_all = run == "all"
        stages = _merge_stages(state, documents) if run == "select" else _stages(state, documents, has_all)
        for stage, step in _steps(stages):
            if not stage.due_test()(state):
                continue
            if not isinstance(step, Step):
                step(state)
                continue
            *bundles, started = (runner := Pretender(stage.name, step)).plan(state)
            runner.documents_per_weight, runner.has_cuts = documents / max(started.timing.total, 1), has_all
            state = runner.collect(started, list(map(runner.run, bundles))).state
            units, files = units + started.timing.units, files + runner.opened
            most |= Counter({f"{stage.name}: {step.name}": runner.opened // max(started.timing.units, 1)})
    return Totals(units, files, most, sum(state.table(name).files for name in PICKED))


def measure(documents: int, run: Run) -> None:
    gc.freeze()  # as a worker does
    gc.set_threshold(50_000)
    started_at, totals = time.process_time(), simulate(documents, run)
    seconds, peak = time.process_time() - started_at, high_water_mark(os.getpid()) / 1e6
    most = ", ".join(f'{files:,} in "{step}"' for step, files in Counter(totals.most_files).most_common(3))
    print(
        f"{documents:,} documents: {totals.units:,} units are given {totals.files:,} files, at most {most}; "
        f"{totals.picked_files:,} are left for the report; {seconds:,.0f} CPU-s, peak {peak:,.0f} MB"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    for run in ("all", "select"):
        parser.add_argument(f"--{run}", dest="run", action="store_const", const=run, default="default")
    parser.add_argument("sizes", nargs="*", default=["1e7", "1e8", "1e9"])
    options = parser.parse_args()
    if len(options.sizes) == 1:
        measure(int(float(options.sizes[0])), options.run)
    else:
        flags = [] if options.run == "default" else [f"--{options.run}"]
        for size in options.sizes:  # each in a process of its own, for its peak
            subprocess.run([sys.executable, "-m", "benchmarks.planners", *flags, size], check=True)
