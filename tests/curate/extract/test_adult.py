import pytest

from tests.support.runs import dataset, fates, files_with
from tests.support.texts import page, prose, warc
from webtext.curate.extract import adult
from webtext.curate.extract.page import extract_page

RTA = '<meta name="RATING" content="RTA-5042-1996-1400-1577-RTA">'
SMALL_PRINT = '<a href="/terms">Terms</a> | <a href="/dmca">DMCA</a>'
ESSAY = "Producers have fought this rule in the courts for years, and the judges have not agreed on it. " * 3
ADVERTISEMENT = "Free xxx videos: busty milf, hardcore anal, hentai and more porn."


def mark(head="", footer=""):
    html = f"<html><head>{head}</head><body><article><p>{prose(0)}</p></article>{footer}</body></html>"
    return extract_page(html.encode(), "text/html", "blocks").adult_mark


@pytest.mark.parametrize(
    ("head", "footer", "evidence"),
    [
        (RTA, "", "RTA label"),
        ('<meta content=" Adult " name="rating">', "", "rating: adult"),
        ('<meta http-equiv="Rating" content="mature">', "", "rating: mature"),
        ("", '<a href="https://www.rtalabel.org/"><img src="rta.gif"></a>', "RTA badge"),
        ("", "<footer>18 U.S.C. 2257 Record-Keeping Requirements Compliance Statement</footer>", "2257"),
        ("", '<div><a href="/legal">18&nbsp;USC &sect; 2257 Statement</a></div>', "2257"),
        ("", f'<div>{SMALL_PRINT} | <a href="/2257.html">2257</a></div>', "2257"),
        ("", '<ul><li><a href="/p">Privacy</a></li><li><a href="/info/2257">18 U.S.C. 2257</a></li></ul>', "2257"),
        ("", "<p>All models on this website were over 18 when pictured, as 18 U.S.C. § 2257 demands.</p>", "2257"),
    ],
)
def test_a_page_marks_itself(head, footer, evidence):
    assert evidence in mark(head, footer).detail


@pytest.mark.parametrize(
    ("head", "footer"),
    [
        ('<meta name="rating" content="General">', ""),
        ('<meta name="keywords" content="adult">', ""),
        ("", f"<div>Call 555-2257. {SMALL_PRINT}</div>"),
        ("", f'<div>{SMALL_PRINT} <a href="/page/2257">2257</a></div>'),
        ("", '<div><a href="/2256">2256</a> <a href="/2257">2257</a></div>'),
        ("", f'<p>{ESSAY} <a href="/uscode/2257">18 U.S.C. 2257</a> harms <a href="/x">privacy</a>.</p>'),
        ("", f'<h2>2257 compliance</h2><p>{ESSAY} See <a href="/more">2257 compliance</a>.</p>'),
        ("", "<p>Under 18 U.S.C. 2257, producers must prove that all performers are 18 or older.</p>"),
        ("", '<p>Filters look for <a href="https://www.rtalabel.org/">RTA-5042-1996-1400-1577-RTA</a>.</p>'),
    ],
)
def test_a_page_that_only_resembles_one_has_no_mark(head, footer):
    assert mark(head, footer) is None


@pytest.mark.parametrize(
    ("text", "is_adult"),
    [
        (f"{ADVERTISEMENT} {prose(0)}", True),
        (f"{ADVERTISEMENT} {prose(0, 5000)}", False),
        (
            "Condoms lower the risk in vaginal, oral and anal sex. Porn gives a false idea of the penis and vulva.",
            False,
        ),
        ("She graduated cum laude, and wrote on the nude in erotic art, and on Moby Dick, in chapter XXX.", False),
        ("Fuck this fucking printer. What a pain in the ass, and its maker is a dick.", False),
    ],
)
def test_words_decide_only_where_they_are_those_of_the_trade(text, is_adult):
    assert bool(adult.check_text(text)) == is_adult


def test_each_setting_drops_its_pages_and_the_report_quotes_none(tmp_path):
    bodies = page(prose(0)), page(f"Unmistakable {prose(1)}", RTA), page(f"{ADVERTISEMENT} {prose(2)}")
    (source := tmp_path / "pages.warc.gz").write_bytes(warc([(f"http://a.example/{n}", bodies[n]) for n in range(3)]))
    out = tmp_path / "out"
    assert dataset(out, source) == 0
    assert list(fates(out).values()) == ["kept", "adult", "kept"]
    assert not [file for file in files_with(out, "Unmistakable") if "work" not in str(file).split("/")]
    assert "Adult pages: dropped by their own labels." in (out / "README.md").read_text()
    for value, expected in (("text", ["kept", "adult", "adult"]), ("off", ["kept"] * 3)):
        assert dataset(out, source, "--set", f"filter.adult={value}") == 0
        assert list(fates(out).values()) == expected
