"""Files on S3 and GCS behave as on a disk, also when the store misbehaves."""

import base64
import hashlib
import json
import os
import random
import re
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.runs import read, wait_for
from tests.support.stores import proxied_bucket
from tests.support.texts import warc, write_lines
from webtext.core import object_store
from webtext.core.errors import UsageError, WebtextError
from webtext.core.object_store import StoreError
from webtext.core.storage import Location
from webtext.curate.fetch.store import Download, PageStore
from webtext.curate.settings import CurationSettings, InputSettings
from webtext.curate.sources.inputs import find_inputs, refuse_changed
from webtext.curate.sources.slots import slot

pytestmark = pytest.mark.slow

DATA = random.Random(0).randbytes(3000)
LARGE = 11 << 20  # more than one part of an upload to S3


@pytest.fixture(scope="module", params=["s3", "gs"])
def store(request, tmp_path_factory):
    with (
        pytest.MonkeyPatch.context() as patch,
        proxied_bucket(request.param, tmp_path_factory.mktemp("store")) as started,
    ):
        patch.setattr(object_store, "_PAUSES", [0.01] * 8)
        patch.setattr(object_store, "_S3_RETRIES", 1)
        patch.setattr(object_store, "_GCS_RETRY_SECONDS", 1)
        yield started


@pytest.fixture
def proxy(store):
    store[1].clear()
    return store[1]


@pytest.fixture
def top(store, proxy, tmp_path):
    return Location.parse(f"{store[0]}/{tmp_path.name}")


def is_s3(location):
    return location.store.startswith("s3:")


def listing(folder, recursive=False):
    return [(e.location.relative_to(folder), e.is_folder, e.size) for e in folder.entries(recursive)]


def test_folders_need_no_markers(top, tmp_path):
    local = Location.parse(tmp_path)
    for folder in (top, local):
        for name in ("a/b/c", "a/b-c", "a/d/e/f", "a b+c%20é", "ab/c"):
            with folder.draft() as draft:
                draft.write(name.encode())
                (folder / name).adopt(draft)
        (folder / "empty").write_bytes(b"")
    for recursive in (False, True):
        assert listing(top, recursive) == listing(local, recursive)
        assert listing(top / "a", recursive) == listing(local / "a", recursive)
    assert [file.read_bytes() for file in top.files()] == ["a b+c%20é".encode(), b""]
    assert top.name in [entry.location.name for entry in top.parent.entries()]
    assert (top / "a/d").stat().is_folder
    for _ in range(2):
        (top / "a").delete_folder()
        (top / "empty").delete()
    assert [name for name, *_ in listing(top)] == ["a b+c%20é", "ab"]
    for operation in (Location.open, Location.read_bytes, Location.sha256):
        with pytest.raises(FileNotFoundError, match=re.escape(f"{top}/a/b/c")):
            operation(top / "a/b/c")


def test_small_operations_take_few_requests(top, proxy):
    (top / "a/file").write_bytes(DATA)
    assert len(proxy.requests()) == (1 if is_s3(top) else 2)
    proxy.clear()
    assert (top / "a/file").read_bytes() == DATA
    assert len(proxy.requests()) == (2 if is_s3(top) else 1)
    with (top / "a/file").open() as file:
        proxy.clear()
        assert [file.read_at(10, 700), file.read_at(50, 2990)] == [DATA[700:710], DATA[2990:]]
    assert [line.split()[-1] for line in proxy.requests()] == ["bytes=700-709", "bytes=2990-2999"]


def test_buffered_reads_give_the_same_bytes(top, monkeypatch):
    monkeypatch.setattr(object_store, "_BLOCK_BYTES", 100)
    (top / "file").write_bytes(DATA)
    with (top / "file").open(buffered=True) as file:
        for start in (0, 99, 100, 2950, 1234, 3000):
            for size in (0, 1, 100, 101, 1000):
                assert file.read_at(size, start) == DATA[start : start + size]


def read_twice(file):
    with file.open() as opened:
        return opened.read_at(5, 7) + opened.read_at(2000, 1000) == DATA[7:12] + DATA[1000:]


OPERATIONS = {
    "stat": lambda file: file.stat().size == len(DATA),
    "missing": lambda file: (file.parent / "nothing").stat() is None,
    "list": lambda file: file.parent.files() == [file],
    "open": read_twice,
    "read": lambda file: file.read_bytes() == DATA,
    "write": lambda file: file.write_bytes(DATA[::-1]) or file.read_bytes() == DATA[::-1],
    "copy": lambda file: file.copy_to(file.parent / "copy") or (file.parent / "copy").read_bytes() == DATA,
    "delete": lambda file: file.delete() or not file.exists(),
    "delete_folder": lambda file: file.parent.delete_folder() or not file.exists(),
}


