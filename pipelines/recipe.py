"""The whole recipe, stage by stage."""

from collections.abc import Iterator
from dataclasses import dataclass

from webtext.curate.filters.selection import Selection
from webtext.curate.settings import CurationSettings
from webtext.pipelines.graph.stage import Stage
from webtext.pipelines.stages.clean import Clean
from webtext.pipelines.stages.dedup import Deduplicate
from webtext.pipelines.stages.extract import Extract
from webtext.pipelines.stages.fetch import Fetch
from webtext.pipelines.stages.ledger import WriteLedger
from webtext.pipelines.stages.links import FilterLinks
from webtext.pipelines.stages.product import Recorded
from webtext.pipelines.stages.prune import PruneCache
from webtext.pipelines.stages.report import WriteReport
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

    def reaches(self, end: str | None) -> bool:
        return _ENDS.index(self.until) >= _ENDS.index(end)


def recipe(
    plan: Plan, sources: tuple[str, ...], filters: SharedFilters | None, recorded: Recorded, on_one_machine: bool
) -> Iterator[Stage]:
    """`sources` are in the order of their priority. `filters` is None if the plan ends before them."""
    settings = plan.settings
    yield ReadSources(settings, on_one_machine, plan.retry_failed)
    yield FilterLinks(settings, plan.sample)
    if plan.reaches("fetch"):
        yield Fetch(settings, plan.retry_failed)
    if filters:
        yield Extract(settings.extract, plan.retry_failed)
        yield Clean(filters, settings.boilerplate.min_pages)
    if plan.reaches("dedup"):
        yield Deduplicate(settings.dedup.threshold, sources)
    if not plan.until and settings.tokenizer.train:
        yield TrainTokenizer(settings)
    if not plan.until:
        yield WriteShards(settings)
    yield WriteLedger()
    yield CheckInputs()
    if not plan.until:
        yield WriteReport(recorded)
    if not plan.until and not plan.sample:
        yield PruneCache()
