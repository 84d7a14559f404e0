import textwrap

import pytest

import webtext
from tests.support.pages import pdf
from tests.support.texts import prose
from webtext.curate.extract import pdf as pdfs


def read(body):
    return webtext.extract(body, settings={"extract.pdf": True})


def test_lines_join_to_paragraphs_without_running_heads():
    paragraphs = [f"{prose(n, 40)} End." for n in range(8)]
    lines = [line for text in paragraphs for line in [*textwrap.wrap(text[:-5], 70), "End."]]
    pages = [["Valley report", *lines[at : at + 9], f"Page {at // 9 + 1}"] for at in range(0, len(lines), 9)]
    document = read(pdf(pages, "/Title(The weir)/CreationDate(D:20190304120000Z)"))
    assert document.text.split() == " ".join(paragraphs).split()
    assert document.text.count("End.\n\n") == 7
    assert document.metadata == {"title": "The weir", "date": "2019-03-04"}


def test_a_word_that_a_line_breaks_is_whole_again():
    found = pdfs.extract_pdf(pdf([["The keeper of the weir remem-", "bered the flood of that year."]], "/Title(a.doc)"))
    assert (found.text, found.title) == ("The keeper of the weir remembered the flood of that year.", "")


def text_of(*pages):
    return pdfs.extract_pdf(pdf(pages)).text


@pytest.mark.parametrize(
    ("first", "second", "word"),
    [
        ("A by-law is one thing, but this by-", "law is another.", "this by-law is"),
        ("Long-term plans need a long-", "term keeper.", "a long-term keeper"),
        ("The weir dates from the Anglo-", "Saxon age.", "Anglo-Saxon"),
        ("It was shut in the years 1914-", "1918 and later.", "1914-1918"),
        ("It was used in both pre-", "and post-war years.", "pre- and post-war"),
        ("Old McAdam built it, and Mc-", "Adam mended it.", "and McAdam mended"),
    ],
)
def test_a_hyphen_of_the_word_s_own_stays(first, second, word):
    assert word in text_of([first, second])
    assert word in text_of([first], [second])


SMALL = "/F 7 Tf {} Ts ({}) Tj /F 10 Tf 0 Ts"


@pytest.mark.parametrize(
    ("line", "text"),
    [
        (f"[(It holds 10)] TJ {SMALL.format(4, 12)} ( drops of water.) Tj", "It holds 10^12 drops of water."),
        (f"[(It leaks 2 x 10)] TJ {SMALL.format(3.5, -3)} (, or less.) Tj", "It leaks 2 x 10^-3, or less."),
        (f"[(It was built in 1802.)] TJ {SMALL.format(4, 3)} ( It stands.) Tj", "It was built in 1802.[3] It stands."),
        (f"[(It is the 21)] TJ {SMALL.format(4, 'st')} ( weir.) Tj", "It is the 21st weir."),
        (f"[(It holds H)] TJ {SMALL.format(-2, 2)} (O and mud.) Tj", "It holds H₂O and mud."),
        ("[(It holds 10)] TJ /F 7 Tf (6) Tj /F 10 Tf ( eels.) Tj", "It holds 106 eels."),
        (r"[(The ch) -111 (\303) 444 (ateau of Fran) -83 (\313) 416 (cois)] TJ", "The château of François"),
        (r"[(The Dvor) 333 (\317) (ak family)] TJ", "The Dvořak family"),
        (r"[(A na) 28 (\310) 305 (\365ve plan)] TJ", "A naïve plan"),
        (r"[(To ) -167] TJ 2.5 Ts (\302) Tj 0 Ts [500 (Etienne)] TJ", "To Étienne"),
        (r"[(The Ecole is shut)] TJ [5590] TJ 2.5 Ts (\302) Tj 0 Ts", "The École is shut"),
        (r"[(It\302s x^y)] TJ", "It´s x^y"),
    ],
)
def test_the_places_of_the_glyphs_decide(line, text):
    assert text_of([line]) == text


@pytest.mark.parametrize("row", ["{} 12.5 {}", "Gate {} opened {} times", "{}{}"])
def test_rows_of_figures_stay_where_running_heads_go(row):
    rows = [row.format(1800 + n, 3 * n) for n in range(25)]
    pages = [[f"Chapter {n // 2} of the report, page {n + 7}", *rows[5 * n : 5 * n + 5], str(n + 7)] for n in range(5)]
    assert text_of(*pages).split() == " ".join(rows).split()


@pytest.mark.parametrize(
    ("body", "reason", "detail"),
    [
        (pdf([[]]), "no_text", "without a text layer"),
        (b"%PDF-1.4 and nothing else", "not_text", "damaged"),
        (pdf([["a"]] * (pdfs.MAX_PAGES + 1)), "too_large", "2,000 pages"),
    ],
    ids=range(3),
)
def test_what_cannot_be_read_is_named(body, reason, detail):
    drop = pdfs.extract_pdf(body).drop
    assert drop.reason == reason
    assert detail in drop.detail


def test_a_pdf_is_read_only_when_asked():
    with pytest.raises(webtext.Error, match="application/pdf"):
        webtext.extract(pdf([["Some words."]]))
