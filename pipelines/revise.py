"""`webtext select` and `webtext remove`: the graph, from finished corpora to a new one."""

import contextlib
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from webtext.core.display import Display
from webtext.core.errors import WebtextError
from webtext.core.storage import Location
from webtext.corpus.cache import forget_replaced
from webtext.corpus.manifest import SPLITS, TOKENIZER_FILE, Manifest
from webtext.curate.filters.selection import Files, Selection, with_later_settings
from webtext.curate.lineage import ancestors, generation
from webtext.curate.mixture import Mixture
from webtext.curate.records import Reason
from webtext.curate.removals import Removals
from webtext.curate.scores.base import Scorer
from webtext.curate.scores.choice import score_limits, scorers
from webtext.curate.settings import CurationSettings
from webtext.curate.sources.overview import some_of
from webtext.pipelines.driver import SMALL_RECORDS, run_stages, started, warn_of_unused
from webtext.pipelines.engine.blobs import Blob
from webtext.pipelines.engine.shared_filters import SharedFilter
from webtext.pipelines.engine.shared_removals import share_removals
from webtext.pipelines.engine.stage import Stage
from webtext.pipelines.engine.state import REMOVING, State, Workspace
from webtext.pipelines.engine.status import JobStatus
from webtext.pipelines.engine.summaries import (
    Columns,
    Crowded,
    Filtered,
    InPlace,
    Read,
    Report,
    Shards,
    SharedTokenizer,
)
from webtext.pipelines.folders import Need, work_folder
from webtext.pipelines.publish import finish_publishing, publish_corpus, publish_ledger
from webtext.pipelines.purge import purge_if_pending, save_removals
from webtext.pipelines.replacing import corpus_inputs, refuse_to_leave_out, remember_inputs, remembered_inputs
from webtext.pipelines.stages.added_scores import ScoreCorpora
from webtext.pipelines.stages.copies import CountCopies
from webtext.pipelines.stages.corpora import ReadCorpora
from webtext.pipelines.stages.dedup import deduplicating, deduplicating_cut_texts
from webtext.pipelines.stages.fingerprints import FingerprintDrops
from webtext.pipelines.stages.index import delete_index
from webtext.pipelines.stages.ledger import WriteLedger
from webtext.pipelines.stages.listed import FindListed
from webtext.pipelines.stages.mix import Mix, SpreadRepeats
from webtext.pipelines.stages.product import Product, Provenance, product_of
from webtext.pipelines.stages.prune import PruneCache
from webtext.pipelines.stages.redact import Redact
from webtext.pipelines.stages.relink import RelinkDuplicates
from webtext.pipelines.stages.remove import Remove, taken
from webtext.pipelines.stages.report import WriteReport
from webtext.pipelines.stages.score import CutByScore, described
from webtext.pipelines.stages.shards import WriteShards
from webtext.pipelines.stages.trim import TrimShards

Corpora = list[tuple[Location, Manifest]]
_CARRIED = ("rules", "findings", "benchmarks", "switched_off", "long_reasons", "tokenizer")


@dataclass(frozen=True)
class Revision:
    corpora: Corpora
    settings: CurationSettings  # of which output, dedup, the scores and the card count
    where: str | None = None
    names: Mapping[Location, str] = field(default_factory=dict)  # of the corpora that become one source each
    mixture: Mixture = field(default_factory=Mixture)

    @property
    def scores(self) -> list[str]:
        stored = (name for _, manifest in self.corpora for name in manifest.scores)
        return [*dict.fromkeys([*stored, *self.settings.scores])]

    @property
    def sources(self) -> list[str]:
        """In the order of the corpora."""
        stored = ((folder, source) for folder, manifest in self.corpora for source in manifest.counts["sources"])
        return [*dict.fromkeys(self.names.get(folder, source) for folder, source in stored)]

    @property
    def lineage(self) -> list[dict[str, Any]]:
        """That of a selection."""
        asked = {"mixture": self.mixture and self.mixture.for_manifest(), "added_scores": list(self.settings.scores)}
        return [
            manifest.as_parent("selected", self.where)
            | {key: value for key, value in ({"name": self.names.get(folder)} | asked).items() if value}
            for folder, manifest in self.corpora
        ]


class Takedown(NamedTuple):
    rows: pa.Table  # the records that go
    out_of_reach: list[str]  # what may still hold their text


