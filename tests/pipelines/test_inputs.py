"""Inputs of every origin, through the whole command."""

import contextlib
import gzip
import io
import json
import random
import zlib

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.runs import LOOPBACK, dataset, documents, fates, ledger, manifest, read, steps_run
from tests.support.texts import page, prose, warc, write_jsonl, write_lines, write_texts
from tests.support.web import redirect, response, served
from webtext.core import backoff
from webtext.core.errors import UsageError
from webtext.core.storage import Location
from webtext.curate.settings import CurationSettings, InputSettings
from webtext.curate.sources.inputs import find_inputs
from webtext.curate.sources.warc import read_again


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(backoff, "_PAUSES", (0.001,) * 5)


def crawl(first, count, **options):
    """Like a real page, each is mostly script."""
    pages = [
        (
            f"http://site.example/{n}",
            page(prose(n), head=f"<script>'{random.Random(n).randbytes(15_000).hex()}'</script>"),
        )
        for n in range(first, first + count)
    ]
    return warc(pages, **options)


def size_of(folder):
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


@pytest.mark.slow
def test_a_crawl_from_a_bad_server_equals_the_local_files_and_neither_is_copied(web, tmp_path, capsys):
    files = {"crawl-data/a.warc.gz": crawl(0, 140), "crawl-data/b.warc.gz": crawl(140, 20)}
    (tmp_path / "crawl-data").mkdir()
    for path, data in files.items():
        (tmp_path / path).write_bytes(data)
        web.add(0, f"/{path}", served(data, [503, None, None, 0.3, 503, 429, 0.5, 0.01]))
    paths = web.add(0, "/crawl-data/warc.paths.gz", served(gzip.compress("\n".join(files).encode())))
    assert dataset(tmp_path / "remote", paths) == dataset(tmp_path / "local", tmp_path / "crawl-data") == 0
    assert "the first of 2 like it, is read as WARC: pages to extract" in capsys.readouterr().err
    assert len(documents(tmp_path / "local")) == 160
    assert documents(tmp_path / "remote") == documents(tmp_path / "local")
    assert ledger(tmp_path / "remote") == ledger(tmp_path / "local")
    assert max(size_of(tmp_path / name / "work") for name in ("remote", "local")) < sum(map(len, files.values())) / 2
    starts = [int(r.headers["range"][6:].partition("-")[0]) for r in web.log if r.path.endswith("b.warc.gz")]
    assert starts == [0, 0]  # a 503, and then all of it
    assert max(int(r.headers["range"][6:].partition("-")[0]) for r in web.log) > len(files["crawl-data/a.warc.gz"]) / 2

    assert dataset(tmp_path / "remote", paths, "--set", "filter.min_tokens=10") == 0
    assert "sources: read" not in steps_run(tmp_path / "remote")
    assert dataset(tmp_path / "remote", paths, "--set", "extract.engine=resiliparse") == 0
    assert steps_run(tmp_path / "remote")["sources: read"] == 2


def test_a_list_of_paths_needs_its_base(tmp_path):
    paths = str(write_lines(tmp_path / "wet.paths", ["a/b.jsonl"]))
    based = CurationSettings(InputSettings(base=str(tmp_path)))
    with pytest.raises(UsageError, match=r"input\.base="):
        find_inputs([paths])
    with pytest.raises(UsageError, match=r"b\.jsonl does not exist, though line 1"):
        find_inputs([paths], based)
    (tmp_path / "a").mkdir()
    file = write_texts(tmp_path / "a/b.jsonl", ["One"])
    assert [found.location.path for found in find_inputs([paths], based)] == [str(file)]
    with pytest.raises(UsageError, match="no input is a list of paths"):
        find_inputs([str(file)], based)


