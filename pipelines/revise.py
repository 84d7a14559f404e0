"""`webtext select` and `webtext remove`: the graph, from finished corpora to a new one."""

import contextlib
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from webtext.core.display import Display
from webtext.core.errors import WebtextError
from webtext.core.storage import Location
from webtext.corpus.manifest import TOKENIZER_FILE, Manifest
from webtext.curate.filters.selection import Selection
from webtext.curate.removals import Removals
from webtext.curate.settings import CurationSettings
from webtext.pipelines.cache.blobs import Blob
from webtext.pipelines.cache.state import State, Workspace
from webtext.pipelines.driver import run_stages, started, warn_of_unused
from webtext.pipelines.folders import REMOVING
from webtext.pipelines.graph.stage import Stage
from webtext.pipelines.publish import finish_publishing, publish_corpus, publish_ledger
from webtext.pipelines.purge import purge_if_pending, save_removals
from webtext.pipelines.stages.corpora import ReadCorpora
from webtext.pipelines.stages.dedup import Deduplicate
from webtext.pipelines.stages.facts import Columns, Crowded, Read, Report, SharedTokenizer
from webtext.pipelines.stages.index import delete_index
from webtext.pipelines.stages.ledger import WriteLedger
from webtext.pipelines.stages.product import Product, Recorded, product_of
from webtext.pipelines.stages.prune import PruneCache
from webtext.pipelines.stages.remove import Remove, taken
from webtext.pipelines.stages.report import WriteReport
from webtext.pipelines.stages.shards import WriteShards
from webtext.pipelines.status import JobStatus

Corpora = list[tuple[Location, Manifest]]
_CARRIED = ("rules", "findings", "benchmarks", "switched_off", "long_reasons", "tokenizer")


@dataclass(frozen=True)
class Revision:
    corpora: Corpora
    settings: CurationSettings  # of which output and dedup count
    where: str | None = None

    @property
    def scores(self) -> list[str]:
        return [*dict.fromkeys(name for _, manifest in self.corpora for name in manifest.scores)]


def revise(revision: Revision, removals: Blob | None, recorded: Recorded | None) -> Iterator[Stage]:
    """Without `recorded`, nothing is written."""
    settings = revision.settings
    yield ReadCorpora(revision.corpora, revision.scores, revision.where, settings.output.tokens and bool(recorded))
    if len(revision.corpora) > 1:
        sources = (source for _, manifest in revision.corpora for source in manifest.counts["sources"])
        yield Deduplicate(settings.dedup.threshold, (*dict.fromkeys((*settings.dedup.priority, *sources)),))
    if removals:
        yield Remove(removals, settings.dedup.threshold)
    if recorded:
        yield from (WriteShards(settings), WriteLedger(), WriteReport(recorded), PruneCache())


def select_into(
    out: Location, revision: Revision, workers: int | None, beam_flags: Sequence[str], display: Display
) -> tuple[Product, Location]:
    """Return what was made, and where its ledger is."""
    with started(out, None, workers, beam_flags) as (runner, space):
        removals = Removals.of_corpus(out)
        for folder, _ in revision.corpora:
            removals |= Removals.of_corpus(folder)
        lineage = [manifest.as_parent("selected", revision.where) for _, manifest in revision.corpora]
        start, recorded = _start(space, runner.bundles, revision), _recorded(revision, lineage)
        stages = revise(revision, start.share(removals.to_bytes()) if removals else None, recorded)
        state = run_stages(runner, list(stages), start, display)
        product, new = product_of(state, recorded), taken(state)
        save_removals(removals | new.removals, out, purge=bool(new.rows))
        if product.manifest:
            publish_corpus(out, space.store, product.files, product.manifest, state.get(Report).html)
        ledger = out / "ledger" if product.manifest else publish_ledger(out, space.store, product.files)
        purge_if_pending(out, space.work)
        return product, ledger


def remove_from(
    folder: Location,
    listed: Removals,
    plan: Callable[[Manifest], Revision],
    dry_run: bool,
    workers: int | None,
    beam_flags: Sequence[str],
    display: Display,
) -> list[dict[str, Any]]:
    """Return the records that go. The job has a cache of its own, which is deleted afterwards."""
    with started(folder, None, workers, beam_flags) as (runner, main), contextlib.ExitStack() as stack:
        finish_publishing(folder)
        revision, space = plan(manifest := Manifest.read(folder)), Workspace(main.work / REMOVING, uuid.uuid4().hex)
        stack.callback(space.work.delete_folder)
        removals, start = Removals.of_corpus(folder) | listed, _start(space, runner.bundles, revision)
        recorded = _recorded(revision, manifest.lineage)
        stages = revise(revision, start.share(removals.to_bytes()), None if dry_run else recorded)
        state = run_stages(runner, list(stages), start, display)
        warn_of_unused(state, listed, display)
        new = taken(state)
        if not dry_run:
            product = product_of(state, recorded)
            if product.manifest is None:
                raise WebtextError(
                    f"The list would leave no document, so nothing was changed. Delete {folder} instead."
                )
            save_removals(removals | new.removals, folder, purge=True)
            if new.rows:
                delete_index(folder)
                publish_corpus(folder, space.store, product.files, product.manifest, state.get(Report).html)
            purge_if_pending(folder, main.work)
        return new.rows


def _start(space: Workspace, bundles: int, revision: Revision) -> State:
    state, manifests = State(space, JobStatus(space.folder), bundles), [own for _, own in revision.corpora]
    counts, (folder, first) = [manifest.counts for manifest in manifests], revision.corpora[0]
    skipped = sum((Counter(own["skipped"]) for own in counts), Counter[str]())
    state.put(
        Read(sum(own["records"] for own in counts), skipped, [n for own in counts for n in own["damaged_inputs"]])
    )
    state.put(Crowded(sum(own["crowded_buckets"] for own in counts)))
    state.put(Columns(revision.scores))
    files = {file.path: file for file in first.files_in(folder)}
    definition = files[TOKENIZER_FILE].checked().read_bytes() if revision.settings.output.tokens else b""
    state.put(SharedTokenizer(state.share(definition), first.tokenizer))
    return state


def _recorded(revision: Revision, lineage: list[dict[str, Any]]) -> Recorded:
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
    return Recorded(settings, {}, revision.scores, lineage, carried)
