"""`webtext select` and `webtext remove`: the graph, from finished corpora to a new one."""

import contextlib
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from webtext.core.display import Display
from webtext.core.errors import WebtextError
from webtext.core.storage import Location
from webtext.corpus.cache import forget_replaced
from webtext.corpus.manifest import TOKENIZER_FILE, Manifest
from webtext.curate.filters.selection import Selection
from webtext.curate.lineage import ancestors
from webtext.curate.removals import Removals
from webtext.curate.settings import CurationSettings
from webtext.curate.sources.overview import some_of
from webtext.pipelines.driver import run_stages, started, warn_of_unused
from webtext.pipelines.engine.blobs import Blob
from webtext.pipelines.engine.shared_removals import share_removals
from webtext.pipelines.engine.stage import Stage
from webtext.pipelines.engine.state import REMOVING, State, Workspace
from webtext.pipelines.engine.status import JobStatus
from webtext.pipelines.engine.summaries import Columns, Crowded, InPlace, Read, Report, Shards, SharedTokenizer
from webtext.pipelines.folders import Need, work_folder
from webtext.pipelines.publish import finish_publishing, publish_corpus, publish_ledger
from webtext.pipelines.purge import purge_if_pending, save_removals
from webtext.pipelines.replacing import corpus_inputs, refuse_to_leave_out, remember_inputs, remembered_inputs
from webtext.pipelines.stages.corpora import ReadCorpora
from webtext.pipelines.stages.dedup import deduplicating, deduplicating_cut_texts
from webtext.pipelines.stages.fingerprints import FingerprintDrops
from webtext.pipelines.stages.index import delete_index
from webtext.pipelines.stages.ledger import WriteLedger
from webtext.pipelines.stages.listed import FindListed
from webtext.pipelines.stages.product import Product, Provenance, product_of
from webtext.pipelines.stages.prune import PruneCache
from webtext.pipelines.stages.redact import Redact
from webtext.pipelines.stages.relink import RelinkDuplicates
from webtext.pipelines.stages.remove import Remove, taken
from webtext.pipelines.stages.report import WriteReport
from webtext.pipelines.stages.shards import WriteShards
from webtext.pipelines.stages.trim import TrimShards

Corpora = list[tuple[Location, Manifest]]
SMALL_RECORDS = 10_000
_CARRIED = ("rules", "findings", "benchmarks", "switched_off", "long_reasons", "tokenizer")


@dataclass(frozen=True)
class Revision:
    corpora: Corpora
    settings: CurationSettings  # of which output and dedup count
    where: str | None = None

    @property
    def scores(self) -> list[str]:
        return [*dict.fromkeys(name for _, manifest in self.corpora for name in manifest.scores)]


class Takedown(NamedTuple):
    rows: pa.Table  # the records that go
    out_of_reach: list[str]  # what may still hold their text


def selecting(revision: Revision, removals: Blob | None, provenance: Provenance) -> Iterator[Stage]:
    settings, threshold = revision.settings, revision.settings.dedup.threshold
    yield ReadCorpora(revision.corpora, revision.scores, revision.where, settings.output.tokens)
    if removals:
        yield from (FindListed(removals), Remove(removals, threshold))
    if len(revision.corpora) > 1:
        sources = (source for _, manifest in revision.corpora for source in manifest.counts["sources"])
        priority = (*dict.fromkeys((*settings.dedup.priority, *sources)),)
        yield from deduplicating(threshold, priority)
        yield from deduplicating_cut_texts(threshold, priority)
        yield FingerprintDrops()
    yield from (
        RelinkDuplicates(),
        Redact(),
        WriteShards(settings),
        WriteLedger(),
        WriteReport(provenance),
        PruneCache(),
    )


def removing(revision: Revision, removals: Blob, provenance: Provenance | None) -> Iterator[Stage]:
    """Without `provenance`, nothing is written."""
    yield ReadCorpora(revision.corpora, revision.scores, None, tokens=False)
    yield from (FindListed(removals), Remove(removals, revision.settings.dedup.threshold))
    if provenance:
        yield from (TrimShards(), WriteLedger(), WriteReport(provenance))


def select_into(
    out: Location, revision: Revision, replace: bool, workers: int | None, beam_flags: Sequence[str], display: Display
) -> tuple[Product, Location]:
    """Return what was made, and where its ledger is."""
    with started(out, None, workers, beam_flags, Need.NOTHING) as (runner, space):
        if not replace:
            refuse_to_leave_out(out, corpus_inputs(revision.corpora))
        removals = Removals.of_corpus(out)
        for folder, _ in revision.corpora:
            removals |= Removals.of_corpus(folder)
        lineage = [manifest.as_parent("selected", revision.where) for _, manifest in revision.corpora]
        start, provenance = _start(space, runner.bundles, revision), _provenance(revision, lineage)
        state = run_stages(
            runner, list(selecting(revision, share_removals(start, removals), provenance)), start, display
        )
        product, new = product_of(state, provenance), taken(state)
        save_removals(removals := (removals | new.removals).lasting(), out, purge=bool(len(new.rows)))
        if product.manifest:
            publish_corpus(out, space.store, product.files, product.manifest, state.get(Report).html, display.say)
            remember_inputs(out, corpus_inputs(revision.corpora))
        ledger = out / "ledger" if product.manifest else publish_ledger(out, space.store, product.files)
        purge_if_pending(out, space.work, removals)
        return product, ledger


