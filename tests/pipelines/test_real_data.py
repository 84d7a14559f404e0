"""Quality on public data, which is no part of the project: these skip where it is absent."""

import collections
import gzip
import json
import re

import pytest

from benchmarks.extraction import extracted
from benchmarks.page_sets import read_labelled, read_pages, score, summary
from tests.support.runs import LOOPBACK, UNFILTERED, dataset, documents, fates, ledger, read
from tests.support.texts import write_lines
from tests.support.web import HOSTS, response
from webtext.curate.extract.charset import decode
from webtext.curate.extract.page import extract_page
from webtext.curate.fetch.client import Reply
from webtext.curate.fetch.robots import Robots
from webtext.curate.languages.detection import detect_language
from webtext.curate.links.urls import parse_url
from webtext.curate.records import hash_key
from webtext.curate.sources.streams import Damaged
from webtext.curate.text.repair import repair


def serve(web, pages, folder):
    """Serve pages under addresses of our own. Return the list, and each page's first address by its new one."""
    urls = {
        web.add(n % len(HOSTS), f"/{n}", response(body, content_type="text/html")): url
        for n, (url, body) in enumerate(pages)
    }
    return write_lines(folder / "links", urls), urls


def test_news_over_http(real_data, web, tmp_path):
    links, urls = serve(web, read_pages("news"), tmp_path)
    assert dataset(tmp_path / "out", links, *LOOPBACK, *UNFILTERED) == 0
    assert [row["url"] for row in ledger(tmp_path / "out")] == list(urls)
    texts = {urls[document["url"]]: document["text"] for document in documents(tmp_path / "out")}
    assert summary(score(texts.get(page.url, ""), page.text) for page in read_labelled("news"))[0] >= 0.965


@pytest.mark.slow
@pytest.mark.parametrize(("name", "least"), [("modern", 0.875), ("legacy", 0.915)])
def test_the_text_of_pages_that_the_model_never_saw(real_data, name, least):
    pages = [page for page in read_labelled(name) if not page.is_for_training]
    assert summary(score(extracted(page, "blocks").text, page.text) for page in pages)[0] >= least


@pytest.mark.slow
def test_wikipedia_under_its_own_and_other_addresses(real_data, web, tmp_path):
    archive = real_data / "pages/wikipedia.warc.gz"
    pages = list(read_pages("wikipedia"))
    # A mirror that has taken out Wikipedia's address is still known by its words.
    pages += [(url, body.replace(b"wikipedia.org", b"mirror.example")) for url, body in pages]
    links, _ = serve(web, pages, tmp_path)
    assert dataset(tmp_path / "out", archive, links, *LOOPBACK) == 1
    assert collections.Counter(fates(tmp_path / "out").values()) == {"wikipedia": 3 * 111}


def brute_force_duplicates(texts):
    """In the order of their hashes, compare each text with every kept one that shares a 5-gram, with plain sets."""
    kept, holders, duplicates = [], collections.defaultdict(list), {}
    for name, text in sorted(texts.items(), key=lambda named: hash_key(named[1])):
        words = re.findall(r"\w+", text.lower())
        grams = {" ".join(words[start : start + 5]) for start in range(max(len(words) - 4, 1))}
        for place, shared in sorted(collections.Counter(own for gram in grams for own in holders[gram]).items()):
            other, size = kept[place]
            if (similarity := shared / (len(grams) + size - shared)) >= 0.9:
                duplicates[name] = other, similarity
                break
        else:
            for gram in grams:
                holders[gram].append(len(kept))
            kept.append((name, len(grams)))
    return duplicates


@pytest.mark.slow
def test_reuters_equals_brute_force(real_data, tmp_path):
    stories, out = real_data / "text/reuters.jsonl.gz", tmp_path / "out"
    assert dataset(out, stories, *UNFILTERED, beam=()) == 0
    names = {row["id"]: row["source_id"] for row in ledger(out)}
    found = {row["source_id"]: (names[row["duplicate_of"]], row["similarity"]) for row in ledger(out) if row["reason"]}
    with gzip.open(stories) as lines:
        texts = {str(story["id"]): repair(story["text"]) for story in map(json.loads, lines)}
    assert len(found) > 400 and found == brute_force_duplicates(texts)


def test_the_2005_dumps(real_data, tmp_path):
    assert dataset(tmp_path / "out", real_data / "reddit/RS_v2_*", "--until", "links") == 0
    counts = json.loads((tmp_path / "out/work/counts.json").read_text())
    assert (counts["read"], counts["records"], len(ledger(tmp_path / "out"))) == (1182, 840, 840)


def test_warc_files_of_other_writers(real_data):
    for file in real_data.glob("warc/*/*"):
        if "trunc" in file.name:
            with pytest.raises(Damaged):
                read(file)
        else:
            records = read(file)
            assert bool(records) != (".wat" in file.name), file
            assert all(record.body and not record.drop for record in records), file


def test_robots_files(real_data):
    files = [
        Robots.from_outcome(Reply(200, {}, file.read_bytes()), "webtext") for file in real_data.glob("robots/*.txt")
    ]
    verdicts = collections.Counter(bool(robots.check(parse_url("http://a.example/search?q=x"))) for robots in files)
    assert (len(files), len(verdicts)) == (200, 2)
    assert all(robots.rules is not None and robots.crawl_delay >= 0 for robots in files)


def test_charsets(real_data):
    files = sorted(real_data.glob("charset/*.dat"))
    cases = {(file.name, n): case for file in files for n, case in enumerate(file.read_bytes().split(b"#data\n")) if n}
    otherwise = []
    for name, (body, label) in ((name, case.split(b"\n#encoding\n")) for name, case in cases.items()):
        body += b"" if label.startswith(b"UTF") else b"\xe9\xb1"  # most cases are all ASCII
        encoding = label.split()[0].decode().lower()
        if encoding != "windows-1252":  # the label of the cases that declare nothing, where we detect
            otherwise += [name] * (decode(body) != body.decode(encoding, "replace").lstrip("\ufeff"))
    assert len(cases) == 82
    late = [("tests1.dat", n) for n in range(52, 55)]  # their meta tags lie past the first 4,096 bytes
    assert otherwise == [("test-yahoo-jp.dat", 1), *late]  # that one's bytes are not what it declares


def test_mojibake(real_data):
    cases = [case for file in real_data.glob("mojibake/*.json") for case in json.loads(file.read_bytes())]
    assert len(cases) == 161
    wrong = [
        case["label"]
        for case in cases
        if case["expect"] == "pass" and repair(case["original"]) != case["fixed"].strip()
    ]
    # That case expects a control character to stay, and stored text has none.
    assert ["0x1A" in label for label in wrong] == [True]


def test_languages(real_data):
    with gzip.open(real_data / "language/udhr-paragraphs.jsonl.gz") as lines:
        english = collections.Counter(p["code"] for p in map(json.loads, lines) if detect_language(p["text"]) == "en")
    assert english.pop("eng") == 60
    assert sum(count for code, count in english.items() if code not in ("sco", "pcm", "tpi")) <= 10


@pytest.mark.slow
def test_english_pages_are_rarely_taken_for_dead_or_foreign(real_data):
    names = ("news", "modern", "legacy")
    pages = [body for name in names for _, body in read_pages(name)]
    found = [page for body in pages if (page := extract_page(body, "text/html", "blocks")).text]
    # The pages hold 15 real soft 404s and walls (model-labelled), so this allows two mistakes.
    assert sum(bool(page.dead_page) for page in found) < len(found) / 80
    assert sum(detect_language(page.text) == "und" for page in found) < len(found) / 100
