"""The public transforms, in pipelines such as a user would write."""

import os
import re
import subprocess
import sys

import apache_beam as beam
import pytest
from apache_beam.testing.util import assert_that, equal_to

import webtext
from tests.support.beam import as_flags, assert_same_corpus, build_with_transforms, pipeline
from tests.support.misbehaviours import OK, misbehaviours
from tests.support.runs import command, dataset, documents, ledger, manifest
from tests.support.servers import dask_scheduler, dask_worker
from tests.support.texts import page, prose, warc, write_jsonl, write_lines, write_texts
from tests.support.web import redirect, response
from webtext import Document
from webtext.beam import Clean, Deduplicate, Download, Extract, ReadDocuments, WriteCorpus

SETTINGS = {"tokenizer.name": "bytes", "fetch.allow_private": True, "fetch.host_delay": 0}


@pytest.fixture
def varied(web, tmp_path):
    """Links, pages and texts, with every kind of duplicate, and a footer that their site repeats."""
    links = [web.add(n, "/x", response(page(prose(n)))) for n in range(8)]
    links += [web.add(9, f"/{n}", redirect(target)) for n, target in enumerate([links[0], "/a.jpg", web.url(10, "/y")])]
    links += [f"{links[1]}#top", web.add(10, "/y", redirect(web.add(11, "/z", response(page(prose(9)))))), "no link"]
    pages = [(f"http://a.example/{n}", page(f"{prose(n)} Again.\nThis is the footer of ours.")) for n in range(5, 15)]
    (tmp_path / "pages").write_bytes(warc([*pages, ("http://en.wikipedia.org/wiki/X", page(prose(99)))]))
    texts = [{"text": prose(n % 9 + 12) + " More." * (n % 4)} for n in range(40)] + [{"text": "So short is this."}, {}]
    (tmp_path / "saved.html").write_text(f"<link rel=canonical href='http://b.example/?token=x'><p>{prose(98)}")
    return {
        "web": [write_lines(tmp_path / "links", links), tmp_path / "pages", tmp_path / "saved.html"],
        "ready": write_jsonl(tmp_path / "texts", texts),
    }


@pytest.mark.slow
def test_a_pipeline_of_the_user_s_gives_the_command_s_corpus(varied, tmp_path):
    settings = SETTINGS | {"boilerplate.enabled": True, "output.shard_bytes": 9000, "extract.engine": "resiliparse"}
    settings |= {"dedup.priority": ["ready"], "sources.ready.c4.enabled": True, "split.validation": 0.3}
    result = build_with_transforms(varied, tmp_path / "ours", settings, download=True)
    assert (
        dataset(
            tmp_path / "command", *(f"web={f}" for f in varied["web"]), f"ready={varied['ready']}", *as_flags(settings)
        )
        == 0
    )
    assert_same_corpus(tmp_path / "ours", tmp_path / "command")
    counts = manifest(tmp_path / "command")["counts"]
    assert counts["findings"]["boilerplate"]["documents"] == 10
    assert len(counts["reasons"]) >= 7
    assert "http://b.example/" in [row["url"] for row in documents(tmp_path / "ours")]

    counters = {(c.key.metric.namespace, c.key.metric.name): c.committed for c in result.metrics().query()["counters"]}
    assert counters["webtext.Deduplicate", "dropped_duplicate"] == counts["reasons"]["duplicate"]
    assert counters["webtext.Deduplicate", "kept"] == len(documents(tmp_path / "ours"))
    assert webtext.main(["compare", str(tmp_path / "ours"), str(tmp_path / "command")]) == 0
    assert (
        webtext.main(["pretrain", "--data", str(tmp_path / "ours"), "--out", str(tmp_path / "run"), "--steps=1"]) == 0
    )


@pytest.mark.slow
def test_so_it_does_with_scores_measures_and_paragraph_dedup(tmp_path):
    common, ending = prose(500, 40), prose(501, 400)
    texts = [f"{prose(n, 100 + 9 * n)}\n{common}\n{prose(600 + n // 2, 30)}" + " More." * (n % 2) for n in range(30)]
    texts += [text + " Again." for text in texts[::4]] + [f"Hi there.\n{common}"]
    texts += [f"{prose(502, 100)} {word}\n{extra}" for word, extra in (("one", ending), ("two", common))]
    texts += [f"{prose(n)}\n{ending}" for n in range(40, 46)]
    (tmp_path / "mine.py").write_text("def size(document):\n    return len(document.text)")
    settings = SETTINGS | {"dedup.paragraphs": True, "output.measures": ["gopher"], "split.validation": 0.3}
    settings |= {"score.size.model": f"{tmp_path}/mine.py:size", "score.size.min": 1400}
    build_with_transforms(write_texts(tmp_path / "texts", texts), tmp_path / "ours", settings)
    assert dataset(tmp_path / "command", tmp_path / "texts", *as_flags(settings)) == 0

    ours, commands = (sorted(documents(tmp_path / name), key=lambda row: row["id"]) for name in ("ours", "command"))
    assert [row | {"metadata": None} for row in ours] == [row | {"metadata": None} for row in commands]
    assert ledger(tmp_path / "ours") == ledger(tmp_path / "command")
    counts = manifest(tmp_path / "command")["counts"]
    assert counts["reasons"].keys() == {"low_quality", "too_short", "duplicate", "copy_of_dropped"}
    assert counts["findings"]["dedup.paragraphs"]["documents"] > 30 and "gopher_words" in ours[0]


