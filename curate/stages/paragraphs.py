"""Paragraph dedup: of a long paragraph that many documents have, one copy stays."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from webtext.corpus.split import choose_split
from webtext.curate.dedup.paragraphs import long_paragraphs, without
from webtext.curate.document import Document
from webtext.curate.filters.counts import counted
from webtext.curate.settings import CurationSettings, SplitSettings
from webtext.curate.stages.base import CorpusStage, Member, Members

RULE = "dedup.paragraphs"
_SHOWN_CHARACTERS = 400


class CutRepeatedParagraphs(CorpusStage):
    fewest_members = 2

    @dataclass(frozen=True)
    class Settings:
        characters: int
        documents: int
        split: SplitSettings

    def __init__(self, settings: CurationSettings) -> None:
        dedup = settings.dedup
        super().__init__(self.Settings(dedup.paragraph_characters, dedup.paragraph_documents, settings.split))

    def emit(self, document: Document) -> Iterator[tuple[bytes, None]]:
        for key in {paragraph.key for paragraph in long_paragraphs(document.text, self.settings.characters)}:
            yield key, None

    def decide(self, key: bytes, members: Members) -> Iterator[tuple[Member, Any]]:
        """A validation document keeps the paragraph before any in train, and then the one with the lowest hash."""
        split = self.settings.split
        held_out = [member for member in members if choose_split(member.hash, split.validation, split.seed) != "train"]
        if len(members) >= self.settings.documents or 0 < len(held_out) < len(members):
            keeper = next(iter(held_out or members))
            for member in members:
                yield member, (key, member == keeper, len(members))

    def apply_decisions(self, document: Document, decisions: list[Any]) -> Document:
        cut = {key for key, keeps, _ in decisions if not keeps}
        kept = {key: documents for key, keeps, documents in decisions if keeps}
        if kept:
            paragraphs = long_paragraphs(document.text, self.settings.characters)
            shown = {key: " ".join(document.text[start:end].split()) for start, end, key in paragraphs if key in kept}
            document.notes.passages += [(text[:_SHOWN_CHARACTERS], kept[key]) for key, text in shown.items()]
        text, removed = without(document.text, self.settings.characters, cut, kept)
        document.notes.add(RULE, len(removed), "paragraphs cut", counted(sum(map(len, removed)), "characters"))
        return replace(document, text=text)
