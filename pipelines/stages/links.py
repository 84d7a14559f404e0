"""Links: check every address, give each record its id, and keep the first of each URL across all inputs."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from webtext.curate.links.rules import LinkRules
from webtext.curate.links.urls import MalformedUrl, parse_url
from webtext.curate.records import Drop, Kind, Reason, hash_key
from webtext.curate.settings import CurationSettings, LinkSettings
from webtext.pipelines.engine.blobs import END, SORT_KEY, Blob
from webtext.pipelines.engine.exchange import ROWS_PER_UNIT, Partition, count_rows, in_rows, range_units
from webtext.pipelines.engine.schemas import KEY, READ, RECORDS
from webtext.pipelines.engine.stage import Stage, Steps
from webtext.pipelines.engine.state import State
from webtext.pipelines.engine.step import Step
from webtext.pipelines.engine.summaries import Links, Sample
from webtext.pipelines.engine.tables import drop_repeats, first_alike, is_alive, mask, only, update, write_records
from webtext.pipelines.engine.units import Output, Unit, batches


class FilterLinks(Stage):
    """records -> records, by the hash of a link's normal form, or of a body"""

    name = "links"

    def __init__(self, settings: CurationSettings, sample_size: int | None) -> None:
        self._settings, self._sample_size = settings, sample_size

    def steps(self) -> Steps:
        rules = self._settings.link_rules, self._settings.filter.wikipedia
        yield Step("rules", "records", _pieces, _apply_rules, rules)
        yield Step(
            "duplicate URLs",
            "records",
            partial(_sampled_ranges, size=self._sample_size),
            _drop_duplicates,
            exchanges=("records",),
            finish=lambda state, to_fetch: state.put(Links(sum(to_fetch))),
        )


def _pieces(state: State) -> Iterator[Unit]:
    first = 0
    for blobs in batches(state.each_file("records"), in_rows, ROWS_PER_UNIT):
        yield Unit((blobs, first), count_rows(blobs))
        first += count_rows(blobs)


def _sampled_ranges(state: State, size: int | None) -> Iterable[Unit]:
    state.put(sample := _find_sample(state, size) if size and size < state.table("records").rows else Sample())
    return range_units(state, ["records"], sample)


def _apply_rules(
    out: Output, blobs: tuple[Blob, ...], first: int, settings: LinkSettings, drop_wikipedia: bool
) -> None:
    rules = LinkRules(settings, drop_wikipedia)
    read = out.store.read(blobs, READ)
    keys, kinds, urls, reasons, details = (
        read[name].to_pylist() for name in ("key", "kind", "url", "reason", "detail")
    )
    for row, (kind, text) in enumerate(zip(kinds, urls, strict=True)):
        if text is None or reasons[row]:
            continue
        try:
            url = parse_url(text)
        except MalformedUrl as error:
            drop = Drop(Reason.MALFORMED_URL, str(error)) if kind == Kind.LINK else None
        else:
            drop = rules.check_link(url) if kind == Kind.LINK else rules.check_host(url)
            keys[row] = hash_key(url.normal_form) if kind == Kind.LINK else keys[row]
        if drop:
            reasons[row], details[row] = drop.reason, drop.detail

    columns = {field.name: pa.nulls(len(read), field.type) for field in RECORDS}
    columns |= {name: read[name] for name in READ.names}
    columns |= {"key": pa.array(keys, KEY), "reason": reasons, "detail": details, "order": np.arange(len(read)) + first}
    write_records(out, pa.table(columns, RECORDS))


def _find_sample(state: State, size: int) -> Sample:
    records = state.files("records")
    high = END * size // count_rows(records)
    while True:
        high = min(high + high // 4 + 1, END)
        lowest = state.space.store.read(records, only(RECORDS, "order"), 0, high)
        if len(lowest) >= size:
            last = lowest.sort_by([(SORT_KEY, "ascending"), ("order", "ascending")]).slice(size - 1, 1).to_pylist()[0]
            return Sample(last[SORT_KEY], last["order"])


def _drop_duplicates(out: Output, part: Partition, sample: Sample) -> int:
    """Return the number of links to download."""
    records = out.store.read(part.blobs, RECORDS, part.low, min(part.high, sample.sort_key + 1)).sort_by("order")
    records = records.filter(
        (records[SORT_KEY].to_numpy() < sample.sort_key) | (records["order"].to_numpy() <= sample.order)
    )
    records = _number_repeats(records)
    links = mask(pc.equal(records["kind"], Kind.LINK))
    records = drop_repeats(records, links & is_alive(records), {"reason": Reason.DUPLICATE_URL})
    write_records(out, records)
    return int((links & is_alive(records)).sum())


def _number_repeats(records: pa.Table) -> pa.Table:
    """Make ids unique: exact repeats of a record get -1, -2 and so on. They share a key, so they are all here."""
    first = first_alike(records["id"], np.ones(len(records), bool))
    by_id = np.argsort(first, kind="stable")
    repeat = np.empty(len(first), np.int64)
    repeat[by_id] = np.arange(len(first)) - np.searchsorted(first[by_id], first[by_id])
    numbered = pc.binary_join_element_wise(records["id"], pc.cast(pa.array(repeat), pa.string()), "-")
    return update(records, repeat > 0, {"id": numbered})
