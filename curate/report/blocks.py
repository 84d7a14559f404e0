"""A view of what extraction kept of a page, and what it dropped. It holds the page's text, and none of its markup."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from webtext.core.html.frame import render_page
from webtext.curate.extract.extracted import Extracted
from webtext.curate.text.code import CODE_MARK


class Shown(NamedTuple):
    name: str
    extracted: Extracted  # with its blocks


def blocks_page(pages: Sequence[Shown], engine: str) -> str:
    return render_page(Path(__file__).with_suffix(".html"), pages=pages, engine=engine, code_mark=CODE_MARK)
