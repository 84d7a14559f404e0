"""The day on which a page says that it was published. Nothing is guessed, and the clock plays no part."""

import datetime
import re
from collections.abc import Iterator

from webtext.curate.extract.markup.nodes import Node
from webtext.curate.extract.markup.page import Page

_PUBLISHED = re.compile(r"publi|pub_?date|issued")
_ANY_DATE = re.compile(r"creat|posted|release|^(?:.*[.:_-])?date$")
_MARKED_AS_PUBLISHED = "[itemprop=datePublished], [itemprop=dateCreated], time[pubdate], .published"
_TIMES = "time:not(aside *, nav *, a[href] > * > * > *), relative-time, [created-timestamp]"
_STAMP_ATTRIBUTES = ("datetime", "content", "created-timestamp", "title")
_CHANGED = re.compile(r"modif|updat|revis")
_IN_LINKED_DATA = re.compile(r'"(datePublished|dateCreated|uploadDate|dateModified)"\s*:\s*"([^"]{8,40})"')
_IN_ADDRESS = re.compile(r"/(\d{4})[/-](\d\d)[/-](\d\d)(?!\d)")
# How the names of the months start in English, German, Dutch, French, Spanish, Portuguese, Italian, Polish and Russian.
_MONTHS = (
    "jan jän ene gen sty янв",
    "feb fév fev lut фев",
    "mar mär maa мар",
    "apr avr abr kwi апр",
    "may mai mei mag maj мая",
    "jun juin giu cze июн",
    "jul juil lug lip июл",
    "aug aoû ago sie авг",
    "sep set wrz сен",
    "oct okt out ott paź окт",
    "nov lis ноя",
    "dec dez déc dic gru дек",
)
_MONTH_ENDINGS = "ar[iy]?|ner|ier|[ei]ro|[hi]o|ch|[çz]o|art|ile?|gno|let|ust|tus|sto|ber|br[eo]|[nik]a|ego|ca|ada|[ая]"
_MONTH_NUMBERS = {start: number for number, starts in enumerate(_MONTHS, 1) for start in starts.split()}
_YEAR, _DAY, _NAME = r"(?:199|20[0-4])\d", r"\d\d?", rf"(?:[^\W\d_]{{3,4}}|[^\W\d_]{{2,9}}(?:{_MONTH_ENDINGS}))\b"
_FORMS = [
    re.compile(rf"(?<![\d.]){form}(?!\d)")
    for form in (
        rf"(?P<year>{_YEAR}) ?[-/.年년] ?(?P<month>\d\d?) ?[-/.月월] ?(?P<day>{_DAY})",
        rf"(?P<day>{_DAY})(?:st|nd|rd|th|er|\.)?[ -](?:of |de )?(?P<month>{_NAME})[.,]?[ -](?:de )?(?P<year>{_YEAR})",
        rf"\b(?P<month>{_NAME})\.? (?P<day>{_DAY})(?:st|nd|rd|th)?,? (?P<year>{_YEAR})",
        rf"(?P<day>{_DAY})\.(?P<month>\d\d?)\.(?P<year>{_YEAR})",
        rf"(?P<day>1[3-9]|[23]\d)[/-](?P<month>\d\d?)[/-](?P<year>{_YEAR})",  # 03/04/2020 could be either month
        rf"(?P<month>\d\d?)[/-](?P<day>1[3-9]|[23]\d)[/-](?P<year>{_YEAR})",
        rf"^(?P<year>{_YEAR})(?P<month>\d\d)(?P<day>\d\d)",
    )
]
_HAS_YEAR = re.compile(_YEAR)
_BYLINE_CHARACTERS, _LONE_CHARACTERS = 120, 32
_BEFORE_HEADLINE, _AFTER_HEADLINE = 3, 20  # blocks


def find_date(page: Page, headline: int | None) -> str:
    """Return it as 2019-03-04, or "". The day of the last change serves if the page states no other."""
    return next(filter(None, map(read_date, _statements(page, headline))), "")


def _statements(page: Page, headline: int | None) -> Iterator[str]:
    """Yield the texts that may hold it, the most reliable first."""
    linked, blocks = _IN_LINKED_DATA.findall(page.linked_data), page.outline.blocks
    named = [(name, value) for name, value in page.meta.items() if len(value) <= 40]
    yield from (value for name, value in named if _PUBLISHED.search(name) and not _CHANGED.search(name))
    yield from (value for name, value in linked if name == "datePublished")
    yield from _stamps(page.elements.select(_MARKED_AS_PUBLISHED, with_head=True))
    yield from (value for name, value in linked if name == "dateCreated")
    if headline is not None:
        near = (
            blocks[headline + 1 : headline + _AFTER_HEADLINE] + blocks[max(headline - _BEFORE_HEADLINE, 0) : headline]
        )
        yield from (block.text for block in near if len(block.text) <= _BYLINE_CHARACTERS)
    yield from (value for name, value in named if _ANY_DATE.search(name) and not _CHANGED.search(name))
    yield from ("-".join(parts) for parts in _IN_ADDRESS.findall(page.address))
    if page.elements.select("time, relative-time, [created-timestamp]"):  # which spares most pages the slow query
        yield from _stamps(page.tree.css(_TIMES))
    yield from (value for _, value in linked)
    yield from (value for name, value in named if _CHANGED.search(name))
    # Many dates on lines of their own belong to a list of other pages.
    short = (block.text for block in blocks if len(block.text) <= _LONE_CHARACTERS and _HAS_YEAR.search(block.text))
    if len(lone := {*filter(None, map(read_date, short))}) == 1:
        yield from lone


def _stamps(nodes: list[Node]) -> Iterator[str]:
    for node in nodes[:3]:
        yield next(filter(None, map(node.attrs.get, _STAMP_ATTRIBUTES)), None) or node.text()


def read_date(text: str) -> str:
    """
    >>> read_date("Posted on 4. März 2019"), read_date("Mar 4th, 2019 at noon"), read_date("03/04/2019")
    ('2019-03-04', '2019-03-04', '')
    """
    text = " ".join(text[:200].lower().split())
    for match in (match for form in _FORMS for match in form.finditer(text)) if _HAS_YEAR.search(text) else ():
        name = match["month"]
        month = int(name) if name.isdecimal() else _MONTH_NUMBERS.get(name[:3]) or _MONTH_NUMBERS.get(name[:4], 0)
        try:
            return datetime.date(int(match["year"]), month, int(match["day"])).isoformat()
        except ValueError:
            continue
    return ""
