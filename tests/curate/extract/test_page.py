import os
import signal

import pytest

from tests.support.texts import page, prose
from webtext.curate.document import Document
from webtext.curate.extract.charset import decode
from webtext.curate.extract.page import extract_page
from webtext.curate.extract.sandbox import Sandbox
from webtext.curate.records import Kind, Record
from webtext.curate.settings import ExtractSettings, FilterSettings, Writing

RUSSIAN = "Утром над рекой ещё лежал туман, когда первые торговцы вышли на площадь. " * 4
ARTICLE = page(f"{prose(1)}\n{prose(2)}")


@pytest.mark.parametrize(
    ("head", "encoding"),
    [
        ('\ufeff<meta charset="cp1251">', "utf-8"),
        ("\ufeff", "utf-16-le"),
        ("\ufeff", "utf-16-be"),
        ('<!-- <meta charset="koi8-r"> --><meta charset=cp1251>', "cp1251"),
        ("<META HTTP-EQUIV='Content-Type' CONTENT='text/html; charset=ibm866'>", "cp866"),
        ('<meta charset="utf-16">', "utf-8"),
        ("", "utf-8"),
        ("", "cp1251"),
        ("", "koi8-r"),
    ],
)
def test_mark_then_meta_tag_then_detection(head, encoding):
    assert decode((head + RUSSIAN).encode(encoding)) == head.removeprefix("\ufeff") + RUSSIAN


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (prose(1) + " It’s £5 at the café.", "cp1252"),
        ("朝早く、川の上にはまだ霧がかかっていました。商人たちは広場に集まりました。" * 4, "shift_jis"),
        ("朝早く、川の上にはまだ霧がかかっていました。商人たちは広場に集まりました。" * 4, "euc_jp"),
        ("清晨河面上还笼罩着一层薄雾,商人们已经来到了广场上开始做生意。" * 4, "gbk"),
        ("이른 아침 강 위에는 아직 안개가 끼어 있었고 상인들은 광장에 모였습니다. " * 4, "euc_kr"),
    ],
    ids=lambda value: value[:9],
)
def test_detection(text, encoding):
    assert decode(text.encode(encoding)) == text


POLISH = "Żółta łódź płynęła wzdłuż brzegu, a śluzę otwierano już o świcie, gdy mgła leżała nad łąką."
TURKISH = "Değirmenin çarkı ilkbaharda onarıldı ve köylüler buğdaylarını öğütmek için sıraya girdi."
FRENCH = "L’écluse a été réparée à Noël, et le meunier a payé 20 € pour la clé."


@pytest.mark.parametrize(
    ("head", "text", "encoding"),
    [
        (f"<style>{'p {} ' * 400}</style><meta charset=iso-8859-2>", POLISH, "iso-8859-2"),
        (f"<style>{'p {} ' * 9000}</style><meta charset=windows-1250>", POLISH, "cp1250"),
        ("<?xml version='1.0' encoding='windows-1254'?>", TURKISH, "cp1254"),
        ("<meta charset=shift_jis>", "朝早く、川の上にはまだ霧がかかっていました。", "utf-8"),
        ("<meta charset=iso-8859-1>", FRENCH, "utf-8"),
        ("<meta charset=iso-8859-15>", "Le cœur du moulin coûte 20 €.", "iso-8859-15"),
        ("<meta charset=utf-8>", FRENCH, "cp1252"),
        ("<meta charset=utf-8>", RUSSIAN, "cp1251"),
        ("<meta charset=iso-8859-1>", FRENCH, "cp1252"),
        ("<meta charset=gb2312>", "清晨河面上还笼罩着一层薄雾，朱镕基来到了广场。", "gbk"),
        ("<p>", POLISH, "cp1250"),
        ("<p>", TURKISH, "cp1254"),
        (f"<p>{prose(1, 50_000)}", FRENCH, "utf-8"),
        ("<p>", "1 +AGE- ~{<:Ky2;S{#,NpJ)l6HK!#~}", "ascii"),
    ],
    ids=range(14),
)
def test_labels_that_are_late_stale_or_missing(head, text, encoding):
    assert decode((head + text).encode(encoding)) == head + text


def test_a_page_that_is_cut_inside_a_letter_loses_only_that():
    assert decode(RUSSIAN.encode() + b"\xd0") == f"{RUSSIAN}\ufffd"


def with_a_broken_teaser(text):
    """Return what is kept of an article in UTF-8, below which a teaser is cut in the middle of a letter."""
    teaser = b"<aside><a href=/more>" + "Noë".encode()[:-1] + b"...</a></aside></body>"
    found = extract(page(text, head="<meta charset=utf-8>").encode().replace(b"</body>", teaser))
    final = found.as_document(Document(), Writing()).text
    return None if found.check(FilterSettings(), final) else final


NEVER_UTF_8 = pytest.mark.xfail(reason="chardet takes no page with a broken byte for UTF-8", strict=True)
GERMAN = "Die Mühle öffnet im März, und für Gäste gibt es süßes Gebäck. " * 4


@pytest.mark.parametrize("text", [GERMAN, pytest.param(RUSSIAN, marks=NEVER_UTF_8)], ids=["Latin", "Cyrillic"])
def test_a_broken_byte_does_not_spoil_the_rest_of_a_page(text):
    assert with_a_broken_teaser(text) == text.strip()


def test_a_page_that_a_broken_byte_spoils_is_not_kept():
    assert with_a_broken_teaser(RUSSIAN) in (None, RUSSIAN.strip())


