"""The units of the report stage. Each boils one file, or one range of names, down to a few counts and samples."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from webtext.core.storage import Location
from webtext.corpus.texts import read_groups
from webtext.curate.links.urls import MalformedUrl, parse_url
from webtext.curate.records import NEAR_COPY, Reason
from webtext.curate.report.evidence import LENGTH_EDGES, Breakdown
from webtext.pipelines.engine.blobs import Blob
from webtext.pipelines.engine.exchange import Partition
from webtext.pipelines.engine.schemas import (
    RECORDS,
)
from webtext.pipelines.engine.tables import Mask, by_name, first_alike, is_alive, mask, only, total
from webtext.pipelines.engine.units import Output

_SHOWN = only(RECORDS, "key", "id", "input", "source_id", "url", "reason", "detail", "duplicate_of", "similarity")
SAMPLES = _SHOWN.append(pa.field("kind", pa.string()))  # the samples of one kind compete with each other
# Domains, and the kept documents of groups of duplicates, by the hash of their name.
_NAMES = pa.schema({"name": pa.string(), "is_domain": pa.bool_(), "kept": pa.int64(), "dropped": pa.int64()})

SAMPLES_OF_A_KIND = 3
LEADERS = 10
_NO_ANSWER = (Reason.PRIVATE_ADDRESS, Reason.ROBOTS, Reason.UNREACHABLE, Reason.TIMEOUT)
_ORIGIN = r"^(?P<origin>(?:[^/?#]*//)?[^/?#]*)"


class Leaders(NamedTuple):
    domains: list[Breakdown]
    groups: list[Breakdown]
    domains_with_kept: int


def count_records(out: Output, blob: Blob) -> dict[str, int]:
    records = out.store.read([blob], RECORDS)
    reasons, alive = pc.fill_null(records["reason"], ""), is_alive(records)
    kinds = pc.binary_join_element_wise(reasons, pc.fill_null(records["rule"], ""), "\0")
    is_shown = ~mask(pc.equal(reasons, Reason.REMOVED))
    out.table("samples", first_of_each_kind(_with_kind(records, kinds).filter(is_shown), "id"))
    duplicates = mask(pc.equal(reasons, Reason.DUPLICATE))
    near = _with_kind(records, reasons).filter(mask(pc.equal(records["rule"], NEAR_COPY)))
    out.table("near copies", first_of_each_kind(near, "similarity", "id"))

    unanswered = pc.if_else(pc.is_in(reasons, pa.array(_NO_ANSWER, pa.string())), reasons, None)
    answers = pc.coalesce(pc.cast(records["http_status"], pa.string()), unanswered)
    _write_names(
        out, _sites(pc.coalesce(records["final_url"], records["url"])).filter(is_shown), alive[is_shown], is_domain=True
    )
    _write_names(out, records["kept_id"].filter(duplicates), alive[duplicates], is_domain=False)
    tokens = pa.table({"reason": reasons, "tokens": pc.add(records["tokens"], 1)}).drop_null()
    sums = tokens.group_by("reason", use_threads=False).aggregate([("tokens", "sum")]).to_pylist()
    return (
        {f"tokens\0{row['reason']}": row["tokens_sum"] for row in sums}
        | _count("rule", kinds)
        | _count("kept answer", answers.filter(alive))
        | _count("dropped answer", answers.filter(~alive))
        | _count("dropped language", records["detail"].filter(pc.equal(reasons, Reason.LANGUAGE)))
    )


def count_shard(out: Output, blob: Blob, in_place: Location | None) -> dict[str, int]:
    return total(
        _count("kept language", group["language"])
        | _count("length", pa.array(np.searchsorted(LENGTH_EDGES[1:], group["token_count"], "right")))
        for _, group in read_groups(in_place or out.store.location(blob.name), ["language", "token_count"])
    )


def find_leaders(out: Output, part: Partition) -> Leaders:
    """Find the names of this range that have the most kept records, and those with the most dropped."""

    def first(sums: pa.Table, measure: str) -> list[Breakdown]:
        rows = sums.sort_by([(measure, "descending"), ("name", "ascending")]).slice(0, LEADERS).to_pylist()
        return [Breakdown(row["name"], row["kept"], row["dropped"]) for row in rows]

    sums = _sum_by_name(part.read(out.store, _NAMES))
    domains, groups = sums.filter(pc.field("is_domain")), sums.filter(~pc.field("is_domain"))
    with_kept = int(np.count_nonzero(domains["kept"]))
    return Leaders(first(domains, "kept") + first(domains, "dropped"), first(groups, "dropped"), with_kept)


def look_up(out: Output, blob: Blob, ids: tuple[str, ...], groups: tuple[str, ...]) -> None:
    """Find the records that have these ids, and some duplicates of the kept documents in `groups`."""
    records = out.store.read([blob], _SHOWN.append(RECORDS.field("kept_id")))
    out.table("named", _with_kind(records, records["id"]).filter(pc.is_in(records["id"], pa.array(ids, pa.string()))))
    is_member = mask(pc.is_in(records["kept_id"], pa.array(groups, pa.string())))
    copies = _with_kind(records, records["kept_id"]).filter(is_member & mask(records["similarity"].is_valid()))
    out.table("copies", first_of_each_kind(copies, "id"))


def first_of_each_kind(samples: pa.Table, *order: str) -> pa.Table:
    """The result is the same however the rows were divided, if the parts' results go through this again."""
    by_kind = np.asarray(pc.sort_indices(samples, [(name, "ascending") for name in ("kind", *order)]))
    first = first_alike(samples["kind"].take(by_kind), np.ones(len(samples), bool))
    return samples.take(by_kind[np.arange(len(samples)) - first < SAMPLES_OF_A_KIND])


def name_of(row: dict[str, Any]) -> str:
    return str(row["url"] or " #".join(filter(None, (row["input"], row["source_id"]))))


def _with_kind(records: pa.Table, kinds: pa.ChunkedArray) -> pa.Table:
    return records.select(_SHOWN.names).append_column("kind", kinds)


def _count(measure: str, values: pa.ChunkedArray) -> dict[str, int]:
    counts = pc.value_counts(values.drop_null()).to_pylist()
    return {f"{measure}\0{entry['values']}": entry["counts"] for entry in counts}


def _write_names(out: Output, names: pa.ChunkedArray, kept: Mask, is_domain: bool) -> None:
    columns = [names, np.full(len(kept), is_domain), kept.astype(np.int64), (~kept).astype(np.int64)]
    sums = _sum_by_name(pa.table(columns, schema=_NAMES).drop_null())
    out.table("names", sums, by_name(sums["name"]))


def _sum_by_name(rows: pa.Table) -> pa.Table:
    sums = rows.group_by(["name", "is_domain"], use_threads=False).aggregate([("kept", "sum"), ("dropped", "sum")])
    return sums.select(["name", "is_domain", "kept_sum", "dropped_sum"]).rename_columns(_NAMES.names)


def _sites(urls: pa.ChunkedArray) -> pa.Array:
    """Parse each distinct origin once, and not each URL."""
    origins = pc.struct_field(pc.extract_regex(urls, _ORIGIN), "origin").combine_chunks().dictionary_encode()
    return pa.array(map(_site, origins.dictionary.to_pylist()), pa.string()).take(origins.indices)


def _site(origin: str) -> str | None:
    try:
        return parse_url(origin).site
    except MalformedUrl:
        return None
