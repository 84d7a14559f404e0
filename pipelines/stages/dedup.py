"""Dedup: in each group that LSH has proposed, exact Jaccard similarity decides.

The texts are taken by source and then by hash, and one is dropped only if it matches one that is kept. So the result
does not depend on the order of the texts.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from webtext.curate.dedup.shingle_file import ShingleFile
from webtext.curate.dedup.shingles import Shingles, shingles
from webtext.curate.dedup.survivors import Match, NearestMisses, find_duplicates
from webtext.curate.dedup.uncut import restored
from webtext.curate.records import NEAR_COPY, Reason
from webtext.pipelines.engine.blobs import SORT_KEY
from webtext.pipelines.engine.exchange import Partition, range_units
from webtext.pipelines.engine.kept import Left, sum_up, write_left
from webtext.pipelines.engine.plans import Ranges
from webtext.pipelines.engine.schemas import DISTINCT, RECORDS, TEXTS
from webtext.pipelines.engine.stage import Stage, Steps
from webtext.pipelines.engine.state import State
from webtext.pipelines.engine.step import Step
from webtext.pipelines.engine.summaries import NearMisses
from webtext.pipelines.engine.tables import find_rows, from_rows, join, mask, only, update
from webtext.pipelines.engine.units import Output, Unit
from webtext.pipelines.stages.candidates import LINKS, JoinGroups, ProposeGroups
from webtext.pipelines.stages.signatures import BringBackFirstPass, Sign, SignCutTexts, has_cuts

# By the leader of their group.
_MEMBERS = pa.schema([("number", pa.int64()), *only(DISTINCT, "id", "source", "uncut"), TEXTS.field("text")])
_DUPLICATES = pa.schema({"kept_id": pa.string(), "similarity": pa.float64()})  # by number
_NUMBERED = RECORDS.append(pa.field("number", pa.int64()))
_MEMBERS_PER_UNIT = 20_000

Pairs = list[tuple[str, str, float]]  # two ids, and their similarity


def deduplicating(threshold: float, priority: tuple[str, ...], earlier: Sequence[Stage] = ()) -> list[Stage]:
    """`priority` names sources, the best first. `earlier` are stages that drop the texts of earlier corpora."""
    return [Sign(), *earlier, ProposeGroups(threshold), JoinGroups(), Deduplicate(threshold, priority)]


def deduplicating_cut_texts(threshold: float, priority: tuple[str, ...], earlier: Sequence[Stage] = ()) -> list[Stage]:
    """Documents can become alike by losing paragraphs."""
    stages = [SignCutTexts(), *deduplicating(threshold, priority, earlier)[1:], BringBackFirstPass()]
    return [stage.named(f"{stage.label} after cuts").only_if(has_cuts) for stage in stages]


class Deduplicate(Stage):
    """numbered, distinct, documents, links -> records"""

    name = "dedup"

    def __init__(self, threshold: float, priority: tuple[str, ...]) -> None:
        self._threshold, self._priority = threshold, priority

    def steps(self) -> Steps:
        read = ("documents", "links")
        yield Step("gather", "documents", _gather_units, _gather, exchanges=read, writes=("members",), minor=True)
        plan, shared = Ranges("members", rows=_MEMBERS_PER_UNIT), (self._threshold, self._priority)
        yield Step("decide", "documents", plan, _decide, shared, writes=("duplicates",), finish=_keep_nearest_misses)
        yield Step("record", "records", Ranges("numbered", "duplicates"), _record, finish=sum_up, minor=True)


def _gather_units(state: State) -> Iterable[Unit]:
    return range_units(state, ["documents", "distinct", "links"]) if state.table("links").rows else []


def _keep_nearest_misses(state: State, values: list[Pairs]) -> None:
    pairs = sorted((pair for pairs in values for pair in pairs), key=lambda pair: (-pair[2], pair))
    state.put(NearMisses(pairs[: NearestMisses.KEPT]))


def _gather(out: Output, documents: Partition, distinct: Partition, link_part: Partition) -> None:
    """Send each linked text to the leader of its group."""
    links = link_part.read(out.store, LINKS)
    numbers, first_links = np.unique(links[SORT_KEY].to_numpy(), return_index=True)
    leaders = np.where(mask(links["other_leads"])[first_links], links["other"].to_numpy()[first_links], numbers)
    members = out.store.pick(distinct.blobs, only(DISTINCT, "key", "id", "source", "uncut"), numbers).sort_by(SORT_KEY)
    texts = find_rows(out.store, documents.blobs, TEXTS, members["key"])["text"]
    columns = [numbers, members["id"], members["source"], members["uncut"], texts]
    out.table("members", pa.table(columns, schema=_MEMBERS), leaders)


def _decide(out: Output, part: Partition, threshold: float, priority: tuple[str, ...]) -> Pairs:
    """Return the pairs that came closest to a match."""
    members = part.read(out.store, only(_MEMBERS, "number", "id", "source"))
    numbers, leaders = members["number"].to_numpy(), members[SORT_KEY].to_numpy()
    ranks = pc.fill_null(pc.index_in(members["source"], pa.array(priority, pa.string())), len(priority))
    order = np.lexsort((numbers, np.asarray(ranks), leaders))
    ids = dict(zip(numbers.tolist(), members["id"].to_pylist(), strict=True))
    matches, misses = list[Match](), NearestMisses(ids.__getitem__)
    with ShingleFile(_shingles(out, part)) as file:
        for group in np.split(numbers[order], np.flatnonzero(np.diff(leaders[order])) + 1):
            matches += find_duplicates(group.tolist(), file.load, threshold, misses.add)
            out.advance(len(group))
    duplicates = from_rows([(ids[match.first], match.similarity) for match in matches], _DUPLICATES)
    out.table("duplicates", duplicates, np.array([match.second for match in matches], np.int64))
    return misses.pairs


def _shingles(out: Output, part: Partition) -> Iterator[tuple[int, Shingles]]:
    for batch in part.batches(out.store, only(_MEMBERS, "number", "text", "uncut")):
        for row in batch.to_pylist():
            yield row["number"], restored(shingles(row["text"]), row["uncut"])


def _record(out: Output, part: Partition, duplicate_part: Partition) -> Left:
    """The exact copies of a near-copy have its number, so they too name the document that is kept."""
    records = part.read(out.store, _NUMBERED)
    match = join(records["number"], duplicate_part.read(out.store, _DUPLICATES), on=SORT_KEY)
    drop = {"reason": Reason.DUPLICATE, "rule": NEAR_COPY, "detail": NEAR_COPY, "similarity": match["similarity"]}
    drop |= {"duplicate_of": match["kept_id"], "kept_id": match["kept_id"]}
    return write_left(out, update(records, mask(match["kept_id"].is_valid()), drop).drop_columns("number"))