@pytest.mark.parametrize("ranges", [True, False])
@pytest.mark.parametrize("slot", [None, contextlib.nullcontext])
def test_a_web_file_is_read_in_any_order_through_faults(web, ranges, slot):
    data, choose = random.Random(0).randbytes(3_000_000), random.Random(1)
    url = web.add(0, "/a.zip?key=secret", served(data, [0.5, None, 503, 0.9, 500, None] * 9, ranges))
    with Location.of_input(url).open(slot=slot) as file:
        for start in (0, *(choose.randrange(len(data)) for _ in range(9))):
            file.seek(start)
            assert file.read(300_000) == data[start : start + 300_000]


def test_a_web_file_that_changes_or_stays_away_is_an_error_that_keeps_its_secrets(web):
    url = web.add(0, "/a.zip?key=secret", served(bytes(3_000_000)))
    with Location.of_input(url).open() as file:
        file.read(10)
        web.add(0, "/a.zip?key=secret", served(b"x" * 3_000_000))
        with pytest.raises(OSError, match=r"a\.zip: it changed"):
            file.read_at(10, 2_900_000)
    web.add(0, "/a.zip?key=secret", response(status=503))
    with pytest.raises(OSError, match=r"a\.zip: HTTP 503"):
        Location.of_input(url).stat()


def test_a_server_is_left_alone_for_as_long_as_it_asks(web, monkeypatch):
    pauses = []
    url = web.add(0, "/a.zip", response(status=429, Retry_After=7))
    monkeypatch.setattr(backoff, "time", type("Clock", (), {"sleep": pauses.append}))
    with pytest.raises(OSError, match="HTTP 429"):
        Location.of_input(url).stat()
    assert [int(pause) for pause in pauses] == [7] * 5


