"""From a page's bytes to its main text. All that does not depend on the engine happens here."""

from dataclasses import replace

from webtext.curate.extract import adult, charset, dead_page, limits, media, opt_out, wikipedia
from webtext.curate.extract.dates import find_date
from webtext.curate.extract.engines import ENGINES
from webtext.curate.extract.extracted import Extracted, Medium, from_plain_text
from webtext.curate.extract.layout import in_format, lay_out
from webtext.curate.extract.linked_article import linked_article
from webtext.curate.extract.markup.elements import Elements
from webtext.curate.extract.markup.nodes import parse
from webtext.curate.extract.markup.page import Page
from webtext.curate.extract.titles import find_headline, find_title
from webtext.curate.extract.watchdog import limited_to
from webtext.curate.links.urls import MalformedUrl, parse_url
from webtext.curate.settings import Engine
from webtext.curate.text.code import CODE_MARK


def extract_page(body: bytes, content_type: str, engine: Engine, pdf: bool = False) -> Extracted:
    if drop := media.check_body(body, content_type, pdf):
        return Extracted(medium=Medium.PDF if media.is_pdf(body) else None, drop=drop)
    if media.is_pdf(body):
        with limited_to(0):  # loading a library is no page's fault
            from webtext.curate.extract.pdf import extract_pdf
        return extract_pdf(body)
    text = charset.decode(body)
    if media.is_html(body, content_type):
        return _from_html(text, engine)
    return replace(from_plain_text(text), dead_page=dead_page.check_page("", [], text.strip()))


def _from_html(html: str, engine: Engine) -> Extracted:
    if drop := limits.check_markup(html):
        return Extracted(drop=drop)
    tree = parse(html)
    elements = Elements(tree)
    if drop := limits.check_tree(elements):
        return Extracted(drop=drop)
    copy = wikipedia.check_page(tree) if wikipedia.is_mentioned(html) else None
    statement = adult.check_statements(tree) if adult.may_state_it(html) else None  # before Page changes the tree
    page = Page(elements)
    if drop := opt_out.check_meta_tags(page.meta_tags):
        return Extracted(drop=drop)
    headline = page.headline = find_headline(page)
    title, date = find_title(page, headline), find_date(page, headline)  # before an engine can change the tree
    blocks = ENGINES[engine](page) if page.outline.blocks else []
    if linked := linked_article(page, blocks):
        blocks = [replace(block, kept=False) for block in blocks] + linked
    text = lay_out(blocks)
    headings = [block.text for block in page.outline.blocks if block.level == 1][:1]
    dead = dead_page.check_page(page.title, headings, in_format(text, "text").replace(CODE_MARK, ""))
    marked = adult.check_meta_tags(page.meta_tags) or statement
    return Extracted(text, Medium.HTML, title, date, None, copy, dead, marked, blocks, _web_address(page.address))


def _web_address(stated: str) -> str:
    """Only a whole address on the web counts, written as a link is: with no password, and nothing unescaped."""
    try:
        return str(parse_url(stated)) if stated.lower().startswith(("http://", "https://")) else ""
    except MalformedUrl:
        return ""
