"""Properties that hold for every page, however it is built."""

import itertools
import random
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from selectolax.lexbor import LexborHTMLParser

import webtext
from tests.support.pages import ATTRIBUTES, ENGINES, TAGS, article, parsed
from tests.support.texts import prose
from webtext.curate.document import Document
from webtext.curate.extract.engines import blocks
from webtext.curate.extract.layout import lay_out
from webtext.curate.extract.page import extract_page
from webtext.curate.extract.selector import model
from webtext.curate.settings import Writing

tags = st.builds("<{}{}>".format, st.sampled_from(TAGS), st.sampled_from(ATTRIBUTES)) | st.sampled_from(TAGS).map(
    "</{}>".format
)
noise = st.sampled_from(["1", "/", "$", " ", "\n", "`", "|", "<", "&#2;", "&#3;", "<!--", "\xa0", "²", "٣"]) | st.text(
    max_size=3
)


def final_text(page, engine):
    return extract_page(page.encode(), "text/html", engine).as_document(Document(), Writing("markdown")).text


@pytest.mark.parametrize("engine", ENGINES)
@given(pieces=st.lists(tags | noise, max_size=50))
def test_no_page_raises_and_no_mark_is_left(engine, pieces):
    assert not re.search("[\x00-\x08]", final_text(article("".join(pieces)), engine))


@pytest.mark.parametrize("engine", ENGINES)
@given(pieces=st.lists(tags | st.none(), max_size=60))
def test_every_word_comes_from_the_page_once(engine, pieces):
    words = (f" word{first}{second} " for first, second in itertools.product("abcdefghij", repeat=2))
    page = article("".join(piece or next(words) for piece in pieces))
    found = re.findall("[A-Za-z]+", final_text(page, engine))
    assert set(found) <= set(re.findall("[A-Za-z]+", page))
    ours = [word for word in found if word.startswith("word")]
    assert len(ours) == len(set(ours)) or engine != "blocks"


@given(
    st.lists(
        st.sampled_from(
            [f"<{end}{tag}>" for tag in ("p", "div", "li", "td", "tr", "table", "h2", "br", "pre") for end in ("", "/")]
        )
    )
)
def test_blocks_are_never_glued_and_none_is_lost(borders):
    markup = "".join(f"{border}w{number}x" for number, border in enumerate(borders))
    body = LexborHTMLParser(markup).body
    outline = parsed(markup).outline
    for block in outline.blocks:
        block.kept = True
    words = re.findall(r"\w+", lay_out(outline.blocks))
    assert set(words) == set(body.text(separator=" ").split())


def test_the_text_depends_on_no_other_page_and_no_thread():
    pages = [
        article("".join(f"<div><a href=/>{prose(n, 10)}</a>{prose(k, 10 * k)}</div>" for k in range(n)))
        for n in range(12)
    ]
    alone = {page: webtext.extract(page) for page in pages}
    random.Random(0).shuffle(pages)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(webtext.extract, pages * 3)) == [alone[page] for page in pages] * 3


def test_a_page_of_links_has_no_text():
    links = "".join(f'<li><a href="/{n}">Section {n}</a></li>' for n in range(30))
    assert webtext.extract(f"<body><nav><ul>{links}</ul></nav></body>").text == ""


def test_trafilatura_gives_a_second_opinion_where_ours_finds_too_little():
    class Blind:
        def score(self, features):
            return model.Scores(np.zeros(features.count), False, np.zeros(features.count))

    kept = [block.text for block in blocks.choose(parsed(article("")), Blind()) if block.kept]
    assert kept[-2:] == [prose(1, 80), prose(2, 80)]


def test_the_model_is_small_and_holds_only_numbers():
    assert model.FILE.stat().st_size < 3_000_000
    with np.load(model.FILE, allow_pickle=False) as arrays:
        assert {arrays[name].dtype.kind for name in arrays} == {"i", "f"}
