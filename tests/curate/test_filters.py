import pytest

from tests.support.texts import page, prose
from webtext.curate.extract import dead_page
from webtext.curate.extract.page import extract_page
from webtext.curate.links.urls import parse_url


@pytest.fixture
def found():
    return lambda text=None, **parts: extract_page(page(text or prose(1), **parts).encode(), "text/html", "blocks")


@pytest.mark.parametrize(
    "footer",
    [
        "<div>From <a href='/'>Wikipedia</a>, the free\n encyclopedia</div>",
        'Retrieved from "<a href="x">https://en.wikipedia.org/w/index.php?title=Bridge</a>"',
        'This article uses material from the Wikipedia article "Bridge", which is released under CC BY-SA.',
        "This article is licensed under the GNU Free Documentation License. It uses material from Wikipedia.",
        "This page is based on the copyrighted Wikipedia article Bridge.",
        "Content from Wikipedia, available under the Creative Commons Attribution-ShareAlike licence.",
        "Aus Wikipedia, der freien Enzyklopädie",
    ],
)
def test_copies_of_wikipedia(found, footer):
    assert found(footer=footer).wikipedia


def test_a_copy_that_names_wikipedia_as_its_own_address(found):
    assert found(head='<link rel="canonical" href="https://en.wikipedia.org/wiki/Bridge">').wikipedia


@pytest.mark.parametrize(
    "remark",
    [
        'According to <a href="https://en.wikipedia.org/wiki/Bridge">Wikipedia</a>, the bridge is old.',
        "Bridge. (2019). In Wikipedia. Retrieved from https://en.wikipedia.org/wiki/Bridge",
        "<blockquote>From Wikipedia, the free encyclopedia</blockquote>",
        "I learned this from Wikipedia, the free encyclopedia that anyone can edit.",
        "Photo from Wikipedia, under a Creative Commons licence.",
        "This article uses an image from Wikipedia.",
        "This article is not based on Wikipedia.",
        "Source: Wikipedia",
    ],
)
def test_a_page_that_only_cites_wikipedia_stays(found, remark):
    assert found(f"{prose(1)}\n{remark}").wikipedia is None


@pytest.mark.parametrize(
    ("title", "text"),
    [
        ("404 Not Found", prose(1, 50)),
        ("Page not found | The Daily Example", prose(1, 400)),
        ("The Daily Example", "Sorry, the page you are looking for could not be found. Try the search."),
        ("The Daily Example", "Oops! We couldn’t find that page."),
        ("example.com is for sale", prose(1, 50)),
        ("Welcome", "This domain may be for sale. Make an offer today."),
        ("Welcome", "This web page is parked free of charge."),
    ],
    ids=range(7),
)
def test_dead_pages(found, title, text):
    assert found(text, head=f"<title>{title}</title>").dead_page


@pytest.mark.parametrize(
    ("title", "text"),
    [
        ("How to fix a 404 Not Found error", prose(1, 100)),
        ("Page not found: why so many old links rot", prose(1, 400)),
        ("Page not found", prose(1, 2000)),
        ("Missing hiker not found", prose(1, 100)),
        ("Domains", prose(1, 100) + " This domain is for sale, the banner said."),
        ("This house is for sale", prose(1, 100)),
    ],
    ids=range(6),
)
def test_articles_about_such_things_stay(found, title, text):
    assert found(text, head=f"<title>{title}</title>").dead_page is None


@pytest.mark.parametrize(
    ("first", "final", "is_dead"),
    [
        ("a.com/2009/story", "b.com/", True),
        ("a.com/?p=12", "a.com/index.html?utm_source=x", True),
        ("a.com/story", "a.com/en-us/", True),
        ("a.com/story", "a.com/404.html", True),
        ("a.com/", "www.a.com/en/", False),
        ("a.com/story", "a.com/?p=12", False),
        ("a.com/story", "a.com/news/story", False),
    ],
)
def test_redirects_to_a_home_page(first, final, is_dead):
    assert bool(dead_page.check_redirect(parse_url(first), parse_url(final))) == is_dead


@pytest.mark.parametrize(
    ("tag", "opted_out"),
    [
        ('<meta name="ROBOTS" content="index, NoAI">', True),
        ('<meta name="tdm-reservation" content="1">', True),
        ('<meta name="tdm-reservation" content="0">', False),
        ('<meta name="robots" content="noimageai">', False),
        ('<meta name="description" content="what noai means">', False),
    ],
)
def test_opting_out(found, tag, opted_out):
    assert bool(found(head=tag).drop) == opted_out
