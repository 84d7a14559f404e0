import gzip
import io
import json
import pickle

import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

from tests.support.runs import read
from tests.support.texts import pack, page, prose, warc, write_jsonl
from webtext.curate.sources import archives, feeds
from webtext.curate.sources.streams import Damaged, Unreadable, zstd

A, B = "http://a.example/one", "http://b.example/two?x=1&y=2"
TEXTS = [prose(1), prose(2)]
ROWS = [{"id": n, "text": text} for n, text in enumerate(TEXTS)]
JSONL = "".join(json.dumps(row) + "\n" for row in ROWS).encode()
PAGES = [(A, page(TEXTS[0])), (B, page(TEXTS[1]))]


def saved(write):
    write(pa.Table.from_pylist(ROWS), file := io.BytesIO())
    return file.getvalue()


def arrow_stream(table, file):
    with pa.ipc.new_stream(file, table.schema) as writer:
        writer.write(table)


@pytest.fixture
def found(tmp_path):
    """Save a file, and return the text of each document, the URL of each other record, and what is skipped."""

    def save_and_read(data, name="file", in_folder=False, **settings):
        (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        records = read(tmp_path if in_folder else tmp_path / name, **settings)
        (tmp_path / name).unlink()
        return [
            r if isinstance(r, str) else r.drop or (r.body.decode() if r.kind == "text" else r.url or r.kind)
            for r in records
        ]

    return save_and_read


HOLDERS = {
    "array": json.dumps(ROWS),
    "indented array": json.dumps(ROWS, indent=2),
    "array of strings": json.dumps(TEXTS, indent=1),
    "wrapped array": json.dumps({"count": 2, "data": ROWS}),
    "indented objects": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "array in UTF-16": json.dumps(ROWS).encode("utf-16"),
    "one column": 'text\n"{}"\n"{}"\n'.format(*TEXTS),
    "arrow stream": saved(arrow_stream),
    "feather": saved(pyarrow.feather.write_feather),
    "gzipped parquet": gzip.compress(saved(pq.write_table)),
    "zip": pack("zip", {"b.txt": TEXTS[1].encode(), "a.txt": TEXTS[0].encode(), "__MACOSX/._a.txt": bytes(9)}),
    "tar": pack("tar", {"./data/a.jsonl.gz": gzip.compress(JSONL)}),
    "zip in tar": pack("tar.gz", {"../a.zip": pack("zip", {"/a.parquet": saved(pq.write_table)})}),
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_texts_come_out_of_every_format(found, holder):
    assert found(HOLDERS[holder], "file.csv" if holder == "one column" else "file", in_folder=True) == TEXTS


@pytest.mark.parametrize("holder", [name for name in HOLDERS if name not in ("one column", "indented objects")])
def test_a_cut_file_is_damaged(found, holder):
    data = HOLDERS[holder]
    with pytest.raises(Damaged):
        found(data[: len(data) // 40 * 2 if holder == "tar" else len(data) // 3 * 2])


def test_a_tar_that_is_cut_between_two_members_is_damaged(found):
    with pytest.raises(Damaged, match="cut"):
        found(pack("tar", {"a.txt": b"One", "b.txt": b"Two"})[:1024])


@pytest.mark.parametrize("wrap", [lambda rows: rows, lambda rows: {"data": rows}])
def test_a_document_that_lacks_its_text_is_no_link(found, wrap):
    drop, *texts = found(f"// exported\n{json.dumps(wrap([{'url': A}, *ROWS]), indent=1)}", "a.json")
    assert (drop.reason, texts) == ("bad_record", TEXTS)


def test_an_array_larger_than_a_record_may_be(found):
    assert found(json.dumps(ROWS * 1500), max_record_bytes=5000) == TEXTS * 1500


PROSE = {
    "heading": f"Lecture\n\n{TEXTS[0]}\n\nText\n\n{TEXTS[1]}\n",
    "heading first": "Text\nIt rained.\nWe stayed in.\n",
    "heading like a header": "Text, images, video\nIt rained, we stayed in, and we read.\n",
    "JSON first": f'{{"text": "An example"}}\n\n{TEXTS[0]}\n\n{TEXTS[1]}\n',
    "a page as an example": f"Write this:\n<html><p>Hi</p></html>\n{TEXTS[0]}\n",
    "link first": f"{A}\nThe story starts here.\n",
    "title and link": f"Primary source\n\n{A}\n",
    "more links than lines": f"{TEXTS[0]}\n\nLinks\n" + f"{A}\n" * 30,
    "sentence from a link": f"{A} is where the story of the old mill was first told.",
    "cited domain": "Visit us, example.com, on any day of the week.",
    "quoted list": '["Hello," he said] and left.',
    "braces": '{"Hello" he said} and left.',
    "a tag is named": "<b> makes a word bold, they said.",
    "magic words": "PAR1 is a receptor. WARC/1.0 is a format.",
    "cites JSON": 'Send this:\n{"text": "hi"}\nThen wait.\nThat is all.\n',
    "Chinese": f"{A}\n清晨河面上还笼罩着一层薄雾商人们已经来到了广场上开始做生意。\n",
}


@pytest.mark.parametrize("name", PROSE)
def test_prose_stays_one_document(found, name):
    assert found(PROSE[name], "a.txt", in_folder=True) == [PROSE[name]]


def test_a_named_file_of_prose_causes_no_request(found):
    assert found(story := f"{A}\n{TEXTS[0]}\n") == [story]
    with pytest.raises(Unreadable, match=r"input\.format=links"):
        found(notes := f"{A}\n{B}\n{TEXTS[0]}\n")
    assert found(notes, format="text") == [notes]
    assert found(notes, format="links")[:2] == [A, B]


def test_a_list_in_a_folder_may_have_a_title(found):
    assert found(f"My links\n# saved in May\n{A}\n{B}\n", in_folder=True) == ["My links", A, B]


@pytest.mark.parametrize(
    ("name", "html"),
    [
        ("a.txt", "<meta charset=utf-8><title>T</title><p>Words"),
        ("a", '<!-- saved -->\n<div class="x"><p>Words</p></div>'),
        ("a.htm", "Words<br>More"),
        ("a.xml", '<?xml version="1.0"?>\n<!DOCTYPE html PUBLIC "x"><html>'),
        ("a.txt", "Words" + "<p>a</p>" * 9),
        ("a", f"HTTP/1.1 200 OK\nServer: x\n\n<!DOCTYPE html><html><p>{TEXTS[0]}</p></html>\n"),
        ("a", "<section><b>Some</b> words</section>"),
    ],
)
def test_markup_is_a_page(found, name, html):
    assert found(html, name, in_folder=True) == ["page"]


@pytest.mark.parametrize(
    ("data", "name", "cause"),
    [
        *[(pickle.dumps(TEXTS, protocol), "a", "pickle") for protocol in (0, 2, 5)],
        (b"\x93NUMPY\x01\0v\0" + TEXTS[0].encode(), "a.txt", "binary"),
        (len(TEXTS[0]).to_bytes(8, "little") + TEXTS[0].encode(), "a", "binary"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "a.jsonl", "Git LFS pointer"),
        ('{"body": "Yes", "score": 9, "link_id": "t3_a", "subreddit": "x"}\n' * 2, "a", "Reddit comments"),
        ('{"body": "Yes", "score": 9, "subreddit": "x"}\n' * 2, "a", "Reddit comments"),
        (pickle.dumps(TEXTS[0], 0), "a.pkl", "pickle"),
        (b"Obj\x01\x02" + TEXTS[0].encode(), "a", "Avro"),
        (pack("zip", {"[Content_Types].xml": b""}), "a.xlsx", "spreadsheet"),
        ("<mediawiki><page>Words</page></mediawiki>", "a", "root is <mediawiki>"),
        (f"<sitemapindex><sitemap><loc>{A}</loc></sitemap></sitemapindex>", "a", "index of other sitemaps"),
        ("id,story\n1,Words\n", "a.csv", r"input\.text_field"),
        (json.dumps({"train": ROWS, "test": ROWS}), "a", "in train or in test"),
        (pack("zip", {"a": pack("zip", {"b": pack("zip", {"c": b"Hi"})})}), "a", "in a: in b: .*nested"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 25 else "",
)
def test_what_is_not_read_is_named(found, data, name, cause):
    with pytest.raises(Unreadable, match=cause):
        found(data, name, in_folder=True)


def test_a_setting_does_not_make_binary_data_text(found):
    with pytest.raises(Unreadable, match="parquet"):
        found(saved(pq.write_table), format="text")
    with pytest.raises(Unreadable, match="binary"):
        found(bytes(range(256)) * 9, format="text")


@pytest.mark.parametrize(
    "other",
    [
        {"maintext": TEXTS[0]},
        {"x": TEXTS[0], "score": 4},
        {"page": {"x": TEXTS[0]}},
        {"paragraphs": TEXTS[0].split(".")},
        {"x": "朝早く川の上には霧。" * 60},
        {"subreddit": "x", "score": 4, "article": TEXTS[0]},
    ],
    ids=range(6),
)
def test_a_record_with_a_long_text_is_a_link_only_if_the_user_says_so(found, tmp_path, other):
    pq.write_table(pa.Table.from_pylist([{"url": A, **other}]), parquet := io.BytesIO())
    for data in (json.dumps({"url": A, **other}), parquet.getvalue()):
        with pytest.raises(Unreadable, match=r"input\.text_field=.*input\.url_field=url"):
            found(data)
        assert found(data, url_field="url") == [A]


@pytest.mark.parametrize("header", ["url\tstory\n", ""])
def test_so_is_a_row_of_a_table(found, header):
    with pytest.raises(Unreadable, match=r"input\.text_field="):
        found(f"{header}{A}\t{TEXTS[0]}\n{B}\t{TEXTS[1]}\n", in_folder=True)


def test_a_reddit_post_may_have_long_texts_of_its_own(found):
    post = {"url": A, "subreddit": "x", "score": 9, "selftext": TEXTS[0], "media": {"description": TEXTS[1]}}
    assert found(json.dumps(post)) == [A]


@pytest.mark.parametrize("metadata", [{"url": A}, json.dumps({"url": A})])
def test_a_url_in_the_metadata(tmp_path, metadata):
    (record,) = read(write_jsonl(tmp_path / "a.jsonl", [{"text": "Words", "metadata": metadata}]))
    assert (record.kind, record.url) == ("text", A)


def test_side_files_are_passed_over_beside_data_alone(tmp_path):
    for name in ("README.md", "LICENSE", "load.py", "figure.PNG"):
        (tmp_path / name).write_text("Words")
    assert [getattr(record, "source_id", record) for record in read(tmp_path)] == [
        *("LICENSE", "README.md", "side_file", "load.py")
    ]
    (tmp_path / "part.jsonl").write_bytes(JSONL)
    (tmp_path / "state.json").write_text("{}")
    assert [getattr(record, "source_id", "") for record in read(tmp_path)] == ["", "", "", "", "0", "1", ""]


def test_a_folder_that_datasets_saved(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    import datasets

    datasets.DatasetDict(train=datasets.Dataset.from_list(ROWS)).save_to_disk(tmp_path)
    assert [record.body.decode() for record in read(tmp_path) if record != "side_file"] == TEXTS


def test_of_a_wacz_only_the_crawl_is_read(found):
    index = {"pages/pages.jsonl": json.dumps({"url": A, "text": "Words"}).encode(), "datapackage.json": b"{}"}
    assert found(pack("zip", {"archive/data.warc.gz": warc(PAGES), **index})) == [A, B, "side_file", "side_file"]


@pytest.mark.parametrize("is_compressed", [False, True])
def test_a_warc_with_a_zstd_dictionary(found, is_compressed):
    records = [warc([(f"{A}{n}", page(prose(n)))], gzip=False) for n in range(40)]
    dictionary = zstd.train_dict(records, 4000)
    stored = zstd.compress(dictionary.dict_content) if is_compressed else dictionary.dict_content
    frames = b"".join(zstd.compress(record, zstd_dict=dictionary) for record in records)
    assert found(b"\x5d\x2a\x4d\x18" + len(stored).to_bytes(4, "little") + stored + frames) == [
        f"{A}{n}" for n in range(40)
    ]


def test_an_archive_may_not_grow_without_end(found, monkeypatch):
    monkeypatch.setattr(archives, "FREE_BYTES", 10**6)
    with pytest.raises(Unreadable, match="200 times its size"):
        found(pack("zip", {"a.jsonl.gz": gzip.compress((b" " * 10**5 + b"\n") * 100)}), format="jsonl")


ESCAPED = B.replace("&", "&amp;")
FEEDS = {
    "sitemap": f'<urlset xmlns="s" xmlns:i="i"><url><i:image><i:loc>x</i:loc></i:image><loc> {A}\n</loc></url>'
    f"<url><loc><![CDATA[{B}]]></loc></url></urlset>",
    "rss": f'\n<?xml version="1.0"?><?xml-stylesheet href="a"?><rss><channel><link>x</link><item><link>{A}</link>'
    f"<description>{TEXTS[0]}</description></item><item><guid>{ESCAPED}</guid></item></channel></rss>",
    "atom": '<feed xmlns="a" xml:base="http://a.example/"><link href="x"/><entry><link rel="edit" href="x"/>'
    f'<link href="one"/></entry><entry><link rel="alternate" href="{ESCAPED}"/></entry></feed>',
    "rdf": f'<r:RDF xmlns:r="r" xmlns="x"><item><link>{A}</link></item><item><link>{ESCAPED}</link></item></r:RDF>',
}


@pytest.mark.parametrize("kind", FEEDS)
def test_sitemaps_and_feeds_are_links(found, kind):
    assert found(gzip.compress(FEEDS[kind].encode())) == [A, B]
    with pytest.raises(Damaged, match="XML"):
        found(FEEDS[kind][:-9])


def test_xml_has_limits_and_expands_no_entity(found, tmp_path, monkeypatch):
    (tmp_path / "secret").write_text("secret")
    for entity in ('"one"', f'SYSTEM "{tmp_path}/secret"'):
        with pytest.raises(Unreadable, match="entities"):
            found(f"<!DOCTYPE urlset [<!ENTITY e {entity}>]><urlset><url><loc>{A}&e;</loc></url></urlset>", "a.xml")
    with pytest.raises(Damaged, match="depth"):
        found("<urlset>" + "<a>" * 300 + "</a>" * 300 + "</urlset>")
    monkeypatch.setattr(feeds, "MAX_BYTES", 100)
    with pytest.raises(Unreadable, match="more than 100 bytes"):
        found(FEEDS["sitemap"])


@pytest.mark.parametrize(
    ("data", "encoding", "cause"),
    [
        (bytes(13) + b"\xfe\xff" + bytes(6), "", "binary data"),
        ("http://a.example/\n".encode("utf-16-le"), "utf-16", "not valid utf-16"),
        ("http://a.example/\nhttp://b.example/é\n".encode("cp1252"), "cp932", "line 2 is not valid cp932"),
        ("http://a.example/\udc80\n".encode("utf-16", "surrogatepass"), "", "line 1 is not valid utf-16"),
        ('[{"text": "a"},\n{"text": "b"}]'.encode("utf-16")[:-1], "", "stops being utf-16"),
    ],
)
def test_bytes_that_cannot_be_decoded_are_named(tmp_path, data, encoding, cause):
    (tmp_path / "file").write_bytes(data)
    with pytest.raises((Damaged, Unreadable), match=cause):
        read(tmp_path / "file", encoding=encoding)
