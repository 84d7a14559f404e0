"""Samples of a finished corpus. They are the matches with the lowest ids, which are hashes."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from webtext.corpus.ledger import DROPPED, LEDGER
from webtext.corpus.manifest import SPLITS
from webtext.corpus.repeats import is_repeat
from webtext.corpus.texts import text_schema
from webtext.curate.condition import passing
from webtext.curate.corpus import Corpus
from webtext.curate.derived import sites_of
from webtext.curate.records import Reason

Row = dict[str, Any]

_OF_THE_LEDGER = [name for name in LEDGER.names if name not in ("fingerprint", "uncut")]


class Sample(NamedTuple):
    rows: list[Row]
    matches: int


def kept_documents(corpus: Corpus, where: str | None, search: str | None, size: int) -> Sample:
    schema = text_schema(corpus.manifest.scores)

    def tables() -> Iterator[pa.Table]:
        for split in SPLITS:
            for table in corpus.tables([split], schema.names):
                yield table.append_column("split", pa.repeat(split, len(table)))

    return _sample((_with_phrase(table, search) for table in tables()), where, size)


def dropped_records(corpus: Corpus, where: str | None, size: int) -> Sample:
    """What was removed is never shown."""

    def tables() -> Iterator[pa.Table]:
        for table in corpus.tables(["ledger"], _OF_THE_LEDGER):
            rows = table.filter((pc.field("outcome") == DROPPED) & (pc.field("reason") != str(Reason.REMOVED)))
            yield rows.select(_OF_THE_LEDGER).append_column("domain", sites_of(rows))

    return _sample(tables(), where, size)


def phrase_pattern(search: str) -> str:
    r"""For both Python and Arrow. A line may break where the phrase has a space.

    >>> print(phrase_pattern("U.S. bank"))
    (?i)U\.S\.\s+bank
    """
    words = ("".join(f"\\{c}" if c in r"\.^$*+?()[]{}|" else c for c in word) for word in search.split())
    return "(?i)" + r"\s+".join(words)


def _with_phrase(table: pa.Table, search: str | None) -> pa.Table:
    return table.filter(pc.match_substring_regex(table["text"], phrase_pattern(search))) if search else table


def _sample(tables: Iterable[pa.Table], where: str | None, size: int) -> Sample:
    held, matches = list[pa.Table](), 0
    for table in tables:
        table = table.filter(~is_repeat(table["id"]))
        if where is not None:
            table = table.filter(passing(where, table))
        matches += len(table)
        both = pa.concat_tables([*held, table])
        held = [both.take(pc.sort_indices(both["id"])[:size])]
    return Sample([row for table in held for row in table.to_pylist()], matches)
