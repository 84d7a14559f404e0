"""A finished corpus, read a row group at a time. It is public, as webtext.Corpus."""

import functools
import json
import os
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from webtext.core.errors import WebtextError, plain_errors, require
from webtext.core.storage import Location
from webtext.corpus.ledger import LEDGER
from webtext.corpus.manifest import SPLITS, Manifest
from webtext.corpus.texts import read_groups
from webtext.curate.derived import FromLedger
from webtext.curate.document import Document
from webtext.curate.records import Reason

_TOTALS = {"read", "skipped", "records", "outcomes", "reasons", "tokens"}
_REMEDY = "Check the corpus with `webtext verify`."


class Corpus:
    """The folder that `webtext dataset` wrote, on a disk or in a bucket."""

    @plain_errors()
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path, self._folder = os.fspath(path), Location.parse(path)
        self.manifest = Manifest.read(self._folder)
        if missing := sorted(_TOTALS - self.counts.keys()):
            raise WebtextError(f"The manifest of {path} has no count of {missing[0]}. {_REMEDY}")

    def __fspath__(self) -> str:
        return self.path

    def __repr__(self) -> str:
        documents, tokens = sum(self.counts["outcomes"][split] for split in SPLITS), sum(self.counts["tokens"].values())
        return f"Corpus({self.path!r}: {documents:,} documents, {tokens:,} tokens)"

    @property
    def counts(self) -> dict[str, Any]:
        """The totals of the manifest: `outcomes`, `reasons`, `tokens` and more."""
        return self.manifest.counts

    def documents(self, split: str | None = None) -> Iterator[Document]:
        """Yield the documents of "train", of "validation", or of both."""
        require(split in (*SPLITS, None), f'A split is "train" or "validation", not {split!r}.')
        names, scores = ("id", "source", "source_id", "url", "text", "language"), self.manifest.scores
        tables = self.tables([split] if split else SPLITS, [*names, "metadata", *scores])
        return (
            Document(
                **{name: row[name] for name in names},
                metadata=json.loads(row["metadata"]),
                scores={name: row[name] for name in scores},
            )
            for table in tables
            for row in table.to_pylist()
        )

    @plain_errors()
    def ledger(self) -> Any:
        """Return a pyarrow dataset, with one row for each link or document of the inputs."""
        import pyarrow.dataset

        files = [(self._folder / path).path for path in self.manifest.files if path.startswith("ledger/")]
        return pyarrow.dataset.dataset(files, LEDGER, "parquet", self._folder.filesystem)

    def tables(
        self, folders: Collection[str], columns: Sequence[str], ids: pa.Array | None = None
    ) -> Iterator[pa.Table]:
        """Yield the rows of the files in these folders. Given `ids`, read only the row groups that have any."""
        for path in (path for path in self.manifest.files if path.partition("/")[0] in folders):
            read = read_ledger if path.startswith("ledger/") else self.read_texts
            if ids is None:
                yield from read(self._folder / path, columns)
                continue
            wanted = [pc.is_in(table["id"], ids) for table in read(self._folder / path, ["id"])]
            groups = [number for number, rows in enumerate(wanted) if pc.any(rows).as_py()]
            tables = read(self._folder / path, columns, groups) if groups else ()
            yield from (table.filter(wanted[number]) for number, table in zip(groups, tables, strict=True))

    def read_texts(
        self, file: Location, columns: Sequence[str], only: Sequence[int] | None = None
    ) -> Iterator[pa.Table]:
        lacking = [name for name in self.manifest.lacking if name in columns]
        read = [*dict.fromkeys([*columns, "id", "url"])] if lacking else columns
        for _, table in read_groups(file, read, only, self.manifest.scores):
            yield self._from_ledger.fill(table, lacking).select(columns) if lacking else table

    @functools.cached_property
    def _from_ledger(self) -> FromLedger:
        return FromLedger(self.tables(["ledger"], FromLedger.COLUMNS))

    def texts(self, split: str) -> Iterator[str]:
        return (text for table in self.tables([split], ["text"]) for text in table["text"].to_pylist())

    def look_up(self, folders: Collection[str], columns: Sequence[str], ids: Sequence[str]) -> Iterator[dict[str, Any]]:
        tables = self.tables(folders, ["id", *columns], pa.array(ids)) if ids else ()
        return (row for table in tables for row in table.to_pylist())


def read_ledger(file: Location, columns: Sequence[str], only: Sequence[int] | None = None) -> Iterator[pa.Table]:
    try:
        with file.open() as opened:
            ledger = pq.ParquetFile(opened)
            yield from (_read(ledger, group, columns) for group in only or range(ledger.num_row_groups))
    except (pa.ArrowException, OSError) as error:
        raise WebtextError(f"Cannot read {file} ({error}). {_REMEDY}") from error


def _read(file: pq.ParquetFile, group: int, columns: Sequence[str]) -> pa.Table:
    """The first release wrote a rule only at the start of the ledger's detail. Any other new column is null."""
    table = file.read_row_group(group, columns)
    if "rule" in columns and "rule" not in table.column_names:
        reason, detail = file.read_row_group(group, ["reason", "detail"]).columns
        has_rules = pc.is_in(reason, pa.array([Reason.LOW_QUALITY, Reason.CONTAMINATED, Reason.BLOCKED_DOMAIN]))
        named = pc.struct_field(pc.extract_regex(pc.if_else(has_rules, detail, None), r"^(?P<rule>\S+): "), "rule")
        table = table.append_column("rule", pc.if_else(pc.equal(reason, Reason.DUPLICATE), detail, named))
    for name in (name for name in columns if name not in table.column_names):
        table = table.append_column(name, pa.nulls(len(table), LEDGER.field(name).type))
    return table
