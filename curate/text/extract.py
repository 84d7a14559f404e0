"""From a page's bytes to its main text, repaired."""

import requests  # noqa: F401  (silences a warning about SOCKS that importing trafilatura sets off)
import trafilatura
from resiliparse.extract.html2text import extract_plain_text

from curate.filters import dead_page, opt_out, wikipedia
from curate.text import charset, limits, media
from curate.text.extracted import Extracted
from curate.text.repair import repair


def extract_page(body: bytes, content_type: str, engine: str) -> Extracted:
    if drop := media.judge_body(body, content_type):
        return Extracted(drop=drop)
    is_html = media.is_html(body, content_type)
    page = charset.decode(body, content_type, is_html)
    if not is_html:
        text = repair(page)
        return Extracted(text, None, wikipedia.judge_text(text), dead_page.judge_page("", [], text))

    if drop := limits.judge_markup(page):
        return Extracted(drop=drop)
    tree = trafilatura.load_html(page)
    if tree is None:  # a fragment, which browsers show all the same
        tree = trafilatura.load_html(f"<html><body>{page}</body></html>")
    if tree is None:
        return Extracted()
    if drop := limits.judge_tree(tree) or opt_out.judge_meta_tags(tag.attrib for tag in tree.iter("meta")):
        return Extracted(drop=drop)

    copy = wikipedia.judge_page(page, tree)
    title, heading = tree.findtext(".//title") or "", tree.find(".//h1")
    headings = [] if heading is None else [heading.text_content()]
    if engine == "resiliparse":
        text = extract_plain_text(page, main_content=True, alt_texts=False, list_bullets=False)
    else:
        # Never pass deduplicate=True: it keeps state, so one page would change the next one's text.
        text = trafilatura.extract(tree, include_comments=False) or ""
    text = repair(text)
    return Extracted(text, None, copy, dead_page.judge_page(title, headings, text))
