"""LSH proposes near-copies: texts that share a bucket, and whose signatures are alike, are joined into groups."""

from functools import partial

import numpy as np
import pyarrow as pa

from webtext.curate.dedup.bands import CROWDED, bucket_sizes, has_likely_match, link_buckets
from webtext.curate.dedup.groups import Numbers, find_groups
from webtext.pipelines.engine.blobs import END, SORT_KEY
from webtext.pipelines.engine.exchange import Partition
from webtext.pipelines.engine.plans import Ranges
from webtext.pipelines.engine.schemas import BANDS, DISTINCT
from webtext.pipelines.engine.stage import Stage, Steps
from webtext.pipelines.engine.state import State
from webtext.pipelines.engine.step import Step
from webtext.pipelines.engine.summaries import Crowded
from webtext.pipelines.engine.tables import fixed_width, join, only
from webtext.pipelines.engine.units import Output
from webtext.pipelines.stages.signatures import bucket_step

# "links", by the number of a text. Each link stands twice, once for either end.
LINKS = pa.schema({"other": pa.int64(), "other_leads": pa.bool_()})
_SHARED = pa.schema({"bucket": pa.int64()})  # by the number of a text
_SKETCHED = BANDS.append(DISTINCT.field("sketch"))  # by bucket

_BAND_ROWS_PER_UNIT = 1_600_000
_LINKS_PER_UNIT = 2_000_000


class ProposeGroups(Stage):
    """records, signatures -> numbered, distinct, links."""

    name = "dedup"

    def __init__(self, threshold: float) -> None:
        self._threshold = threshold

    def steps(self) -> Steps:
        yield bucket_step(self._threshold)
        plan, written = Ranges("bands", rows=_BAND_ROWS_PER_UNIT), ("shared buckets", "crowds")
        yield Step("propose", "bands", plan, _find_shared_buckets, writes=written, finish=_count_crowds, minor=True)
        plan = Ranges("shared buckets", "distinct", rows=_BAND_ROWS_PER_UNIT // 4)
        yield Step("sketch", "bands", plan, _add_sketches, writes=("sketched",), minor=True)
        plan = Ranges("sketched", rows=_BAND_ROWS_PER_UNIT // 4)
        yield Step("link", "bands", plan, _link, (self._threshold,), writes=("links",), finish=_add_crowds, minor=True)


class JoinGroups(Stage):
    """links -> links between each text and the leader of its group.

    No worker sees all links. Each joins those of its range, and that is repeated until none finds anything to join.
    """

    name = "dedup"

    def steps(self) -> Steps:
        plan = Ranges("links", rows=_LINKS_PER_UNIT)
        yield Step("group", "links", plan, _join, finish=partial(_halt, self.label), minor=True)

    def next_round(self, is_first: bool) -> Stage:
        return self


def _count_crowds(state: State, crowded: list[int]) -> None:
    state.put(Crowded(sum(crowded)))


def _add_crowds(state: State, _: object) -> None:
    state.concatenate("links", "links", "crowds")


def _halt(label: str, state: State, are_settled: list[bool]) -> None:
    state.halted_by = None if all(are_settled) else label


def _find_shared_buckets(out: Output, part: Partition) -> int:
    """Return the number of crowded buckets. To compare their pairs would take too long, so each joins a group whole."""
    bands = part.read(out.store, BANDS).sort_by(SORT_KEY)
    buckets, texts = bands[SORT_KEY].to_numpy(), bands["document"].to_numpy()
    sizes = bucket_sizes(buckets)
    is_crowded = sizes > CROWDED
    is_shared = (sizes > 1) & ~is_crowded
    out.table("shared buckets", pa.table([buckets[is_shared]], schema=_SHARED), texts[is_shared])
    _write_groups(out, "crowds", *link_buckets(buckets[is_crowded], texts[is_crowded]))
    return len(np.unique(buckets[is_crowded]))


def _add_sketches(out: Output, part: Partition, distinct: Partition) -> None:
    shared = part.read(out.store, _SHARED)
    known = out.store.pick(distinct.blobs, only(DISTINCT, "sketch"), shared[SORT_KEY].to_numpy())
    sketches = join(shared[SORT_KEY], known, on=SORT_KEY)["sketch"]
    out.table("sketched", pa.table([shared[SORT_KEY], sketches], schema=_SKETCHED), shared["bucket"].to_numpy())


def _link(out: Output, part: Partition, threshold: float) -> None:
    rows = part.read(out.store, _SKETCHED).sort_by(SORT_KEY)
    buckets, texts = rows[SORT_KEY].to_numpy(), rows["document"].to_numpy()
    is_linked = has_likely_match(buckets, fixed_width(rows["sketch"], np.uint8), threshold)
    _write_groups(out, "links", *link_buckets(buckets[is_linked], texts[is_linked]))


def _join(out: Output, part: Partition) -> bool:
    """Return whether these groups are settled, as far as this range can tell."""
    links = part.read(out.store, LINKS)
    first, second = links[SORT_KEY].to_numpy(), links["other"].to_numpy()
    leaders = _write_groups(out, "links", first, second)
    return (part.low, part.high) == (0, END) or bool((np.isin(first, leaders) | np.isin(second, leaders)).all())


def _write_groups(out: Output, table: str, first: Numbers, second: Numbers) -> Numbers:
    """Link each text of these pairs to the leader of its group, and return the leaders."""
    if not len(first):
        return first
    texts, leaders = find_groups(first, second)
    texts, leaders = texts[texts != leaders], leaders[texts != leaders]
    other_leads = np.repeat([True, False], len(texts))
    links = pa.table([np.concatenate([leaders, texts]), other_leads], schema=LINKS)
    out.table(table, links, np.concatenate([texts, leaders]))
    return leaders
