"""The downloader against a web of misbehaviours. Every address here is one of our own loopback servers."""

import email.utils
import errno
import gzip
import os
import socket
import ssl
import threading
import time

import pytest
import trustme
from warcio.archiveiterator import ArchiveIterator

from tests.support.misbehaviours import OK, misbehaviours, reset
from tests.support.runs import wait_for
from tests.support.web import HOSTS, Web, drip, in_turn, redirect, response
from webtext.core.errors import WebtextError
from webtext.core.storage import Location
from webtext.curate.fetch import addresses, client, connections
from webtext.curate.fetch.client import Reply
from webtext.curate.fetch.crawler import Crawler, Lane
from webtext.curate.fetch.frontier import Frontier, Link
from webtext.curate.fetch.outage import StartOver
from webtext.curate.fetch.replies import redirect_target
from webtext.curate.fetch.store import PageStore, SegmentWriter
from webtext.curate.links.urls import parse_url
from webtext.curate.settings import CurationSettings, FetchSettings


@pytest.fixture
def crawl(tmp_path):
    store = PageStore(Location.parse(tmp_path / "pages"))

    def run(urls, **changes):
        fetch = FetchSettings(**{"allow_private": True, "host_delay": 0, "max_retry_after": 0.05, **changes})
        frontier = Frontier(Link(parse_url(url).site, url, url) for url in urls)
        lane = Lane(0, owns=lambda _: True, should_go_on=lambda: True, advance=lambda _: None)
        Crawler(
            frontier, CurationSettings(fetch=fetch), store, SegmentWriter(store, 1 + len(store.segments()), 0), lane
        ).run()
        return run.stored()

    run.stored = lambda: {d.url: d for segment in store.segments() for d in store.downloads(segment)}
    return run


def reasons(downloads):
    return {
        url: download.reason or ("stored" if download.page else "redirected") for url, download in downloads.items()
    }


def test_each_misbehaviour_gets_its_reason(web, crawl):
    expected = {web.add(host, "/x", reply): reason for host, (reply, reason) in enumerate(misbehaviours())}
    assert reasons(crawl(expected, deadline=2, max_bytes=100_000)) == expected
    assert (web.paths(5).count("/x"), web.paths(6).count("/x"), web.paths(8).count("/x")) == (1, 3, 11)


@pytest.mark.parametrize("code", [errno.ECONNRESET, errno.EPIPE], ids=errno.errorcode.get)
@pytest.mark.parametrize("proxied", [False, True])
def test_a_reset_while_connecting_fails_only_its_own_link(web, crawl, monkeypatch, code, proxied):
    """A server cannot time its reset to arrive before `connect` returns, so the error is raised here."""
    connect, tries = socket.create_connection, []

    def reset_at_first(address, seconds):
        tries.append(address)
        if len(tries) == 1:
            raise OSError(code, os.strerror(code))
        return connect(address, seconds)

    monkeypatch.setattr(socket, "create_connection", reset_at_first)
    failing, fine = web.url(0, "/x"), web.add(1, "/x", OK)
    web.add(2, fine, OK)
    downloads = crawl([failing, fine], connections=1, retries=0, proxy=web.url(2, "") if proxied else "")
    assert reasons(downloads) == {failing: "unreachable", fine: "stored"}
    assert downloads[failing].detail.endswith(os.strerror(code))
    assert downloads[failing].transient


def test_the_deadline_covers_all_redirects_together(web, crawl):
    web.latency = 0.4
    urls = [web.add(0, f"/{hop}", redirect(f"/{hop + 1}")) for hop in range(5)]
    web.add(0, "/5", OK)
    assert reasons(crawl(urls[:1], deadline=1, retries=0)) == {urls[0]: "timeout"}


def test_pages_are_stored_as_warc_that_warcio_accepts(web, crawl, tmp_path):
    final = web.add(1, "/caf%C3%A9", response(gzip.compress(b"<p>Hi"), Content_Encoding="gzip"))
    first = web.add(0, "/x", redirect(web.url(1, "/café")))
    assert crawl([first])[first].final_url == final
    (file,) = (tmp_path / "pages").glob("*.warc.gz")
    with file.open("rb") as stream:
        records = ArchiveIterator(stream, check_digests="raise")
        assert [(r.rec_headers["WARC-Target-URI"], r.content_stream().read()) for r in records] == [(final, b"<p>Hi")]