def remove_from(
    folder: Location,
    work_dir: Location | None,
    listed: Removals,
    plan: Callable[[Manifest], Revision],
    dry_run: bool,
    workers: int | None,
    beam_flags: Sequence[str],
    display: Display,
) -> Takedown:
    """The job has a cache of its own, which is deleted afterwards. The corpus is not copied into it."""
    work_dir, need = (None, Need.NOTHING) if dry_run else (work_dir, Need.TO_CLEAR)
    with started(folder, work_dir, workers, beam_flags, need) as (runner, main), contextlib.ExitStack() as stack:
        finish_publishing(folder)
        revision, space = plan(manifest := Manifest.read(folder)), Workspace(main.work / REMOVING, uuid.uuid4().hex)
        stack.callback(space.work.delete_folder)
        removals, start = Removals.of_corpus(folder) | listed, _start(space, runner.bundles, revision)
        start.put(InPlace(manifest.shards, {file.path: file for file in manifest.files_in(folder)}))
        provenance, shared = _provenance(revision, manifest.lineage), share_removals(start, removals)
        assert shared
        state = run_stages(runner, list(removing(revision, shared, None if dry_run else provenance)), start, display)
        warn_of_unused(state, listed, display)
        new = taken(state)
        if not dry_run:
            product = product_of(state, provenance)
            if product.manifest is None:
                raise WebtextError(
                    f"The list would leave no document, so nothing was changed. Delete {folder} instead."
                )
            save_removals(removals := (removals | new.removals).lasting(), folder, purge=True)
            if len(new.rows):
                delete_index(folder)
                forget_replaced(manifest, product.manifest)
                report, in_place = state.get(Report).html, state.get(Shards).in_place
                publish_corpus(folder, space.store, product.files, product.manifest, report, display.say, in_place)
            purge_if_pending(folder, main.work, removals)
        return Takedown(new.rows, list(_out_of_reach(folder, manifest, main.work, new.rows)))


def _out_of_reach(folder: Location, manifest: Manifest, cleared: Location, rows: pa.Table) -> Iterator[str]:
    inputs = remembered_inputs(folder) or []
    paths, behind = {each.name: each.path for each in inputs}, list(ancestors(manifest.lineage))
    for corpus_id, relation in {each["corpus_id"]: each["relation"] for each in behind}.items():
        where = f" in {paths[corpus_id]}" if corpus_id in paths else ""
        how = "built against" if relation == "against" else "made from"
        yield f"corpus {corpus_id[:12]}{where}, which this one was {how}: run the same command on it"
    if manifest.settings["tokenizer"].get("train") and pc.any(rows["reason"].is_null()).as_py():
        yield "the tokenizer, which was trained on the text: build the corpus again to train a new one"
    if (work := work_folder(folder)) != cleared:
        yield f"the work folder {work}, since this corpus may be a copy: if it is not, add --work-dir {work}"
    if files := [each.path for each in inputs if each.size]:
        yield f"your input files: {some_of(files)}"
        if (work / "blobs").exists() and manifest.counts["reasons"]:
            yield f"any dropped page in {work} that has it among other text: run `webtext dataset` again to clear those"


def _start(space: Workspace, bundles: int, revision: Revision) -> State:
    (folder, first), counts = revision.corpora[0], [manifest.counts for _, manifest in revision.corpora]
    records, damaged = sum(each["records"] for each in counts), [n for each in counts for n in each["damaged_inputs"]]
    state = State(space, JobStatus(space.folder), bundles, is_small=records < SMALL_RECORDS)
    state.put(Read(records, sum((Counter(each["skipped"]) for each in counts), Counter[str]()), damaged))
    state.put(Crowded(sum(each["crowded_buckets"] for each in counts)))
    state.put(Columns(revision.scores))
    files = {file.path: file for file in first.files_in(folder)}
    definition = files[TOKENIZER_FILE].checked().read_bytes() if revision.settings.output.tokens else b""
    state.put(SharedTokenizer(state.share(definition), first.tokenizer))
    return state


def _provenance(revision: Revision, lineage: list[dict[str, Any]]) -> Provenance:
    """One corpus passes on its recipe and what its filters found. Those of several stand in the lineage alone."""
    (_, first), *others = revision.corpora
    ours = Selection(CurationSettings()).for_manifest(revision.settings)
    if others:
        settings = {name: first.settings[name] for name in ("split", "tokenizer")} | {"dedup": ours["dedup"]}
    else:  # an earlier release had fewer settings
        defaults = Selection(CurationSettings()).for_manifest(CurationSettings()) if "filter" in first.settings else {}
        settings = {name: defaults.get(name, {}) | first.settings.get(name, {}) for name in first.settings | defaults}
    settings["output"] = ours["output"] | {"measures": first.settings["output"].get("measures", [])}
    carried = {name: first.counts[name] for name in _CARRIED if name in first.counts and not others}
    return Provenance(settings, {}, lineage, carried)
