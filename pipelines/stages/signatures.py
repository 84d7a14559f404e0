"""The first half of dedup: sign the texts, find the exact copies, and put each distinct text into its LSH buckets.

Each distinct text gets a number: the first 63 bits of its hash, made unique.
"""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from webtext.curate.dedup.bands import Banding, band_hashes, choose_banding
from webtext.curate.dedup.shingles import shingles
from webtext.curate.dedup.signatures import signature
from webtext.curate.dedup.uncut import restored
from webtext.curate.records import EXACT_COPY, Reason
from webtext.pipelines.engine.blobs import SORT_KEY, Blob, SortKeys
from webtext.pipelines.engine.delivery import read_for
from webtext.pipelines.engine.exchange import Partition, file_units
from webtext.pipelines.engine.plans import Files, Ranges
from webtext.pipelines.engine.schemas import DISTINCT, RECORDS, SIGNATURES, TEXTS, UNCUT
from webtext.pipelines.engine.stage import Stage, Steps
from webtext.pipelines.engine.state import State, Table
from webtext.pipelines.engine.step import Step
from webtext.pipelines.engine.summaries import Crowded, NearMisses
from webtext.pipelines.engine.tables import (
    drop_repeats,
    find_rows,
    first_alike,
    fixed_width,
    is_alive,
    join,
    mask,
    update,
)
from webtext.pipelines.engine.units import Output, Unit

_TABLES_OF_A_PASS = ("signatures", "distinct")
_SUMMARIES_OF_A_PASS = (Crowded.__name__, NearMisses.__name__)


class Sign(Stage):
    """documents -> signatures. A text that comes from a corpus is signed as it was before it lost any paragraph."""

    name = "dedup"

    def steps(self) -> Steps:
        yield Step("sign", "documents", Files("documents", given=["uncut"]), _sign)


class SignCutTexts(Stage):
    """documents, edited, signatures -> signatures of the texts as they are stored"""

    name = "dedup"

    def steps(self) -> Steps:
        yield _set_first_pass_aside
        yield Step("sign again", "documents", _cut_units, _sign, writes=("signatures",), finish=_add_the_others)


class BringBackFirstPass(Stage):
    """The report and the index need what dedup found out about the texts as they came."""

    name = "dedup"

    def steps(self) -> Steps:
        yield _bring_back_first_pass


def has_cuts(state: State) -> bool:
    return bool(state.table("edited").rows or state.table("uncut").rows)


def _set_first_pass_aside(state: State) -> None:
    state.tables |= {f"first {name}": state.table(name) for name in _TABLES_OF_A_PASS}
    state.summaries |= {f"first {name}": state.summaries[name] for name in _SUMMARIES_OF_A_PASS}


def _bring_back_first_pass(state: State) -> None:
    state.tables |= {name: state.table(f"first {name}") for name in _TABLES_OF_A_PASS}
    state.summaries |= {name: state.summaries[f"first {name}"] for name in _SUMMARIES_OF_A_PASS}


def _cut_units(state: State) -> Iterable[Unit]:
    return file_units(state, "documents" if state.table("uncut").rows else "edited", Table())


def _add_the_others(state: State, _: object) -> None:
    """Of two signatures with one key, the first counts."""
    state.concatenate("signatures", "signatures", "first signatures")


def bucket_step(threshold: float) -> Step[None]:
    """records, signatures -> distinct, bands, and numbered: the records without exact copies, each with a number"""
    plan, written = Ranges("records", "signatures"), ("numbered", "distinct", "bands")
    return Step("exact copies", "records", plan, _number, (choose_banding(threshold),), writes=written)


def _sign(out: Output, blob: Blob, uncut: Table) -> None:
    documents, signatures = out.store.read([blob], TEXTS), []
    cuts = join(documents["key"], read_for(out, blob.name, uncut, UNCUT))["uncut"]
    for text, cut in zip(documents["text"].to_pylist(), cuts.to_pylist(), strict=True):
        whole = restored(shingles(text), cut)
        signatures.append(signature(whole).tobytes() if len(whole) else None)
        out.advance(1)
    columns = [documents["key"], pa.repeat(blob.name, len(documents)), cuts, signatures]
    out.table("signatures", pa.table(columns, schema=SIGNATURES), documents[SORT_KEY].to_numpy())


def _number(out: Output, part: Partition, signature_part: Partition, banding: Banding) -> None:
    records = part.read(out.store, RECORDS).sort_by([("key", "ascending"), ("order", "ascending")])
    alive = is_alive(records)
    first = first_alike(records["key"], alive)
    records = drop_repeats(
        records, alive, {"reason": Reason.DUPLICATE, "rule": EXACT_COPY, "detail": EXACT_COPY, "similarity": 1.0}
    )
    uncut = pc.fill_null(records["uncut"], "")
    records = update(records, mask(pc.not_equal(uncut, uncut.take(first))), {"detail": f"{EXACT_COPY}, after a cut"})
    distinct = np.flatnonzero(is_alive(records))
    numbers = np.full(len(records), -1)
    numbers[distinct] = _make_unique(records[SORT_KEY].to_numpy()[distinct])
    out.table("numbered", records.append_column("number", pa.array(numbers[first])), records[SORT_KEY].to_numpy())

    numbers, survivors = numbers[distinct], records.select(["key", "id", "source"]).take(distinct)
    signed = find_rows(out.store, signature_part.blobs, SIGNATURES, survivors["key"])
    survivors = survivors.append_column("blob", signed["blob"]).append_column("uncut", signed["uncut"])
    signatures = fixed_width(signed["signature"], np.uint32)
    sketches = pa.array(map(bytes, signatures.astype(np.uint8)), DISTINCT.field("sketch").type)
    out.table("distinct", survivors.append_column("sketch", sketches), numbers)
    has_words = mask(signed["signature"].is_valid())
    buckets = band_hashes(signatures, banding)[has_words]
    for start in range(0, banding.bands, 16):
        some = (buckets[:, start : start + 16] >> 1).astype(np.int64)
        out.table("bands", pa.table({"document": np.repeat(numbers[has_words], some.shape[1])}), some.ravel())


def _make_unique(ascending: SortKeys) -> SortKeys:
    """Raise any number that equals the one before it."""
    steps = np.arange(len(ascending))
    return np.maximum.accumulate(ascending - steps) + steps