@pytest.mark.parametrize(
    ("location", "target"),
    [
        ("/voilà".encode(), "http://a.example/voil%C3%A0"),
        ("/café?a=%2F b".encode("latin-1"), "http://a.example/caf%E9?a=%2F%20b"),
        ("http://bücher.example/".encode(), "http://xn--bcher-kva.example/"),
    ],
)
def test_a_redirect_keeps_the_bytes_of_its_location(location, target):
    reply = Reply(302, {"location": location.decode("latin-1")})
    assert str(redirect_target(parse_url("http://a.example/"), reply)) == target


def test_robots_txt(web, crawl):
    files = [
        (response("\ufeffUser-agent: *\nDisallow: /x"), "robots"),
        (response("User-agent: *\nDisallow: /\nAllow: /x$"), "stored"),
        (response("User-agent: *\nAllow: /\n\nUser-agent: WebText\nDisallow: /"), "robots"),
        (response("User-agent: other\nDisallow: /"), "stored"),
        (response("User-agent: *\nDisallow: /x\n" + "# padding\n" * 100_000), "robots"),
        (response(status=403), "stored"),
        (response(status=500), "robots"),
        (response(status=429), "robots"),
        (redirect(web.url(0, "/robots.txt")), "robots"),
        (redirect("/robots.txt"), "stored"),
        (reset, "unreachable"),
        (response("User-agent: *\nDisallow: /\n\nUser-agent: web\nAllow: /"), "robots"),
        (response("User-agent: webtext/0.1 # from the log\nDisallow: /"), "robots"),
        (b"HTTP/1.1 103 Early Hints\r\n\r\n" + response("User-agent: *\nDisallow: /"), "robots"),
        (response("User-agent: webtext\nCrawl-delay: 0\nUser-agent: other\nDisallow: /"), "robots"),
        (response("# ai-train=yes\nUser-Agent: *\nContent-Signal: search=yes,ai-train=no\nAllow: /"), "opted_out"),
        (response("Content-Signal: ai-train=no\nUser-agent: other\nDisallow: /y"), "opted_out"),
        (response("User-agent: *\nContent-Signal: /blog/ ai-train=no\nContent-Signal: ai-input=no"), "stored"),
        (response("User-agent: other\nContent-Signal: ai-train=no\nAllow: /"), "stored"),
    ]
    web.add(21, "/robots.txt", response("User-agent: *\nDisallow: /\nAllow: /d/index.html"))
    expected = {web.add(21, "/d/", OK): "robots", web.add(21, "/d/index.html", OK): "stored"}
    expected |= {web.add(host, "/x", OK): reason for host, (_, reason) in enumerate(files)}
    for host, (reply, _) in enumerate(files):
        web.add(host, "/robots.txt", reply)
    expected[web.add(20, "/y", redirect(web.url(0, "/x")))] = "robots"
    assert reasons(crawl(expected)) == expected
    assert {host for host, path in web.pages_asked() if path == "/x"} == {HOSTS[n] for n in (1, 3, 5, 9, 17, 18)}


def test_the_pause_covers_robots_txt_redirects_and_crawl_delay_up_to_its_cap(web, crawl):
    urls = [web.add(host, f"/{n}", OK) for host in range(3) for n in range(3)]
    urls += [web.add(host, "/hop", redirect(web.add(0, f"/from{host}", OK))) for host in range(3, 7)]
    web.add(1, "/robots.txt", response("User-agent: *\nCrawl-delay: 0.4"))
    web.add(2, "/robots.txt", response("User-agent: *\nCrawl-delay: 86400"))
    assert set(reasons(crawl(urls, host_delay=0.2, max_crawl_delay=0.6)).values()) == {"stored"}
    assert web.shortest_gap() >= 0.2
    assert (web.shortest_gap(1) >= 0.4, web.shortest_gap(2) >= 0.6) == (True, True)
    assert web.paths(0).count("/robots.txt") == 1


def alive(*arguments, **headers):
    return response(*arguments, **headers, Connection="keep-alive")


