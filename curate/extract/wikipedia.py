"""Copies of Wikipedia on other domains, known by the attribution that its licence asks for.

Extraction often removes that attribution, so the search is in the whole page. A page that cites,
quotes or links to Wikipedia is no copy: citations and quotations are left out of the search.
"""

import re
from typing import TYPE_CHECKING

from webtext.curate.records import Drop, Reason

if TYPE_CHECKING:
    from selectolax.lexbor import LexborHTMLParser

_WIKIPEDIA_URL = r"(?:https?:)?//(?:[\w-]+\.)*wikipedia\.org/"
_OWN_ADDRESS = "link[rel=canonical], meta[property='og:url']"
_QUOTATIONS = "blockquote, q, cite, script, style, textarea, pre, code"
_BLOCKS = "p, div, li, td, th, br, h1, h2, h3, h4, footer, section, title, dd"
_LINE_BREAK = "\u2028"  # a line feed in the source is only a space

# A line of its own, which Wikipedia prints under every title or at the foot of every page.
_STAMP = re.compile(
    r"(?:from wikipedia,? the free encyclopedia|aus wikipedia, der freien enzyklopädie"
    r"|de wikipedia, la enciclopedia libre|un article de wikipédia, l.encyclopédie libre"
    r"|da wikipedia, l.enciclopedia libera|origem: wikipédia, a enciclopédia livre)\.?(?: \(redirected from .*)?"
    rf"|retrieved from [\"“]{_WIKIPEDIA_URL}\S+ ?[\"”]"
)
# A sentence in which a page says of itself that it comes from Wikipedia.
_THIS_PAGE = r"\b(?:this|the above|the following) (?:article|page|entry|text|content|biography|definition|guide)\b"
_NOT_ELSEWHERE = r"(?:(?!\b(?:not|photos?|images?|pictures?|maps?|quot\w+)\b)[^.!?])"
_CONFESSION = re.compile(
    rf"(?:{_THIS_PAGE}|\bit\b){_NOT_ELSEWHERE}{{0,60}}\b(?:uses|incorporates|contains|includes) "
    rf"(?:material|text|content) from (?:the )?{_NOT_ELSEWHERE}{{0,80}}wikipedia"
    rf"|{_THIS_PAGE} (?:is|was|has been|comes) (?:\w+ly )?(?:based on|(?:taken|copied|derived|adapted|sourced"
    rf"|imported|retrieved|extracted) from|from|an? (?:copy|mirror) of) {_NOT_ELSEWHERE}{{0,60}}wikipedia"
)
# A licence notice that names Wikipedia as the source of the text.
_SOURCE = re.compile(r"\b(?:text|content|article|material|source)s?\b[^.!?]{0,40}(?::|\bfrom\b)[^.!?]{0,20}wikipedia")
_LICENCE = re.compile(r"creative commons|\bcc[ -]by[ -]sa\b|gnu free doc|\bgfdl\b")
_PICTURE = re.compile(r"\b(?:photo|image|picture|map|logo|illustration|may)s?\b")
_NOTICE_CHARACTERS = 400


def is_mentioned(html: str) -> bool:
    """Spare most pages the search."""
    return "ikip" in html or "IKIPEDIA" in html


def check_page(tree: "LexborHTMLParser") -> Drop | None:
    for address in (tag.attrs.get("href") or tag.attrs.get("content") or "" for tag in tree.css(_OWN_ADDRESS)):
        if re.match(_WIKIPEDIA_URL, address.strip()):
            return Drop(Reason.WIKIPEDIA, f"a copy of {address.strip()[:200]}")
    return check_text(_own_words(tree))


def check_text(text: str) -> Drop | None:
    text = text.lower()
    for line in text.splitlines() if "wikip" in text else ():
        line = " ".join(line.split()) if "wikip" in line else ""
        is_notice = len(line) <= _NOTICE_CHARACTERS and _LICENCE.search(line) and not _PICTURE.search(line)
        if (
            match := _STAMP.fullmatch(line.strip("()[]"))
            or _CONFESSION.search(line)
            or (is_notice and _SOURCE.search(line))
        ):
            return Drop(Reason.WIKIPEDIA, f"a copy, which says: {match[0][:200]}")
    return None


def _own_words(page: "LexborHTMLParser") -> str:
    """Return the visible text outside quotations, with one line to a block."""
    tree = page.clone()
    for quotation in tree.css(_QUOTATIONS):
        quotation.replace_with(_LINE_BREAK if quotation.tag in ("blockquote", "pre") else " ")
    for block in tree.css(_BLOCKS):
        block.insert_before(_LINE_BREAK)
        block.insert_after(_LINE_BREAK)
    return tree.text().replace("\n", " ")
