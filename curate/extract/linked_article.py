"""The text of an article that a page gives in its JSON-LD, for a script to show."""

import html
import json
import re
from collections.abc import Iterator
from typing import Any

from webtext.curate.extract import limits
from webtext.curate.extract.block import Block
from webtext.curate.extract.markup.elements import Elements
from webtext.curate.extract.markup.nodes import parse
from webtext.curate.extract.markup.page import Page
from webtext.curate.extract.selector.labels import grams, words_of

_TAG = re.compile(r"</?(?:p|br|div|h[1-6]|ul|a|b|i|em|strong|span)(?:\s[^<>]*)?/?>", re.IGNORECASE)
_LEAST_CHARACTERS = 100


def linked_article(page: Page, chosen: list[Block]) -> list[Block]:
    """Return its blocks, if the chosen ones are shorter and lack most of it. An article for subscribers gives none."""
    if "articleBody" not in page.linked_data:
        return []
    things = [thing for script in page.linked_scripts for thing in _things(script)]
    bodies = {thing["articleBody"] for thing in things if isinstance(thing.get("articleBody"), str)} - {""}
    if len(bodies) != 1 or any(str(thing.get("isAccessibleForFree")).lower() == "false" for thing in things):
        return []
    body, kept = bodies.pop(), "\n".join(block.text for block in chosen if block.kept)
    if len(body) < max(_LEAST_CHARACTERS, 1.5 * len(kept)):
        return []
    blocks = _blocks(body)
    linked, shown = ({*grams(words_of(text))} for text in ("\n".join(block.text for block in blocks), kept))
    return blocks if len(linked) > len(shown) and len(linked & shown) < len(linked) / 2 else []


def _things(script: str) -> Iterator[dict[str, Any]]:
    try:
        waiting = [json.loads(script, strict=False)]  # many have raw line breaks in their strings
    except (ValueError, RecursionError):
        return
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict):
            yield value
            waiting += value.values()
        elif isinstance(value, list):
            waiting += value


def _blocks(body: str) -> list[Block]:
    """It can be plain text, HTML, or HTML that was escaped once more."""
    body = body.encode(errors="replace").decode()
    markup = body if _TAG.search(body) else html.unescape(body)
    if not _TAG.search(markup):
        markup = "".join(f"<p>{html.escape(line)}</p>" for line in markup.splitlines())
    if limits.check_markup(markup) or limits.check_tree(elements := Elements(parse(markup))):
        return []
    blocks = Page(elements).outline.blocks
    for block in blocks:
        block.kept = True
    return blocks
