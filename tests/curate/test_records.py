"""What becomes of odd records and of the members of archives."""

import io
import json

import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

from tests.support.runs import read
from tests.support.texts import pack, page, prose, write_jsonl
from webtext.core.errors import UsageError
from webtext.curate.settings import CurationSettings
from webtext.curate.sources import archives
from webtext.curate.sources.inputs import find_inputs
from webtext.curate.sources.overview import describe_inputs
from webtext.curate.sources.streams import Damaged, Unreadable
from webtext.curate.text.repair import repair
from webtext.curate.text.source_code import SOURCE_CODE
from webtext.settings import curation_settings

A = "http://a.example/one"


def write_stream(table, file):
    with pa.ipc.new_stream(file, table.schema) as writer:
        writer.write(table)


def saved(table, write=pq.write_table, **options):
    write(pa.table(table), file := io.BytesIO(), **options)
    return file.getvalue()


@pytest.fixture
def records(tmp_path):
    def save_and_read(data, name="file", **settings):
        if isinstance(data, list):
            return read(write_jsonl(tmp_path / name, data), **settings)
        (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return read(tmp_path / name, **settings)

    return save_and_read


def names(found):
    return sorted(record.source_id.rpartition("/")[2] for record in found if record != "side_file")


ARTICLES = [
    *("terms-of-trade.txt", "copyright-law.html", "license-plates.md", "changes_in_climate.txt", "notice-2024.txt"),
    *("authors.of.note.txt", "Citation-needed.txt", "readme-driven-design.md", "copying-machines.txt"),
]
ABOUT_THE_REST = ["README", "readme.zh-CN.md", "LICENSE-APACHE-2.0.txt", "COPYING.LESSER", "NOTICE", "SHA256SUMS"]
EITHER = ["changes.txt", "notice.txt", "terms-of-use.html", "load.py", "run.sh"]


@pytest.mark.parametrize("kind", ["zip", "tar.gz"])
def test_an_archive_of_texts_loses_only_its_readme_and_licence(records, kind):
    members = dict.fromkeys([*EITHER, *ARTICLES, *ABOUT_THE_REST], prose(1).encode())
    assert names(records(pack(kind, members))) == sorted([*EITHER, *ARTICLES])
    members["z.jsonl"] = b'{"id": "row", "text": "Words"}\n'
    assert names(records(pack(kind, members))) == sorted([*ARTICLES, "row"])


def test_members_that_cannot_all_wait_are_read(records, monkeypatch):
    monkeypatch.setattr(archives, "_MAX_WAITING_BYTES", 3000)
    assert names(records(pack("tar", dict.fromkeys(EITHER, prose(1).encode())))) == sorted(EITHER)


def test_articles_beside_data_files_are_read(tmp_path):
    for name in (*ARTICLES, *ABOUT_THE_REST, *EITHER):
        (tmp_path / name).write_text(prose(1))
    write_jsonl(tmp_path / "a.jsonl", [{"id": "row", "text": "Words"}])
    assert names(read(tmp_path)) == sorted([*ARTICLES, "row"])


def test_joined_arrow_streams_are_all_read(records):
    first, second = saved({"text": ["a", "b"]}, write_stream), saved({"n": [1], "text": ["c"]}, write_stream)
    assert [record.body for record in records(first + second + first)] == [b"a", b"b", b"c", b"a", b"b"]
    for tail in (second[:-30], b"more"):
        with pytest.raises(Damaged, match="after row 2"):
            records(first + tail)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: saved({"text": [text]}),
        lambda text: saved({"text": [text]}, write_page_index=True, compression="none"),
        lambda text: saved({"text": [text]}, pyarrow.feather.write_feather),
        lambda text: pack("zip", {"a.txt": text.encode()}),
    ],
)
def test_joined_files_with_an_index_are_refused(records, save):
    assert [record.body for record in records(save("One"))] == [b"One"]
    for second in ("Two", prose(1)):
        with pytest.raises(Unreadable, match="joined"):
            records(save("One") + save(second))


@pytest.mark.parametrize("write", [pq.write_table, write_stream])
@pytest.mark.parametrize(
    "column",
    [
        pa.array([0, 2_932_897, 0], pa.date32()),
        pa.array([0, -(2**61), 0], pa.timestamp("us")),
        pa.array([0, 2**60, 0], pa.timestamp("ms", "Europe/Oslo")),
        pa.array([0, 2**60, 0], pa.duration("s")),
        pa.array([[{"at": 0}], [{"at": 2_932_897}], []], pa.list_(pa.struct({"at": pa.date32()}))),
    ],
    ids=lambda column: str(column.type),
)
def test_a_value_that_python_lacks_spoils_one_row(records, column, write):
    data = saved({"text": ["a", "b", "c"], "when": column}, write)
    first, bad, last = records(data)
    assert (first.body, last.body, bad.drop.reason) == (b"a", b"c", "bad_record")
    assert bad.drop.detail.startswith('row 2: the field "when"')
    assert [record.body for record in records(data, drop_fields=("when",))] == [b"a", b"b", b"c"]


