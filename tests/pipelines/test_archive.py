import io
import subprocess

import pytest
from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

import webtext
from tests.support.ports import free_port
from tests.support.runs import LOOPBACK, dataset, documents, fates, ledger, program
from tests.support.servers import running
from tests.support.texts import page, prose, write_jsonl, write_lines
from tests.support.web import redirect, response

MAY_2012 = 1336000000
DATED = {"Memento_Datetime": "Tue, 01 May 2012 00:00:00 GMT"}


@pytest.mark.slow
def test_only_links_that_are_gone_are_asked_for_at_the_archive_s_pace(web, tmp_path):
    web.add(1, "/robots.txt", response("User-agent: *\nDisallow: /", content_type="text/plain"))
    gone, lost, parked = web.url(0, "/gone"), web.url(0, "/lost"), web.add(2, "/2012/a-story", redirect("/"))
    refused = [web.url(1, "/a"), web.add(0, "/no", response(page(prose(2)), X_Robots_Tag="noai"))]
    refused += [web.add(0, "/403", response(status=403))]
    links = [gone, lost, parked, web.add(0, "/here", response(page(prose(3)))), *refused]
    exact = web.add(9, f"/web/20120501000000id_/{gone}", response(page(prose(1)), **DATED))
    web.add(9, f"/web/19960101000000id_/{gone}", redirect(exact))
    web.add(9, f"/web/19960101000000id_/{parked}", response(page(prose(4)), X_Archive_Orig_X_Robots_Tag="noai"))
    call = tmp_path / "out", write_lines(tmp_path / "links", links), *LOOPBACK
    archive = "--set", f"fetch.archive={web.url(9, '/web/')}", "--set", "fetch.host_delay=0.05"

    assert dataset(*call, *archive) == 0
    expected = ["kept", "http_error", "opted_out", "kept", "robots", "opted_out", "http_error"]
    assert list(fates(call[0]).values()) == expected
    details = [row["detail"] for row in ledger(call[0])]
    assert details[:2] == ["archived copy of 2012-05-01", "HTTP 404; the archive: HTTP 404"]
    assert {path.partition("id_/")[2] for path in web.paths(9)} == {"", gone, lost, parked}
    assert web.shortest_gap(9) >= 0.05
    assert webtext.main(["explain", str(call[0]), gone, "--page", str(tmp_path / "view.html")]) == 0

    requests = len(web.log)
    assert dataset(*call) == 0
    assert fates(call[0])[gone] == "http_error"
    assert dataset(*call, *archive) == 0
    assert (list(fates(call[0]).values()), len(web.log)) == (expected, requests)


def test_the_archive_may_be_private_though_links_may_not(web, tmp_path):
    from webtext.curate.fetch.client import Client
    from webtext.curate.links.urls import parse_url
    from webtext.curate.settings import FetchSettings

    client = Client(FetchSettings(archive=web.url(0, "/web")))
    copy, other = (
        client.get(parse_url(web.add(0, path, response("Hi"))), 5, 100, lambda _: True)
        for path in ("/web/20120501000000id_/http://a.example/", "/admin")
    )
    client.close()
    assert (copy.body, copy.private, other.drop.reason) == (b"Hi", False, "private_address")


@pytest.mark.slow
def test_pywb_gives_the_copy_nearest_to_the_post(web, tmp_path, monkeypatch):
    monkeypatch.setenv("TLDEXTRACT_PUBLIC_SUFFIX_LIST_URLS", "")  # or pywb would download that list
    port, closed, file = free_port(), free_port(), io.BytesIO()
    gone, down, never = web.url(0, "/story?id=1"), f"http://127.0.0.1:{closed}/story", web.url(0, "/never")
    writer = WARCWriter(file)
    for url, year in [(gone, 2008), (gone, 2012), (gone, 2019), (down, 2015)]:
        headers = StatusAndHeaders("200 OK", [("Content-Type", "text/html")], protocol="HTTP/1.1")
        body, dated = io.BytesIO(page(prose(year)).encode()), {"WARC-Date": f"{year}-03-01T00:00:00Z"}
        writer.write_record(
            writer.create_warc_record(url, "response", body, http_headers=headers, warc_headers_dict=dated)
        )
    (tmp_path / "old.warc.gz").write_bytes(file.getvalue())
    for arguments in (["init", "old"], ["add", "old", "old.warc.gz"]):
        subprocess.run([program("wb-manager"), *arguments], cwd=tmp_path, check=True, capture_output=True)
    posts = [{"url": url, "score": 9, "created_utc": MAY_2012} for url in (gone, down, never)]
    with running([program("wayback"), "--bind", "127.0.0.1", "--port", port], tmp_path / "log", port, cwd=tmp_path):
        archive = "--set", f"fetch.archive=http://127.0.0.1:{port}/old", "--set", "fetch.retries=0"
        assert dataset(tmp_path / "out", write_jsonl(tmp_path / "posts", posts), *LOOPBACK, *archive) == 0
    assert {row["url"]: row["text"] for row in documents(tmp_path / "out")} == {gone: prose(2012), down: prose(2015)}
    details = ["archived copy of 2012-03-01", "archived copy of 2015-03-01", "HTTP 404; the archive: HTTP 404"]
    assert [row["detail"] for row in ledger(tmp_path / "out")] == details
