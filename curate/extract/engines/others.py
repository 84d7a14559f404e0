"""Other people's extractors. They get a page that they cannot misread, and their lines get our structure back."""

import re
from collections import defaultdict

from webtext.curate.extract.block import Block
from webtext.curate.extract.engines.lines import keep_lines
from webtext.curate.extract.engines.posts import mark_posts
from webtext.curate.extract.markup.nodes import Node, attribute, is_inside, replace_with_text
from webtext.curate.extract.markup.page import Page
from webtext.curate.extract.markup.white_space import with_whole_letters
from webtext.curate.extract.watchdog import limited_to
from webtext.curate.text.code import CODE_MARK

_BODY = re.compile(r"(?:article|entry|story|post)[-_]*(?:body|content|text)", re.IGNORECASE)
_WORD = re.compile(r"\w")


def with_trafilatura(page: Page) -> list[Block]:
    with limited_to(0):  # loading an engine is no page's fault
        import requests  # noqa: F401  (silences a warning about SOCKS that importing trafilatura sets off)
        import trafilatura

    # Never pass deduplicate=True: it keeps state, so one page would change the next one's text.
    return _blocks(page, trafilatura.extract(_simplified(page), include_comments=False) or "")


def with_resiliparse(page: Page) -> list[Block]:
    with limited_to(0):
        from resiliparse.extract.html2text import extract_plain_text

    return _blocks(page, extract_plain_text(_simplified(page), main_content=True, alt_texts=False, list_bullets=False))


def _blocks(page: Page, text: str) -> list[Block]:
    blocks = keep_lines(page.outline.blocks, text)
    mark_posts(page.outline, is_forum=False)
    return blocks


def _simplified(page: Page) -> str:
    """Code and tables of data become paragraphs. Nothing inside a sentence has a tag or a class to be dropped for."""
    for node in page.outline.hidden:
        node.decompose(recursive=False)
    for node, block in page.outline.listings:
        figure = _figure_around(node)
        replace_with_text(node, "p", " ".join(block.text.replace(CODE_MARK, "").split()))
        if figure is not None:
            figure.unwrap()
    for node in page.tree.css("time, span[class], span[id], label"):
        if _has_words(node.prev) or _has_words(node.next):
            node.unwrap()
    _join_parts(page)
    _mend_letters(page)
    return page.tree.html or ""


def _join_parts(page: Page) -> None:
    """Of an article in several parts, trafilatura takes the first that is named as its body. Unnamed, all count."""
    parts = defaultdict[str, list[Node]](list)
    for node in page.tree.css("article div[class]:has(> p)"):
        if _BODY.search(name := attribute(node, "class")):
            parts[name].append(node)
    for node in (node for nodes in parts.values() if len(nodes) > 1 for node in nodes):
        del node.attrs["class"]


def _mend_letters(page: Page) -> None:
    """As in our blocks, since the other extractors collapse white space too."""
    for node in list(page.tree.body.traverse(include_text=True)) if page.tree.body else ():
        if (text := node.text_content) and (mended := with_whole_letters(text)) != text:
            node.replace_with(mended)


def _figure_around(node: Node) -> Node | None:
    above = node.parent if is_inside(node, "figure") else None
    while above is not None and above.tag != "figure":
        above = above.parent
    return above


def _has_words(node: Node | None) -> bool:
    return node is not None and bool(_WORD.search(node.text_content or ""))