@pytest.mark.parametrize(
    ("text", "is_garbled"),
    [
        (RUSSIAN.encode("cp1251").decode("utf-8", "replace"), True),
        (RUSSIAN.encode("cp1251").decode("cp1252"), True),
        (FRENCH.encode("cp1252").decode("utf-8", "replace") * 3, True),
        (("清晨河面上还笼罩着一层薄雾，商人们已经来到了广场上。" * 4).encode().decode("cp1256"), True),
        (RUSSIAN.encode().decode("latin-1"), False),  # the repair mends this
        (f"{prose(1)} The sign \ufffd stands for a lost letter, as in caf\ufffd.", False),
        (RUSSIAN + POLISH + TURKISH + FRENCH, False),
    ],
    ids=range(7),
)
def test_a_text_that_stays_garbled_is_dropped(text, is_garbled):
    found = extract(text, "text/plain")
    drop = found.check(FilterSettings(), found.as_document(Document(), Writing()).text)
    assert (drop and (drop.reason, drop.detail[:7])) == (("not_text", "garbled") if is_garbled else None)


SPACES_IN_MOJIBAKE = [  # the UTF-8 of each has a byte that is white space in Latin-1
    "The mill opens in March.\xa0",
    "Ask the API\xa0for the state of the lock at 9:\xa0it knows",
    "Il mulino sta nel centro della città",
    "Åsa and Šimon repaired the wheel…",
    "Рано утром их хлеб уже был готов",
    "你好，磨坊在河边",
]


@pytest.mark.parametrize("engine", ["blocks", "trafilatura", "resiliparse"])
@pytest.mark.parametrize("encoding", ["latin-1", "iso8859-15", "sloppy-windows-1252"])
@pytest.mark.parametrize("line", SPACES_IN_MOJIBAKE)
def test_a_page_that_was_stored_as_mojibake_reads_as_the_clean_one(line, encoding, engine):
    def document(line):
        body = f"{prose(1)}\n{prose(2)} {line}\n{prose(3)}</p><ul><li>{prose(4)} {line}</ul><p>{prose(5)}"
        html = page(body, head=f"<meta charset=utf-8><title>{line}</title>")
        return extract(html, engine=engine).as_document(Document(), Writing())

    clean, stored = document(line), document(line.encode().decode(encoding))
    assert " ".join(line.split()) in clean.text
    assert (stored.text, stored.metadata) == (clean.text, clean.metadata)


def test_a_wrongly_decoded_space_leaves_nothing_behind():
    html = page(f"{prose(1)}&Acirc;&nbsp;\n&Acirc;&nbsp;\n{prose(2)}</p><pre>if x:\nÂ\xa0Â\xa0y()</pre><p>{prose(3)}")
    clean = html.replace("&Acirc;", "").replace("Â", "")
    assert extract(html).text == extract(clean).text


@pytest.mark.parametrize(
    "line",
    [
        "Il a dit «\xa0café\xa0» à\xa0midi",
        "ATÉ AMANHÃ\xa0CEDO",
        "Í\xa0DAG VIÐ\xa0MYLLUNA",
        "ĐÃ\xa0XONG",
        "NESTLÉ® est fermé\xa0!",
    ],
)
def test_a_no_break_space_after_an_accent_is_no_mojibake(line):
    assert extract(page(f"{prose(1)} {line}")).text == f"{prose(1)} {' '.join(line.split())}"


def extract(html, content_type="text/html", engine="blocks"):
    return extract_page(html.encode() if isinstance(html, str) else html, content_type, engine)


def test_plain_text_and_fragments():
    assert extract("a < b\nand b > c", "text/plain").text == "a < b\nand b > c"
    assert extract(f"<p>{prose(1)}</p>").text == extract(page(prose(1)), "").text == prose(1)


@pytest.mark.parametrize(
    ("body", "content_type"),
    [(ARTICLE, "image/png"), (b"%PDF-1.4 words", "text/html"), (bytes(range(256)), ""), ("<rss/>", "text/xml")],
    ids=range(4),
)
def test_not_text(body, content_type):
    assert extract(body, content_type).drop.reason == "not_text"


MONSTERS = {
    "deep": "<div>" * 5000 + prose(1),
    "deep with few tags": "<div>" * 300 + prose(1),
    "never closed": "<p>" + "".join(f"<b id={n}>" for n in range(200)) + "<p>a" * 50_000,
    "many tags": "<p>a</p>" * 60_000,
    "attributes": "<p " + " ".join(f"a{n}=1" for n in range(50_000)) + ">words</p>",
    "spans": "<table>" + "<tr><td colspan=9999 rowspan=9999>a</td></tr>" * 3000 + "</table>",
}


@pytest.mark.parametrize("name", MONSTERS)
def test_structure_past_the_limits_is_refused(name):
    assert extract(f"<html><body>{MONSTERS[name]}</body></html>").drop.reason == "too_large"


def test_the_watchdog_stops_one_page_and_not_the_next():
    sandbox = Sandbox()
    slow = page("\n".join(prose(n, 20) for n in range(5000))).encode()
    stopped = sandbox.extract(Record(Kind.PAGE, body=slow), ExtractSettings(watchdog=0.02))
    assert stopped.drop.reason == "extract_failed"
    assert "watchdog" in stopped.drop.detail
    assert sandbox.extract(Record(Kind.PAGE, body=ARTICLE.encode()), ExtractSettings()) == extract(ARTICLE)

    os.kill(sandbox._child.pid, signal.SIGKILL)  # not the next page's fault
    assert sandbox.extract(Record(Kind.PAGE, body=ARTICLE.encode()), ExtractSettings()) == extract(ARTICLE)
