"""The documents that `webtext classifier` learns from. They pass the filters of the run that is to use it."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from webtext.core.errors import UsageError
from webtext.corpus.tokenizer import load_tokenizer
from webtext.curate.document import Document, Notes
from webtext.curate.extract.sandbox import borrow_sandbox
from webtext.curate.filters.chain import Chain
from webtext.curate.filters.selection import Files, Selection
from webtext.curate.links.rules import LinkRules
from webtext.curate.links.urls import MalformedUrl, parse_url
from webtext.curate.metadata import parse
from webtext.curate.records import Drop, Kind, Reason, Record, hash_key
from webtext.curate.scores.base import BATCH, first_failure
from webtext.curate.scores.choice import score_limits, scorers
from webtext.curate.settings import CurationSettings
from webtext.curate.sources.inputs import InputFile, find_inputs
from webtext.curate.sources.reader import Reader

# The reasons for which a run drops a document that is learnt from all the same. A run checks the length after its
# classifier. And the user chose the good texts, which are often from Wikipedia.
_TOLERATED = {
    "ordinary": {Reason.TOO_SHORT},
    "good": {Reason.TOO_SHORT, Reason.WIKIPEDIA, Reason.BLOCKED_DOMAIN, Reason.LOW_QUALITY, Reason.CONTAMINATED},
}


class Example(NamedTuple):
    document: Document  # before any filter
    text: str  # after the other filters
    passes: bool  # a run without the classifier would keep it


class Sample(NamedTuple):
    examples: dict[bytes, Example]  # by the hash of their text
    dropped: Counter[str]  # by reason, of the documents that were looked at


def find_files(arguments: Sequence[str], settings: CurationSettings) -> list[InputFile]:
    """Of a corpus, only the train split is read: its validation set can then still measure what the classifier kept."""
    files = find_inputs(arguments, settings)
    return [file for file in files if not file.in_corpus or file.location.parent.name == "train"]


def filters_with(model: str, settings: CurationSettings) -> Chain:
    """Return the filters of a run that uses this classifier, or with "" none."""
    values = {"classifier.model": model} if model else {"classifier.model": "", "classifier.keep": "threshold"}
    sources = {source: changes | values for source, changes in settings.sources.items()}
    selection = Selection(replace(settings.with_values(values), sources=sources))
    tokenizer = load_tokenizer(settings.tokenizer.name, settings.tokenizer.end_of_text)
    return Chain(selection, selection.prepare(), tokenizer)


def draw_sample(
    kind: str,
    files: list[InputFile],
    limit: int,
    settings: CurationSettings,
    chain: Chain,
    advance: Callable[[int], None],
) -> Sample:
    """Of the documents that pass, take those with the lowest hashes: a fair sample, whatever the order of the files."""
    links, dropped = LinkRules(settings.links, settings.filter.wikipedia), Counter[str]()
    kept: dict[int, Example] = {}
    highest: list[int] = []  # a heap of negated hashes
    with borrow_sandbox() as sandbox:
        for source, record in _records(files, settings, advance):
            key = -int.from_bytes(record.body_hash())
            if key in kept or (len(kept) == limit and key < highest[0]):
                continue
            origin = Document(url=record.url, source=source, metadata=parse(record.metadata))
            extracted = sandbox.extract(record, settings.extract)
            document = extracted.as_document(origin, chain.selection.of(source).writing)
            (filtered,) = chain.run([_fresh(document)])
            drops = _check_host(record, links), extracted.check(settings.filter, document.text), filtered.drop
            if reasons := [drop.reason for drop in drops if drop and drop.reason not in _TOLERATED[kind]]:
                dropped[reasons[0]] += 1
                continue
            kept[key] = Example(document, filtered.document.text, passes=not any(drops))
            heapq.heappush(highest, key)
            if len(kept) > limit:
                del kept[heapq.heappop(highest)]
    return Sample({hash_key(kept[key].text): kept[key] for key in sorted(kept)}, dropped)


def with_score_limits(examples: Sequence[Example], settings: CurationSettings) -> list[Example]:
    """A run also drops what fails a score's limit."""
    limits, documents = score_limits(settings), [example.document for example in examples]
    for scorer in (scorer for scorer in scorers(settings) if scorer.name in limits):
        scorer.setup(scorer.prepare(Files()))
        batches = (documents[start : start + BATCH] for start in range(0, len(documents), BATCH))
        documents = [document for batch in batches for document in scorer.apply_batch(batch)]
    return [
        example._replace(passes=example.passes and not first_failure(limits, document.scores))
        for example, document in zip(examples, documents, strict=True)
    ]


def count_kept(examples: Sequence[Example], chain: Chain) -> tuple[int, int]:
    """Return how many stay, and of how many: those that pass the other rules, or all if none does."""
    counted = [example for example in examples if example.passes] or examples
    outcomes = chain.run([_fresh(example.document) for example in counted])
    return sum(not drop or drop.reason is Reason.TOO_SHORT for _, drop, _ in outcomes), len(counted)


def _check_host(record: Record, links: LinkRules) -> Drop | None:
    try:
        return links.check_host(parse_url(record.url or ""))
    except MalformedUrl:
        return None


def _fresh(document: Document) -> Document:
    """Filters add to a document's notes."""
    return replace(document, notes=Notes())


def _records(
    files: list[InputFile], settings: CurationSettings, advance: Callable[[int], None]
) -> Iterator[tuple[str, Record]]:
    for file in files:
        for record in Reader.of(settings, file.source, advance=advance).read(file):
            if isinstance(record, Record) and not record.drop:
                if record.kind is Kind.LINK:
                    raise UsageError(f"{file.location} holds links. Give the corpus that `webtext dataset` makes.")
                yield file.source, record