@pytest.mark.slow
def test_so_it_does_with_the_archive_and_a_trained_tokenizer(web, tmp_path):
    gone, lost, parked = web.url(0, "/gone"), web.url(0, "/lost"), web.add(2, "/2012/a-story", redirect("/"))
    dated = response(page(prose(1)), Memento_Datetime="Tue, 01 May 2012 00:00:00 GMT")
    web.add(9, f"/web/19960101000000id_/{gone}", redirect(web.add(9, f"/web/20120501000000id_/{gone}", dated)))
    web.add(9, f"/web/19960101000000id_/{parked}", response(page(prose(4)), X_Archive_Orig_X_Robots_Tag="noai"))
    links = write_lines(tmp_path / "links", [gone, lost, parked, web.add(0, "/here", response(page(prose(3))))])
    settings = SETTINGS | {"fetch.archive": web.url(9, "/web/"), "tokenizer.train": True, "tokenizer.vocab_size": 300}
    build_with_transforms(links, tmp_path / "ours", settings, download=True)
    assert dataset(tmp_path / "command", links, *as_flags(settings)) == 0
    assert_same_corpus(tmp_path / "ours", tmp_path / "command")
    assert [row["reason"] for row in ledger(tmp_path / "ours")] == [None, "http_error", "opted_out", None]


@pytest.mark.slow
def test_a_pipeline_runs_in_ipython(tmp_path):
    (tmp_path / "cell.py").write_text(
        "import apache_beam as beam, webtext\n"
        "from webtext.beam import Deduplicate\n"
        "with beam.Pipeline('FnApiRunner') as p:\n"
        "    p | beam.Create([webtext.Document(text='twice')] * 2) | Deduplicate() | beam.Map(lambda d: print(d.text))"
    )
    environment = os.environ | {"IPYTHONDIR": str(tmp_path)}
    assert (
        subprocess.check_output([sys.executable, "-m", "IPython", tmp_path / "cell.py"], env=environment) == b"twice\n"
    )


def download(links, expected, workers=2, **settings):
    settings = SETTINGS | {f"fetch.{key}": value for key, value in settings.items()}
    with pipeline() as own:
        pages, dropped = own | beam.Create(links) | Download(workers, settings=settings).with_dropped()
        fates = [
            pages | beam.Map(lambda document: (document.url, "stored" if document.body else "passed")),
            dropped | beam.Map(lambda drop: (drop.document.url, drop.reason)),
        ]
        assert_that(fates | beam.Flatten(), equal_to(list(expected.items())))


@pytest.mark.slow
def test_download_gives_each_misbehaviour_its_reason(web):
    expected = {web.add(host, "/x", reply): reason for host, (reply, reason) in enumerate(misbehaviours())}
    download(list(expected), expected, workers=1, deadline=2, max_bytes=100_000, max_retry_after=0.05)


def test_download_keeps_robots_txt_and_the_pause_across_lanes_and_asks_for_no_text(web):
    web.add(0, "/robots.txt", response("User-agent: *\nDisallow: /private"))
    expected = {web.add(0, "/private", OK): "robots", web.add(0, "/public", OK): "stored"}
    expected |= {web.add(host, "/hop", redirect(web.add(0, f"/from/{host}", OK))): "stored" for host in range(1, 7)}
    text = Document(text="Ready.", url=web.url(9, "/text"))
    download([*expected, text], expected | {text.url: "passed"}, workers=3, host_delay=0.1)
    assert web.shortest_gap() >= 0.1
    assert ("/private" in web.paths(0), web.paths(9)) == (False, [])


def test_download_keeps_the_address_rule(web):
    download([url := web.add(0, "/x", OK)], {url: "private_address"}, allow_private=False)
    assert not web.log