def test_a_dataset_on_the_hub(web, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", web.url(0, ""))
    monkeypatch.setenv("HF_TOKEN", "hf_dummy")
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    pq.write_table(pa.table({"text": ["One", "Two"]}), parquet := io.BytesIO())
    files = {".gitattributes": b"*", "README.md": b"Hi", "data/a b.parquet": parquet.getvalue()}
    files["data/test.jsonl"], commit = b'{"text": "Three"}\n', "c" * 40

    def answer(path, value, **headers):
        web.add(
            0, f"/api/datasets/me/set{path}", response(json.dumps(value), content_type="application/json", **headers)
        )

    entries = [{"type": "file", "path": path, "size": len(data), "oid": "0"} for path, data in files.items()]
    for path in ("?expand=sha", "/revision/v1?expand=sha"):
        answer(path, {"id": "me/set", "sha": commit})
    more = web.url(0, "/api/datasets/me/set/tree/more")
    answer(f"/tree/{commit}?recursive=true&expand=false", entries[:3], Link=f'<{more}>; rel="next"')
    answer("/tree/more", [{"type": "directory", "path": "data", "oid": "0"}, entries[3]])
    answer(f"/tree/{commit}/data?recursive=true&expand=false", entries[2:])
    for number, (path, data) in enumerate(files.items()):
        stored = redirect(web.add(1, f"/{number}", served(data)))
        web.add(0, f"/datasets/me/set/resolve/{commit}/{path.replace(' ', '%20')}", stored)
    web.add(0, "/api/datasets/me/other?expand=sha", response(status=401, X_Error_Code="RepoNotFound"))

    def texts(address):
        return [getattr(record, "body", record) for record in read(f"hf://datasets/me/{address}")]

    assert texts("set") == ["side_file", b"One", b"Two", b"Three"]
    assert texts("set@v1/data/*.parquet") == [b"One", b"Two"]
    assert texts("set/data/test.jsonl") == [b"Three"]
    assert {(r.host[-1], r.headers.get("authorization")) for r in web.log} == {("1", "Bearer hf_dummy"), ("2", None)}
    for wrong, cause in [("other", "HF_TOKEN"), ("set/data/*.csv", "No file matches")]:
        with pytest.raises(UsageError, match=cause):
            texts(wrong)


@pytest.mark.parametrize("is_gzipped", [True, False])
def test_pages_are_found_again_in_their_file_unless_it_has_changed(tmp_path, is_gzipped):
    (tmp_path / "a").write_bytes(crawl(0, 20, gzip=is_gzipped))
    (file,), wanted = find_inputs([str(tmp_path / "a")]), read(tmp_path / "a")[5:18:4]
    hashes = {record.offset: record.body_hash() for record in wanted}
    assert [record.body for _, record in read_again(file, hashes)] == [record.body for record in wanted]
    (tmp_path / "a").write_bytes(crawl(1, 20, gzip=is_gzipped))
    with pytest.raises(Exception, match="changed during the run"):
        list(read_again(file, hashes))


def test_each_source_has_its_own_input_settings_and_a_corpus_needs_none(tmp_path, capsys):
    (tmp_path / "a").mkdir()
    write_jsonl(tmp_path / "a/part.jsonl", [{"body": prose(1), "key": "k"}])
    (tmp_path / "a/README.md").write_text(prose(9))
    inputs = f"a={tmp_path}/a", write_texts(tmp_path / "b", [prose(2)]), "--set", "sources.a.input.text_field=body"
    assert dataset(tmp_path / "out", *inputs, "--set", "sources.a.input.id_field=key") == 0
    assert "Passed over as no data: 1 file (README.md)" in capsys.readouterr().err
    assert manifest(tmp_path / "out")["settings"]["sources"] == {
        "a": {"input.text_field": "body", "input.id_field": "key"}
    }
    for setting in ("sources.main.input.id_field=key", "input.url_field=where"):
        assert dataset(tmp_path / "out", *inputs, "--set", setting) == 2
        assert f'{setting.replace("=", " is " + chr(34))}", but no record' in capsys.readouterr().err

    assert (
        dataset(tmp_path / "again", tmp_path / "out", tmp_path / "a/part.jsonl", "--set", "input.text_field=body") == 0
    )
    assert sorted(row["text"] for row in documents(tmp_path / "again")) == sorted([prose(1), prose(2)])
    assert len(ledger(tmp_path / "again")) == 3


def test_a_dump_from_before_the_votes_is_warned_of(tmp_path, capsys):
    posts = [{"url": f"http://127.0.0.1/{n}", "score": 1 if n else 9} for n in range(40)]
    assert dataset(tmp_path / "out", write_jsonl(tmp_path / "RS_new", posts), "--until", "links") == 0
    assert "nearly all posts of RS_new score under links.min_score" in capsys.readouterr().err


@pytest.mark.slow
def test_a_cut_page_is_dropped_or_kept_with_a_note(web, tmp_path, capsys):
    packer = zlib.compressobj(wbits=31)
    half = packer.compress(page(prose(1)).encode()[:-30]) + packer.flush(zlib.Z_SYNC_FLUSH)
    cut, whole = web.add(0, "/cut", response(half, Content_Encoding="gzip")), web.add(1, "/a", response(page(prose(2))))
    marked = warc([("http://a.example/", page(prose(3))[:-10])], gzip=False).replace(
        b"WARC-Type", b"WARC-Truncated: x\r\nWARC-Type"
    )
    (tmp_path / "a.warc").write_bytes(marked)
    inputs = write_lines(tmp_path / "links", [cut, whole]), tmp_path / "a.warc", *LOOPBACK, "--set", "fetch.retries=0"
    for keep, fate in [("false", "truncated"), ("true", "kept"), ("false", "truncated")]:
        assert dataset(tmp_path / "out", *inputs, "--set", f"input.keep_truncated={keep}") == 0
        assert fates(tmp_path / "out") == {cut: fate, whole: "kept", "http://a.example/": fate}
        assert [bool(row["detail"]) for row in ledger(tmp_path / "out")] == [True, False, True]
    assert "2 links will be requested" in capsys.readouterr().err
    assert web.paths(0).count("/cut") == 2
