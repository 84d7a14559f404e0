"""The whole recipe, stage by stage."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from webtext.core.storage import Location
from webtext.corpus.bpe import pieces_for
from webtext.corpus.manifest import Manifest
from webtext.corpus.tokenizer import TRAINED_PIECES
from webtext.curate.dedup.bands import choose_banding
from webtext.curate.filters.selection import Selection
from webtext.curate.removals import Removals
from webtext.curate.scores.base import Scorer
from webtext.curate.scores.choice import score_limits
from webtext.curate.settings import CurationSettings
from webtext.curate.stages.base import CorpusStage
from webtext.curate.stages.boilerplate import RemoveBoilerplate
from webtext.pipelines.engine.blobs import Blob
from webtext.pipelines.engine.corpus_stage import RunCorpusStage
from webtext.pipelines.engine.shared_filters import SharedFilter, SharedFilters
from webtext.pipelines.engine.stage import Stage
from webtext.pipelines.stages.against import DropEarlierLinks, DropEarlierTexts
from webtext.pipelines.stages.clean import Clean
from webtext.pipelines.stages.copies import CountCopies
from webtext.pipelines.stages.dedup import deduplicating, deduplicating_cut_texts
from webtext.pipelines.stages.extract import Extract, ExtractAsRead
from webtext.pipelines.stages.fetch import Fetch
from webtext.pipelines.stages.fingerprints import FingerprintDrops
from webtext.pipelines.stages.index import WriteIndex
from webtext.pipelines.stages.ledger import WriteLedger
from webtext.pipelines.stages.links import FilterLinks
from webtext.pipelines.stages.listed import FindListed
from webtext.pipelines.stages.product import Provenance
from webtext.pipelines.stages.prune import PruneCache
from webtext.pipelines.stages.redact import Redact
from webtext.pipelines.stages.relink import RelinkDuplicates
from webtext.pipelines.stages.remove import Remove
from webtext.pipelines.stages.report import WriteReport
from webtext.pipelines.stages.score import ComputeScores, CutByScore
from webtext.pipelines.stages.shards import WriteShards
from webtext.pipelines.stages.sources import CheckInputs, ReadSources
from webtext.pipelines.stages.tokenizer import TrainTokenizer

if TYPE_CHECKING:  # the workers import this module, and need no Beam
    from webtext.pipelines.runners.runner import Runner

_ENDS = ("links", "fetch", "clean", "dedup", None)


@dataclass(frozen=True)
class Plan:
    settings: CurationSettings
    filters: Selection
    until: str | None = None  # the last stage to run
    sample: int | None = None
    retry_failed: bool = False
    scorers: list[Scorer] = field(default_factory=list)
    against: list[tuple[Location, Manifest]] = field(default_factory=list)  # earlier corpora
    removals: Removals = field(default_factory=Removals)
    input_corpora: list[tuple[Location, Manifest]] = field(default_factory=list)
    replace: bool = False  # a finished corpus, even if some of its inputs are left out
    pieces: str = TRAINED_PIECES  # how a trained tokenizer cuts text

    def reaches(self, end: str | None) -> bool:
        return _ENDS.index(self.until) >= _ENDS.index(end)


@dataclass(frozen=True)
class Shared:
    """The user's files, as the workers get them."""

    filters: SharedFilters | None  # None if the plan ends before them
    scorers: list[SharedFilter[Scorer]]
    corpus_stages: list[SharedFilter[CorpusStage]]
    removals: Blob | None


def recipe(
    plan: Plan, sources: tuple[str, ...], shared: Shared, provenance: Provenance, runner: "Runner"
) -> Iterator[Stage]:
    """`sources` are in the order of their priority."""
    settings, threshold = plan.settings, plan.settings.dedup.threshold
    yield ReadSources(settings, runner.is_local, ExtractAsRead(settings.extract, plan.retry_failed), shared.removals)
    yield FilterLinks(settings, plan.sample)
    for number, corpus in enumerate(plan.against):
        yield DropEarlierLinks(*corpus, threshold).named(f"DropEarlierLinks {number}")
    if plan.reaches("fetch"):
        yield Fetch(settings, plan.retry_failed, shared.removals, runner.workers, runner.advice)
    if shared.filters:
        yield Extract(settings.extract, plan.retry_failed)
        if shared.scorers:
            yield ComputeScores(shared.scorers, settings.writing)
        yield Clean(shared.filters, SharedFilter.of("boilerplate", RemoveBoilerplate(settings.boilerplate.min_pages)))
    if plan.reaches("dedup"):
        yield from _without_copies(plan, sources, shared)
    if not plan.until and settings.tokenizer.train:
        yield TrainTokenizer(settings, plan.pieces)
    yield Redact(shared.filters)
    if not plan.until:
        yield from (CountCopies(), WriteShards(settings))
    yield WriteLedger()
    yield CheckInputs()
    if not plan.until:
        yield WriteIndex(choose_banding(threshold), may_have_cuts=bool(shared.corpus_stages))
        yield WriteReport(provenance)
    if not plan.until and not plan.sample:
        yield PruneCache()


def writing(
    settings: CurationSettings, out: Location, removals: Blob | None, provenance: Provenance
) -> Iterator[Stage]:
    """The end of the recipe alone, for the documents of a user's own pipeline."""
    if removals:
        yield from (FindListed(removals), Remove(removals, settings.dedup.threshold))
    if settings.tokenizer.train:
        yield TrainTokenizer(settings, pieces_for(out))
    yield from (RelinkDuplicates(), Redact(), CountCopies(), WriteShards(settings))
    yield from (WriteLedger(), WriteReport(provenance))


def _without_copies(plan: Plan, sources: tuple[str, ...], shared: Shared) -> Iterator[Stage]:
    settings, threshold, removals = plan.settings, plan.settings.dedup.threshold, shared.removals
    if removals:  # only "extracted" has the texts that a filter dropped
        yield from (FindListed(removals), Remove(removals, threshold, ("documents", "extracted")))
    yield from deduplicating(threshold, sources, _earlier_texts(plan))
    yield FingerprintDrops()

    assert shared.filters
    min_tokens = {source: settings.of(source).filter.min_tokens for source in sources}
    for number, stage in enumerate(shared.corpus_stages):
        yield RunCorpusStage(stage, shared.filters.tokenizer, min_tokens).named(f"{stage.name} {number}")
    if shared.corpus_stages:  # what is left of a text can be a copy, though the whole was none
        if removals:
            yield Remove(removals, threshold, ("edited",)).named("RemoveCutTexts")
        yield from deduplicating_cut_texts(threshold, sources, _earlier_texts(plan))
    if limits := score_limits(settings):
        yield CutByScore(limits)
    if limits or shared.corpus_stages:
        yield from (FingerprintDrops().named("FingerprintLaterDrops"), RelinkDuplicates())


def _earlier_texts(plan: Plan) -> list[Stage]:
    threshold = plan.settings.dedup.threshold
    return [
        DropEarlierTexts(*corpus, threshold).named(f"DropEarlierTexts {n}") for n, corpus in enumerate(plan.against)
    ]
