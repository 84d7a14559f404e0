import bz2
import gzip
import json
import lzma
import os
import tempfile
import tracemalloc
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.runs import read, wait_for
from tests.support.texts import prose, warc, write_jsonl
from webtext.core.errors import UsageError
from webtext.curate.sources.inputs import find_inputs
from webtext.curate.sources.streams import Damaged, Unreadable, window_bytes, zstd

LINKS = [f"http://site{n}.example/story/{n}" for n in range(300)]
FORMATS = {
    "list": "\n".join([*LINKS, ""]).encode(),
    "csv": "\n".join(["id,url", *(f"{n},{url}" for n, url in enumerate(LINKS)), ""]).encode(),
    "reddit": "".join(json.dumps({"url": url, "score": 5}) + "\n" for url in LINKS).encode(),
    "text": "".join(json.dumps({"url": url, "text": "words"}) + "\n" for url in LINKS).encode(),
    "warc": warc([(url, "<p>words</p>") for url in LINKS], gzip=False),
}
COMPRESSORS = {"gzip": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zstd": zstd.compress}


def read_bytes(data, **settings):
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "misleading.txt.gz").write_bytes(data)
        return read(Path(folder) / "misleading.txt.gz", **settings)


@given(st.sampled_from(list(FORMATS)), st.sampled_from([None, *COMPRESSORS]), st.integers(0, 3000))
def test_format_and_compression_are_told_by_content_across_frames(kind, compression, cut):
    data = FORMATS[kind]
    if compression:
        data = COMPRESSORS[compression](data[:cut]) + COMPRESSORS[compression](data[cut:])
    records = read_bytes(data)
    assert [record.url for record in records] == LINKS
    assert {record.kind for record in records} == {{"text": "text", "warc": "page"}.get(kind, "link")}


@given(st.sampled_from(list(FORMATS)), st.sampled_from(list(COMPRESSORS)), st.floats(0.05, 0.9999))
def test_a_cut_file_never_ends_quietly(kind, compression, share):
    data = COMPRESSORS[compression](FORMATS[kind])
    with pytest.raises(Damaged, match="byte"):
        read_bytes(data[: int(len(data) * share)])


@pytest.mark.parametrize("compress", COMPRESSORS.values())
def test_a_corrupt_second_frame_is_noticed(compress):
    frame = compress(FORMATS["list"])
    with pytest.raises(Damaged, match="corrupt"):
        read_bytes(frame + b"\x01" + frame[1:])


def test_zstd_with_a_window_of_2_gib():
    compressor = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 31})
    data = compressor.compress(FORMATS["reddit"]) + compressor.flush()
    assert window_bytes(data) == 1 << 31
    assert len(read_bytes(data + data)) == 2 * len(LINKS)


def test_reddit_fields_of_every_vintage(tmp_path):
    posts = {
        "link": [{"score": 3}, {"score": "12"}, {"score": 3.0, "is_self": None, "over_18": "false"}],
        "low_score": [{"score": 2}, {"score": "-4"}, {"score": None}, {"subreddit": "x"}],
        "self_post": [{"score": 9, "is_self": True, "url": None}, {"score": 9, "domain": "self.x"}],
        "over_18": [{"score": 9, "over_18": 1}, {"score": 9, "over_18": "True"}],
        "bad_record": [{"score": "many"}, {"score": 9, "url": None}, {"score": 9, "url": 7}, {"score": [1]}],
    }
    lines = [{"id": 36, "url": "http://a.com/?x=1&amp;y=2", **post} for group in posts.values() for post in group]
    records = read(write_jsonl(tmp_path / "posts", lines))
    found = [r if isinstance(r, str) else r.drop.reason if r.drop else r.kind for r in records]
    assert found == [name for name, group in posts.items() for _ in group]
    assert (records[0].url, records[0].source_id) == ("http://a.com/?x=1&y=2", "36")


def test_a_bad_record_names_its_line_and_spoils_no_other():
    lines = [b"{broken", b'{"text": "one"}', b"[1]", b'{"text": 5}', b'{"text": "\xff"}', b'{"url": "http://a.com/"}']
    lines += [b'{"a":' * 100_000, b"", b'\0\0{"text": "lone \\ud83d", "x": NaN}']
    records = read_bytes(b"\n".join(lines))
    bad = [record.drop.detail.partition(":")[0] for record in records if record.drop]
    assert bad == [f"line {number}" for number in (1, 3, 4, 5, 6, 7)]
    assert [record.body.decode() for record in records if not record.drop] == ["one", "lone \ufffd"]


@pytest.mark.parametrize("end", [b'{"text": "wo', b'{"meta": {"a": 1}', bytes(5000)], ids=range(3))
def test_plain_json_lines_that_are_cut(end):
    with pytest.raises(Damaged, match=r"line 30[01]"):
        read_bytes(FORMATS["text"] + end, max_record_bytes=1000)


def test_a_record_past_the_limit_is_refused_and_the_next_is_read():
    data = b'{"text": "a"}\n{"text": "%s"}\n{"text": "b"}\n' % (b"x" * 300_000)
    first, huge, last = read_bytes(data, max_record_bytes=1000)
    assert (first.body, last.body) == (b"a", b"b")
    assert huge.drop[:2] == ("bad_record", "line 2: longer than input.max_record_bytes (1,000)")


