"""Inputs from services that limit their clients."""

import io
import json
import os
import random
import threading
import time
from types import SimpleNamespace

import apache_beam as beam
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.testing.util import assert_that, equal_to

from tests.support.runs import dataset, documents, ledger, manifest, read, steps_run, wait_for
from tests.support.services import CommonCrawl, Hub
from tests.support.texts import prose, write_lines
from tests.support.web import redirect, response, served
from webtext.beam import ReadDocuments
from webtext.core import backoff
from webtext.core.storage import Location
from webtext.curate.sources import slots
from webtext.curate.sources.streams import zstd

SPEED = 500
# Each worker makes every step dearer, and the inputs have been read by then.
MANY_WORKERS = ("--until", "links", "--workers", "32", "--", "--direct_running_mode=in_memory")


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """Those that were taken. They pass at the speed of the Hub's clock."""
    taken = []

    def sleep(seconds):
        taken.append(seconds)
        time.sleep(seconds / SPEED)

    monkeypatch.setattr(backoff, "time", SimpleNamespace(sleep=sleep, time=time.time))
    return taken


@pytest.fixture
def start_hub(web, monkeypatch):
    def start(files, **options):
        hub = Hub(web, files, speed=SPEED, **options)
        for name, value in (hub.environment | {"HF_TOKEN": "hf_dummy"}).items():
            monkeypatch.setenv(name, value)
        return hub

    return start


def lines(*numbers, padding=0):
    rows = ({"text": prose(n), "padding": random.Random(n).randbytes(padding).hex()} for n in numbers)
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def parquet(rows, group_rows):
    choose = random.Random(0)
    table = pa.table({name: [choose.randbytes(3150).hex() for _ in range(rows)] for name in ("text", "notes")})
    pq.write_table(table, file := io.BytesIO(), row_group_size=group_rows, compression="none")
    return table["text"].to_pylist(), file.getvalue()


def listed(tmp_path, server, paths):
    return write_lines(tmp_path / "a.paths", paths), "--set", f"input.base={server.base}"


@pytest.mark.parametrize("group_rows", [20, 300, 1500])
def test_a_parquet_file_on_the_hub_is_resolved_once_and_read_in_its_order(web, start_hub, group_rows):
    texts, data = parquet(1500, group_rows)
    hub = start_hub({"a.parquet": data})
    assert [record.body.decode() for record in read("hf://datasets/me/set")] == texts
    assert hub.resolved == {"a.parquet": 1}
    assert len(web.paths(1)) <= 4  # its start, its footer, its first column and the rest
    assert {(r.host[-1], r.headers.get("authorization")) for r in web.log} == {("1", "Bearer hf_dummy"), ("2", None)}


def test_a_signature_that_has_expired_is_renewed(web, start_hub):
    hub = start_hub({"a.zip": (data := random.Random(0).randbytes(3_000_000))})
    (path,) = [path for _, path in web.routes if path.endswith("a.zip")]
    with Location.of_input(web.url(0, path)).open() as file:
        for start in (2_900_000, 5, 2_000_000):
            assert file.read_at(100, start) == data[start : start + 100]
        hub.expire_signatures()
        for start in (50, 2_500_000):
            assert file.read_at(100, start) == data[start : start + 100]
    assert hub.resolved == {"a.zip": 2}


def test_a_page_in_place_of_the_kept_target_leads_back_to_the_file_s_own_address(web):
    data = random.Random(0).randbytes(3_000_000)
    url = web.add(0, "/a.zip", redirect(web.add(1, "/first", served(data))))
    with Location.of_input(url).open() as file:
        file.read(1)
        web.add(1, "/first", response("This link has expired."))
        web.add(0, "/a.zip", redirect(web.add(1, "/second", served(data))))
        assert file.read_at(100, 2_500_000) == data[2_500_000:2_500_100]


def test_a_password_stays_with_its_server_when_the_target_of_a_redirect_is_kept(web):
    url = web.add(0, "/a.zip", redirect(web.add(1, "/b", served(bytes(3_000_000)))))
    with Location.of_input(url.replace("//", "//me:secret@")).open() as file:
        assert file.read(1) + file.read_at(1, 2_500_000) == bytes(2)
    assert [(r.path, "authorization" in r.headers) for r in web.log] == [("/a.zip", True), ("/b", False), ("/b", False)]


def test_the_hub_s_longest_wait_is_kept_for_a_listing_and_for_a_file(start_hub, pauses):
    hub = start_hub({"a.jsonl": lines(1)})
    hub.left = {"api": 0, "resolvers": 0}
    assert [record.body.decode() for record in read("hf://datasets/me/set")] == [prose(1)]
    assert hub.refusals == {"api": 1, "resolvers": 1}
    assert [int(pause) for pause in pauses] == [300, 300]


@pytest.mark.parametrize(("token", "cause"), [("", "401: .* HF_TOKEN is not set"), ("hf_other", "403: the token in")])
def test_a_gated_dataset_asks_for_a_token(start_hub, monkeypatch, tmp_path, token, cause):
    start_hub({"a.jsonl": lines(1)}).readers = {"hf_dummy"}
    assert len(read("hf://datasets/me/set")) == 1
    monkeypatch.setattr("huggingface_hub.constants.HF_TOKEN_PATH", str(tmp_path / "no login"))
    monkeypatch.setenv("HF_TOKEN", token)
    with pytest.raises(OSError, match=f"a.jsonl: the Hub answers HTTP {cause}.* set HF_TOKEN on every worker") as error:
        read("hf://datasets/me/set")
    assert "hf_other" not in str(error.value)


