"""Reads the text layer of a PDF with PDFium."""

import contextlib
import datetime
import re

import pypdfium2

from webtext.curate.extract import wikipedia
from webtext.curate.extract.extracted import Extracted, Medium
from webtext.curate.extract.layout import lay_out
from webtext.curate.extract.pdf_blocks import read_blocks
from webtext.curate.extract.pdf_lines import read_lines
from webtext.curate.records import Drop, Reason, valid_unicode

MAX_PAGES = 2000
MAX_CHARACTERS = 10_000_000

_FILE_NAME = re.compile(r"untitled.*|microsoft \w+ - .*|.*\.[a-z]{3,4}", re.IGNORECASE)  # what programs put as a title


def extract_pdf(body: bytes) -> Extracted:
    try:
        with contextlib.closing(pypdfium2.PdfDocument(body)) as document:
            if len(document) > MAX_PAGES:
                return _dropped(Reason.TOO_LARGE, f"a PDF of more than {MAX_PAGES:,} pages")
            pages, size, stated = [], 0, document.get_metadata_dict()
            for page in document:
                pages.append(read_lines(page))
                page.close()
                if (size := size + sum(map(len, pages[-1]))) > MAX_CHARACTERS:
                    return _dropped(Reason.TOO_LARGE, f"a PDF of more than {MAX_CHARACTERS:,} characters")
    except pypdfium2.PdfiumError as error:
        is_locked = "password" in str(error).lower()
        return _dropped(Reason.NOT_TEXT, "a PDF that needs a password" if is_locked else "a damaged PDF")
    if not any(pages):
        return _dropped(Reason.NO_TEXT, "a PDF without a text layer")
    blocks = list(read_blocks(pages))
    text, title = lay_out(blocks), " ".join(valid_unicode(stated["Title"]).split())
    title = "" if _FILE_NAME.fullmatch(title) else title
    return Extracted(
        text, Medium.PDF, title, _day(stated["CreationDate"]), None, wikipedia.check_text(text), blocks=blocks
    )


def _dropped(reason: Reason, detail: str) -> Extracted:
    return Extracted(medium=Medium.PDF, drop=Drop(reason, detail))


def _day(stamp: str) -> str:
    try:
        return datetime.date.fromisoformat(stamp.removeprefix("D:")[:8]).isoformat()
    except ValueError:
        return ""
