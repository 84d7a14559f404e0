"""Styles, hidden parts and pictures: the text has what a reader reads, and no more."""

import json
from urllib.parse import quote

import pytest

import webtext
from tests.support.pages import AFTER, BEFORE, ENGINES, article, in_a_sentence, middle
from tests.support.texts import prose
from webtext.curate.extract.page import extract_page

every_engine = pytest.mark.parametrize("engine", ENGINES)
EXTRA = prose(3, 30)


def spans(*classes_and_texts):
    return "".join(f'<span class="{name}">{text}</span>' for name, text in classes_and_texts)


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("<s>12</s>9 sacks", "9 sacks"),
        ('<span style="text-decoration: underline line-through">May</span><b>June</b>', "June"),
        ("old<strike> wet </strike>oats", "old oats"),
        ('17<span class="sidenote">2 were lost.</span> sacks', "17 (2 were lost.) sacks"),
        ('oats<small class="note">from the hill</small>', "oats (from the hill)"),
        ('<span class="tooltip">weir<span class="tooltiptext">a low dam</span></span>', "weir"),
        ('<abbr>kg<span role="tooltip">kilogram</span></abbr> and <span class="note">this</span>', "kg and this"),
        ('oats<span class="x1">They were wet.</span>', "oats They were wet."),
        ('we <img alt="👍" src="a.png"> it', "we 👍 it"),
        ('press <img alt="Enter" height="18" src="a.png"> twice', "press Enter twice"),
        ('from <img alt="Wales" width="20" src="a.png"> Wales', "from Wales"),
        ('this <img alt="The weir at dawn" width="600" src="a.png"> down', "this down"),
        ("<x-day>Monday</x-day> <x-hour>at six</x-hour> <x-place>sharp</x-place>", "Monday at six sharp"),
        ("2<span>3⁄4</span> and 1<span class=frac>1/2</span>", "2 3⁄4 and 1 1/2"),
        (spans(("day", "3"), ("suffix", "rd")), "3rd"),
        (spans(("a", "2"), ("b", "cups"), ("c", "flour")), "2 cups flour"),
        (spans(("", "2"), ("", "cups"), ("", "flour")), "2 cups flour"),
        (spans(("unit", "pinch"), ("name", "salt")), "pinch salt"),
        (spans(("c1", "be"), ("c2", "lieve")), "believe"),
        (spans(("sr-only md:not-sr-only", "never"), ("sr-only focus:not-sr-only", "Skip")), "never"),
        ("清晨河面上\n    还笼罩着薄雾，\n<b>商人</b>来了 Rust\n语言", "清晨河面上还笼罩着薄雾，商人来了 Rust 语言"),
        ("이른 아침\n강 위에는", "이른 아침 강 위에는"),
    ],
)
@every_engine
def test_words_are_neither_lost_nor_glued(engine, markup, text):
    assert in_a_sentence(markup, engine) == text


def katex(inner):
    return f'<span class="katex"><span class="katex-html"><span class="base">{inner}</span></span></span>'


def stack(name, *rows):
    placed = "".join(f'<span style="top:{top}em"><span class="pstrut"></span>{row}</span>' for top, row in rows)
    return f'<span class="{name}"><span class="vlist-t"><span class="vlist">{placed}</span>\u200b</span></span>'


def glyphs(tag, text):
    return f"<mjx-{tag}>" + "".join(f'<mjx-c class="mjx-c{ord(one):X}"></mjx-c>' for one in text) + f"</mjx-{tag}>"


def drawn(kind, *inner, text=""):
    uses = "".join(f'<use data-c="{ord(one):X}"></use>' for one in text)
    return f'<g data-mml-node="{kind}">{uses}{"".join(inner)}</g>'


def placed(top, kind, text):
    return f'<span style="position: absolute; top: {top}em"><span class="{kind}">{text}</span></span>'


