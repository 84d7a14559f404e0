"""What a reader sees on a page is what its text says, whichever engine chose the blocks."""

import html

import pytest

import webtext
from tests.support.pages import AFTER, BEFORE, ENGINES, article, in_a_sentence, middle
from tests.support.texts import prose
from webtext.curate.extract.page import extract_page

every_engine = pytest.mark.parametrize("engine", ENGINES)
CODE = 'for sack in barn:\n    weigh(sack, "kg")\n\n    label(sack)'
LINES = html.escape(CODE).split("\n")


@every_engine
def test_headings_and_paragraphs_stand_between_blank_lines(engine):
    markup = f"<h2>The weir</h2><p>{prose(3, 40)}<br>{prose(4, 40)}</p><p>{prose(5, 40)}<br><br>{prose(6, 40)}</p>"
    assert middle(markup, engine) == f"The weir\n\n{prose(3, 40)}\n{prose(4, 40)}\n\n{prose(5, 40)}\n\n{prose(6, 40)}"


def test_the_page_around_the_article_goes():
    assert webtext.extract(article("")).text == f"Notes from the valley\n\n{BEFORE}\n\n{AFTER}"


@pytest.mark.parametrize(
    "between", ['<div class="ad-slot">Advertisement</div>', "<aside><a href='/x'>More</a></aside>"]
)
@every_engine
def test_an_article_that_advertisements_split_comes_out_whole(engine, between):
    parts = [prose(10 + n, 200) for n in range(4)]
    body = between.join(
        f'<section><div class="story-body"><p>{part}</p><p>{part[:99]}</p></div></section>' for part in parts
    )
    text = webtext.extract(f"<body><main><article><h1>The repair</h1>{body}</article></main>", engine=engine).text
    assert all(part in text for part in parts)


@pytest.mark.parametrize("name", ["Related work", "Social history", "Navigation", "Comments on the method", "Sidebar"])
@every_engine
def test_a_section_is_not_dropped_for_an_id_made_from_its_heading(engine, name):
    slug = name.lower().replace(" ", "-")
    assert prose(3, 20) in middle(f'<section id="{slug}"><h2>{name}</h2><p>{prose(3, 20)}</p></section>', engine)


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("<ol><li>Close the gate.<li>Open the paddles.</ol>", "1. Close the gate.\n2. Open the paddles."),
        ('<ol start="7"><li>Close the gate.<li value=9>Open it.</ol>', "7. Close the gate.\n9. Open it."),
        ('<ol reversed type="I"><li>Close the gate.<li>Open it.</ol>', "II. Close the gate.\nI. Open it."),
        ("<ol><li>1. Close the gate.<li>2. Open it.</ol>", "1. Close the gate.\n2. Open it."),
        ("<ol><li>Oil these:<ul><li>the hinges</ul><li>Sweep.</ol>", "1. Oil these:\n   - the hinges\n2. Sweep."),
        ("<ul><li><div>Morning ferry</div><div>Leaves at six.</div></ul>", "- Morning ferry\n\nLeaves at six."),
        ("<dl><dt>Weir</dt><dd>A low dam.</dd></dl>", "Weir\n\nA low dam."),
    ],
)
def test_lists(markup, text):
    assert middle(markup) == text


TABLE = """<table><tr><th>Day</th><th>Jobs</th><th>Hours</th></tr>
    <tr><td rowspan=2>Monday</td><td><ul><li>Oil the hinges</li><li>Sweep the loft</li></ul></td><td>3</td></tr>
    <tr><td>Paint a|b</td><td>10<sup>2</sup></td></tr></table>"""


@every_engine
def test_a_table_of_data_keeps_its_rows_and_columns(engine):
    assert (
        middle(TABLE, engine)
        == "Day | Jobs | Hours\nMonday | - Oil the hinges - Sweep the loft | 3\n| Paint a|b | 10^2"
    )


@every_engine
def test_a_table_that_lays_the_page_out_leaves_no_bars(engine):
    rows = "".join(f"<tr><td><p>{prose(n, 60)}</p></td><td>{prose(n + 1, 60)}</td></tr>" for n in (3, 5))
    assert middle(f"<table>{rows}</table>", engine) == "\n\n".join(prose(n, 60) for n in range(3, 7))


