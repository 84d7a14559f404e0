"""Scores for the documents of finished corpora. They come before the condition, so a new one runs no model again."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from webtext.corpus.manifest import CorpusFile
from webtext.corpus.texts import read_groups
from webtext.curate.document import Document
from webtext.curate.scores.base import BATCH, Scorer
from webtext.pipelines.engine.blobs import Blob, Blobs
from webtext.pipelines.engine.shared_filters import SharedFilter
from webtext.pipelines.engine.stage import Stage, Steps
from webtext.pipelines.engine.state import State
from webtext.pipelines.engine.step import Step
from webtext.pipelines.engine.units import Output, Unit

_TEXTS_PER_UNIT = 2048
_SCORED = pa.schema({"score": pa.float64()})  # in the order of a shard


@dataclass(frozen=True)
class _Groups:
    sizes: list[list[int]]  # of each shard


class ScoreCorpora(Stage):
    """-> a table "scores NAME" for each scorer"""

    name = "score"

    def __init__(self, shards: list[CorpusFile], scorers: list[SharedFilter[Scorer]]) -> None:
        self._shards, self._scorers = list({shard.sha256: shard for shard in shards}.values()), scorers

    def steps(self) -> Steps:
        files = [Unit((shard,), 1) for shard in self._shards]
        yield Step("list texts", "files", lambda _: files, _group_sizes, finish=_keep_sizes, minor=True)
        for shared in self._scorers:
            yield Step(f"compute {shared.name}", "documents", partial(_pieces, shards=self._shards), _score, (shared,))


def score_files(state: State, name: str) -> dict[str, tuple[Blob, ...]]:
    """Return the files with the scores of each shard, by its hash."""
    return {shard: tuple(files) for shard, files in state.groups(f"scores {name}")}


def read_scores(store: Blobs, files: Iterable[Blob]) -> pa.ChunkedArray:
    return store.read(files, _SCORED)["score"]


def _group_sizes(out: Output, shard: CorpusFile) -> list[int]:
    return [len(group) for _, group in read_groups(shard.checked(), ["id"])]


def _keep_sizes(state: State, sizes: list[list[int]]) -> None:
    state.put(_Groups(sizes))


def _pieces(state: State, shards: list[CorpusFile]) -> Iterator[Unit]:
    for shard, sizes in zip(shards, state.get(_Groups).sizes, strict=True):
        for group, size in enumerate(sizes):
            for start in range(0, size, _TEXTS_PER_UNIT):
                yield Unit((shard, group, start), min(size - start, _TEXTS_PER_UNIT), group=shard.sha256)


def _score(out: Output, shard: CorpusFile, group: int, start: int, shared: SharedFilter[Scorer]) -> None:
    """As in `dataset`, a scorer sees the text, the title and the date."""
    ((_, table),) = read_groups(shard.location, ["text", "title", "date"], only=[group])
    table, scores = table.slice(start, _TEXTS_PER_UNIT), []
    for batch in table.to_batches(BATCH):
        documents = [
            Document(text=row["text"], metadata={name: row[name] for name in ("title", "date") if row[name]})
            for row in batch.to_pylist()
        ]
        scores += [document.scores[shared.name] for document in shared.load(out.store).apply_batch(documents)]
        out.advance(len(batch))
    out.table(f"scores {shared.name}", pa.table([scores], schema=_SCORED))
