"""`webtext extract`, and what `webtext explain` shows of a text."""

import html
import io
import json

import pytest
from selectolax.lexbor import LexborHTMLParser

import webtext
from tests.support.hostile import attacks
from tests.support.pages import AFTER, BEFORE, article, pdf
from tests.support.runs import LOOPBACK, dataset
from tests.support.texts import prose, warc, write_lines, write_texts
from tests.support.web import response

TEXT = f"Notes from the valley\n\n{BEFORE}\n\n{AFTER}"


@pytest.fixture
def call(tmp_path, monkeypatch, capsys):
    def run(*arguments):
        capsys.readouterr()
        return webtext.main(arguments), *capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.html").write_text(article("", '<meta name="date" content="2019-03-04">'))
    return run


def shown(file):
    tree = LexborHTMLParser(file.read_text())
    return {block.css_first("p").text(): "kept" in block.attrs["class"] for block in tree.css(".block")}


def test_it_prints_the_text_or_json(call, tmp_path, monkeypatch):
    assert call("extract", "a.html") == (0, f"{TEXT}\n", "")
    (tmp_path / "b.pdf").write_bytes(pdf([["Some words."]]))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(article("").encode())))
    _, printed, _ = call("extract", "a.html", "b.pdf", "-", "--json", "--set", "extract.format=markdown")
    first, second, third = map(json.loads, printed.splitlines())
    stated = {"title": "Notes from the valley", "date": "2019-03-04", "language": "en", "text": f"# {TEXT}"}
    assert first == {"file": "a.html", "engine": "blocks", **stated}
    assert (second["text"], third["text"], third["date"]) == ("Some words.", first["text"], None)


def test_json_has_the_address_that_a_page_states(call, tmp_path):
    (tmp_path / "c.html").write_text(article("", '<link rel="canonical" href="https://a.example/weir">'))
    assert json.loads(call("extract", "c.html", "--json")[1])["url"] == "https://a.example/weir"


def test_a_bad_file_is_named_and_the_others_are_printed(call, tmp_path):
    (tmp_path / "picture").write_bytes(b"\x89PNG\r\n")
    (tmp_path / "crawl").write_bytes(warc([("http://a.example/", "words")], gzip=False))
    status, printed, said = call("extract", "picture", "gone.html", "crawl", "http://a.example/", "a.html")
    assert (status, printed) == (2, f"==> a.html <==\n{TEXT}\n")
    for cause in ("picture is not extracted (not_text)", "gone.html does not exist", "is an archive", "is a link"):
        assert cause in said
    assert "one of blocks, trafilatura" in call("extract", "a.html", "--engine", "bs4")[2]
    assert "would overwrite" in call("extract", "a.html", "--page", "./a.html")[2]


def test_the_view_shows_every_block_as_text(call, tmp_path):
    hostile = attacks("http://127.0.0.1:9")[:3]
    markup = "".join(f"<p>{html.escape(attack)}</p>" for attack in hostile)
    (tmp_path / "a.html").write_text(article(markup, headline=html.escape(hostile[0])))
    assert call("extract", "a.html", "--page", "view.html")[0] == 0
    blocks = shown(tmp_path / "view.html")
    assert (blocks[BEFORE], blocks["About us"]) == (True, False)
    assert set(hostile) <= set(blocks)
    tree = LexborHTMLParser((tmp_path / "view.html").read_text())
    assert not tree.css("script, img, a, iframe, [http-equiv=refresh]")
    assert "default-src 'none'" in tree.css_first("[http-equiv]").attrs["content"]


@pytest.mark.slow
def test_explain_shows_the_text_and_the_blocks_of_any_record(call, web, tmp_path):
    link = web.add(0, "/story", response(article(f"<p>{prose(3)}</p>")))
    (tmp_path / "saved").mkdir()
    (tmp_path / "saved" / "b.html").write_text(article(f"<p>{prose(4)}</p>"))
    (tmp_path / "crawl").write_bytes(warc([("http://a.example/short", article(""))]))
    texts = write_texts(tmp_path / "texts", ["Too short.\x1b[2J"])
    inputs = write_lines(tmp_path / "links", [link, web.url(0, "/gone")]), "saved", "crawl", texts
    assert dataset("out", *inputs, *LOOPBACK, "--set", "filter.min_tokens=1500") == 0

    for query, text in ((link, prose(3)), ("b.html", prose(4)), ("a.example/short", BEFORE)):
        status, printed, _ = call("explain", "out", query, "--page", "view.html")
        assert (status, shown(tmp_path / "view.html")[text]) == (0, True)
        assert f"\n  {text}\n" in printed
    assert "too_short" in printed
    assert call("explain", "out", "0")[1].endswith("text, before any filter\n  Too short.\n")
    assert "was not downloaded" in call("explain", "out", web.url(0, "/gone"), "--page", "view.html")[2]
    (tmp_path / "crawl").unlink()
    assert call("explain", "out", "a.example/short")[0] == 0
    assert "crawl has moved" in call("explain", "out", "a.example/short", "--page", "view.html")[2]