NUMBERS = "<pre>1\n2\n3\n4</pre>"
LISTINGS = {
    "plain": f"<pre><code>{html.escape(CODE)}\n</code></pre>",
    "figure": f'<figure class="highlight"><pre>{html.escape(CODE)}</pre></figure>',
    "div lines": "<pre><code>"
    + "".join(f'<div class="token-line"><i>{line}</i></div>' for line in LINES)
    + "</code></pre>",
    "span lines": "<pre>" + "".join(f'<span class="line">{line}</span>' for line in LINES) + "</pre>",
    "data lines": "<pre>" + "".join(f"<span data-line>{line}</span>" for line in LINES) + "</pre>",
    "styled lines": "<pre>" + "".join(f'<span style="display: block">{line}</span>' for line in LINES) + "</pre>",
    "no pre": '<div class="code-block">' + "".join(f'<div class="code-line">{line}</div>' for line in LINES) + "</div>",
    "span lines and feeds": "<pre>" + "\n".join(f'<span class="line">{line}</span>' for line in LINES) + "</pre>",
    "span lines and br": "<pre>" + "".join(f'<span class="token-line">{line}<br></span>' for line in LINES) + "</pre>",
    "br": "<div><code>" + "<br>\n".join(line.replace("    ", "&nbsp;" * 4) for line in LINES) + "</code></div>",
    "numbers in spans": "<pre>"
    + "\n".join(f'<span class="lineno">{n}</span>{s}' for n, s in enumerate(LINES))
    + "</pre>",
    "numbers in a cell": f"<table><tr><td>{NUMBERS}</td><td><pre>{html.escape(CODE)}</pre></td></tr></table>",
    "a row to a line": "<table class=highlight>"
    + "".join(
        f'<tr><td class="blob-num">{n}</td><td class="blob-code">{line}</td></tr>' for n, line in enumerate(LINES)
    )
    + "</table>",
    "list": "<pre><ol class=linenums>" + "".join(f"<li>{line}</li>" for line in LINES) + "</ol></pre>",
    "button": f"<pre><button>Copy</button><code>{html.escape(CODE)}</code></pre>",
}


@pytest.mark.parametrize("name", LISTINGS)
@every_engine
def test_code_keeps_its_lines_and_indentation(engine, name):
    assert middle(LISTINGS[name], engine) == CODE


@every_engine
def test_code_is_neither_decoded_twice_nor_repaired(engine):
    code = 'say("“hi” &quot; ﬁ Ã©")\nget("/?a=1&copy;&region=2")'
    assert middle(f"<pre>{html.escape(code)}</pre>", engine) == code
    assert in_a_sentence("<code>&amp;amp; “x”</code> and &amp;lt; “y”", engine) == '&amp; “x” and &lt; "y"'


FRACTION = "<mfrac><mrow><mi>a</mi><mo>+</mo><mn>1</mn></mrow><mn>4</mn></mfrac>"
MATHML = f"<math><msup><mi>x</mi><mn>2</mn></msup><mo>=</mo>{FRACTION}</math>"
ANNOTATED = '<math><semantics><mi>x</mi><annotation encoding="application/x-tex">x^2</annotation></semantics></math>'


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        (f'<span class="katex"><span>{ANNOTATED}</span><span class="katex-html">x2</span></span>', "$x^2$"),
        ('<span class="MathJax_Preview">x2</span><script type="math/tex">x^2</script>', "$x^2$"),
        (f'<mjx-container><mjx-math aria-hidden="true">x2</mjx-math>{MATHML}</mjx-container>', "x^2 = (a + 1)/4"),
        (f'<span class="mwe-math-element"><span hidden>{ANNOTATED}</span><img alt="x^2"></span>', "$x^2$"),
        ('<img class="latex" src="f.png" alt="e^{i\\pi}">', "$e^{i\\pi}$"),
        ('<img src="f.png" alt="a + b = 47"><img src="g.png" alt="the weir = fun">', "$a + b = 47$"),
        (MATHML, "x^2 = (a + 1)/4"),
        ("<math><msqrt><mi>n</mi></msqrt></math>", "√n"),
        (MATHML.replace("<m", "<mml:m").replace("</m", "</mml:m"), "x^2 = (a + 1)/4"),
        ("<m:math><m:mn>1</m:mn><m:mspace/><m:mfrac><m:mn>1</m:mn><m:mn>2</m:mn></m:mfrac></m:math>", "1 1/2"),
        ("<math><mmultiscripts><mi>C</mi><mi>a</mi><none/><mprescripts/><none/><mn>14</mn></math>", "^14 C_a"),
        ("10<sup>6</sup>", "10^6"),
        ("x<sup>(i)</sup> by Lee<sup>(3)</sup>", "x^(i) by Lee(3)"),
        ('10<span style="position: relative; top: -0.5em; font-size: 75%">6</span>', "10^6"),
        ('10<span style="position: relative; margin-top: -2px; font-size: 75%">6</span>', "106"),
        ("10<sup>-3</sup> and 2<sup>n+1</sup>", "10^-3 and 2^(n+1)"),
        ('10<span style="vertical-align: super">6</span>', "10^6"),
        ("x<sub>i</sub> and 101<sub>2</sub> and H<sub>2</sub>O", "x_i and 101_2 and H₂O"),
        ('in 1999<sup><a href="#n">2</a></sup>', "in 1999[2]"),
        ('in 1999<a href="#n"><sup>2</sup></a>', "in 1999[2]"),
        ("3.5.<sup>12</sup>", "3.5.[12]"),
        ("the 21<sup>st</sup> and 3<sup>1</sup>/<sub>2</sub> for $19<sup>99</sup>", "the 21st and 3 1/2 for $19.99"),
        ('on <time datetime="2019-03-04">4 March</time>, as <span class="author">Mara</span>', "on 4 March, as Mara"),
        ('<span class="share">a share</span> <a class="related" href="/">of it</a>', "a share of it"),
        ('un<b>believ</b><i>ably</i> <span class="sr-only">(opens a window)</span>much', "unbelievably much"),
    ],
)
@every_engine
def test_a_sentence_keeps_its_words_and_its_meaning(engine, markup, text):
    assert in_a_sentence(markup, engine) == text


