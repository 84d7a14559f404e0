"""Reads the documents to learn from: ready text, pages, or a finished corpus."""

import heapq
from collections.abc import Callable, Iterator, Sequence

from webtext.core.errors import UsageError
from webtext.curate.document import Document
from webtext.curate.extract.sandbox import borrow_sandbox
from webtext.curate.records import Kind, Record, hash_key
from webtext.curate.settings import CurationSettings
from webtext.curate.sources.inputs import InputFile, find_inputs
from webtext.curate.sources.reader import Reader


def find_files(arguments: Sequence[str], settings: CurationSettings) -> list[InputFile]:
    """Of a corpus, only the train split is read: its validation set can then still measure what the classifier kept."""
    files = find_inputs(arguments, settings)
    return [file for file in files if not file.in_corpus or file.location.parent.name == "train"]


def draw_records(
    files: list[InputFile], limit: int, settings: CurationSettings, advance: Callable[[int], None]
) -> list[Record]:
    """Return the distinct documents with the lowest hashes: a fair sample, whatever the order of the files."""
    kept: dict[int, Record] = {}
    highest: list[int] = []  # a heap of negated hashes
    for record in _records(files, settings, advance):
        if (key := -int.from_bytes(record.body_hash())) not in kept:
            kept[key] = record
            heapq.heappush(highest, key)
            if len(kept) > limit:
                del kept[heapq.heappop(highest)]
    return list(kept.values())


def texts_of(
    records: list[Record], settings: CurationSettings, advance: Callable[[int], None]
) -> Iterator[tuple[bytes, str]]:
    """Yield texts with their hashes, extracted and repaired as they will be when they are scored."""
    with borrow_sandbox() as sandbox:
        for record in records:
            found = sandbox.extract_record(record, settings.extract)
            if text := found.as_document(Document(), settings.writing).text:
                yield hash_key(text), text
            advance(1)


def _records(files: list[InputFile], settings: CurationSettings, advance: Callable[[int], None]) -> Iterator[Record]:
    for file in files:
        for record in Reader.of(settings, file.source, advance=advance).read(file):
            if isinstance(record, Record) and not record.drop:
                if record.kind is Kind.LINK:
                    raise UsageError(f"{file.location} holds links. Give the corpus that `webtext dataset` makes.")
                yield record
