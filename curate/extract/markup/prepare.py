"""Rewrites a page's tree so that its text means what a reader sees."""

import re

from webtext.curate.extract.markup.code import normalize_code
from webtext.curate.extract.markup.consent import remove_consent_dialogs
from webtext.curate.extract.markup.formulas import normalize_formulas
from webtext.curate.extract.markup.hidden import remove_unread
from webtext.curate.extract.markup.nodes import HEADINGS, Node
from webtext.curate.extract.markup.pictures import write_out_pictures
from webtext.curate.extract.markup.raised import normalize_raised_text
from webtext.curate.extract.markup.sentences import join_drop_caps, keep_line_breaks, set_notes_apart
from webtext.curate.extract.markup.shadow import compose_shadow_roots

_NOT_A_LETTER = re.compile(r"[\W\d_]+")
_PERMALINKS = frozenset({"#", "¶", "§", "🔗", "\u200b", "\uf0c1"})


def prepare(body: Node) -> None:
    compose_shadow_roots(body)
    normalize_formulas(body)  # before their hidden sources go
    remove_consent_dialogs(body)
    remove_unread(body)
    normalize_code(body)
    keep_line_breaks(body)
    join_drop_caps(body)
    write_out_pictures(body)
    set_notes_apart(body)
    normalize_raised_text(body)
    for heading in body.css(", ".join(HEADINGS)):
        _clear_anchors(heading)


def _clear_anchors(heading: Node) -> None:
    """A section called "Related work" gets the id "related-work", which says nothing about its role in the page."""
    for link in heading.css("a"):
        if link.text().strip() in _PERMALINKS:
            link.decompose(recursive=False)
    around = heading.parent
    for node in (heading, around, around and around.parent):
        if node is not None and node.id and _letters(node.id) == _letters(heading.text()):
            del node.attrs["id"]


def _letters(text: str) -> str:
    return _NOT_A_LETTER.sub("", text).lower().replace("and", "").removeprefix("section").removeprefix("sec")
