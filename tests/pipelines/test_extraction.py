"""Engines, formats, repair and PDFs, through the whole pipeline."""

import json
import shutil

import pyarrow.parquet as pq
import pytest

import webtext
from tests.support.pages import BEFORE, article, pdf
from tests.support.runs import (
    LOOPBACK,
    UNFILTERED,
    command,
    dataset,
    documents,
    fates,
    files_with,
    ledger,
    manifest,
    steps_run,
)
from tests.support.texts import page, prose, warc, write_lines, write_texts
from tests.support.web import response

PDF, READ_PDFS = pdf([[prose(n, 10) for n in range(20)]]), ("--set", "extract.pdf=true")


def test_the_engine_does_not_depend_on_a_folder_s_earlier_runs(out, tmp_path):
    def engine_after(*arguments):
        assert dataset(out, tmp_path / "page.html", *arguments) == 0
        return manifest(out)["settings"]["extract"]["engine"]

    (tmp_path / "page.html").write_text(article(""))
    assert engine_after("--set", "extract.engine=resiliparse") == "resiliparse"
    assert engine_after() == "blocks"


def test_format_and_repair_change_without_extracting_again_and_masks_cover_the_title(out, tmp_path):
    head = '<meta property="article:published_time" content="2019-03-04">'
    (tmp_path / "page.html").write_text(article("<p>The cafÃ© is shut.</p>", head, "Ask jo@example.com about weirs"))
    inputs = tmp_path / "page.html", f"code={write_texts(tmp_path / 'code', [f'  “cafÃ©” {prose(5)}'])}"

    def texts_after(*settings):
        assert dataset(out, *inputs, *(f"--set={one}" for one in settings)) == 0
        return {document.source: document for document in webtext.Corpus(out).documents()}

    first = texts_after("sources.code.repair.enabled=false", "mask.emails=true")
    assert first["code"].text.startswith("  “cafÃ©”")
    assert "The café is shut." in first["main"].text
    assert first["main"].metadata == {"title": "Ask <EMAIL> about weirs", "date": "2019-03-04"}
    second = texts_after("extract.format=markdown", "repair.enabled=false", "sources.code.repair.enabled=true")
    assert not [step for step in steps_run(out) if "extract" in step]
    assert second["code"].text.startswith('"café"')
    assert second["main"].text.startswith(f"# Ask jo@example.com about weirs\n\n{BEFORE}\n\nThe cafÃ© is shut.")


def saved_pages(folder, addresses):
    folder.mkdir()
    for number, address in enumerate(addresses):
        head = f'<head><link rel="canonical" href="{address}">'
        (folder / f"{number}.html").write_text(f"<html>{head}<body><p>{prose(number)}")
    return folder


def test_a_saved_page_is_known_by_the_address_that_it_states(web, out, tmp_path, capsys):
    url, other = web.url(0, "/weir"), "http://b.example/mill"
    pages = saved_pages(tmp_path / "saved", [f"{url}?access_token=hunter2", other, other, "/relative"])
    (tmp_path / "crawl").write_bytes(warc([("http://c.example/", article("", f"<link rel=canonical href={url}>"))]))
    assert dataset(out, pages, tmp_path / "crawl", *LOOPBACK) == 0
    assert [row["url"] for row in ledger(out)] == [url, other, other, None, "http://c.example/"]
    assert {row["id"]: row["url"] for row in documents(out)} == {row["id"]: row["url"] for row in ledger(out)}
    assert all("work" in file.relative_to(out).parts for file in files_with(out, "hunter2")) and not web.log
    assert webtext.main(["explain", str(out), url, "--page", str(tmp_path / "view.html")]) == 0
    assert prose(0)[:40] in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize("boilerplate", ["false", "true"])  # which filters each record, not each page
