import os
import signal

import pytest

from tests.support.texts import page, prose
from webtext.curate.extract.charset import decode
from webtext.curate.extract.page import extract_page
from webtext.curate.extract.sandbox import Sandbox
from webtext.curate.settings import ExtractSettings

RUSSIAN = "Утром над рекой ещё лежал туман, когда первые торговцы вышли на площадь. " * 4
ARTICLE = page(f"{prose(1)}\n{prose(2)}")


@pytest.mark.parametrize(
    ("head", "encoding", "header"),
    [
        ("", "koi8-r", "text/html; charset=KOI8-R"),
        ('<meta charset="cp1251">', "koi8-r", 'text/html; charset="koi8-r"'),
        ('\ufeff<meta charset="cp1251">', "utf-8", "text/html; charset=koi8-r"),
        ("\ufeff", "utf-16-le", "text/html"),
        ('<!-- <meta charset="koi8-r"> --><meta charset=cp1251>', "cp1251", "text/html; charset=nonsense"),
        ("<META HTTP-EQUIV='Content-Type' CONTENT='text/html; charset=ibm866'>", "cp866", ""),
        ('<meta charset="utf-16">', "utf-8", ""),
        ("", "utf-8", ""),
        ("", "cp1251", ""),
    ],
)
def test_mark_then_header_then_meta_tag_then_detection(head, encoding, header):
    assert decode((head + RUSSIAN).encode(encoding), header) == head.removeprefix("\ufeff") + RUSSIAN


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


@pytest.mark.parametrize("head, header", [("<meta charset=euc-jp>", ""), ("", "text/html; charset=EUC-JP")])
def test_the_web_s_encodings_are_wider_than_python_s(head, header):
    assert decode(head.encode() + b"\xad\xa1" + "朝早く".encode("euc_jp"), header) == f"{head}①朝早く"


def test_one_stray_byte_spoils_no_other_letter():
    assert decode(RUSSIAN.encode() + b"\xd0<p>", "text/html; charset=utf-8") == f"{RUSSIAN}\ufffd<p>"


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
    stopped = sandbox.extract(slow, "text/html", ExtractSettings(watchdog=0.02))
    assert stopped.drop.reason == "extract_failed"
    assert "watchdog" in stopped.drop.detail
    assert sandbox.extract(ARTICLE.encode(), "text/html", ExtractSettings()) == extract(ARTICLE)

    os.kill(sandbox._child.pid, signal.SIGKILL)  # not the next page's fault
    assert sandbox.extract(ARTICLE.encode(), "text/html", ExtractSettings()) == extract(ARTICLE)
