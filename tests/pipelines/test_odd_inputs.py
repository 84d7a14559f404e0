"""Servers that are down, pages in records, source files and deep metadata, through the whole command."""

import gzip
import json

import pytest

import webtext
from tests.support.runs import UNFILTERED, dataset, documents, files_with, ledger, steps_run
from tests.support.texts import pack, page, prose, warc, write_jsonl, write_lines
from tests.support.web import in_turn, response, served
from webtext.core.errors import WebtextError
from webtext.curate.settings import CurationSettings, InputSettings
from webtext.curate.sources.inputs import find_inputs
from webtext.curate.sources.reader import Reader

NOTICE = page("We are down for maintenance.")
ROWS = "".join(json.dumps({"text": prose(n)}) + "\n" for n in range(3)).encode()


def read_listed(web, tmp_path, name, reply, **settings):
    web.add(0, f"/{name}", reply)
    settings = CurationSettings(InputSettings(base=web.url(0, "/"), **settings))
    (file,) = find_inputs([str(write_lines(tmp_path / "a.paths", [name]))], settings)
    return list(Reader.of(settings, "main").read(file))


@pytest.mark.parametrize("name", ["a.warc.gz", "a.warc.wet", "a.jsonl", "a.jsonl.zst", "a.parquet", "RS_2019.xz"])
@pytest.mark.parametrize("body", [NOTICE, "", "\n", "Back at noon.\n", "<Error><Code>Down</Code></Error>"])
def test_a_notice_in_place_of_a_listed_file_is_named(web, tmp_path, name, body):
    with pytest.raises(WebtextError, match=f"The server sent .* in place of http://.*/{name}"):
        read_listed(web, tmp_path, name, response(body), keep_damaged=True)


@pytest.mark.parametrize("name", ["a.txt", "a.csv", "part-0"])
def test_no_text_is_a_page_or_empty(web, tmp_path, name):
    for reply in (response(NOTICE), response(), response(gzip.compress(NOTICE.encode()), Content_Encoding="gzip")):
        with pytest.raises(WebtextError, match="The server sent"):
            read_listed(web, tmp_path, name, reply)


@pytest.mark.parametrize(
    ("name", "data", "count"),
    [("a.html", NOTICE.encode(), 1), ("a.jsonl.gz", ROWS, 3), ("a.jsonl.gz", gzip.compress(b""), 0)],
    ids=["page", "decompressed by the server", "empty"],
)
def test_what_fits_its_name_is_read(web, tmp_path, name, data, count):
    assert len(read_listed(web, tmp_path, name, served(data))) == count


def test_a_file_must_have_the_size_that_its_server_stated(web):
    (file,) = find_inputs([web.add(0, "/a.txt", in_turn(response(prose(1), ETag="1"), response("Back at noon.")))])
    with pytest.raises(WebtextError, match="13 bytes, though it had stated"):
        list(Reader.of(CurationSettings(), "main").read(file))


@pytest.mark.slow
def test_the_same_command_gets_all_once_the_server_is_back(web, tmp_path, capsys):
    files = {"a.jsonl": ROWS, "b.warc.gz": warc([("http://a.example/", page(prose(5)))]), "c.txt": prose(6).encode()}
    for name, data in files.items():
        web.add(0, f"/{name}", served(data))
    arguments = tmp_path / "out", write_lines(tmp_path / "a.paths", files), "--set", f"input.base={web.url(0, '/')}"
    web.add(0, "/b.warc.gz", response(NOTICE))
    web.add(0, "/c.txt", response("We will be back at noon."))  # which nothing tells from a text
    assert dataset(*arguments) == 1
    assert "in place of" in capsys.readouterr().err
    web.add(0, "/b.warc.gz", served(files["b.warc.gz"]))
    assert dataset(*arguments) == 0
    web.add(0, "/c.txt", served(files["c.txt"]))
    assert dataset(*arguments) == 0
    assert (len(documents(tmp_path / "out")), steps_run(tmp_path / "out")["sources: read"]) == (5, 1)


@pytest.mark.slow
def test_pages_in_records_give_their_text(tmp_path, capsys):
    head = '<meta charset="koi8-r"><title>Café</title>'
    pages = [page(f"{prose(1)} Café.", head, "<a href=/>Home</a>"), f"<p>{prose(2)}</p>", prose(3)]
    rows = write_jsonl(tmp_path / "a", ({"url": f"http://a.example/{n}", "text": own} for n, own in enumerate(pages)))
    assert dataset(tmp_path / "out", rows) == 1
    assert "input.html_field=text" in capsys.readouterr().err
    assert dataset(tmp_path / "out", rows, "--set", "input.html_field=text") == 0
    found = sorted(documents(tmp_path / "out"), key=lambda row: row["url"])
    assert [row["text"] for row in found] == [f"{prose(1)} Café.", prose(2), prose(3)]
    assert found[0]["title"] == "Café"


@pytest.mark.slow
def test_source_files_stay_as_they_are_in_a_corpus_and_in_one_made_from_it(tmp_path, capsys):
    sources = {"a.py": '"""It’s ﬁne &amp; cafÃ©.\u200b"""\n\n\x0c\n', "b.c": "  /* &lt;“b”&gt; */\n"}
    members = {name: text.encode() for name, text in (sources | {"README": "Hi", "c.txt": "It’s &lt;"}).items()}
    (tmp_path / "a.zip").write_bytes(pack("zip", members))
    assert dataset(tmp_path / "out", tmp_path / "a.zip", *UNFILTERED) == 0
    assert "Passed over in archives as no data: a.zip/README." in capsys.readouterr().err
    assert dataset(tmp_path / "again", tmp_path / "out", *UNFILTERED) == 0
    for name in ("out", "again"):
        assert {row["text"] for row in documents(tmp_path / name)} == {*sources.values(), "It's <"}


def test_no_user_is_named_and_the_deepest_metadata_comes_through(tmp_path):
    deep = json.loads('{"a":' * 249 + '"jo@example.com"' + "}" * 249)
    rows = [{"text": prose(1), "subreddit": "x", "author": "quokka"}, {"text": prose(2), "more": deep}]
    rows.append({"text": prose(3), "more": [deep]})
    assert dataset(tmp_path / "out", write_jsonl(tmp_path / "a", rows), "--set", "mask.emails=true") == 0
    assert [row["reason"] for row in ledger(tmp_path / "out")] == [None, None, "bad_record"]
    assert sum("<EMAIL>" in str(own.metadata) for own in webtext.Corpus(tmp_path / "out").documents()) == 1
    assert not files_with(tmp_path / "out", "quokka")
