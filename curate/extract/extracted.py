"""The result of extraction, apart from the extractors, which are slow to import."""

from dataclasses import dataclass, field, replace
from enum import StrEnum

from webtext.core.errors import WebtextError
from webtext.curate.document import Document
from webtext.curate.extract import adult, garbled, wikipedia
from webtext.curate.extract.block import Block
from webtext.curate.extract.layout import in_format
from webtext.curate.records import Drop, Reason
from webtext.curate.settings import FilterSettings, Writing
from webtext.curate.text.code import CODE_MARK
from webtext.curate.text.repair import repair
from webtext.curate.text.source_code import SOURCE_CODE


class Medium(StrEnum):
    """What a text was made from."""

    HTML = "html"
    PDF = "pdf"
    PLAIN = "plain"
    SOURCE = "source"  # a source file, which stays as it is


@dataclass(frozen=True, slots=True)
class Extracted:
    """The text, and what the page around it showed. Findings are kept so that a filter can be turned off cheaply."""

    text: str = ""  # not yet repaired; unless it is plain, with the marks of layout.py
    medium: Medium | None = None  # None for a text from the first release, which is repaired and has no marks
    title: str = ""
    date: str = ""
    drop: Drop | None = None
    wikipedia: Drop | None = None
    dead_page: Drop | None = None
    adult_mark: Drop | None = None
    blocks: list[Block] = field(default_factory=list, compare=False)  # kept and dropped, if they were asked for
    address: str = ""  # the canonical one. It is the page's own claim, so it never makes a link a duplicate

    def as_document(self, origin: Document, writing: Writing) -> Document:
        """Give a document this text, title and date."""
        text, title = self.text, self.title
        if self.medium is Medium.PLAIN:
            text = repair(text) if writing.repair else text
        elif self.medium in (Medium.HTML, Medium.PDF):
            text = in_format(text, writing.format)
            text = repair(text, from_markup=True) if writing.repair else text.replace(CODE_MARK, "")
            title = " ".join(repair(title, from_markup=True).split()) if writing.repair else title
        stated = {name: value for name, value in (("title", title), ("date", self.date)) if value}
        return replace(origin, text=text, metadata=origin.metadata | stated | origin.metadata)

    def require_text(self, name: str) -> None:
        if self.drop:
            raise WebtextError(f"{name} is not extracted ({self.drop.reason}): {self.drop.detail}.")

    def check(self, settings: FilterSettings, text: str) -> Drop | None:
        """Apply what extraction found. `text` is the final one."""
        drop = self.drop or (settings.wikipedia and self.wikipedia) or (settings.dead_pages and self.dead_page)
        drop = drop or (settings.adult != "off" and self.adult_mark)
        drop = drop or (settings.adult == "text" and adult.check_text(text))
        return drop or (garbled.check_text(text) if text.strip() else Drop(Reason.NO_TEXT, "no main text"))


def from_plain_text(text: str, content_type: str = "") -> Extracted:
    medium = Medium.SOURCE if content_type == SOURCE_CODE else Medium.PLAIN
    return Extracted(text, medium, wikipedia=wikipedia.check_text(text), blocks=[Block(text, kept=True)])