X, TWO, EQUALS = (spans(pair) for pair in (("mord", "x"), ("mord", "2"), ("mrel", "=")))
SCRIPTS = f"<mjx-script>{glyphs('mn', '2')}<mjx-spacer></mjx-spacer>{glyphs('mi', '𝑖')}</mjx-script>"
HALF = f"<mjx-frac><mjx-num>{glyphs('mn', '1')}</mjx-num><mjx-den>{glyphs('mn', '12')}</mjx-den></mjx-frac>"
SQUARE = drawn("msup", drawn("mi", text="𝑟"), drawn("mn", text="2"))


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        (katex(f"<span>{X}{stack('msupsub', (-3.06, TWO))}</span>{EQUALS}{TWO}"), "x^2 = 2"),
        (katex(f"<span>{X}{stack('msupsub', (-2.55, TWO))}</span>"), "x_2"),
        (katex(stack("mfrac", (-2.3, TWO), (-3.2, ""), (-3.6, f"{X}<span>+</span>{TWO}"))), "(x + 2)/2"),
        (katex(stack("mord sqrt", (-3, X), (-2.9, "<svg></svg>"))), "√x"),
        (f"<mjx-container><mjx-msubsup>{glyphs('mi', '𝑥')}{SCRIPTS}</mjx-msubsup></mjx-container>", "x_i^2"),
        (f"<mjx-container><mjx-math><mjx-mfrac>{HALF}</mjx-mfrac></mjx-math></mjx-container>", "1/12"),
        (f"<mjx-container><svg>{drawn('math', drawn('mi', text='𝜋'), SQUARE)}</svg></mjx-container>", "πr^2"),
        (
            f'<span class="MathJax">{spans(("msubsup", placed(-4, "mi", "e") + placed(-4.4, "mi", "x")))}</span>',
            "e^x",
        ),
        ('<span class="MathJax" data-mathml="<math><msqrt><mi>n</mi></msqrt></math>">n</span>', "√n"),
        ('<img src="//a.example/png.latex?%5Cdpi{110}a&space;+&space;b^2">', "$a + b^2$"),
        ('<img alt="formula" src="/latex.php?latex=x+%2B+1&amp;bg=fff">', "$x + 1$"),
        (f'<img src="/chart?cht=tx&amp;chl={quote("e^{x}")}"><img src="/chart?cht=qr&amp;chl=hi">', "$e^{x}$"),
    ],
    ids=range(12),
)
def test_a_formula_that_is_only_drawn(markup, text):
    assert in_a_sentence(markup) == text


@pytest.mark.parametrize(
    "hiding",
    [
        "hidden",
        'style="DISPLAY : none !important"',
        'style="visibility:hidden"',
        'style="position:absolute; left:-9999px"',
        'style="height:0; overflow:hidden"',
        'style="font-size:0"',
    ],
)
@every_engine
def test_a_hidden_block_amid_prose_is_left_out(engine, hiding):
    assert middle(f"<p {hiding}>{EXTRA}</p>", engine) == middle(f"<div><div {hiding}>{EXTRA}</div></div>", engine) == ""


@pytest.mark.parametrize(
    "markup",
    [
        "<h3><button>Why?</button></h3><div hidden><p>{}</p></div>",
        '<div class="accordion-item"><h3>Why?</h3><div style="display:none"><p>{}</p></div></div>',
        '<p>See <a href="#why">why</a>.</p><hr><div id="why" hidden><p>{}</p></div>',
        '<div role="tabpanel" hidden><p>{}</p></div>',
        '<div hidden="until-found"><p>{}</p></div>',
        '<div hidden id="S:1"><p>{}</p></div>',
        "<details><summary>Why?</summary><p>{}</p></details>",
        '<div style="opacity:0"><p>{}</p></div>',
    ],
)
def test_what_a_click_or_a_script_shows_stays(markup):
    assert EXTRA in middle(markup.format(EXTRA))


@pytest.mark.parametrize("opening", ['<div hidden id="S:0">', '<div style="display:none">'])
def test_a_page_that_is_hidden_until_it_has_loaded_stays(opening):
    text = webtext.extract(f"<body><p>Loading</p>{opening}<h1>The weir</h1><p>{BEFORE}</p><p>{AFTER}</p></div>").text
    assert f"{BEFORE}\n\n{AFTER}" in text


REST = "he keeper opens the gates at six, and shuts them at dusk."


@pytest.mark.parametrize(
    ("markup", "start"),
    [
        (f'<div class="drop-cap">T</div>\n<p>{REST}</p>', "The keeper"),
        (f'<p><span style="display:block; float:left">“T</span>{REST}</p>', '"The keeper'),
        (f'<p><span class="initial">T</span>\n<b>h</b>{REST[1:]}</p>', "The keeper"),
        (f'<p><img src="t.gif" alt="T" align="left">{REST}</p>', "The keeper"),
        (f'<p><span class="dropcap">A</span>{REST[2:]}</p>', "A keeper"),
    ],
)
@every_engine
def test_a_drop_cap_stays_part_of_its_word(engine, markup, start):
    assert middle(markup, engine).startswith(start)


@pytest.mark.parametrize("keeping", ['style="white-space:pre-line"', 'class="whitespace-pre-wrap"'])
def test_line_breaks_that_a_style_keeps(keeping):
    verse = "The rain is on the river,\nthe <i>mist\nis</i> on the hill.\n\nThe gate is shut,\nthe wheel is still."
    assert middle(f"<p {keeping}>{verse}</p>") == verse.replace("<i>", "").replace("</i>", "")


