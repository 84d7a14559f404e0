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
from webtext.curate.settings import CurationSettings
from webtext.pipelines.cache.blobs import Blob
from webtext.pipelines.graph.stage import Stage
from webtext.pipelines.stages.against import DropEarlierLinks, DropEarlierTexts
from webtext.pipelines.stages.clean import Clean
from webtext.pipelines.stages.dedup import Deduplicate, DeduplicateCutTexts
from webtext.pipelines.stages.extract import Extract, ExtractAsRead
from webtext.pipelines.stages.fetch import Fetch
from webtext.pipelines.stages.fingerprints import FingerprintDrops
from webtext.pipelines.stages.index import WriteIndex
from webtext.pipelines.stages.ledger import WriteLedger
from webtext.pipelines.stages.links import FilterLinks
from webtext.pipelines.stages.listed import FindListed
from webtext.pipelines.stages.paragraphs import CutRepeatedParagraphs
from webtext.pipelines.stages.product import Recorded
from webtext.pipelines.stages.prune import PruneCache
from webtext.pipelines.stages.redact import Redact
from webtext.pipelines.stages.relink import RelinkDuplicates
from webtext.pipelines.stages.remove import Remove
from webtext.pipelines.stages.report import WriteReport
from webtext.pipelines.stages.score import CutByScore, Score, SharedScorer
from webtext.pipelines.stages.shards import WriteShards
from webtext.pipelines.stages.shared_filters import SharedFilters
from webtext.pipelines.stages.signatures import Sign, SignCutTexts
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
    removals: Blob | None


def recipe(
    plan: Plan, sources: tuple[str, ...], shared: Shared, recorded: Recorded, on_one_machine: bool
) -> Iterator[Stage]:
    """`sources` are in the order of their priority."""
    settings, threshold = plan.settings, plan.settings.dedup.threshold
    yield ReadSources(settings, on_one_machine, ExtractAsRead(settings.extract, plan.retry_failed), shared.removals)
    yield FilterLinks(settings, plan.sample)
    for number, corpus in enumerate(plan.against):
        yield DropEarlierLinks(*corpus, threshold).named(f"DropEarlierLinks {number}")
    if plan.reaches("fetch"):
        yield Fetch(settings, plan.retry_failed, shared.removals)
    if shared.filters:
        yield Extract(settings.extract, plan.retry_failed)
        if shared.scorers:
            yield Score(shared.scorers, settings.writing)
        yield Clean(shared.filters, settings.boilerplate.min_pages)
    if plan.reaches("dedup"):
        yield from _without_copies(plan, sources, shared.removals)
    if not plan.until and settings.tokenizer.train:
        yield TrainTokenizer(settings, plan.pieces)
    yield Redact(shared.filters)
    if not plan.until:
        yield WriteShards(settings)
    yield WriteLedger()
    yield CheckInputs()
    if not plan.until:
        yield WriteIndex(choose_banding(threshold))
        yield WriteReport(recorded)
    if not plan.until and not plan.sample:
        yield PruneCache()


def _without_copies(plan: Plan, sources: tuple[str, ...], removals: Blob | None) -> Iterator[Stage]:
    settings, threshold = plan.settings, plan.settings.dedup.threshold
    if removals:  # only "extracted" has the texts that a filter dropped
        yield from (FindListed(removals), Remove(removals, threshold, ("documents", "extracted")))
    yield Sign()
    for number, corpus in enumerate(plan.against):
        yield DropEarlierTexts(*corpus, threshold).named(f"DropEarlierTexts {number}")
    yield from (Deduplicate(threshold, sources), FingerprintDrops())

    if settings.dedup.paragraphs:  # what is left of a text can be a copy, though the whole was none
        min_tokens = {source: plan.filters.of(source).settings.min_tokens for source in sources}
        yield CutRepeatedParagraphs(settings.dedup, settings.split, min_tokens)
        if removals:
            yield Remove(removals, threshold, ("edited",)).named("RemoveCutTexts")
        yield SignCutTexts()
        for number, corpus in enumerate(plan.against):
            yield DropEarlierTexts(*corpus, threshold).named(f"DropEarlierCutTexts {number}")
        yield DeduplicateCutTexts(threshold, sources)
    limits = {name: own for name, own in settings.scores.items() if (own.min, own.max) != (None, None)}
    if limits:
        yield CutByScore(limits)
    if limits or settings.dedup.paragraphs:
        yield from (FingerprintDrops().named("FingerprintLaterDrops"), RelinkDuplicates())
