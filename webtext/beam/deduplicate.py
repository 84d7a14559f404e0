"""Deduplicate: exact copies first, then LSH proposes near-copies and exact Jaccard similarity decides."""

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import apache_beam as beam
import numpy as np

from webtext.beam.stage import Judge
from webtext.beam.transform import (
    Decided,
    DocumentTransform,
    checked_text,
    first_hash,
    precedence,
    within_limits,
)
from webtext.curate.dedup.bands import CROWDED, Banding, band_hashes, choose_banding, has_likely_match
from webtext.curate.dedup.groups import find_groups
from webtext.curate.dedup.shingles import shingles
from webtext.curate.dedup.signatures import signature
from webtext.curate.dedup.survivors import find_duplicates
from webtext.curate.document import Document, Dropped
from webtext.curate.records import EXACT_COPY, NEAR_COPY, Reason, hash_key
from webtext.curate.settings import DedupSettings
from webtext.curate.stages.after_dedup import corpus_stages
from webtext.pipelines.engine.tables import sort_key_of

_CACHED_TEXTS = 4096
_LINKS_PER_BATCH = 50_000


class Deduplicate(DocumentTransform):
    """Drops each document that matches one that is kept. The same ones stay as in `webtext dataset`."""

    def __init__(
        self, threshold: float | None = None, *, settings: Mapping[str, Any] | None = None, **options: Any
    ) -> None:
        given = {} if threshold is None else {"dedup.threshold": threshold}
        super().__init__(settings={**(settings or {}), **given}, **options)

    def decide(self, documents: Any) -> beam.PCollection[Decided]:
        self.refuse_dask(documents.pipeline)
        settings = self.settings
        judges = [Judge(name, stage, settings) for name, stage in corpus_stages(settings)]
        steps = [_DropCopies(settings.dedup, _text_hash), *judges]
        if judges:  # what is left of a text can be a copy, though the whole was none
            steps.append("Drop copies again" >> _DropCopies(settings.dedup, first_hash))
        kept, drops = documents | "Check" >> beam.Map(checked_text), []
        for number, step in enumerate(steps):
            decided = kept | step
            kept = decided | f"Kept {number}" >> beam.Filter(lambda entry: not isinstance(entry, Dropped))
            drops.append(decided | f"Dropped {number}" >> beam.Filter(lambda entry: isinstance(entry, Dropped)))
        return [kept | "Limits" >> beam.Map(within_limits).with_output_types(Any), *drops] | "All" >> beam.Flatten()


def _text_hash(document: Document) -> bytes:
    return hash_key(document.text)


class _DropCopies(beam.PTransform[Any, Any]):
    """Documents that may be copies of each other come together in one group. The texts decide only there."""

    def __init__(self, settings: DedupSettings, hash_of: Callable[[Document], bytes]) -> None:
        super().__init__()
        self._settings, self._hash_of = settings, hash_of

    def expand(self, documents: Any) -> Any:
        threshold, hash_of = self._settings.threshold, self._hash_of
        numbered = documents | "Number" >> beam.Map(_numbered, hash_of).with_output_types(tuple[int, Document])
        leaders = (
            numbered
            | "Sign" >> beam.FlatMap(_buckets, choose_banding(threshold)).with_output_types(tuple[int, Any])
            | "Buckets" >> beam.GroupByKey()
            | "Link" >> beam.FlatMap(_links, threshold).with_output_types(tuple[int, int])
            | "Each link once" >> beam.Distinct()
            | "Batch" >> beam.BatchElements(_LINKS_PER_BATCH, _LINKS_PER_BATCH)
            | "Pack" >> beam.Map(np.array, np.int64).with_output_types(Any)
            | "All links" >> beam.combiners.ToList()
            | "Group" >> beam.FlatMap(_leaders).with_output_types(tuple[int, int])
        )
        members = (
            (numbered, leaders)
            | "Join texts to groups" >> beam.CoGroupByKey()
            | "By leader" >> beam.FlatMap(_by_leader).with_output_types(tuple[int, Document])
        )
        # One more shuffle out of `documents` would use up the network buffers that Flink has by default.
        sources = members | "Sources" >> beam.MapTuple(lambda _, d: (d.source, d.order)) | beam.CombinePerKey(min)
        deciding = beam.FlatMap(_decide, self._settings, hash_of, beam.pvalue.AsDict(sources))
        return members | "Whole groups" >> beam.GroupByKey() | "Decide" >> deciding.with_output_types(Any)


def _numbered(document: Any, hash_of: Callable[[Document], bytes]) -> Any:
    """Exact copies have the same number. If other texts do, they are only compared in vain."""
    return sort_key_of(hash_of(document)), document


def _buckets(numbered: Any, banding: Banding) -> Iterator[Any]:
    number, document = numbered
    if len(text := shingles(document.text)):
        signed = signature(text)
        for bucket in (band_hashes(signed[None], banding)[0] >> 1).tolist():
            yield bucket, (number, signed.astype(np.uint8).tobytes())


def _links(bucket: Any, threshold: float) -> Iterator[Any]:
    numbers, sketches = zip(*sorted(set(bucket[1])), strict=True)
    if 1 < len(numbers) <= CROWDED:
        matrix = np.frombuffer(b"".join(sketches), np.uint8).reshape(len(numbers), -1)
        is_linked = has_likely_match(np.zeros(len(numbers), np.int64), matrix, threshold)
        numbers = tuple(itertools.compress(numbers, is_linked))
    return itertools.pairwise(numbers)


def _leaders(batches: Any) -> Iterator[Any]:
    """Yield the number of each linked text, with that of its group's leader."""
    if batches:
        numbers, leaders = find_groups(*np.concatenate(batches).T)
        yield from zip(map(int, numbers), map(int, leaders), strict=True)


def _by_leader(joined: Any) -> Iterator[Any]:
    number, (documents, leaders) = joined
    leader = min(leaders, default=number)
    return ((leader, document) for document in documents)


def _decide(
    group: Any, settings: DedupSettings, hash_of: Callable[[Document], bytes], first_seen: Any
) -> Iterator[Any]:
    """The group is read twice, so that only the first copy of each text is held."""

    def rank(document: Document) -> int:
        priority = settings.priority
        return priority.index(document.source) if document.source in priority else len(priority)

    firsts: dict[bytes, Document] = {}
    for document in group[1]:
        if (first := firsts.setdefault(key := hash_of(document), document)) is not document:
            firsts[key] = min(first, document, key=lambda copy: (rank(copy), precedence(copy)))

    keys = sorted(firsts, key=lambda k: (rank(firsts[k]), first_seen[firsts[k].source], firsts[k].source, k))
    load = functools.lru_cache(_CACHED_TEXTS)(lambda place: shingles(firsts[keys[place]].text))
    matches = {keys[match.second]: match for match in find_duplicates(range(len(keys)), load, settings.threshold)}

    given = set()
    for document in group[1]:
        if match := matches.get(key := hash_of(document)):
            yield _duplicate(document, NEAR_COPY, firsts[keys[match.first]].id, match.similarity)
        elif key in given or document != firsts[key]:
            yield _duplicate(document, EXACT_COPY, firsts[key].id, 1.0)
        else:
            given.add(key)
            yield document


def _duplicate(document: Document, rule: str, kept: str, similarity: float) -> Dropped:
    drop = Dropped(document=document, reason=str(Reason.DUPLICATE), rule=rule, detail=rule)
    return replace(drop, duplicate_of=kept, similarity=similarity, kept_id=kept)
