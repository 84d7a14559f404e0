"""The whole recipe, stage by stage."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from webtext.core.storage import Location
from webtext.corpus.manifest import Manifest
from webtext.corpus.tokenizer import TRAINED_PIECES
from webtext.curate.dedup.bands import choose_banding
from webtext.curate.filters.selection import Selection
from webtext.curate.removals import Removals
from webtext.curate.scores.base import Scorer
from webtext.curate.scores.choice import score_settings
from webtext.curate.settings import CurationSettings
from webtext.curate.stages.after_dedup import built_in_stages
from webtext.curate.stages.base import CorpusStage
from webtext.curate.stages.boilerplate import RemoveBoilerplate
from webtext.pipelines.engine.blobs import Blob
from webtext.pipelines.engine.corpus_stage import RunCorpusStage
from webtext.pipelines.engine.shared_filters import SharedFilter, SharedFilters
from webtext.pipelines.engine.stage import Stage
from webtext.pipelines.runners.runner import Runner
from webtext.pipelines.stages.against import DropEarlierLinks, DropEarlierTexts
from webtext.pipelines.stages.clean import Clean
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
from webtext.pipelines.stages.score import CutByScore, Score, SharedScorer
from webtext.pipelines.stages.shards import WriteShards
from webtext.pipelines.stages.sources import CheckInputs, ReadSources
from webtext.pipelines.stages.tokenizer import TrainTokenizer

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
    scorers: list[SharedScorer]
    corpus_stages: list[SharedFilter[CorpusStage]]  # the user's
    removals: Blob | None


def recipe(
    plan: Plan, sources: tuple[str, ...], shared: Shared, provenance: Provenance, runner: Runner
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
            yield Score(shared.scorers, settings.writing)
        yield Clean(shared.filters, SharedFilter.of("boilerplate", RemoveBoilerplate(settings.boilerplate.min_pages)))
    if plan.reaches("dedup"):
        yield from _without_copies(plan, sources, shared)
    if not plan.until and settings.tokenizer.train:
        yield TrainTokenizer(settings, plan.pieces)
    yield Redact(shared.filters)
    if not plan.until:
        yield WriteShards(settings)
    yield WriteLedger()
    yield CheckInputs()
    if not plan.until:
        yield WriteIndex(choose_banding(threshold))
        yield WriteReport(provenance)
    if not plan.until and not plan.sample:
        yield PruneCache()


def _without_copies(plan: Plan, sources: tuple[str, ...], shared: Shared) -> Iterator[Stage]:
    settings, threshold, removals = plan.settings, plan.settings.dedup.threshold, shared.removals
    if removals:  # only "extracted" has the texts that a filter dropped
        yield from (FindListed(removals), Remove(removals, threshold, ("documents", "extracted")))
    yield from deduplicating(threshold, sources, _earlier_texts(plan))
    yield FingerprintDrops()

    corpus_stages = [*(SharedFilter.of(*named) for named in built_in_stages(settings)), *shared.corpus_stages]
    min_tokens = {source: plan.filters.of(source).settings.min_tokens for source in sources}
    yield from (RunCorpusStage(stage, min_tokens) for stage in corpus_stages)
    if corpus_stages:  # what is left of a text can be a copy, though the whole was none
        if removals:
            yield Remove(removals, threshold, ("edited",)).named("RemoveCutTexts")
        yield from deduplicating_cut_texts(threshold, sources, _earlier_texts(plan))
    limits = {name: own for name, own in score_settings(settings).items() if (own.min, own.max) != (None, None)}
    if limits:
        yield CutByScore(limits)
    if limits or corpus_stages:
        yield from (FingerprintDrops().named("FingerprintLaterDrops"), RelinkDuplicates())


def _earlier_texts(plan: Plan) -> list[Stage]:
    threshold = plan.settings.dedup.threshold
    return [
        DropEarlierTexts(*corpus, threshold).named(f"DropEarlierTexts {n}") for n, corpus in enumerate(plan.against)
    ]
