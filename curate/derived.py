"""The columns `domain` and `copies`, which follow from the ledger."""

from collections.abc import Iterable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from webtext.corpus.repeats import is_repeat
from webtext.curate.links.urls import MalformedUrl, parse_url
from webtext.curate.records import Reason

DUPLICATES = pa.schema({"kept_id": pa.string(), "duplicates": pa.int64()})

_MOVED = pa.schema({"id": pa.string(), "domain": pa.string()})
_ORIGIN = r"^(?P<origin>(?:[^/?#]*//)?[^/?#]*)"


def sites_of(records: pa.Table) -> pa.Array:
    """Return the host at which each link ended, without `www`."""
    return _sites(pc.coalesce(records["final_url"], records["url"]))


def count_duplicates(records: pa.Table) -> pa.Table:
    """A merge finds the repeats of a mixture as duplicates, but they were never in an input."""
    duplicates = records.select(["id", "kept_id"]).filter(pc.equal(records["reason"], Reason.DUPLICATE))
    named = duplicates["kept_id"].filter(~is_repeat(duplicates["id"])).drop_null()
    return sum_duplicates(pa.table([named, pa.repeat(1, len(named))], schema=DUPLICATES))


def sum_duplicates(counts: pa.Table) -> pa.Table:
    sums = counts.group_by("kept_id", use_threads=False).aggregate([("duplicates", "sum")]).sort_by("kept_id")
    return pa.table([sums["kept_id"], sums["duplicates_sum"]], schema=DUPLICATES)


class FromLedger:
    """For a corpus whose shards lack the columns. It holds the documents that have duplicates or changed their host."""

    COLUMNS = ("id", "url", "final_url", "reason", "kept_id")

    def __init__(self, ledger: Iterable[pa.Table]) -> None:
        counts, moved = [DUPLICATES.empty_table()], [_MOVED.empty_table()]
        for rows in ledger:
            counts.append(count_duplicates(rows))
            kept = rows.filter(pc.and_(rows["reason"].is_null(), pc.not_equal(rows["final_url"], rows["url"])))
            sites = sites_of(kept)
            moved.append(pa.table([kept["id"], sites], schema=_MOVED).filter(pc.not_equal(sites, _sites(kept["url"]))))
        self._counts, self._moved = sum_duplicates(pa.concat_tables(counts)), pa.concat_tables(moved)

    def fill(self, documents: pa.Table, names: Sequence[str]) -> pa.Table:
        moved = self._moved["domain"].take(pc.index_in(documents["id"], self._moved["id"]))
        duplicates = self._counts["duplicates"].take(pc.index_in(documents["id"], self._counts["kept_id"]))
        columns = {
            "domain": pc.coalesce(moved, _sites(documents["url"])),
            "copies": pc.add(pc.fill_null(duplicates, 0), 1),
        }
        for name in names:
            documents = documents.set_column(documents.column_names.index(name), name, columns[name])
        return documents


def _sites(urls: pa.ChunkedArray) -> pa.Array:
    """Parse each distinct origin once, and not each URL."""
    origins = pc.struct_field(pc.extract_regex(urls, _ORIGIN), "origin").combine_chunks().dictionary_encode()
    return pa.array(map(_site, origins.dictionary.to_pylist()), pa.string()).take(origins.indices)


def _site(origin: str) -> str | None:
    try:
        return parse_url(origin).site
    except MalformedUrl:
        return None