def selecting(
    revision: Revision, scorers: list[SharedFilter[Scorer]], removals: Blob | None, provenance: Provenance
) -> Iterator[Stage]:
    settings, threshold, corpora = revision.settings, revision.settings.dedup.threshold, revision.corpora
    if scorers:
        files = (file for folder, manifest in corpora for file in manifest.files_in(folder))
        yield ScoreCorpora([file for file in files if file.path.startswith(SPLITS)], scorers)
    yield ReadCorpora(corpora, revision.where, settings.output.tokens, revision.names, list(settings.scores))
    if removals:
        yield from (FindListed(removals), Remove(removals, threshold))
    if len(corpora) > 1:
        priority = (*dict.fromkeys((*settings.dedup.priority, *revision.sources)),)
        yield from deduplicating(threshold, priority)
        yield from deduplicating_cut_texts(threshold, priority)
    if limits := score_limits(settings):
        yield CutByScore(limits)
    yield from (RelinkDuplicates(), Redact(), CountCopies())
    if revision.mixture:
        yield Mix(revision.mixture, generation(provenance.lineage))
        yield RelinkDuplicates().named("RelinkAfterMix")
    if len(corpora) > 1 or limits or revision.mixture:
        yield FingerprintDrops()
    if revision.mixture or any("repeats" in manifest.counts for _, manifest in corpora):
        yield SpreadRepeats()
    yield from (WriteShards(settings), WriteLedger(), WriteReport(provenance), PruneCache())


def removing(revision: Revision, removals: Blob, provenance: Provenance | None) -> Iterator[Stage]:
    """Without `provenance`, nothing is written."""
    yield ReadCorpora(revision.corpora, None, tokens=False, names={})
    yield from (FindListed(removals), Remove(removals, revision.settings.dedup.threshold))
    if provenance:
        yield from (TrimShards(), WriteLedger(), WriteReport(provenance))


def select_into(
    out: Location, revision: Revision, replace: bool, workers: int | None, beam_flags: Sequence[str], display: Display
) -> tuple[Product, Location]:
    """Return what was made, and where its ledger is."""
    files, unprepared = Files(), scorers(revision.settings)
    with started(out, None, workers, beam_flags, Need.NOTHING) as (runner, space):
        if not replace:
            refuse_to_leave_out(out, corpus_inputs(revision.corpora))
        removals = Removals.of_corpus(out)
        for folder, _ in revision.corpora:
            removals |= Removals.of_corpus(folder)
        start, provenance = _start(space, runner.bundles, revision), _provenance(revision, revision.lineage)
        added = [SharedFilter[Scorer].share(start, each.name, each, each.prepare(files)) for each in unprepared]
        if added:
            provenance.settings["score"] = provenance.settings.get("score", {}) | described(revision.settings, added)
        stages = list(selecting(revision, added, share_removals(start, removals), provenance))
        state = run_stages(runner, stages, start, display)
        product, new = product_of(state, provenance), taken(state)
        product.counts["selection"] = _selection_counts(revision, state, product, new.rows)
        save_removals(removals := (removals | new.removals).lasting(), out, purge=bool(len(new.rows)))
        if product.manifest:
            publish_corpus(out, space.store, product.files, product.manifest, state.get(Report).html, display.say)
            remember_inputs(out, corpus_inputs(revision.corpora))
        ledger = out / "ledger" if product.manifest else publish_ledger(out, space.store, product.files)
        purge_if_pending(out, space.work, removals)
        return product, ledger


def _selection_counts(revision: Revision, state: State, product: Product, removed: pa.Table) -> dict[str, Any]:
    """The ledger's totals also hold what the corpora before this one dropped."""
    counts = [manifest.counts for _, manifest in revision.corpora]
    documents = sum(each["outcomes"][split] for each in counts for split in SPLITS)
    kept = sum(product.counts["outcomes"][split] for split in SPLITS)
    repeats = product.counts["records"] - sum(each["records"] for each in counts)
    dropped = Counter[str](state.get(Filtered).counts.get("rules"))
    dropped[str(Reason.REMOVED)] = removed["reason"].null_count
    dropped[str(Reason.DUPLICATE)] = documents + repeats - kept - dropped.total()
    return {"documents": documents, "dropped": dict(sorted((+dropped).items())), "repeats": repeats}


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
        start.put(Columns(manifest.scores, tuple(manifest.derived)))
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
    else:
        settings = with_later_settings(first.settings) if "filter" in first.settings else dict(first.settings)
    settings["output"] = ours["output"] | {"measures": first.settings["output"].get("measures", [])}
    settings["card"] = ours["card"]
    carried = {name: first.counts[name] for name in _CARRIED if name in first.counts and not others}
    return Provenance(settings, {}, lineage, carried)