@pytest.mark.slow
def test_32_workers_outlast_the_hub_s_quota_and_a_commit_redoes_only_its_files(start_hub, tmp_path):
    files = {f"{n:02}.jsonl.zst": zstd.compress(lines(n, padding=110_000 * (n % 2 == 0))) for n in range(40)}
    hub = start_hub(files | {"README.md": b"Hi"}, quota=25)
    call = tmp_path / "out", "hf://datasets/me/set", "--set", 'input.drop_fields=["padding"]'
    assert dataset(*call, beam=MANY_WORKERS) == 0
    assert len(ledger(call[0])) == 40
    assert hub.refusals["resolvers"] > 0
    assert (hub.resolved.keys(), max(hub.resolved.values())) == (files.keys(), 2)

    hub.resolved.clear()
    hub.commit(files | {"README.md": b"Hello", "07.jsonl.zst": zstd.compress(lines(77))})
    assert dataset(*call) == 0
    assert steps_run(call[0])["sources: read"] == 2  # the README is passed over without a request
    assert hub.resolved.total() <= 5  # besides that file: the overview's one, and three whose windows are read
    assert {row["text"] for row in documents(call[0])} == {prose(77 if n == 7 else n) for n in range(40)}


@pytest.mark.slow
def test_32_workers_are_never_refused_by_common_crawl_and_a_new_first_line_is_all_that_is_new(web, tmp_path):
    files = {f"{n}.jsonl": lines(*range(n * 2, n * 2 + 2 + (n == 0))) for n in range(49)}
    with CommonCrawl(web, files, latency=0.5) as server:
        assert dataset(tmp_path / "out", *listed(tmp_path, server, list(files)[1:]), beam=MANY_WORKERS) == 0
        assert (server.refusals, len(ledger(tmp_path / "out"))) == (0, 96)
        assert 1 < server.most_open <= 8
        web.log.clear()
        assert dataset(tmp_path / "out", *listed(tmp_path, server, files), "--set", "input.connections=3") == 0
    assert (set(web.paths()), len(documents(tmp_path / "out"))) == ({"/0.jsonl"}, 98)
    assert "connections" not in manifest(tmp_path / "out")["settings"]["input"]


@pytest.mark.slow
def test_the_limit_holds_across_processes(web, tmp_path):
    files = {f"{n}.jsonl": lines(n, n + 100) for n in range(9)}
    with CommonCrawl(web, files, limit=1, latency=0.3) as server:
        arguments = *listed(tmp_path, server, files), "--set", "input.connections=1", "--until", "links"
        assert dataset(tmp_path / "out", *arguments, beam=("--workers", "3")) == 0
    assert (server.refusals, set(web.paths())) == (0, {f"/{name}" for name in files})


@pytest.mark.slow
def test_the_transform_keeps_the_limit_too(web, tmp_path):
    files = {f"{n}.jsonl": lines(n) for n in range(40)}
    options = PipelineOptions(["--direct_num_workers=32", "--direct_running_mode=in_memory"])
    with CommonCrawl(web, files, latency=0.3) as server, beam.Pipeline(FnApiRunner(), options) as pipeline:
        paths = write_lines(tmp_path / "a.paths", files)
        found = pipeline | ReadDocuments(paths, settings={"input.base": server.base})
        assert_that(
            found | beam.Map(lambda one: (one.order[0], one.text)), equal_to([(n, prose(n)) for n in range(40)])
        )
    assert server.refusals == 0
    assert 1 < server.most_open <= 8


@pytest.mark.parametrize("ranges", [True, False])
def test_a_slot_is_free_while_a_piece_is_worked_on_if_the_server_knows_ranges(web, tmp_path, ranges):
    data, folder = random.Random(0).randbytes(6_000_000), Location.parse(tmp_path)
    url = web.add(0, "/a.warc", served(data, [0.5, 503, None, 0.1], ranges))
    blocks, claims = [], set()
    with Location.of_input(url).open(slot=lambda: slots.slot(folder, 1)) as file:
        while block := file.read(100_000):
            blocks.append(block)
            claims.add(len(folder.files()))
    assert (b"".join(blocks), claims, folder.files()) == (data, {0 if ranges else 1}, [])


def test_the_slot_of_a_killed_worker_lapses_and_that_of_a_slow_one_does_not(tmp_path, monkeypatch):
    monkeypatch.setattr("webtext.core.claims._RENEW_SECONDS", 0.01)
    folder, long_ago, entered = Location.parse(tmp_path), (time.time() - 100,) * 2, threading.Event()

    def enter():
        with slots.slot(folder, 1):
            entered.set()

    (tmp_path / "killed.claim").touch()
    os.utime(tmp_path / "killed.claim", long_ago)
    with slots.slot(folder, 1):
        (own,) = set(tmp_path.glob("*.claim")) - {tmp_path / "killed.claim"}
        os.utime(own, long_ago)
        wait_for(lambda: own.stat().st_mtime > long_ago[0] + 1)
        (waiter := threading.Thread(target=enter)).start()
        assert not entered.wait(0.5)
    waiter.join()
    assert entered.is_set()


def test_a_403_is_asked_again_slowly_and_then_explained(web):
    url = web.add(0, "/a.warc", served(b"WARC", [403, 403]))
    assert Location.of_input(url).read_bytes() == b"WARC"
    web.add(0, "/a.warc", response(status=403))
    with pytest.raises(OSError, match=r"a\.warc: HTTP 403\. .* too many connections .* input\.connections"):
        Location.of_input(url).read_bytes()
