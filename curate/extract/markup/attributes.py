"""What an element's attributes say of it: the words that name it, and how it is displayed."""

import functools
import re

from webtext.curate.extract.markup.hidden import HIDING
from webtext.curate.extract.markup.lists import Attributes

LONGEST_NAME = 160
_ONLY_FOR_SCREEN_READERS = re.compile(r"sr-only|visually-?hidden|screen-reader|show-for-sr|material-(?:icons|symbols)")
_SHOWN_AGAIN = re.compile(r"(?<!\S)(?:(?:sm|md|lg|\d?xl):)?not-sr-only")  # by Tailwind, on a wide screen
_OWN_LINE = re.compile(r"(?:^| )(?:d-)?block(?: |$)|display: ?(?:block|flex|grid|list-item)")
_ROLES = ("role", "itemprop", "data-testid", "data-component", "align", "rel", "size")
_TELLING = frozenset({*_ROLES, "hidden", "aria-hidden", "style"})
_MENU = re.compile("nav|menu|footer|header")


def describe(tag: str, attributes: Attributes) -> tuple[str, str, bool]:
    """Return an element's name and style, as a Box has them, and whether they are those of a menu."""
    plain = _describe_plainly(tag, attributes.get("class"), attributes.get("id"))
    if _TELLING.isdisjoint(attributes):
        return plain
    name, style = plain[0], attributes.get("style") or ""
    for key in _ROLES:
        if value := attributes.get(key):
            name += f" 0{value[:30]}" if key in ("role", "size") else f" {value[:30]}"
    if "hidden" in attributes or attributes.get("aria-hidden") == "true" or display_of("", style) == "none":
        name += " 0hidden"
    return name, plain[1], plain[2] or attributes.get("role") == "navigation"


@functools.lru_cache(1 << 14)
def _describe_plainly(tag: str, classes: str | None, own_id: str | None) -> tuple[str, str, bool]:
    """A tag gets a 0 in front, to differ from a class of the same name."""
    name = f"0{tag} {(classes or '')[:LONGEST_NAME]} {(own_id or '')[:LONGEST_NAME]}"
    style = f"{tag} {(classes or '').partition(' ')[0].rstrip('0123456789')}"
    return name, style, tag not in ("body", "li") and bool(_MENU.search(name.lower()))


@functools.lru_cache(4096)
def display_of(classes: str, style: str) -> str:
    if (_ONLY_FOR_SCREEN_READERS.search(classes) and not _SHOWN_AGAIN.search(classes)) or HIDING.search(style):
        return "none"
    return "block" if _OWN_LINE.search(classes) or _OWN_LINE.search(style) else "inline"
