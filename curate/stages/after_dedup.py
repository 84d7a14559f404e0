"""The corpus stages that follow dedup, and what becomes of a document by their verdict."""

from collections.abc import Iterator
from typing import Any

from webtext.corpus.tokenizer import Tokenizer
from webtext.curate.dedup.uncut import difference
from webtext.curate.document import Document
from webtext.curate.filters.chain import Outcome, accept, too_short
from webtext.curate.settings import CurationSettings
from webtext.curate.stages.base import CorpusStage
from webtext.curate.stages.custom import CustomStage
from webtext.curate.stages.paragraphs import CutRepeatedParagraphs


def corpus_stages(settings: CurationSettings) -> Iterator[tuple[str, CorpusStage]]:
    """Yield those that are on, in their order, each with the name of its rule."""
    if settings.dedup.paragraphs:
        yield "dedup.paragraphs", CutRepeatedParagraphs(settings)
    for given in settings.filter.stages:
        stage = CustomStage(given, settings.custom)
        yield f"custom.{stage.name}", stage


def apply_decisions(
    stage: CorpusStage, name: str, before: Document, decisions: list[Any], tokenizer: Tokenizer, min_tokens: int
) -> Outcome:
    """Only an edited text comes back with its tokens."""
    document, drop, _ = accept(name, before, stage.apply_decisions(before, decisions))
    if drop or document.text == before.text:
        return Outcome(document, drop)
    tokens, needed = tokenizer.encode(document.text), max(min_tokens, 1)
    if len(tokens) < needed or document.text.isspace():
        return Outcome(document, too_short(len(tokens), needed), tokens)
    document.notes.uncut = difference(before.text, document.text, document.notes.uncut)
    return Outcome(document, None, tokens)