@pytest.mark.parametrize("write", [pq.write_table, write_stream, pyarrow.feather.write_feather])
def test_a_column_that_cannot_be_read_is_named(records, write):
    with pytest.raises(Unreadable, match=r'"when".*Mars/Olympus.*input\.drop_fields'):
        records(saved({"text": ["a"], "when": pa.array([0], pa.timestamp("us", "Mars/Olympus"))}, write))
    for repeated in ("text", "n"):
        with pytest.raises(Unreadable, match=f'2 columns named "{repeated}"'):
            records(saved(pa.table([["a"], ["b"], ["c"]], ["text", "n", repeated]), write))


def test_a_repeated_column_of_a_table_is_not_lost(records):
    assert json.loads(records("text,tag,tag\nWords,a,b\n", "a.csv")[0].metadata) == {"tag": "a", "column 3": "b"}
    with pytest.raises(Unreadable, match='2 columns named "text"'):
        records("text,text\nOne,Two\n", "a.csv")


@pytest.mark.parametrize("depth", [250, 300, 600, 1000, 5000])
@pytest.mark.parametrize(("opening", "closing"), [('{"a":', "}"), ("[", "]")])
def test_a_deep_record_spoils_nothing_else(records, depth, opening, closing):
    deep = f'{{"text": "b", "more": {opening * depth}1{closing * depth}}}'
    first, bad, last = records(f'{{"text": "a"}}\n{deep}\n{{"text": "c"}}\n', "a.jsonl")
    assert (first.body, last.body, bad.drop.reason) == (b"a", b"c", "bad_record")
    assert "nested" in bad.drop.detail


PAGES = [page(prose(n), head='<meta charset="koi8-r">\n') for n in range(3)]


def test_pages_in_a_field(records):
    rows = [{"id": n, "url": A, "text": "Old", "page": {"html": html, "n": n}} for n, html in enumerate(PAGES)]
    found = records([*rows, {"url": A}, {"url": A, "text": "Ready"}], html_field="page.html")
    assert [(r.kind, r.url, r.body.decode(), r.metadata) for r in found[:3]] == [
        ("page", A, html, f'{{"page":{{"n":{n}}}}}') for n, html in enumerate(PAGES)
    ]
    assert (found[3].drop.reason, found[4].kind) == ("bad_record", "text")
    table = "HTML,url\n" + "".join('"{}",{}\n'.format(html.replace('"', '""'), A) for html in PAGES)
    for data, name in [(table, "a.csv"), (saved({"html": PAGES}), "a"), (saved({"html": map(str.encode, PAGES)}), "a")]:
        assert [(r.kind, r.body.decode()) for r in records(data, name, html_field="html")] == [
            ("page", html) for html in PAGES
        ]
    with pytest.raises(Unreadable, match=r"input\.html_field=html to use the pages"):
        records([{"url": A, "html": PAGES[0]}])


@pytest.mark.parametrize(
    "html",
    [
        PAGES[0],
        f"\ufeff\n<!-- saved -->\n<!DOCTYPE HTML>\n{PAGES[0][:-500]}",
        f'<?xml version="1.0"?><HTML lang=en><BODY>{prose(1)}</BODY></HTML>',
        f"<body>{prose(1)}</body>",
        f"<p>{prose(1)}</p>\n<p>{prose(2)}</p>\n",
    ],
    ids=range(5),
)
def test_html_in_a_text_field_is_named(records, html):
    with pytest.raises(Unreadable, match=r'"content" holds .*HTML.*input\.html_field=content'):
        records([{"content": html}] * 3, text_field="content")
    assert {r.kind for r in records([{"text": html}] * 3, html_field="text")} == {"page"}
    assert {r.kind for r in records([{"text": html}] * 3, html_field="none")} == {"text"}


def test_a_stray_page_is_extracted_and_many_late_ones_are_named(records):
    texts = [{"text": "Words"}] * 200
    assert [r.kind for r in records([{"text": PAGES[0]}, *texts])] == ["page", *["text"] * 200]
    with pytest.raises(Unreadable, match="whole pages"):
        records([*texts, *[{"text": PAGES[0]}] * 50])


@pytest.mark.parametrize(
    "text",
    ["<html> is the first tag of a page.", f"Write this:\n{page('Hi')}", "Some <b>bold</b> words<br>here", "<3 you >"],
)
def test_prose_with_tags_is_text(records, text):
    assert [r.kind for r in records([{"text": text}])] == ["text"]


