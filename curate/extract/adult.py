"""Adult pages, known by the labels that they give themselves, or by the words of their trade."""

import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from webtext.curate.records import Drop, Reason

if TYPE_CHECKING:
    from selectolax.lexbor import LexborHTMLParser, LexborNode

_RTA_LABEL = "rta-5042-1996-1400-1577-rta"
_RATINGS = ("adult", "mature", "restricted", "xxx", "18+")

# The American law that makes producers keep records of their performers' ages.
_LAW = r"(?:(?:title ?)?18 ?,? ?)?(?:u\.? ?s\.? ?c\.?|u\.? ?s\.? code) ?,? ?(?:§+|s\.|sec\.|section)? ?2257\b"
_LINK = re.compile(
    rf"(?:{_LAW}|§? ?2257)(?:\W+(?:record.?keeping|records?|requirements?|compliance|exemption|statement|notice"
    r"|disclaimer|information|info))*\W*"
)
_NAMES_A_STATEMENT = re.compile("statement|compliance|exemption|notice")
_NO_STATEMENTS = ("script", "style", "h1", "h2", "h3", "blockquote", "q")
_INLINE = ("a", "span", "b", "i", "em", "strong", "small", "font")
_MOST_PROSE = 150  # characters beside the links of a footer's line
_SMALL_PRINT = re.compile(r"\b(?:dmca|terms|tos|privacy|copyright|abuse|parental)\b|©")
_AGES = re.compile(r"\b(?:all|any) .{0,120}\b(?:this|our|the) (?:web ?)?site\b.{0,200}\b(?:18|eighteen)\b")

# Words that medicine, sex education and the news have next to no use for.
_TRADE = (
    r"blow ?jobs?|hand ?jobs?|foot ?jobs?|cum ?shots?|cum(?! laude)|creampie[sd]?|gang ?bang(?:s|ed)?|bukkake"
    r"|deep ?throat\w*|[mg]ilfs?|hentai|shemales?|twinks?|bbw|xxx (?:videos?|movies?|pics?|tube|sex|porn)|pornos?"
    r"|porn ?stars?|cam ?girls?|sex ?cams?|sex ?dates?|upskirts?|busty|titties|pussies|cuckolds?|femdom|fisting"
    r"|jerk(?:ing)? off|(?:in|out)calls?|call girls?"
)
# These also stand in swearing, in innocent senses, and in writing about sex. They count only beside the others.
_COARSE = (
    r"porn|fuck\w*|pussy|cocks?|dicks?|tits|boobs|ass|anal|sluts?|slutty|whores?|horny|naked|nudes?|sexy|babes?"
    r"|hardcore|erotic|fetish|bdsm|orgy|threesomes?|dildos?|escorts?"
)
_WORDS = re.compile(rf"\b(?:({_TRADE})|({_COARSE}))\b")
_FEWEST_KINDS = 4
_LOWEST_SHARE = 0.015  # of all words


def check_meta_tags(tags: Iterable[Mapping[str, str]]) -> Drop | None:
    for tag in tags:
        name = (tag.get("name") or tag.get("http-equiv") or "").strip().lower()
        content = tag.get("content", "").strip().lower()
        if content == _RTA_LABEL:
            return Drop(Reason.ADULT, "the RTA label")
        if name == "rating" and content in _RATINGS:
            return Drop(Reason.ADULT, f"meta tag rating: {content}")
    return None


def may_state_it(html: str) -> bool:
    """Spare most pages the search."""
    return "2257" in html or "rtalabel.org" in html


def check_statements(tree: "LexborHTMLParser") -> Drop | None:
    """A page that writes about the law or the label makes no such statement."""
    if tree.css_first("a[href*='rtalabel.org'] img"):
        return Drop(Reason.ADULT, "the RTA badge")
    for node in tree.body.traverse(include_text=True) if tree.body else ():
        is_mention = node.is_text_node and "2257" in (node.text_content or "")
        if is_mention and node.parent and _is_statement(node.parent):
            return Drop(Reason.ADULT, "a records statement under 18 U.S.C. 2257")
    return None


def _is_statement(element: "LexborNode") -> bool:
    if element.tag in _NO_STATEMENTS:
        return False
    words = _words_in(element)
    if re.search(_LAW, words) and _AGES.search(words):
        return True
    if not _LINK.fullmatch(words):
        return False
    around = element.parent if element.tag in _INLINE and element.parent else element
    if around.tag == "li" and around.parent:
        around = around.parent
    links = [_words_in(link) for link in around.css("a")]
    if len(_words_in(around)) - sum(map(len, links)) > _MOST_PROSE:
        return False
    # The bare number or citation is a statement only as a link among the site's small print.
    address = element.attributes.get("href") or ""
    is_link = "2257" in address and not re.search(r"(?:page|p|id)[=/-]2257|^tel:", address)
    return bool(_NAMES_A_STATEMENT.search(words)) or (is_link and any(map(_SMALL_PRINT.search, links)))


def _words_in(element: "LexborNode") -> str:
    return " ".join(element.text(separator=" ").lower().split())


def check_text(text: str) -> Drop | None:
    matches = _WORDS.findall(text.lower())
    if len(set(matches)) < _FEWEST_KINDS or not any(trade for trade, _ in matches):
        return None
    words = len(text.split())
    if len(matches) < _LOWEST_SHARE * words:
        return None
    return Drop(Reason.ADULT, f"{len(matches)} of {words} words are those of pornography")