@pytest.mark.slow
def test_documents_of_the_user_s_own_get_ids_and_replace_an_earlier_corpus(tmp_path):
    assert dataset(tmp_path / "out", write_texts(tmp_path / "texts", [prose(9)])) == 0
    with pipeline() as own:
        (
            own
            | beam.Create([Document(text=prose(n // 2), metadata={"n": [n]}) for n in range(4)])
            | WriteCorpus(tmp_path / "out", replace=True, settings=SETTINGS)
        )
    written = list(webtext.Corpus(tmp_path / "out").documents())
    assert sorted(each.metadata["n"][0] for each in written) == [0, 1, 2, 3]
    assert (len({each.id for each in written}), {each.language for each in written}) == (4, {"en"})
    assert webtext.main(["verify", str(tmp_path / "out")]) == 0
    report = (tmp_path / "out" / "report.html").read_text()
    assert prose(9)[:40] not in report and any(prose(n)[:40] in report for n in range(2))
    assert "By a Beam pipeline of its owner" in (tmp_path / "out" / "README.md").read_text()


@pytest.mark.parametrize(
    ("element", "step", "message"),
    [
        ("plain text", Deduplicate, "takes a webtext.Document, not 'plain text'"),
        (Document(url="http://a.example/", kind="link"), Extract, "Put Download before Extract"),
        (Document(id="x", kind="page", body=b"<p>"), Clean, "x is still a page. Put Extract first"),
        (Document(url="http://127.0.0.1:9/"), Download, 'give it kind="link"'),
    ],
)
def test_a_missing_step_is_named(element, step, message):
    with pytest.raises(Exception, match=re.escape(message)), pipeline() as own:
        own | beam.Create([element]) | step(settings=SETTINGS)


@pytest.mark.slow
def test_of_two_copies_with_one_id_the_one_that_stays_keeps_it(tmp_path):
    texts = write_texts(tmp_path / "texts", [prose(1)])
    with pipeline() as p:
        documents = p | ReadDocuments({"a": texts, "b": texts})
        both = documents | Deduplicate(settings={"dedup.priority": ["b"]}).with_dropped()
        tuple(both) | WriteCorpus(tmp_path / "out", settings={"tokenizer.name": "bytes"})
    dropped, kept = sorted(ledger(tmp_path / "out"), key=lambda row: row["source"])
    assert (dropped["reason"], kept["reason"]) == ("duplicate", None)
    assert dropped["id"] != dropped["kept_id"] == kept["id"]


@pytest.mark.slow
@pytest.mark.parametrize("numbers", [(1, 2), (2, 1)])
def test_the_order_of_arrival_does_not_decide_which_copy_stays(numbers):
    with pipeline() as p:
        copies = p | beam.Create([Document(text="same", metadata={"n": n}) for n in numbers], reshuffle=False)
        assert_that(copies | Deduplicate() | beam.Map(lambda kept: kept.metadata), equal_to([{"n": 1}]))


def test_a_folder_of_someone_else_s_is_refused_before_any_work(tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    with pytest.raises(webtext.Error, match="did not write"):
        pipeline() | beam.Create([]) | WriteCorpus(tmp_path, settings=SETTINGS)


def test_what_dask_would_get_wrong_is_refused(tmp_path):
    steps = Deduplicate(), Download(), WriteCorpus(tmp_path), Extract().with_dropped()
    for step in (*steps, Clean(settings=SETTINGS | {"boilerplate.enabled": True})):
        with pytest.raises(webtext.Error, match="cannot run on Beam's Dask runner"):
            pipeline("--runner=apache_beam.runners.dask.dask_runner.DaskRunner") | beam.Create([]) | step


@pytest.mark.slow
def test_the_rest_works_on_dask(tmp_path):
    texts, found = write_texts(tmp_path / "texts", [*map(prose, range(100)), "So short is this."]), tmp_path / "found"
    found.mkdir()
    with dask_scheduler(tmp_path) as address, dask_worker(address, tmp_path):
        flags = "--runner=apache_beam.runners.dask.dask_runner.DaskRunner", f"--dask_client_address={address}"
        with pipeline(*flags) as own:
            kept = own | ReadDocuments(texts) | Extract() | Clean(settings=SETTINGS)
            kept | beam.Map(lambda document: (found / document.source_id).write_text(document.text))
        own.result.client.close()
    assert {file.name: file.read_text() for file in found.iterdir()} == {str(n): prose(n) for n in range(100)}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["pages/news.warc.gz", "text/reuters.jsonl.gz"])
def test_real_data_gives_the_command_s_corpus(real_data, name, tmp_path):
    settings = {"tokenizer.name": "openai-community/gpt2"}
    build_with_transforms(real_data / name, tmp_path / "ours", settings)
    assert dataset(tmp_path / "command", real_data / name, *as_flags(settings)) == 0
    assert_same_corpus(tmp_path / "ours", tmp_path / "command")


@pytest.mark.slow
def test_a_pipeline_spares_a_finished_corpus_and_honours_its_removals(tmp_path):
    def write(**options):
        settings, texts = SETTINGS | {"mask.emails": True}, [f"{prose(0)} Again.", prose(1)]
        with pipeline() as own:
            given = own | beam.Create([Document(text=text, source_id="jo@corp.example") for text in texts])
            given | Clean(settings=settings) | WriteCorpus(out, settings=settings, **options)

    out, listed = tmp_path / "out", write_lines(tmp_path / "list", ["0"])
    assert dataset(out, write_texts(tmp_path / "texts", [prose(0), prose(2)])) == 0
    assert command("remove", out, "--list", listed) == 0
    with pytest.raises(webtext.Error, match="replace=True"):
        write()
    for options in ({"replace": True}, {}):
        write(**options)
        assert [(row["source_id"], row["text"]) for row in documents(out)] == [("<EMAIL>", prose(1))]
