"""Made-up pages around a piece of markup, and PDFs."""

import webtext
from tests.support.texts import prose
from webtext.curate.extract.markup.elements import Elements
from webtext.curate.extract.markup.nodes import parse
from webtext.curate.extract.markup.page import Page

ENGINES = ["blocks", "trafilatura", "resiliparse"]
BEFORE, AFTER = prose(1, 80), prose(2, 80)
SENTENCE = "The keeper of the weir wrote {} in the book that lies beside the sluice."
TAGS = (  # noqa: SIM905
    "a b br button code dd div dl figure font form frameset h1 h2 img li math mfrac mi mjx-container msqrt msup nav "
    "noscript ol p pre script select span sub sup svg table td template textarea th time title tr tt ul x-y xmp"
).split()
ATTRIBUTES = [
    *("", "", "", " hidden", " class", ' href="#a"', " colspan=3 rowspan=2", ' start="-1" reversed', " id=a"),
    *(f' class="{name}"' for name in ("katex", "line", "lineno", "post", "MathJax", "block", "cm-content", "sup")),
    *(' type="math/tex"', ' type="math/mml"', ' style="vertical-align:sub"', " alt=''"),
]


def article(markup, head="", headline="Notes from the valley"):
    return f"""<!doctype html><html><head><title>{headline} | The Valley Post</title>{head}</head><body>
        <header><nav><a href="/">Home</a> <a href="/archive">Archive</a></nav></header>
        <main><article><h1>{headline}</h1><p>{BEFORE}</p>{markup}<p>{AFTER}</p></article></main>
        <footer><a href="/about">About us</a></footer></body></html>"""


def parsed(markup):
    return Page(Elements(parse(markup)))


def middle(markup, engine="blocks", **settings):
    """Return what becomes of markup in the middle of an article."""
    named = {key.replace("_", ".", 1): value for key, value in settings.items()}
    text = webtext.extract(article(markup), engine=engine, settings=named or None).text
    return text[text.index(BEFORE) + len(BEFORE) : text.index(AFTER)].strip("\n")


def in_a_sentence(markup, engine="blocks", **settings):
    before, after = SENTENCE.split("{}")
    return middle(f"<p>{SENTENCE.format(markup)}</p>", engine, **settings).removeprefix(before).removesuffix(after)


def pdf(pages, info=""):
    """`pages` holds the lines of each page. A line that starts with "[" is taken as operators."""
    objects = ["<</Type/Catalog/Pages 2 0 R>>", "", "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>", f"<<{info}>>"]
    for lines in pages:
        shown = (line if line.startswith("[") else f"({line}) Tj" for line in lines)
        content = "BT /F 10 Tf 14 TL 50 780 Td " + "".join(f"{line} T* " for line in shown) + "ET"
        objects.append(f"<</Length {len(content)}>>\nstream\n{content}\nendstream")
        page = f"/Parent 2 0 R/MediaBox[0 0 595 842]/Resources<</Font<</F 3 0 R>>>>/Contents {len(objects)} 0 R"
        objects.append(f"<</Type/Page{page}>>")
    kids = " ".join(f"{6 + 2 * number} 0 R" for number in range(len(pages)))
    objects[1] = f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>"
    data, places = "%PDF-1.4\n", ""
    for number, own in enumerate(objects, 1):
        places += f"{len(data):010} 00000 n \n"
        data += f"{number} 0 obj\n{own}\nendobj\n"
    size = len(objects) + 1
    end = f"trailer\n<</Size {size}/Root 1 0 R/Info 4 0 R>>\nstartxref\n{len(data)}\n%%EOF\n"
    return f"{data}xref\n0 {size}\n0000000000 65535 f \n{places}{end}".encode("latin-1")
