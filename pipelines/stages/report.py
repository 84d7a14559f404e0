"""Report: units read the corpus, and one worker makes report.html from the little that they pick."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from webtext.corpus.texts import read_groups
from webtext.curate.records import Reason
from webtext.curate.report.differences import COMPARED_CHARACTERS
from webtext.curate.report.evidence import Breakdown, DuplicateGroup, Evidence, Example, Pair, Score, ScoreBin
from webtext.curate.report.page import report_page
from webtext.pipelines.engine.blobs import SORT_KEY, Blob
from webtext.pipelines.engine.exchange import file_units, range_units
from webtext.pipelines.engine.schemas import DISTINCT, EXCERPTS, PASSAGES, TEXTS
from webtext.pipelines.engine.stage import Stage, Update
from webtext.pipelines.engine.state import State
from webtext.pipelines.engine.step import Step
from webtext.pipelines.engine.summaries import InPlace, NearMisses, Report, Shards
from webtext.pipelines.engine.tables import only, sort_key_of, total
from webtext.pipelines.engine.units import Unit
from webtext.pipelines.stages import report_units
from webtext.pipelines.stages.product import Provenance, product_of
from webtext.pipelines.stages.report_scores import Histograms, score_steps
from webtext.pipelines.stages.texts import keys_of

Row = dict[str, Any]
_MEASURES = ("language_", "gopher_", "c4_", "fineweb_")  # too many to show samples of each


@dataclass(frozen=True)
class _Figures:
    counts: dict[str, int] = field(default_factory=dict)
    most_kept: list[Breakdown] = field(default_factory=list)
    most_dropped: list[Breakdown] = field(default_factory=list)
    domains: int = 0
    groups: list[Breakdown] = field(default_factory=list)
    pairs: list[tuple[str, str, float]] = field(default_factory=list)  # two ids, and their similarity


class WriteReport(Stage):
    """records, the shards and the samples of earlier stages -> report.html"""

    name = "report"

    def __init__(self, provenance: Provenance) -> None:
        super().__init__()
        self._provenance = provenance

    @staticmethod
    def is_needed(state: State) -> bool:
        return state.has(Shards)

    def steps(self) -> Iterator[Step[Any] | Update]:
        records, names = partial(file_units, table="records"), partial(range_units, tables=["names"])
        yield Step("records", "records", records, report_units.count_records, finish=_add_counts, minor=True)
        yield Step("lengths", "records", _shard_units, report_units.count_shard, finish=_add_counts, minor=True)
        yield Step("leaders", "records", names, report_units.find_leaders, (), ("names",), finish=_choose, minor=True)
        yield Step("look up", "records", _chosen_units, report_units.look_up, minor=True)
        yield from score_steps()
        yield partial(_render_page, provenance=self._provenance)


def _add_counts(state: State, counts: list[dict[str, int]]) -> None:
    state.put(_Figures(total([state.get(_Figures).counts, *counts])))


def _shard_units(state: State) -> list[Unit]:
    written = state.get(Shards)
    return [
        Unit((written.files[own.text], written.in_place.get(written.files[own.text].name)), own.documents)
        for own in written.shards
    ]


def _choose(state: State, values: list[report_units.Leaders]) -> None:
    domains = [domain for value in values for domain in value.domains]
    near_copies = _merge(state, "near copies", "similarity", "id")
    figures = _Figures(
        state.get(_Figures).counts,
        most_kept=_leaders(domains, "kept"),
        most_dropped=_leaders(domains, "dropped"),
        domains=sum(value.domains_with_kept for value in values),
        groups=_leaders((group for value in values for group in value.groups), "dropped"),
        pairs=[(row["duplicate_of"], row["id"], row["similarity"]) for row in reversed(near_copies)]
        + state.get(NearMisses).pairs,
    )
    state.put(figures)


def _chosen_units(state: State) -> list[Unit]:
    figures = state.get(_Figures)
    groups = tuple(group.name for group in figures.groups)
    ids = (*groups, *(name for pair in figures.pairs for name in pair[:2]))
    return file_units(state, "records", ids, groups) if ids else []


def _render_page(state: State, provenance: Provenance) -> None:
    manifest = product_of(state, provenance).manifest
    assert manifest
    scorers = [name for name in manifest.scores if not name.startswith(_MEASURES)]
    state.put(Report(report_page(manifest, _evidence(state, scorers))))


def _evidence(state: State, scorers: list[str]) -> Evidence:
    figures, sampled, distinct = state.get(_Figures), _merge(state, "samples", "id"), state.files("distinct")
    counts, excerpts = figures.counts, _excerpts(state, {row["id"] for row in sampled})

    def with_text(row: Row) -> Example:
        text = excerpts.get(row["id"]) or _read_text(state, distinct, row["key"])
        return _example(row, None if row["reason"] == Reason.REMOVED else text)

    def of_score(name: str, bins: list[ScoreBin]) -> Score:
        found = [own.sample for own in bins if own.sample] if name in scorers else []
        spread = [found[round(step * (len(found) - 1) / 4)] for step in range(5)] if found else []
        texts = ((own, _read_text(state, distinct, own[3])) for own in dict.fromkeys(spread))
        return Score(name, bins, [Example(own[0], own[1], None, f"{name} = {own[2]:g}", text) for own, text in texts])

    passages = state.space.store.read(state.files("passages"), PASSAGES)
    passages = passages.sort_by([("documents", "descending"), ("passage", "ascending")]).slice(0, report_units.LEADERS)

    named = {row["id"]: with_text(row) for row in _merge(state, "named", "id")}
    copies = _by_kind(_merge(state, "copies", "id"), _example)
    samples = _by_kind(sampled, with_text)
    return Evidence(
        rules=Counter({_split(kind): count for kind, count in _measure(counts, "rule").items()}),
        samples={_split(kind): documents for kind, documents in samples.items()},
        lengths=Counter({int(number): count for number, count in _measure(counts, "length").items()}),
        languages=_breakdowns(counts, "language"),
        answers=_breakdowns(counts, "answer"),
        most_kept=figures.most_kept,
        most_dropped=figures.most_dropped,
        domains=figures.domains,
        groups=[DuplicateGroup(named[group.name], group.dropped, copies[group.name]) for group in figures.groups],
        pairs=[
            Pair(named[a], named[b], similarity)
            for a, b, similarity in figures.pairs
            if named[a].text and named[b].text
        ],
        tokens=_measure(counts, "tokens"),
        scores=[of_score(name, bins) for name, bins in state.get(Histograms).bins.items()],
        passages=[(row["passage"], row["documents"]) for row in passages.to_pylist()],
    )


def _merge(state: State, table: str, *order: str) -> list[Row]:
    """Keep the first samples of each kind, holding one file at a time."""
    held = report_units.SAMPLES.empty_table()
    for blob in state.files(table):
        more = state.space.store.read([blob], report_units.SAMPLES).drop_columns(SORT_KEY)
        held = report_units.first_of_each_kind(pa.concat_tables([held, more]), *order)
    return list(held.to_pylist())


def _leaders(candidates: Iterable[Breakdown], measure: str) -> list[Breakdown]:
    found = {each for each in candidates if getattr(each, measure)}
    return sorted(found, key=lambda each: (-getattr(each, measure), each.name))[: report_units.LEADERS]


def _excerpts(state: State, ids: set[str]) -> dict[str, str]:
    """The clean stage samples by the lowest ids too, so it has the text of each of these that had any."""
    tables = (state.space.store.read([blob], only(EXCERPTS, "id", "excerpt")) for blob in state.files("excerpts"))
    return {row["id"]: row["excerpt"] for table in tables for row in table.to_pylist() if row["id"] in ids}


def _read_text(state: State, distinct: tuple[Blob, ...], key: bytes) -> str | None:
    """Dedup's table names the blob, which spares a look into all the others. None if the text did not get there."""
    store, sort_key = state.space.store, np.array([sort_key_of(key)])
    for name in store.pick(distinct, only(DISTINCT, "blob"), sort_key)["blob"].to_pylist():
        if state.has(InPlace):  # then it names a shard, and a group of its rows
            path, number = name.split()
            ((_, group),) = read_groups(state.get(InPlace).files[path].location, ["text"], only=[int(number)])
            return str(group["text"][keys_of(group["text"]).to_pylist().index(key)].as_py())[:COMPARED_CHARACTERS]
        with store.open(name, TEXTS) as table:
            for row in (row for batch in table.at(sort_key) for row in batch.to_pylist() if row["key"] == key):
                return str(row["text"])[:COMPARED_CHARACTERS]
    return None


def _example(row: Row, text: str | None = None) -> Example:
    return Example(row["id"], report_units.name_of(row), row["reason"], row["detail"], text)


def _by_kind(rows: Iterable[Row], convert: Callable[[Row], Example]) -> dict[str, list[Example]]:
    documents: dict[str, list[Example]] = {}
    for row in rows:
        documents.setdefault(row["kind"], []).append(convert(row))
    return documents


def _split(kind: str) -> tuple[str, str]:
    reason, _, rule = kind.partition("\0")
    return reason, rule


def _measure(counts: dict[str, int], measure: str) -> Counter[str]:
    return Counter({key.partition("\0")[2]: n for key, n in counts.items() if key.startswith(f"{measure}\0")})


def _breakdowns(counts: dict[str, int], measure: str) -> list[Breakdown]:
    kept, dropped = _measure(counts, f"kept {measure}"), _measure(counts, f"dropped {measure}")
    found = (Breakdown(name, kept[name], dropped[name]) for name in kept + dropped)
    return sorted(found, key=lambda each: (-each.kept - each.dropped, each.name))
