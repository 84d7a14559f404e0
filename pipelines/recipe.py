"""The whole recipe, stage by stage."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from webtext.core.storage import Location
from webtext.corpus.manifest import Manifest
from webtext.curate.dedup.bands import choose_banding
from webtext.curate.filters.selection import Selection
from webtext.curate.removals import Removals
from webtext.curate.scores.base import Scorer
from webtext.curate.scores.choice import score_settings
from webtext.curate.settings import CurationSettings
from webtext.pipelines.cache.blobs import Blob
from webtext.pipelines.graph.stage import Stage
from webtext.pipelines.stages.against import DropEarlierLinks, DropEarlierTexts
from webtext.pipelines.stages.clean import Clean
from webtext.pipelines.stages.dedup import Deduplicate
from webtext.pipelines.stages.extract import Extract, ExtractAsRead
from webtext.pipelines.stages.fetch import Fetch
from webtext.pipelines.stages.index import WriteIndex
from webtext.pipelines.stages.ledger import WriteLedger
from webtext.pipelines.stages.links import FilterLinks
from webtext.pipelines.stages.paragraphs import CutRepeatedParagraphs
from webtext.pipelines.stages.product import Recorded
from webtext.pipelines.stages.prune import PruneCache
from webtext.pipelines.stages.remove import Remove
from webtext.pipelines.stages.report import WriteReport
from webtext.pipelines.stages.score import CutByScore, Score, SharedScorer
from webtext.pipelines.stages.shards import WriteShards
from webtext.pipelines.stages.shared_filters import SharedFilters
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

    def reaches(self, end: str | None) -> bool:
        return _ENDS.index(self.until) >= _ENDS.index(end)


@dataclass(frozen=True)
class Shared:
    """The user's files, as the workers get them."""

    filters: SharedFilters | None  # None if the plan ends before them
    scorers: list[SharedScorer]
    removals: Blob | None


def recipe(
    plan: Plan, sources: tuple[str, ...], shared: Shared, recorded: Recorded, on_one_machine: bool
) -> Iterator[Stage]:
    """`sources` are in the order of their priority."""
    settings, threshold = plan.settings, plan.settings.dedup.threshold
    yield ReadSources(settings, on_one_machine, ExtractAsRead(settings.extract, plan.retry_failed), shared.removals)
    yield FilterLinks(settings, plan.sample)
    yield from (DropEarlierLinks(*corpus, threshold, number) for number, corpus in enumerate(plan.against))
    if plan.reaches("fetch"):
        yield Fetch(settings, plan.retry_failed, shared.removals)
    if shared.filters:
        yield Extract(settings.extract, plan.retry_failed)
        if shared.scorers:
            yield Score(shared.scorers, settings.writing)
        yield Clean(shared.filters, settings.boilerplate.min_pages)
    if plan.reaches("dedup"):
        yield Deduplicate(threshold, sources)
        if shared.removals:
            yield Remove(shared.removals, threshold)
        yield from (DropEarlierTexts(*corpus, threshold, number) for number, corpus in enumerate(plan.against))
        if settings.dedup.paragraphs:
            min_tokens = {source: plan.filters.of(source).settings.min_tokens for source in sources}
            yield CutRepeatedParagraphs(settings.dedup, settings.split, min_tokens)
        if limits := {
            name: own for name, own in score_settings(settings).items() if (own.min, own.max) != (None, None)
        }:
            yield CutByScore(limits)
    if not plan.until and settings.tokenizer.train:
        yield TrainTokenizer(settings)
    if not plan.until:
        yield WriteShards(settings)
    yield WriteLedger()
    yield CheckInputs()
    if not plan.until:
        yield WriteIndex(choose_banding(threshold))
        yield WriteReport(recorded)
    if not plan.until and not plan.sample:
        yield PruneCache()
