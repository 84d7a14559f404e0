"""Report: units read the corpus, and one worker makes report.html from the little that they pick."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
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
from webtext.pipelines.engine.blobs import Blob, Blobs
from webtext.pipelines.engine.exchange import Partition, file_batches, file_units
from webtext.pipelines.engine.plans import Files, Ranges
from webtext.pipelines.engine.schemas import DISTINCT, EXCERPTS, PASSAGES, RECORDS, TEXTS
from webtext.pipelines.engine.stage import Stage, Steps
from webtext.pipelines.engine.state import State
from webtext.pipelines.engine.step import Step
from webtext.pipelines.engine.summaries import Columns, InPlace, NearMisses, Report, Shards
from webtext.pipelines.engine.tables import only, sort_key_of, write_by
from webtext.pipelines.engine.units import Output, Unit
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
class _Edges:
    by_score: histograms.Edges


class WriteReport(Stage):
    """records, the shards and the samples of earlier stages -> report.html"""

    name = "report"

    def __init__(self, provenance: Provenance) -> None:
        self._provenance = provenance

    @staticmethod
    def is_needed(state: State) -> bool:
        return state.has(Shards)

    def steps(self) -> Steps:
        plan = Files("records", given=[Columns])
        yield Step("records", "records", plan, _tally_records, finish=_choose_edges, minor=True)
        yield Step("lengths", "records", _shard_units, _tally_lengths, minor=True)
        merged = ("tallies", "lengths", "distinct")  # the last for the page, which looks up the texts of its samples
        yield Step("leaders", "records", Ranges("tallies", "lengths"), _find_leaders, exchanges=merged, minor=True)
        yield _thinning("thin samples", "leaders", "samples", "near copies", "passages")
        yield Step("look up", "records", _look_up_units, _look_up, minor=True)
        yield _thinning("thin examples", "named", "group members", "bins", "excerpts")
        yield partial(_render_page, provenance=self._provenance)


def _tally_records(out: Output, blob: Blob, columns: Columns) -> histograms.Extremes:
    records = out.store.read([blob], _COUNTED)
    write_by(out, "tallies", queries.tally_records(records), "name")
    for kind in ("samples", "near copies"):
        out.table(kind, queries.first_samples(kind, records.select(_SHOWN.names)))
    return histograms.extremes(records, columns.scores)


def _choose_edges(state: State, extremes: list[histograms.Extremes]) -> None:
    state.put(_Edges(histograms.choose_edges(extremes, state.get(Columns).scores)))


def _shard_units(state: State) -> Iterable[Unit]:
    written = state.get(Shards)
    blobs = ((written.files[shard.text], shard.documents) for shard in written.shards)
    return [Unit((blob, written.in_place.get(blob.name)), documents) for blob, documents in blobs]


def _tally_lengths(out: Output, blob: Blob, in_place: Location | None) -> None:
    """The records have the lengths by the first tokenizer, and the shards by any that was trained."""
    groups = read_groups(in_place or out.store.location(blob.name), ["token_count", "date"])
    write_by(out, "lengths", queries.tally_documents(pa.concat_tables(group for _, group in groups)), "name")


def _find_leaders(out: Output, tallies: Partition, lengths: Partition) -> None:
    rows = out.store.read((*tallies.blobs, *lengths.blobs), queries.TALLIES, tallies.low, tallies.high)
    summed = queries.sums(rows)
    out.table("leaders", pa.concat_tables([queries.leaders(summed), queries.count_domains(summed)]))


def _look_up_units(state: State) -> Iterable[Unit]:
    groups = [group.name for group in _leaders(_tallies(state)["group"])]
    ids = [*groups, *(name for pair in _pairs(state) for name in pair[:2])]
    edges = state.get(_Edges).by_score
    return file_units(state, "records", ids, groups, edges) if ids or edges else []


def _look_up(out: Output, blob: Blob, ids: list[str], groups: list[str], edges: histograms.Edges) -> None:
    """Find the records that have these ids, and some duplicates of the kept documents in `groups`."""
    records = out.store.read([blob], _COUNTED)
    for kind, column, wanted in (("named", "id", ids), ("group members", "kept_id", groups)):
        rows = records.select(_SHOWN.names).filter(pc.is_in(records[column], pa.array(wanted, pa.string())))
        out.table(kind, queries.first_samples(kind, rows))
    if edges:
        out.add("bins", out.store.write_value(histograms.fill_bins(records, edges)))


def _thinning(name: str, *tables: str) -> Step[None]:
    """Each unit has picked a little. If they are many, their picks compete in batches before one worker reads them."""

    def plan(state: State) -> Iterator[Unit]:
        for table in tables:
            if thinned := list(file_batches(state, table)):
                ids = [row["id"] for row in _picks(state, "samples")] if table == "excerpts" else []
                yield from (Unit((table, files, ids), len(files)) for files in thinned)

    return Step(name, "files", plan, _thin, minor=True)


def _thin(out: Output, table: str, files: tuple[Blob, ...], ids: list[str]) -> None:
    if table == "bins":
        out.add(table, out.store.write_value(_added_bins(out.store, files)))
    else:
        out.table(table, _best(out.store, table, files, ids))


def _added_bins(store: Blobs, files: Iterable[Blob]) -> histograms.Bins:
    return histograms.add_bins([store.read_value(file, histograms.Bins) for file in files])


def _best(store: Blobs, table: str, files: Iterable[Blob], ids: Sequence[str]) -> pa.Table:
    """Return those rows of these files that the page may show. `ids` are the records whose excerpts it needs."""
    match table:
        case "leaders":
            return queries.leaders(queries.sums(store.read(files, queries.TALLIES)))
        case "passages":
            ranked = store.read(files, PASSAGES).sort_by([("documents", "descending"), ("passage", "ascending")])
            return ranked.slice(0, queries.LEADERS)
        case "excerpts":  # the clean stage samples by the lowest ids too, so it has the text of each that had any
            excerpts = store.read(files, only(EXCERPTS, "id", "excerpt"))
            return excerpts.filter(pc.is_in(excerpts["id"], pa.array(ids, pa.string())))
    return queries.first_samples(table, store.read(files, _SHOWN).select(_SHOWN.names))


def _picks(state: State, table: str, ids: Sequence[str] = ()) -> list[Row]:
    return list(_best(state.space.store, table, state.files(table), ids).to_pylist())


def _render_page(state: State, provenance: Provenance) -> None:
    manifest = product_of(state, provenance).manifest
    assert manifest
    state.put(Report(report_page(manifest, _evidence(state))))


def _evidence(state: State) -> Evidence:
    tallies, sampled = _tallies(state), _picks(state, "samples")
    excerpts = {row["id"]: row["excerpt"] for row in _picks(state, "excerpts", [row["id"] for row in sampled])}

    def with_text(row: Row) -> Example:
        is_shown = row["reason"] != Reason.REMOVED
        return Example.of(row, (excerpts.get(row["id"]) or _read_text(state, row["key"])) if is_shown else None)

    samples, copies, tokens = defaultdict(list), defaultdict(list), Counter[str]()
    for row in sampled:
        samples[row["reason"] or "", row["rule"] or ""].append(with_text(row))
    for row in _picks(state, "group members"):
        copies[row["kept_id"]].append(Example.of(row))
    for row in tallies["reason"]:
        tokens[row["name"]] += row["tokens"]
    named = {row["id"]: with_text(row) for row in _picks(state, "named")}
    pairs = (Pair(named[a], named[b], similarity) for a, b, similarity in _pairs(state) if {a, b} <= named.keys())
    bins_by_score = _added_bins(state.space.store, state.files("bins"))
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
        scores=[_histogram(state, name, bins) for name, bins in bins_by_score.items()],
        passages=[(row["passage"], row["documents"]) for row in _picks(state, "passages")],
    )


def _tallies(state: State) -> dict[str, list[Row]]:
    by_measure = defaultdict(list)
    for row in _picks(state, "leaders"):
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


def _pairs(state: State) -> list[tuple[str, str, float]]:
    """Return the matches and the misses that are nearest to the threshold, as two ids and their similarity."""
    matches = reversed(_picks(state, "near copies"))
    return [(row["duplicate_of"], row["id"], row["similarity"]) for row in matches] + state.get(NearMisses).pairs


def _histogram(state: State, name: str, bins: list[ScoreBin]) -> Histogram:
    samples = [] if name.startswith(_MEASURES) else [each.sample for each in bins if each.sample]
    spread = dict.fromkeys(samples[round(step * (len(samples) - 1) / 5)] for step in range(6) if samples)
    examples = [
        Example(record_id, shown_as, None, f"{name} = {score:g}", _read_text(state, key))
        for record_id, shown_as, score, key in spread
    ]
    return Histogram(name, bins, examples)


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