def test_every_request_of_every_operation_outlives_a_burst_of_faults(top, proxy):
    burst = 5 if is_s3(top) else 3  # more than the client's own retries

    def attempt(name, spared=0, fault=None):
        """Return the number of requests, of which the first few are spared."""
        file = top / f"{name}-{spared}-{fault}" / "file"
        file.write_bytes(DATA)
        pattern = rf"{file.parent.relative_to(top.parent)}\b"
        before = len(proxy.requests(pattern))
        proxy.inject(pattern, [None] * spared + [fault] * burst)
        assert OPERATIONS[name](file), (name, spared, fault)
        assert not fault or proxy.faults(pattern)
        return len(proxy.requests(pattern)) - before

    faults = 503, 500, 429, "reset", "cut"
    cases = [(name, spared, fault) for name in OPERATIONS for spared in range(attempt(name)) for fault in faults]
    with ThreadPoolExecutor(50) as threads:
        list(threads.map(attempt, *zip(*cases, strict=True)))


def test_a_slow_store_tells_a_folder_from_nothing(top, proxy):
    for name in ("shallow/file", "deep/down/file"):
        (top / name).write_bytes(DATA)
    proxy.inject("prefix=", ["slow"], repeat=True)  # as long as GCS's client would go on trying
    assert (top / "shallow").stat().is_folder
    assert (top / "deep").stat().is_folder
    assert (top / "nothing").stat() is None


def test_a_folder_whose_listing_keeps_failing_is_not_taken_for_missing(top, proxy, monkeypatch):
    monkeypatch.setattr(object_store, "_PAUSES", [0.01])
    (top / "folder/file").write_bytes(DATA)
    proxy.inject("prefix=", [503], repeat=True)
    with pytest.raises(StoreError, match=f"Cannot .* {top}/folder: .* It failed 2 times"):
        (top / "folder").stat()


@pytest.mark.parametrize("name", OPERATIONS)
def test_a_refusal_fails_at_once_in_one_line(top, proxy, name):
    (top / "file").write_bytes(DATA)
    proxy.clear()
    proxy.inject("", [403], repeat=True)
    with pytest.raises(StoreError, match=rf"\ACannot [a-z ]+ {top}.*: (ACCESS|PERMISSION)_DENIED.{{,120}}\Z"):
        OPERATIONS[name](top / "file")
    assert len(proxy.requests()) == len(set(proxy.requests()))


def test_a_missing_bucket_is_named(top, proxy):
    if is_s3(top):
        proxy.inject("/no-bucket", [404], repeat=True)  # SeaweedFS would make the bucket
    missing = f"{top.store[:5]}no-bucket"
    with pytest.raises(StoreError, match=f"Cannot write {missing}/file: .*(?i:bucket)"):
        Location.parse(f"{missing}/file").write_bytes(DATA)
    assert len(proxy.requests()) == 1
    for path in (missing, f"{missing}/file"):
        with pytest.raises(UsageError, match=f"{path} does not exist"):
            find_inputs([path])


def test_a_store_that_stays_away_is_given_up(top, monkeypatch):
    monkeypatch.setattr(object_store, "_PAUSES", [0.01])
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for variable in ("AWS_ENDPOINT_URL_S3", "STORAGE_EMULATOR_HOST"):
            monkeypatch.setenv(variable, f"http://127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(StoreError, match=f"Cannot look up {top}: .* It failed 2 times"):
            top.exists()


def test_a_url_can_name_its_server(top, proxy, monkeypatch):
    (top / "file").write_bytes(DATA)
    options = f"?endpoint_override={proxy.endpoint().removeprefix('http://')}&scheme=http"
    for variable in ("AWS_ENDPOINT_URL_S3", "STORAGE_EMULATOR_HOST"):
        monkeypatch.setenv(variable, "http://127.0.0.1:1")
    (found,) = find_inputs([f"{top}/fi?e{options}"])
    assert found.location.read_bytes() == DATA


def test_a_fault_in_reading_parquet_is_not_taken_for_damage(top, proxy):
    with (top / "file").create() as file:
        pq.write_table(pa.table({"text": [random.Random(n).randbytes(50_000).hex() for n in range(100)]}), file)
    proxy.inject("bytes=[1-9]", [403], repeat=True)
    with pytest.raises(StoreError, match=f"Cannot read {top}/file"):
        read(top / "file")


def test_a_failed_upload_leaves_the_old_file(top, proxy):
    file, data = top / "file", os.urandom(LARGE)
    file.write_bytes(data)
    for spared in range(len(proxy.requests())):
        file.write_bytes(b"old")
        proxy.clear()
        proxy.inject("", [None] * spared + [403])
        with pytest.raises(StoreError):
            file.write_bytes(data)
        assert file.read_bytes() == b"old"
    proxy.clear()
    proxy.inject("", [429, None, 429, None, None, "reset"])
    file.write_bytes(data)
    assert file.sha256() == hashlib.sha256(data).hexdigest()


def test_ctrl_c_leaves_no_incomplete_file(top, proxy):
    proxy.inject("^POST", ["slow"])
    code = f"""if True:
        import signal
        from webtext.core.storage import Location
        signal.signal(signal.SIGINT, signal.default_int_handler)
        Location.parse("{top}/file").write_bytes(bytes({LARGE}))"""
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.PIPE, text=True) as writer:
        wait_for(proxy.faults)
        writer.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in writer.communicate(timeout=60)[1]
    assert [entry.size for entry in top.entries()] in ([], [LARGE])