@pytest.fixture
def trusted(tmp_path, monkeypatch):
    """A server's TLS context for the first host."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(HOSTS[0]).configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "authority.pem"))
    return context


@pytest.mark.parametrize(("host_delay", "most"), [(0, 4), (0.001, 1)])
@pytest.mark.parametrize("has_tls", [False, True])
def test_60_links_of_a_host_share_their_connections(crawl, trusted, host_delay, most, has_tls):
    chunked = {"Content_Length": None, "Transfer_Encoding": "chunked"}
    replies = [  # as an archive gives them
        (alive("<p>Words."), "stored"),
        (alive(b"3\r\n<p>\r\n0\r\n\r\n", **chunked), "stored"),
        (alive(status=302, Location="/0"), "stored"),
        (alive("Not here. " * 15_000, status=404), "http_error"),
        (alive(b"2\r\nNo\r\n0\r\n\r\n", status=404, **chunked), "http_error"),
        (alive("PNG", content_type="image/png"), "not_text"),
    ]
    with Web(trusted if has_tls else None) as web:
        web.add(0, "/robots.txt", alive(status=404))
        expected = {web.add(0, f"/{n}", reply): reason for n, (reply, reason) in enumerate(replies * 10)}
        assert reasons(crawl(expected, host_delay=host_delay)) == expected
        assert len(web.opened) <= most
        wait_for(lambda: web.closed == web.opened)


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_connection_through_a_proxy_is_kept_too(web, crawl, trusted, scheme):
    def tunnel(connection):
        connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        with trusted.wrap_socket(connection, server_side=True) as inner:
            web.serve(inner, HOSTS[1])

    origin = f"{scheme}://{HOSTS[0]}:{web.port}"
    web.add(1, f"{HOSTS[0]}:{web.port}", tunnel)
    for path in ("/robots.txt", "/a", "/b"):
        web.add(1, origin + path if scheme == "http" else path, alive("<p>Words."))
    downloads = crawl([f"{origin}/a", f"{origin}/b"], proxy=web.url(1, ""), host_delay=0.001)
    assert (list(reasons(downloads).values()), web.opened) == (["stored"] * 2, [HOSTS[1]])


def test_a_kept_connection_has_the_deadline_and_is_not_worth_a_long_wait(web, crawl):
    for host in range(3):
        web.add(host, "/robots.txt", alive(status=404))
    expected = {
        web.add(0, "/x", drip(alive(Content_Length=1000))): "timeout",
        web.add(1, "/x", drip(alive(status=404, Content_Length=1000))): "http_error",
        web.add(2, "/x", alive(status=404, Content_Length=10**9)): "http_error",
    }
    assert reasons(crawl(expected, deadline=1, retries=0, outage_links=0)) == expected
    assert sorted(web.opened) == HOSTS[:3]


def test_a_kept_connection_that_the_server_drops_costs_no_retry_and_breaks_no_pause(web, crawl):
    web.add(0, "/robots.txt", alive(status=404))
    url = web.add(0, "/x", in_turn(b"", OK))
    assert reasons(crawl([url], retries=0, host_delay=0.2)) == {url: "stored"}
    assert (len(web.opened), web.paths().count("/x"), web.shortest_gap() >= 0.2) == (2, 2, True)


def test_a_connection_to_a_private_archive_serves_no_other_link(web, crawl):
    web.add(0, "/robots.txt", alive(status=404))
    copies = [web.add(0, f"/web/20120501000000id_/http://a.example/{n}", alive("<p>Words.")) for n in range(2)]
    links = [copies[0], admin := web.add(0, "/admin", alive("<p>Secrets.")), copies[1]]
    downloads = crawl(links, allow_private=False, archive=web.url(0, "/web"), host_delay=0.001)
    assert reasons(downloads) == dict.fromkeys(copies, "stored") | {admin: "private_address"}
    assert (len(web.opened), "/admin" in web.paths()) == (1, False)


def test_a_page_from_a_kept_private_connection_is_marked_as_private(web, crawl):
    web.add(0, "/robots.txt", alive(status=404))
    (download,) = crawl([web.add(0, "/x", alive("<p>Words."))]).values()
    assert (download.private, len(web.opened)) == (True, 1)


def test_only_so_many_sites_keep_connections_and_the_biggest_is_one_of_them(web, crawl):
    for host in range(6):
        web.add(host, "/robots.txt", alive(status=404))
    urls = [web.add(host, f"/{n}", alive("<p>Words.")) for host in range(6) for n in range(2 + (host == 5))]
    assert set(reasons(crawl(urls, connections=1, host_delay=0.2)).values()) == {"stored"}
    assert [request.headers["connection"] for request in web.log if request.path == "/robots.txt"][:3].count("close")
    assert web.opened.count(HOSTS[5]) == 1


def test_the_biggest_site_starts_first(web, crawl):
    crawl([web.add(host, f"/{n}", OK) for host, count in enumerate([1, 5, 3]) for n in range(count)], connections=1)
    assert list(dict.fromkeys(request.host for request in web.log)) == [HOSTS[1], HOSTS[2], HOSTS[0]]


def test_retry_after_holds_back_the_whole_site_up_to_its_cap(web, crawl):
    far_off = email.utils.formatdate(time.time() + 86400, usegmt=True)
    urls = [
        web.add(0, "/x", in_turn(response(status=429, Retry_After=1), OK)),
        web.add(0, "/y", OK),
        web.add(1, "/x", in_turn(response(status=503, Retry_After=far_off), OK)),
        web.add(2, "/x", in_turn(response(status=429, RateLimit='"pages";r=0;t=300'), OK)),
    ]
    assert set(reasons(crawl(urls, host_delay=0.01, max_retry_after=1.5)).values()) == {"stored"}
    for host, wait in ((0, 1), (1, 1.5), (2, 1.5)):
        _, refused, after = [request.at for request in web.log if request.host == HOSTS[host]][:3]
        assert after - refused >= wait


def test_a_site_that_only_throttles_is_left_alone(web, crawl):
    downloads = crawl(
        [web.add(0, f"/{n}", response(status=429)) for n in range(100)], host_delay=0.001, max_retry_after=0
    )
    assert (len(downloads), len(web.pages_asked())) == (100, 30)
    assert all(download.transient for download in downloads.values())


@pytest.mark.parametrize(
    "address",
    "127.0.0.1 10.1.2.3 172.16.0.1 192.168.0.1 169.254.0.1 100.64.0.1 0.0.0.0 224.0.0.1 :: ::1 fe80::1%eth0 fd00::1 "  # noqa: SIM905
    "fec0::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::7f00:1 2002:7f00:1::".split(),
)
def test_private_addresses(address):
    assert addresses.is_private(address)


def test_no_spelling_of_a_private_address_is_connected_to(web, crawl):
    hosts = ["127.0.2.1", "127.513", "0x7f000201", "2130706945", "0177.0.2.1", "[::ffff:127.0.2.1]", "localhost"]
    urls = [f"http://{host}:{web.port}/{n}" for n, host in enumerate(hosts)]
    assert reasons(crawl(urls, allow_private=False)) == dict.fromkeys(urls, "private_address")
    assert not web.log


def test_the_address_rule_holds_at_a_redirect_and_names_are_looked_up_once(web, crawl, monkeypatch):
    asked = []
    names = {"public.example": [HOSTS[1], HOSTS[0]], "inside.example": [HOSTS[1]]}
    monkeypatch.setattr(addresses, "look_up", lambda host: asked.append(host) or names[host])
    monkeypatch.setattr(connections, "is_private", lambda address: address != HOSTS[0])
    web.add(0, "/out", redirect(f"http://inside.example:{web.port}/secret"))
    web.add(0, "/fine", OK)
    out, fine = (f"http://public.example:{web.port}{path}" for path in ("/out", "/fine"))
    assert reasons(crawl([out, fine], allow_private=False)) == {out: "private_address", fine: "stored"}
    assert (web.paths(1), sorted(asked)) == ([], sorted(names))


def test_a_proxy_is_exempt_but_its_targets_are_not(web, crawl, monkeypatch):
    names = {
        "public.example.org": [HOSTS[2]],
        "inside.example.org": [HOSTS[1]],
        HOSTS[0]: [HOSTS[0]],
        HOSTS[1]: [HOSTS[1]],
    }
    monkeypatch.setattr(addresses, "look_up", names.__getitem__)
    monkeypatch.setattr(client, "is_private", lambda address: address != HOSTS[2])
    monkeypatch.setenv("http_proxy", web.url(0, ""))
    monkeypatch.setenv("no_proxy", "")
    web.add(0, "http://public.example.org/x", OK)
    expected = {"http://public.example.org/x": "stored", "http://inside.example.org/x": "private_address"}
    expected[web.url(1, "/x")] = "private_address"
    assert reasons(crawl(expected, allow_private=False)) == expected
    assert web.paths() == ["http://public.example.org/robots.txt", "http://public.example.org/x"]


def test_a_name_under_no_public_suffix_never_reaches_a_proxy(web, crawl, monkeypatch):
    def look_up(host):
        if host != HOSTS[0]:
            raise socket.gaierror(socket.EAI_NONAME, "only the proxy knows it")
        return [host]

    monkeypatch.setattr(addresses, "look_up", look_up)
    hosts = "intranet printer.local WIKI.Corp. db.internal:8080 nas.lan nas.home.arpa a.localhost ai a.test a.onion"
    private = [f"{scheme}://{host}/page" for host in hosts.split() for scheme in ("http", "https")]
    public = [f"http://{host}/page" for host in ("example.org", "a.example.co.za", "example.xn--p1ai")]
    for url in (*private, *public):
        web.add(0, url, OK)
    web.add(0, hop := "http://example.org/hop", redirect("http://intranet/moved"))
    found = reasons(crawl([*private, *public, hop], allow_private=False, proxy=web.url(0, "")))
    assert found == dict.fromkeys([*private, hop], "private_address") | dict.fromkeys(public, "stored")
    assert all("example." in path for path in web.paths())
    assert crawl([private[0]], proxy=web.url(0, ""))[private[0]].private


def test_no_credentials_are_sent(web, crawl, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login me password secret\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    web.add(0, "/x", response(status=302, Location="/y", Set_Cookie="a=b"))
    crawl([web.url(0, "/x").replace("//", "//me:secret@")], user_agent="labbot/1 (lab.example)")
    assert web.paths() == ["/robots.txt", "/x", "/y"]
    for request in web.log:
        assert request.headers.keys() == {"host", "user-agent", "accept", "accept-encoding", "connection"}
        assert request.headers["user-agent"] == "labbot/1 (lab.example)"


def test_tls_is_verified_and_has_the_deadline_too(crawl, tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(HOSTS[0]).configure_cert(context)
    with Web(context) as web:
        good, slow, other = web.add(0, "/x", OK), web.add(0, "/slow", drip(b"HTTP/1.1 200 ")), web.add(1, "/x", OK)
        assert "TLS" in crawl([good])[good].detail
        authority.cert_pem.write_to_path(tmp_path / "authority.pem")
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "authority.pem"))
        downloads = crawl([good, slow, other], deadline=2, retries=0)
    assert reasons(downloads) == {good: "stored", slow: "timeout", other: "unreachable"}
    assert "mismatch" in downloads[other].detail


def outage(web):
    """Return links, one of which takes the whole web down when it is asked for."""
    urls = [web.add(host, f"/{n}", OK) for host in range(30) for n in range(4)]
    web.add(0, "/1", lambda _: web.stop())
    return urls


def test_links_are_not_recorded_as_dead_while_the_network_is_down(web, crawl):
    with pytest.raises(WebtextError, match="network seems to be down"):
        crawl(outage(web), host_delay=0.2, outage_links=10, outage_wait=0.3)
    assert set(reasons(crawl.stored()).values()) == {"stored"}


def test_a_network_that_is_down_from_the_start(web, crawl):
    web.stop()
    with pytest.raises(WebtextError, match="network seems to be down"):
        crawl([web.url(host, f"/{n}") for host in range(30) for n in range(100)], outage_wait=0)
    assert not crawl.stored()


def test_a_network_that_goes_down_for_the_last_few_links(web, crawl):
    urls = [web.add(0, "/0", OK), web.add(0, "/1", lambda _: web.stop()), web.add(0, "/2", OK)]
    with pytest.raises(WebtextError, match="network seems to be down"):
        crawl(urls, host_delay=0.01, outage_wait=0)
    assert reasons(crawl.stored()) == {urls[0]: "stored"}


def test_one_dead_site_alone_is_no_outage(web, crawl):
    web.stop()
    assert set(reasons(crawl([web.url(0, f"/{n}") for n in range(200)])).values()) == {"unreachable"}


def test_a_big_site_gets_more_tries_for_its_robots_txt(web, crawl):
    web.add(0, "/robots.txt", in_turn(*[response(status=500)] * 5, response("User-agent: *\nDisallow: /")))
    assert {d.detail for d in crawl([web.url(0, f"/{n}") for n in range(500)]).values()} == {"disallowed by robots.txt"}


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_proxy_that_wants_a_password_stops_the_run(web, crawl, scheme):
    for path in ("http://a.example/robots.txt", "a.example:443"):
        web.add(0, path, response(status=407))
    with pytest.raises(WebtextError, match="407"):
        crawl([f"{scheme}://a.example/x"], proxy=web.url(0, ""))
    assert not crawl.stored()


def test_the_crawl_starts_over_when_the_network_returns(web, crawl):
    returns = threading.Timer(3, web.start)
    returns.start()
    with pytest.raises(StartOver):
        crawl(outage(web), host_delay=0.2, outage_links=10, retries=0)
    returns.join()


def test_many_dead_sites_are_no_outage_while_another_answers(web, crawl):
    with socket.socket() as closed:
        closed.bind((HOSTS[0], 0))
        dead = [f"http://{HOSTS[0]}:{closed.getsockname()[1]}/{n}" for n in range(100)]
        found = reasons(crawl([alive := web.add(1, "/x", OK), *dead], outage_links=10, outage_wait=0))
    assert found == {alive: "stored", **dict.fromkeys(dead, "unreachable")}