def test_field_names_are_settable_and_never_guessed(tmp_path):
    file = write_jsonl(tmp_path / "a", [{"content": prose(1), "url": "http://a.com/", "meta": {"key": "k"}}])
    with pytest.raises(Unreadable, match=r"input\.text_field=content"):
        read(file)
    (record,) = read(file, text_field="content", id_field="meta.key")
    assert (record.kind, record.source_id, record.body.decode()) == ("text", "k", prose(1))
    with pytest.raises(Unreadable, match=r"story.*input\.text_field"):
        read(write_jsonl(tmp_path / "b", [{"story": "words"}]))


def test_parquet(tmp_path):
    pq.write_table(pa.table({"ID": [1, 2], "Text": ["one", None], "other": [0, 0]}), tmp_path / "data")
    good, bad = read(tmp_path / "data")
    assert (good.source_id, good.body, bad.drop.detail[:5]) == ("1", b"one", "row 2")
    with pytest.raises(Damaged, match="Parquet"):
        read_bytes((tmp_path / "data").read_bytes()[:-20])


def test_a_folder_of_documents_lists_and_pages(tmp_path):
    (tmp_path / "inner").mkdir()
    (tmp_path / "a.txt").write_text("Text, links, and more\nSee\nhttp://a.com/x\nfor the rest of it.\n")
    (tmp_path / "inner" / "b.txt").write_text("Café\r\nau lait", "utf-16")
    (tmp_path / "links.txt").write_text("http://a.com/x\n")
    (tmp_path / "saved.html").write_text("<!DOCTYPE html><p>Words")
    (tmp_path / ".DS_Store").write_bytes(bytes(100))
    records = read(tmp_path)
    expected = [("text", "a.txt"), ("text", "inner/b.txt"), ("link", None), ("page", "saved.html")]
    assert [(record.kind, record.source_id) for record in records] == expected
    assert records[1].body.decode() == "Café\nau lait"


@pytest.mark.parametrize(
    "text",
    [
        "Contact us\nWebsite\nhttp://a.com/\nWe are open daily.\nCome by.\nBring a friend.\n",
        'Text, images, and video\nHe said "hello" to us.\nThen he left.\n',
        "[ ] buy milk\n",
        "",
    ],
    ids=range(4),
)
def test_prose_in_a_folder_is_one_document(tmp_path, text):
    (tmp_path / "a.txt").write_text(text)
    assert [(record.kind, record.body.decode()) for record in read(tmp_path)] == [("text", text)]


def test_tables_and_json_lines_in_a_folder_are_records(tmp_path):
    (tmp_path / "a").write_text('id,text\n1,"One\n\nlong\ntext"\n2,Two\n')
    (tmp_path / "b").write_text('oops\n{"Text": "Three", "url": "http://a.com/"}\n{"text": "Four"}\n')
    assert [record.body[:3] for record in read(tmp_path)] == [b"One", b"Two", b"", b"Thr", b"Fou"]
    (tmp_path / "c").symlink_to(tmp_path / "unmounted")
    with pytest.raises(UsageError, match="link to a missing file"):
        read(tmp_path)


def test_names_globs_and_repeats(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("b.txt", "a.txt", "year=2005", "odd[1].csv"):
        Path(name).write_text("http://a.com/")
    found = find_inputs(["year=2005", "news=*.txt", "news=b.txt", "odd[1].csv"])
    expected = [("main", "year=2005"), ("news", "a.txt"), ("news", "b.txt"), ("main", "odd[1].csv")]
    assert [(file.source, file.location.name) for file in found] == expected
    for wrong, cause in [
        ("a.txd", "Did you mean a.txt"),
        ("*.warc", "No file matches"),
        ("http://127.0.0.1", "list them"),
    ]:
        with pytest.raises(UsageError, match=cause):
            find_inputs([wrong])


def test_an_input_knows_when_it_has_changed(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("one")
    (file,), before = find_inputs([str(tmp_path)]), path.stat()
    assert not file.has_changed()
    wait_for(lambda: path.write_text("two") and path.stat().st_ctime_ns != before.st_ctime_ns)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert file.has_changed()
    path.unlink()
    assert not file.has_changed()


def test_a_folder_is_listed_in_the_order_of_its_paths_in_little_memory(tmp_path):
    names = [f"{folder}{n:04}.txt" for folder in ("a/", "a-b/", "a.", "a/b/") for n in range(500)]
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    tracemalloc.start()
    try:
        found, peak = find_inputs([str(tmp_path)]), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert [file.relative_path for file in found] == sorted(names)
    assert peak / len(names) < 500 + len(str(tmp_path))


@pytest.mark.parametrize("pattern", ["", "/*"])
@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (os.mkfifo, "is a pipe"),
        (lambda path: path.symlink_to("gone"), "link to a missing file"),
        (lambda path: Path(f"{path}\udce9").touch(), "not UTF-8"),
    ],
    ids=["pipe", "link", "name"],
)
def test_a_search_refuses_what_cannot_be_read(tmp_path, pattern, make, cause):
    make(tmp_path / "odd")
    with pytest.raises(UsageError, match=cause):
        find_inputs([f"{tmp_path}{pattern}"])
