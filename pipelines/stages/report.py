"""Report: units read the corpus, and one worker makes report.html from the little that they pick."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from webtext.core.storage import Location
from webtext.corpus.texts import read_groups
from webtext.curate.records import Reason
from webtext.curate.report import histograms, queries
from webtext.curate.report.differences import COMPARED_CHARACTERS
from webtext.curate.report.evidence import Breakdown, DuplicateGroup, Evidence, Example, Histogram, Pair, Part, ScoreBin
from webtext.curate.report.page import report_page
from webtext.pipelines.engine.blobs import Blob
from webtext.pipelines.engine.exchange import Partition, file_units, range_units
from webtext.pipelines.engine.schemas import DISTINCT, EXCERPTS, PASSAGES, RECORDS, TEXTS
from webtext.pipelines.engine.stage import Stage, Update
from webtext.pipelines.engine.state import State
from webtext.pipelines.engine.step import Step
from webtext.pipelines.engine.summaries import Columns, InPlace, NearMisses, Report, Shards
from webtext.pipelines.engine.tables import only, sort_key_of, sort_keys
from webtext.pipelines.engine.units import Output, Unit, batches
from webtext.pipelines.stages.product import Provenance, product_of
from webtext.pipelines.stages.texts import keys_of

Row = dict[str, Any]

_SHOWN = only(
    RECORDS,
    *("key", "id", "input", "source_id", "url"),
    *("reason", "rule", "detail", "duplicate_of", "similarity", "kept_id"),
)
_COUNTED = pa.schema(
    [*_SHOWN, *only(RECORDS, "final_url", "http_status", "language", "tokens", "text_bytes", "scores")]
)
_MEASURES = ("language_", "gopher_", "c4_", "fineweb_")  # too many to show samples of each


@dataclass(frozen=True)
class _Scores:
    edges: histograms.Edges = field(default_factory=dict)
    bins: histograms.Bins = field(default_factory=dict)


class WriteReport(Stage):
    """records, the shards and the samples of earlier stages -> report.html"""

    name = "report"

    def __init__(self, provenance: Provenance) -> None:
        self._provenance = provenance

    @staticmethod
    def is_needed(state: State) -> bool:
        return state.has(Shards)

    def steps(self) -> Iterator[Step[Any] | Update]:
        yield Step("records", "records", _record_units, _tally_records, finish=_choose_edges, minor=True)
        yield Step("lengths", "records", _shard_units, _tally_lengths, minor=True)
        read = ("tallies", "lengths")
        yield Step("leaders", "records", partial(range_units, tables=read), _find_leaders, (), read, minor=True)
        yield Step("look up", "records", _look_up_units, _look_up, finish=_add_bins, minor=True)
        yield partial(_render_page, provenance=self._provenance)


def _record_units(state: State) -> Iterable[Unit]:
    return file_units(state, "records", state.get(Columns).scores)


def _tally_records(out: Output, blob: Blob, scores: list[str]) -> histograms.Extremes:
    records = out.store.read([blob], _COUNTED)
    out.table("tallies", tallies := queries.tally_records(records), sort_keys(tallies["name"]))
    for kind in ("samples", "near copies"):
        out.table(kind, queries.first_samples(kind, records.select(_SHOWN.names)))
    return histograms.extremes(records, scores)


def _choose_edges(state: State, extremes: list[histograms.Extremes]) -> None:
    state.put(_Scores(histograms.choose_edges(extremes, state.get(Columns).scores)))


def _shard_units(state: State) -> Iterable[Unit]:
    written = state.get(Shards)
    blobs = ((written.files[shard.text], shard.documents) for shard in written.shards)
    return [Unit((blob, written.in_place.get(blob.name)), documents) for blob, documents in blobs]


def _tally_lengths(out: Output, blob: Blob, in_place: Location | None) -> None:
    """The records have the lengths by the first tokenizer, and the shards by any that was trained."""
    groups = read_groups(in_place or out.store.location(blob.name), ["token_count", "date"])
    tallies = queries.tally_documents(pa.concat_tables(group for _, group in groups))
    out.table("lengths", tallies, sort_keys(tallies["name"]))


def _find_leaders(out: Output, tallies: Partition, lengths: Partition) -> None:
    rows = out.store.read((*tallies.blobs, *lengths.blobs), queries.TALLIES, tallies.low, tallies.high)
    out.table("leaders", queries.leaders(rows))


def _look_up_units(state: State) -> Iterable[Unit]:
    groups = [group.name for group in _leaders(_tallies(state)["group"])]
    ids = [*groups, *(name for pair in _pairs(state) for name in pair[:2])]
    edges = state.get(_Scores).edges
    return file_units(state, "records", ids, groups, edges) if ids or edges else []


def _look_up(out: Output, blob: Blob, ids: list[str], groups: list[str], edges: histograms.Edges) -> histograms.Bins:
    """Find the records that have these ids, and some duplicates of the kept documents in `groups`."""
    records = out.store.read([blob], _COUNTED)
    for kind, column, wanted in (("named", "id", ids), ("copies", "kept_id", groups)):
        rows = records.select(_SHOWN.names).filter(pc.is_in(records[column], pa.array(wanted, pa.string())))
        out.table(kind, queries.first_samples(kind, rows))
    return histograms.fill_bins(records, edges)


def _add_bins(state: State, bins: list[histograms.Bins]) -> None:
    state.put(_Scores(bins=histograms.add_bins(bins)))


def _render_page(state: State, provenance: Provenance) -> None:
    manifest = product_of(state, provenance).manifest
    assert manifest
    state.put(Report(report_page(manifest, _evidence(state))))


def _evidence(state: State) -> Evidence:
    tallies, sampled = _tallies(state), _samples(state, "samples")
    excerpts = _excerpts(state, {row["id"] for row in sampled})

    def with_text(row: Row) -> Example:
        is_shown = row["reason"] != Reason.REMOVED
        return Example.of(row, (excerpts.get(row["id"]) or _read_text(state, row["key"])) if is_shown else None)

    samples, copies, tokens = defaultdict(list), defaultdict(list), Counter[str]()
    for row in sampled:
        samples[row["reason"] or "", row["rule"] or ""].append(with_text(row))
    for row in _samples(state, "copies"):
        copies[row["kept_id"]].append(Example.of(row))
    for row in tallies["reason"]:
        tokens[row["name"]] += row["tokens"]
    named = {row["id"]: with_text(row) for row in _samples(state, "named")}
    pairs = (Pair(named[a], named[b], similarity) for a, b, similarity in _pairs(state) if {a, b} <= named.keys())
    passages = state.space.store.read(state.files("passages"), PASSAGES)
    passages = passages.sort_by([("documents", "descending"), ("passage", "ascending")]).slice(0, queries.LEADERS)
    return Evidence(
        rules=Counter({(row["name"], row["rule"]): row["kept"] + row["dropped"] for row in tallies["reason"]}),
        samples=dict(samples),
        lengths=Counter({int(row["name"]): row["kept"] for row in tallies["length"]}),
        languages=_most_dropped(tallies["language"]),
        answers=_by_size(tallies["answer"]),
        top_domains=_by_tokens(tallies["kept domain"])[: queries.LEADERS],
        top_languages=_by_tokens(tallies["kept language"]),
        years=sorted(_by_tokens(tallies["year"])),
        most_dropped=_leaders(tallies["domain"]),
        domains=tallies["domains"][0]["kept"],
        groups=[
            DuplicateGroup(named[group.name], group.dropped, copies[group.name])
            for group in _leaders(tallies["group"])
            if group.name in named  # a user's pipeline can have left it out
        ],
        pairs=[pair for pair in pairs if pair.first.text and pair.second.text],
        tokens=tokens,
        scores=[_histogram(state, name, bins) for name, bins in state.get(_Scores).bins.items()],
        passages=[(row["passage"], row["documents"]) for row in passages.to_pylist()],
    )


def _tallies(state: State) -> dict[str, list[Row]]:
    by_measure = defaultdict(list)
    for row in queries.sums(state.space.store.read(state.files("leaders"), queries.TALLIES)).to_pylist():
        by_measure[row["measure"]].append(row)
    return by_measure


def _by_size(tallies: list[Row]) -> list[Breakdown]:
    breakdowns = (Breakdown(row["name"], row["kept"], row["dropped"]) for row in tallies)
    return sorted(breakdowns, key=lambda each: (-each.kept - each.dropped, each.name))


def _by_tokens(tallies: list[Row]) -> list[Part]:
    parts = (Part(row["name"], row["kept"], row["tokens"]) for row in tallies)
    return sorted(parts, key=lambda part: (-part.tokens, part.name))


def _most_dropped(tallies: list[Row]) -> list[Breakdown]:
    rows = sorted((row for row in tallies if row["dropped"]), key=lambda row: (-row["dropped"], row["name"]))
    return [Breakdown(row["name"], row["kept"], row["dropped"]) for row in rows]


def _leaders(tallies: list[Row]) -> list[Breakdown]:
    return _most_dropped(tallies)[: queries.LEADERS]


def _samples(state: State, kind: str) -> list[Row]:
    held = _SHOWN.empty_table()
    for blobs in batches(state.each_file(kind), lambda _: 1, 100):
        more = state.space.store.read(blobs, _SHOWN).select(_SHOWN.names)
        held = queries.first_samples(kind, pa.concat_tables([held, more]))
    return list(held.to_pylist())


def _pairs(state: State) -> list[tuple[str, str, float]]:
    """Return the matches and the misses that are nearest to the threshold, as two ids and their similarity."""
    matches = reversed(_samples(state, "near copies"))
    return [(row["duplicate_of"], row["id"], row["similarity"]) for row in matches] + state.get(NearMisses).pairs


def _histogram(state: State, name: str, bins: list[ScoreBin]) -> Histogram:
    samples = [] if name.startswith(_MEASURES) else [each.sample for each in bins if each.sample]
    spread = dict.fromkeys(samples[round(step * (len(samples) - 1) / 5)] for step in range(6) if samples)
    examples = [
        Example(record_id, shown_as, None, f"{name} = {score:g}", _read_text(state, key))
        for record_id, shown_as, score, key in spread
    ]
    return Histogram(name, bins, examples)


def _excerpts(state: State, ids: set[str]) -> dict[str, str]:
    """The clean stage samples by the lowest ids too, so it has the text of each of these that had any."""
    tables = (state.space.store.read([blob], only(EXCERPTS, "id", "excerpt")) for blob in state.each_file("excerpts"))
    return {row["id"]: row["excerpt"] for table in tables for row in table.to_pylist() if row["id"] in ids}


def _read_text(state: State, key: bytes) -> str | None:
    """Dedup's table names the blob, which spares a look into all the others. None if the text did not get there."""
    store, sort_key = state.space.store, np.array([sort_key_of(key)])
    for name in store.pick(state.files("distinct"), only(DISTINCT, "blob"), sort_key)["blob"].to_pylist():
        if state.has(InPlace):  # then it names a shard, and a group of its rows
            path, number = name.split()
            ((_, group),) = read_groups(state.get(InPlace).files[path].location, ["text"], only=[int(number)])
            return str(group["text"][keys_of(group["text"]).to_pylist().index(key)].as_py())[:COMPARED_CHARACTERS]
        with store.open(name, TEXTS) as table:
            for row in (row for batch in table.at(sort_key) for row in batch.to_pylist() if row["key"] == key):
                return str(row["text"])[:COMPARED_CHARACTERS]
    return None