@pytest.fixture(scope="module")
def texts():
    """27 MB that compress to 20."""
    return [base64.b64encode(random.Random(n).randbytes(50_000)).decode() for n in range(410)]


@pytest.mark.parametrize("kind", ["jsonl", "warc", "parquet", "downloads"])
def test_twenty_megabytes_take_under_twenty_requests(top, proxy, texts, kind):
    urls = [f"http://a.example/{n}" for n in range(len(texts))]
    pages = PageStore(top)
    if kind == "downloads":
        pages.add(0, 0, [Download(url, page=bytes(16)) for url in urls], [warc(zip(urls, texts, strict=True))])
    elif kind == "parquet":
        with (top / "file").create() as file:
            pq.write_table(pa.table({"url": urls, "text": texts}), file, row_group_size=10)
    elif kind == "warc":
        (top / "file").write_bytes(warc(zip(urls, texts, strict=True)))
    else:
        (top / "file").write_bytes("".join(json.dumps({"text": text}) + "\n" for text in texts).encode())
    assert max(entry.size for entry in top.entries()) > 20e6
    proxy.clear()
    records = [record for _, record in pages.pages(*pages.segments())] if kind == "downloads" else read(top / "file")
    assert [record.body.decode() for record in records] == texts
    assert len(proxy.requests()) < 20


FILES = [
    "a.txt",
    "b.gz",
    ".h.txt",
    "_SUCCESS",
    "a/x.txt",
    "a/_SUCCESS",
    "a/.h/x.txt",
    "a/b/x.txt",
    "a/b/c/y.gz",
    "a-b/x.txt",
    "d.txt/in.gz",
    "[x]/z",
]
GLOBS = [
    "*",
    "*.txt",
    "*/*.txt",
    "**/*.txt",
    "**/x.txt",
    "**",
    "*/**",
    "a/**",
    "a/**/x.txt",
    "a/**/b/**",
    "**/**/*.gz",
    "a*",
    "a/*",
    "?.txt",
    "[ab].*",
    "[!a]*",
    ".*",
    "*/.h",
    "*/.*/*",
    "*/b",
    "*/*/*/*",
    "a.txt/**",
    "*.TXT",
    "a**.txt",
    "*/x.txt/*",
    "[[]x]/*",
    "**/c/",
    ".",
    "a",
    "[x]",
]


def test_globs_and_folders_give_what_they_give_on_a_disk(top, tmp_path):
    def found(folder, pattern):
        try:
            return [(file.relative_path, file.size) for file in find_inputs([f"{folder}/{pattern}".removesuffix("/.")])]
        except UsageError as error:
            return str(error).replace(str(folder), "")

    for folder in (top, Location.parse(tmp_path)):
        for name in FILES:
            (folder / name).write_bytes(name.encode())
    assert {glob: found(top, glob) for glob in GLOBS} == {glob: found(tmp_path, glob) for glob in GLOBS}
    assert [name for name, _ in found(top, "*.txt")] == ["a.txt", "d.txt/in.gz"]
    assert [name for name, _ in found(top, "a/**/x.txt")] == ["b/x.txt", "x.txt"]


def test_the_files_of_a_list_are_looked_up_by_their_folders(top, proxy, tmp_path):
    def found(names):
        settings = CurationSettings(InputSettings(base=str(top)))
        return find_inputs([str(write_lines(tmp_path / "a.paths", names))], settings)

    names = [f"{folder}/{n}.jsonl" for n in range(30) for folder in "ab"]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: (top / name).write_bytes(name.encode()), names))
    proxy.clear()
    refuse_changed(files := found(names))
    assert len(proxy.requests()) <= 8
    assert [(file.location, file.size) for file in files] == [(top / name, len(name)) for name in names]
    assert found(names[:3]) == files[:3]  # which are looked up one by one
    with pytest.raises(UsageError, match=r"a/30\.jsonl does not exist, though line 61"):
        found([*names, "a/30.jsonl"])
    (top / names[7]).write_bytes(b"longer than it was")
    with pytest.raises(WebtextError, match=f"{names[7]} changed during the run"):
        refuse_changed(files)
    proxy.inject("prefix=", [403], repeat=True)
    assert found(names)[8:] == files[8:]


def test_slots_are_shared_through_a_store(top):
    def hold(_):
        with slot(top / "slots", 2):
            holders.append(None)
            time.sleep(0.2)
            counts.append(len(holders))
            holders.pop()

    holders, counts = [], []
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(hold, range(4)))
    assert max(counts) <= 2


def test_an_input_knows_when_it_has_changed(top):
    (top / "file").write_bytes(b"one")
    files = [find_inputs([str(path)])[0] for path in (top, top / "file")]
    assert not any(file.has_changed() for file in files)
    wait_for(lambda: (top / "file").write_bytes(b"two") or all(file.has_changed() for file in files), seconds=10)
    (top / "file").delete()
    assert not any(file.has_changed() for file in files)