@every_engine
def test_a_picture_that_is_alone_in_a_cell(engine):
    cells = (
        '<img src="y.png" alt="Yes">',
        '<svg aria-label="No"><path/></svg>',
        '<svg></svg><span class="sr-only">Soon</span>',
        '<img src="weir.jpg" alt="The weir" width="400" height="300">Photo',
    )
    rows = "".join(f"<tr><td>Gate {number}</td><td>{cell}</td></tr>" for number, cell in enumerate(cells))
    table = middle(f"<table><tr><th>Gate</th><th>Open</th></tr>{rows}</table>", engine)
    assert table == "Gate | Open\nGate 0 | Yes\nGate 1 | No\nGate 2 | Soon\nGate 3 | Photo"


@every_engine
def test_a_shadow_root_shows_its_host_s_children_in_its_slots(engine):
    first, second, third, unseen = (prose(n, 30) for n in range(3, 7))
    root = f"<p>{first}</p><slot name=b>{unseen}</slot><template><p>{unseen}</p></template><slot></slot>"
    children = f"<p>{third}</p><p slot=b>{second}</p><p slot=c>{unseen}</p>"
    markup = f'<div><template shadowrootmode="closed">{root}</template>{children}</div>'
    assert middle(markup, engine) == f"{first}\n\n{second}\n\n{third}"


CONSENT = f"<p>We use cookies to count our visitors, and share what we learn with our partners. {prose(4, 60)}</p>"


@pytest.mark.parametrize(
    "dialog",
    [
        f"<dialog open>{CONSENT}</dialog>",
        f'<div id="onetrust-consent-sdk">{CONSENT}</div>',
        f'<section class="gdpr">{CONSENT}<a href="#">Alle akzeptieren</a></section>',
        f'<div class="x7f2">{CONSENT}<div><button>Accept all</button><button>Reject all</button></div></div>',
    ],
    ids=range(4),
)
@every_engine
def test_a_consent_dialog_is_left_out(engine, dialog):
    text = webtext.extract(f"<body>{dialog}<main><h1>Notice</h1><p>{EXTRA}</p></main>", engine=engine).text
    assert text.removeprefix("Notice\n\n") == EXTRA


def test_a_text_about_cookies_stays():
    assert "We use cookies" in middle(f'<div class="cookie-notice">{CONSENT}</div>')
    page = f'<div class="has-cookie-banner"><h1>Weirs</h1><p>{BEFORE}</p>{CONSENT}<button>Accept</button></div>'
    assert BEFORE in webtext.extract(page).text
    assert "We use cookies" in middle(f"<div>{CONSENT}<button>OK</button></div>")


@pytest.mark.parametrize(
    "head",
    [
        '<script src="a.js"/>',
        "<style/>",
        '<noscript><iframe src="a"></noscript>',
        "<script/>if (a) b()</script>",
        "<script>$('<script/>'); if (a < b) c(1, 2, 3, 4)</script>",
    ],
)
def test_a_tag_that_is_never_closed_does_not_swallow_the_page(head):
    assert webtext.extract(article("", head)).text == webtext.extract(article("")).text


def linked(body, shown="<div id=app></div>", **more):
    data = json.dumps({"@graph": [{"@type": "NewsArticle", "articleBody": body, **more}]})
    return webtext.extract(f'<script type="application/ld+json">{data}</script><body>{shown}').text


def test_an_article_that_stands_only_in_linked_data():
    whole = f"{BEFORE}\n\n{AFTER}"
    assert linked(f"{BEFORE}\r\n{AFTER}") == linked(f"<p>{BEFORE}</p><p>{AFTER}</p>") == whole
    assert linked(whole, "<p>You need JavaScript to see this page.</p>") == whole
    assert linked(whole, isAccessibleForFree=False) == ""
    assert linked(f"{BEFORE} {AFTER}", f"<article><p>{BEFORE}</p><p>{AFTER}</p></article>") == whole


@pytest.mark.parametrize(
    ("head", "address"),
    [
        ('<link rel="Canonical" href=" https://me:secret@A.example/weir#top">', "https://a.example/weir"),
        (
            '<link rel="canonical" href="/weir"><meta property="og:url" content="http://a.example/?p=1">',
            "http://a.example/weir",
        ),
        ('<meta property="og:url" content="http://a.example/?p=1">', "http://a.example/?p=1"),
        ('<link rel="canonical" href="weir.html">', ""),
        ('<link rel="canonical" href="javascript:alert(1)">', ""),
        ('<link rel="canonical" href="http://[">', ""),
    ],
)
def test_the_address_that_a_page_states(head, address):
    assert extract_page(article("", head).encode(), "text/html", "blocks").address == address