SOURCES = {
    "marks.py": 'QUOTE = (\n    "&quot;"\n)\n',
    "view.jsx": "<div><p>“a”</p><p>&amp;</p></div>\n",
    "rows.js": '["ﬁ", "&lt;"]\n',
    "get.sh": f"curl {A}\n",
    "Makefile": "all:\n\techo ’\n",
    "tool": "#!/bin/sh\necho &amp;\n",
    "index.php": "<?php echo 1; ?>\n" + "<p>a</p>" * 9,
}


@pytest.mark.parametrize("name", SOURCES)
def test_a_source_file_is_known_by_its_name(records, name):
    (record,) = records(SOURCES[name], name)
    assert (record.kind, record.content_type, record.body.decode()) == ("text", SOURCE_CODE, SOURCES[name])


def test_what_is_only_named_like_a_source_file(records):
    assert [r.kind for r in records(f"{A}\n{A}\n", "links.pl")] == ["link", "link"]
    assert [r.kind for r in records(PAGES[0], "a.example.rs")] == ["page"]
    rows = [{"text": "a", "path": "src/a.py"}, {"text": "a", "id": "http://a.example/Node.js"}]
    assert [r.content_type for r in records(rows)] == [SOURCE_CODE, ""]


def test_code_without_a_name_is_known_by_its_lines():
    code = "import re\n\n# The author’s own &amp; no other\nMARKS = [\n    'a&amp;b',\n    'ﬁ',\n]\n"
    assert repair(code) == code
    assert repair('Write "&quot;" for a quote.') == 'Write "&quot;" for a quote.'
    story = "It’s the story of the old mill (and its wheel) too;\nx = 1 was written on the door of the mill.\n" * 3
    assert repair(story) == story.replace("’", "'").strip()


def test_the_names_of_users_are_left_out_unless_asked_for(records):
    users = {"author": "jo", "author_fullname": "t2_jo", "Author Flair Text": "jo", "approved_by": "jo", "user": "jo"}
    inner = {"crosspost_parent_list": [{"author": "jo", "ups": 1}], "media": {"oembed": {"author_name": "jo"}}}
    post = {"url": A, "score": 9, "subreddit": "x", **users, **inner}
    left = {"score": 9, "subreddit": "x", "crosspost_parent_list": [{"ups": 1}], "media": {"oembed": {}}}
    assert json.loads(records([post])[0].metadata) == left
    assert json.loads(records([post], keep_fields=("*",))[0].metadata) | {"url": A} == post
    assert '"author":"jo"' in records([post], keep_fields=("author",))[0].metadata
    as_map = pa.array([[("author", "jo"), ("a", "b")]], pa.map_(pa.string(), pa.string()))
    for data, settings in [
        (saved({"url": [A], "score": [9], "author": ["jo"], "more": as_map}), {}),
        (f"url,score,Author\n{A},9,jo\n", {}),
        ([{"url": A, "score": 9, "subreddit": "u_jo", "permalink": "/r/u_jo/1"}], {}),
        ([{"body": "Yes", "subreddit": "x", "author": "jo", "link_author": "jo"}], {"text_field": "body"}),
        ([{"text": "Yes", "subreddit": "x", "author": "jo", "n": 1}], {"drop_fields": ("subreddit",)}),
        ([{"text": "Yes", "n": 1, "meta": {"screenName": "jo", "user_id": "jo"}}], {}),
    ]:
        assert "jo" not in records(data, **settings)[0].metadata


def test_a_byline_stays(records):
    row = {"author": "Jo", "user_rating": 5, "at": "2020"}
    assert json.loads(records([{"text": "Words", **row}])[0].metadata) == row


def test_a_separator_at_the_end_of_a_line_changes_nothing(records):
    assert records("id,text,\n1,One,\n2,Two,\n", "a.csv") == records("id,text\n1,One\n2,Two\n", "a.csv")
    assert [r.body for r in records('{"text": "a"},\n{"text": "b"},\n{"text": "c"}\n', "a.jsonl")] == [b"a", b"b", b"c"]


def test_an_empty_file_is_named(tmp_path):
    (tmp_path / "a.jsonl").touch()
    write_jsonl(tmp_path / "b.jsonl", [{"text": "Words"}])
    said = list(describe_inputs(find_inputs([str(tmp_path)]), CurationSettings()))
    assert said == ["b.jsonl is read as JSON Lines: ready text.", "Warning: a.jsonl is empty."]


@pytest.mark.parametrize(
    ("line", "cause"),
    [("split.seed =\xa01", "no-break space"), ("extract.format = “text”", "quotation mark"), ("```toml", "Markdown")],
)
def test_what_only_looks_like_toml_is_named(tmp_path, line, cause):
    (tmp_path / "a.toml").write_text(f"# Mine\n{line}\n", encoding="utf-8")
    with pytest.raises(UsageError, match=f"line 2.*{cause}"):
        curation_settings(tmp_path / "a.toml", {})