@every_engine
def test_a_formula_on_its_own_line_stays_with_its_sentence(engine):
    markup = f'<p>{prose(3, 20)} So <script type="math/tex; mode=display">q = 17 h</script> holds.</p>'
    assert middle(markup, engine) == f"{prose(3, 20)} So\n$$q = 17 h$$\nholds."


def test_a_div_that_is_shown_inside_a_sentence_does_not_cut_it():
    assert middle(f'<div>{prose(3, 20)} Ask <div style="display:inline">Mara</div> first.</div>').endswith(
        "Ask Mara first."
    )


def test_a_menu_is_one_block_but_a_header_that_holds_the_text_is_none():
    links = "".join(f'<li><a href="/{n}">Part <b>{n}</b><svg><title>Icon</title></svg></a>' for n in range(8))
    page = article("").replace("<nav>", f"<nav><ul>{links}</ul>")
    assert extract_page(page.encode(), "text/html", "blocks").blocks[0].text.split("\n")[6:] == [
        "Part 6",
        "Part 7",
        "Home",
        "Archive",
    ]
    assert BEFORE in webtext.extract(f'<div class="has-menu"><ul>{links}</ul><p>{BEFORE}</p></div>').text


def thread(posts):
    items = "".join(
        f"""<div class="post"><div class="author"><a href="/u/{n}">member{n}</a></div>
        <div class="post-body"><p>{text}</p><p>{prose(90 + n, 20)}</p></div><a href="#">Quote</a></div>"""
        for n, text in enumerate(posts)
    )
    return f'<title>Weirs</title><nav><a href="/">Forum</a></nav><h1>Weirs</h1><div class="thread">{items}</div>'


@pytest.mark.parametrize(("text_format", "border"), [("text", "\n\n\n"), ("markdown", "\n\n---\n\n")])
def test_posts_are_kept_with_a_border_between_them(text_format, border):
    posts = [prose(n, words) for n, words in enumerate((60, 10, 30, 20))]
    parts = webtext.extract(thread(posts), settings={"extract.format": text_format}).text.split(border)[-4:]
    assert all(post in part for post, part in zip(posts, parts, strict=True))


@every_engine
def test_markdown_adds_marks_and_fences(engine):
    markup = f'<h3>The <code>weir</code></h3><p>{prose(3, 30)}</p><pre class="language-py">a = "```"\nb</pre>{TABLE}'
    assert middle(markup, engine, extract_format="markdown").split("\n\n") == [
        "### The `weir`",
        prose(3, 30),
        '````py\na = "```"\nb\n````',
        "| Day | Jobs | Hours |\n| --- | --- | --- |\n| Monday | - Oil the hinges - Sweep the loft | 3 |\n"
        "| | Paint a\\|b | 10^2 |",
    ]


def test_a_page_cannot_forge_our_marks():
    assert in_a_sentence("a\x03b &#3;c&#3; &#2;“d”") == 'ab c "d"'


def test_a_heading_that_is_never_closed_ends_before_the_prose():
    text = webtext.extract(f"<h2>The weir<p>{BEFORE}<p>{AFTER}", settings={"extract.format": "markdown"}).text
    assert text == f"## The weir\n\n{BEFORE}\n\n{AFTER}"


def test_code_at_the_start_keeps_its_indentation():
    assert webtext.extract(f"<article><pre>  one\n  two</pre><p>{BEFORE}</p></article>").text.startswith("  one\n  two")