def test_a_stated_address_serves_a_removal_and_keeps_no_link_out(web, out, tmp_path, boilerplate):
    urls = [web.add(0, f"/{number}", response(page(prose(50 + number)))) for number in range(2)]
    arguments = saved_pages(tmp_path / "saved", urls), "--set", f"boilerplate.enabled={boilerplate}"
    assert dataset(out, *arguments) == 0
    assert dataset(tmp_path / "later", write_lines(tmp_path / "links", urls), *LOOPBACK, "--against", out) == 0
    assert fates(tmp_path / "later") == dict.fromkeys(urls, "kept")
    assert command("remove", out, "--list", write_lines(tmp_path / "list", urls[:1])) == 0
    assert fates(out) == {urls[0]: "removed", urls[1]: "kept"}
    assert dataset(out, *arguments) == 0
    assert fates(out) == {urls[0]: "removed", urls[1]: "kept"} and not files_with(out, prose(0)[:60])


def test_invisible_marks_do_not_hide_a_copy(out, tmp_path):
    text = prose(1)
    copy = text.replace("or", "o\xadr").replace("th", "t\u200bh")
    assert dataset(out, write_texts(tmp_path / "texts", [text, copy])) == 0
    assert list(fates(out, "source_id").values()) == ["kept", "duplicate"]


@pytest.mark.slow
@pytest.mark.parametrize("keep_pages", ["true", "false"])
def test_turning_pdfs_on_reopens_them_and_nothing_else(web, out, tmp_path, keep_pages):
    replies = {
        "/page": response(page(prose(1))),
        "/a.pdf": response(PDF, content_type="application/pdf"),
        "/named": response(PDF.replace(b"the ", b"our "), content_type="application/pdf"),
        "/unnamed": response(pdf([[prose(50 + n, 10) for n in range(20)]]), content_type="application/octet-stream"),
        "/false": response("<p>Sign in", content_type="application/pdf"),
        "/picture": response(b"\x89PNG", content_type="application/octet-stream"),
    }
    links = write_lines(tmp_path / "links", [web.add(0, path, reply) for path, reply in replies.items()])

    def run(*arguments):
        web.log.clear()
        assert dataset(out, links, *LOOPBACK, "--set", f"fetch.keep_pages={keep_pages}", *arguments) == 0
        return list(fates(out).values()), sorted(path for path in web.paths() if path != "/robots.txt")

    without = ["kept", "blocked_extension", "not_text", "not_text", "not_text", "not_text"]
    with_pdfs = ["kept", "kept", "kept", "kept", "not_text", "not_text"]
    assert run()[0] == without
    assert run(*READ_PDFS) == (with_pdfs, ["/a.pdf", "/false", "/named", "/unnamed"])
    assert run() == (without, [])
    assert run(*READ_PDFS) == (with_pdfs, [])


@pytest.mark.slow
def test_pdfs_among_the_inputs(out, tmp_path, capsys):
    (tmp_path / "a.pdf").write_bytes(PDF)
    pages = [("http://a.example/b", pdf([[prose(7, 10)]]), [("Content-Type", "application/pdf")], "200 OK")]
    (tmp_path / "crawl").write_bytes(warc([*pages, ("http://a.example/c", page(prose(8)))]))
    assert dataset(out, tmp_path / "a.pdf") == 1
    assert "extract.pdf=true" in capsys.readouterr().err
    assert dataset(out, tmp_path / "crawl") == 0
    assert ledger(out)[0]["detail"] == "application/pdf"
    assert dataset(out, tmp_path / "crawl", tmp_path / "a.pdf", *READ_PDFS, *UNFILTERED) == 0
    assert len(documents(out)) == 3


def test_stored_text_of_a_newer_format_is_refused(web, out, tmp_path, capsys):
    arguments = write_lines(tmp_path / "links", [web.add(0, "/", response(article("")))]), *LOOPBACK
    assert dataset(out, *arguments, "--set", "fetch.keep_pages=false") == 0
    [file] = out.glob("work/pages/*.blocks.text.parquet")
    pq.write_table(pq.read_table(file).replace_schema_metadata({"format_version": json.dumps(3)}), file)
    shutil.rmtree(out / "work" / "results")
    assert dataset(out, *arguments) == 1
    assert "format version 3" in capsys.readouterr().err
