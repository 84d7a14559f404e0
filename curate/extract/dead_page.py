"""Pages that answer 200 although the link has rotted: soft 404s, parked domains, redirects to a home page.

An article can be about any of these, so a phrase counts only where it is the point of the page:
as a whole title or heading, or at the start of a short text.
"""

import re
from collections.abc import Iterable

from webtext.curate.extract import walls
from webtext.curate.links.urls import Url
from webtext.curate.records import Drop, Reason

_HOME = re.compile(r"/(?:[a-z]{2}(?:[-_][a-z]{2})?(?:/|$))?(?:(?:index|default|home)(?:\.\w{3,5})?/?)?", re.IGNORECASE)
_ERROR_PATH = re.compile(r"/(?:errors?/|error[-_]?)?(?:404|(?:page[-_]?)?not[-_]?found)(?:\.\w{3,5})?/?", re.IGNORECASE)

_THING = r"(?:page|file|article|story|post|document|content|url|resource|blog|site|website|item)"
_GONE = (
    r"(?:not found|(?:can ?not|can't|could not|couldn't) be (?:found|located)|(?:does not|doesn't|no longer) exists?"
    r"|(?:no longer|not) available|unavailable|(?:been )?(?:removed|deleted)|expired)"
)
_MISSING = (
    rf"(?:(?:the|this|that) )?(?:requested )?{_THING}(?: (?:that )?you(?:'re| are| were| have|'ve)? "
    rf"(?:requested|looking for|trying to \w+|asked for))? (?:(?:is|was|has|may have|might have) )?{_GONE}"
    rf"|(?:we )?(?:can ?not|can't|could not|couldn't)(?: seem to)? find (?:the|this|that) {_THING}"
)
_EXCLAMATION = r"(?:(?:sorry|oops|whoops|error|http|404|410)\W+){0,3}"
_ERROR_HEADING = re.compile(
    rf"{_EXCLAMATION}(?:{_MISSING}|not found|nothing found|404(?: error)?|410 gone|account suspended)(?:\W+404)?\W*"
    r"|.{0,30}\berror 404\W*"
)
_ERROR_SENTENCE = re.compile(rf"(?:^|[.!:\n,] ?){_EXCLAMATION}(?:{_MISSING}|404 not found)\b")
_DOMAIN = r"(?:(?:this|the) (?:domain(?: name)?|web ?page|website)(?: [\w.-]+\.[a-z]{2,})?|[\w-]+\.[a-z.]{2,10})"
_PARKED = re.compile(
    rf"(?:^|[.!\n] ?)(?:{_DOMAIN} (?:(?:is|may be|might be) (?:for sale|available for (?:sale|purchase))"
    r"|(?:is|has been) parked|has expired)|buy this domain|this account has been suspended)\b"
)
_TITLE_PARTS = re.compile(r" [-|–—·»] |\|| :: |: ")
# Characters of text that an error page can have: a heading is better evidence than a sentence.
_HEADING_LIMIT, _SENTENCE_LIMIT, _OPENING = 5000, 1500, 300


def check_redirect(first: Url, final: Url) -> Drop | None:
    if _is_home(final) and not _is_home(first) and first.path.rstrip("/") != final.path.rstrip("/"):
        return Drop(Reason.DEAD_PAGE, "redirects to a home page")
    if _ERROR_PATH.fullmatch(final.path) and first.path.rstrip("/") != final.path.rstrip("/"):
        return Drop(Reason.DEAD_PAGE, "redirects to an error page")
    return None


def _is_home(url: Url) -> bool:
    return bool(_HOME.fullmatch(url.path)) and not url.page_query


def check_page(title: str, headings: Iterable[str], text: str) -> Drop | None:
    if len(text) > _HEADING_LIMIT:
        return None
    parts = _TITLE_PARTS.split(title)
    labels = [title, *headings, *(parts if len(text) <= _SENTENCE_LIMIT else _beside_a_name(parts))]
    for label in map(_plain, labels):
        if _ERROR_HEADING.fullmatch(label):
            return Drop(Reason.DEAD_PAGE, f"soft 404: {label[:100]}")
        if (parked := _PARKED.match(label)) and len(label) - parked.end() < 20:
            return Drop(Reason.DEAD_PAGE, f"parked domain: {label[:100]}")
    if len(text) <= _SENTENCE_LIMIT:
        opening = "\n".join(map(_plain, text[:_OPENING].splitlines()))
        for name, pattern in (("soft 404", _ERROR_SENTENCE), ("parked domain", _PARKED)):
            if match := pattern.search(opening):
                return Drop(Reason.DEAD_PAGE, f"{name}: " + match[0].lstrip(".!:, \n")[:100])
    return walls.check_page([*map(_plain, labels)], text.lower().replace("’", "'"))


def _beside_a_name(parts: list[str]) -> list[str]:
    """Return the parts of a title unless one reads as a headline, as in "Page not found: why links rot so fast"."""
    return [] if any(len(part.split()) > 4 for part in parts) else parts


def _plain(text: str) -> str:
    return " ".join(text[:500].lower().replace("’", "'").split())
