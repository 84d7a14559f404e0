"""Deduplicate: exact copies first, then LSH proposes near-copies and exact Jaccard similarity decides."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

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

_CACHED_TEXTS = 4096


class _Member(NamedTuple):
    """What a group needs to know of one distinct text."""

    key: bytes  # its hash
    id: str
    source: str
    text: str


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
    def __init__(self, settings: DedupSettings, hash_of: Callable[[Document], bytes]) -> None:
        super().__init__()
        self._settings, self._hash_of = settings, hash_of

    def expand(self, documents: Any) -> Any:
        threshold, priority, hash_of = self._settings.threshold, self._settings.priority, self._hash_of
        keyed = documents | "Hash" >> beam.Map(lambda d: (hash_of(d), d)).with_output_types(tuple[bytes, Document])
        copies = keyed | "Exact copies" >> beam.GroupByKey()
        distinct = copies | "First copy" >> beam.MapTuple(lambda key, same: (key, _first(same, priority)))
        groups = (
            distinct
            | "Sign" >> beam.FlatMap(_buckets, choose_banding(threshold)).with_output_types(tuple[int, Any])
            | "Buckets" >> beam.GroupByKey()
            | "Link" >> beam.FlatMap(_links, threshold).with_output_types(tuple[bytes, bytes])
            | "Each link once" >> beam.Distinct()
            | "All links" >> beam.combiners.ToList()
            | "Group" >> beam.FlatMap(_group).with_output_types(tuple[bytes, bytes])
        )
        sources = keyed | "Sources" >> beam.MapTuple(lambda _, d: (d.source, d.order)) | beam.CombinePerKey(min)
        first_seen = beam.pvalue.AsDict(sources)
        near_copies = (
            (distinct, groups)
            | "Join texts to groups" >> beam.CoGroupByKey()
            | "Members" >> beam.FlatMap(_members).with_output_types(tuple[bytes, Any])
            | "Whole groups" >> beam.GroupByKey()
            | "Near-copies" >> beam.FlatMap(_near_copies, threshold, priority, first_seen).with_output_types(Any)
        )
        return copies | "Decide" >> beam.FlatMap(_decide, priority, beam.pvalue.AsDict(near_copies)).with_output_types(
            Any
        )


def _rank(source: str, priority: tuple[str, ...]) -> int:
    return priority.index(source) if source in priority else len(priority)


def _first(same: Iterable[Document], priority: tuple[str, ...]) -> Any:
    return min(same, key=lambda document: (_rank(document.source, priority), precedence(document)))


def _buckets(keyed: Any, banding: Banding) -> Iterator[Any]:
    key, document = keyed
    if len(text := shingles(document.text)):
        signed = signature(text)
        for bucket in (band_hashes(signed[None], banding)[0] >> 1).tolist():
            yield bucket, (key, signed.astype(np.uint8).tobytes())


def _links(bucket: Any, threshold: float) -> Iterator[Any]:
    keys, sketches = zip(*sorted(bucket[1]), strict=True)
    if 1 < len(keys) <= CROWDED:
        matrix = np.frombuffer(b"".join(sketches), np.uint8).reshape(len(keys), -1)
        keys = tuple(itertools.compress(keys, has_likely_match(np.zeros(len(keys), np.int64), matrix, threshold)))
    return itertools.pairwise(keys)


def _group(links: Any) -> Iterator[Any]:
    """Yield the hash of each linked text, with that of its group's leader."""
    keys = sorted({key for link in links for key in link})
    numbers = {key: number for number, key in enumerate(keys)}
    _, leaders = find_groups(*(np.array([numbers[link[side]] for link in links], np.int64) for side in (0, 1)))
    return zip(keys, (keys[number] for number in leaders), strict=True)


def _members(joined: Any) -> Iterator[Any]:
    key, ([document], leaders) = joined
    return ((leader, _Member(key, document.id, document.source, document.text)) for leader in leaders)


def _near_copies(group: Any, threshold: float, priority: tuple[str, ...], first_seen: Any) -> Iterator[Any]:
    """Yield the hash of each, with the id of the kept document that it matches, and their similarity."""
    members = sorted(
        group[1],
        key=lambda member: (_rank(member.source, priority), first_seen[member.source], member.source, member.key),
    )
    load = functools.lru_cache(_CACHED_TEXTS)(lambda place: shingles(members[place].text))
    for kept, dropped, similarity in find_duplicates(range(len(members)), load, threshold):
        yield members[dropped].key, (members[kept].id, similarity)


def _decide(copies: Any, priority: tuple[str, ...], near_copies: Any) -> Iterator[Any]:
    key, same = copies
    if key in near_copies:
        yield from (_duplicate(document, NEAR_COPY, *near_copies[key]) for document in same)
        return
    first, is_first_seen = _first(same, priority), False
    for document in same:
        if is_first_seen or document != first:
            yield _duplicate(document, EXACT_COPY, first.id, 1.0)
        else:
            is_first_seen = True
            yield document


def _duplicate(document: Document, rule: str, kept: str, similarity: float) -> Dropped:
    drop = Dropped(document=document, reason=str(Reason.DUPLICATE), rule=rule, detail=rule)
    return replace(drop, duplicate_of=kept, similarity=similarity, kept_id=kept)
