"""Coverage-guided fuzzing of the parsers that we wrote. A parser may fail only with its own clear error.

pip install atheris
python -m tests.fuzz urls|lists|documents|archives|warc|charset|pages|texts|shards -max_total_time=600 -timeout=10

`pages` and `texts` reach the compiled core. To run them under AddressSanitizer, take a checkout with no binaries:

export CC=clang LDSHARED="clang -shared" CFLAGS="-O1 -fsanitize=address,fuzzer-no-link"
python setup.py build_ext --inplace --force
export PYTHONMALLOC=malloc ASAN_OPTIONS=detect_leaks=0
export LD_PRELOAD=$(python -c "import atheris; print(atheris.path())")/asan_with_fuzzer.so
"""

import contextlib
import gzip
import sys
import tempfile
from pathlib import Path

import atheris
import numpy as np

with atheris.instrument_imports(include=["webtext", "csv"]):
    from tests.support.pages import article
    from tests.support.runs import read
    from tests.support.texts import pack, warc
    from webtext.core.backoff import retry_after
    from webtext.core.errors import WebtextError
    from webtext.corpus.shards import Shard, index_bytes, token_type
    from webtext.curate.dedup.shingles import shingles
    from webtext.curate.dedup.signatures import signature
    from webtext.curate.extract.charset import decode
    from webtext.curate.extract.page import extract_page
    from webtext.curate.fetch.client import Reply
    from webtext.curate.fetch.replies import redirect_target
    from webtext.curate.languages.detection import detect_language
    from webtext.curate.links.urls import MalformedUrl, parse_url
    from webtext.curate.sources.streams import Damaged, Unreadable, window_bytes, zstd
    from webtext.curate.text.repair import repair

FOLDER = Path(tempfile.mkdtemp())


def urls(data):
    reply = Reply(302, dict.fromkeys(("location", "retry-after"), data.decode("latin-1")))
    redirect_target(parse_url("http://a.example/b/c"), reply)
    assert retry_after(reply.headers["retry-after"]) >= 0
    with contextlib.suppress(MalformedUrl):
        url = parse_url(data.decode(errors="replace"))
        assert parse_url(str(url)) == url


def inputs(data):
    (FOLDER / "in").mkdir(exist_ok=True)
    (FOLDER / "in" / "file").write_bytes(data)
    window_bytes(data)
    with contextlib.suppress(Damaged, Unreadable):
        for record in read(FOLDER / ("in" if len(data) % 2 else "in/file"), max_page_bytes=5000, max_record_bytes=900):
            if not isinstance(record, str):  # all of it must be storable
                f"{record.url}{record.source_id}{record.content_type}{record.drop and record.drop.detail}".encode()


def charset(data):
    decode(data).encode()


def pages(data):
    with contextlib.suppress(RecursionError):  # which drops the page
        extract_page(data, "text/html", "blocks")


def texts(data):
    signature(shingles(text := repair(data.decode(errors="replace"))))
    detect_language(text)


def shards(data):
    (FOLDER / "shard.idx").write_bytes(data)
    (FOLDER / "shard.bin").write_bytes(bytes(8))
    with contextlib.suppress(WebtextError):
        assert sum(map(len, shard := Shard(FOLDER / "shard"))) == len(shard.tokens)


LISTS = [
    b"# list\nhttp://a.example/1,2\nb.example/x\n",
    b'Title\n\nid;URL;score;text\n1;"http://a.example/";3;"a\nb"\n',
    "sep=\t\nx\thttp://a.example/\t5\n".encode("utf-16"),
    b'{"url": "http://a.example/", "score": "3", "is_self": false, "id": 1}\n{"text": "a\\ud83d"}\n',
]
DOCUMENTS = [
    b'[\n {"text": "a", "metadata": "{\\"url\\": \\"x\\"}"},\n "http://a.example/"\n]',
    b'{"data": [{"url": "http://a.example/", "body": ["b", {"c": 1}]}]}',
    b'<?xml version="1.0"?><urlset xmlns="u"><url><loc>http://a.example/&amp;</loc></url></urlset>',
    b'<!DOCTYPE feed><feed xml:base="http://a.example/"><entry><link href="b"/></entry></feed>',
    b"<meta charset=utf-8><p>One</p>",
    b"Text\n\nIt was, as http://a.example/ says, a long day.\n",
]
CHUNKED = [("Transfer-Encoding", "chunked"), ("Content-Encoding", "gzip")]
PAGES = [("http://a.example/", b"17\r\n%s\r\n0\r\n\r\n" % gzip.compress(b"<p>"), CHUNKED, "200 OK"), ("x", "<p>")]
TARGETS = {
    "urls": (
        urls,
        [b"http://u@www.B\xc3\xbc.example:80/a/../%7e?utm_a=1&amp;b#c", b"//[::1]", b"Sun, 6 Nov 1994 08:49 GMT"],
    ),
    "lists": (inputs, [*LISTS, gzip.compress(LISTS[0]), zstd.compress(LISTS[3])]),
    "documents": (inputs, DOCUMENTS),
    "archives": (inputs, [pack(kind, {"a/b.jsonl": LISTS[3], "README": b"Hi"}) for kind in ("zip", "tar")]),
    "warc": (inputs, [warc(PAGES, gzip=False), warc(PAGES)]),
    "charset": (
        charset,
        [b"<meta charset=gbk>\xb0\xa1", b"<!-- --><meta http-equiv=content-type content='charset=koi8-r'>\xe9"],
    ),
    "pages": (
        pages,
        [
            article("<ol start=3><li>a<br><code>b</code></ol><table><tr><th>c<td colspan=2>中<tr><td>e<td>f").encode(),
            b"<p><template shadowrootmode=open>a<slot></slot></template><a href=/ class=camelCase>b</a><pre>c",
        ],
    ),
    "texts": (texts, ["One two, three_4 five six.\n中文 İ Ã© &amp; `a`".encode()]),
    "shards": (shards, [index_bytes(np.array([3, 1]), token_type(10))]),
}

if __name__ == "__main__":
    target, seeds = TARGETS[sys.argv[1]]
    (FOLDER / "seeds").mkdir()
    for number, seed in enumerate(seeds):
        (FOLDER / "seeds" / str(number)).write_bytes(seed)
    atheris.Setup([sys.argv[0], str(FOLDER / "seeds"), f"-artifact_prefix={FOLDER}/", *sys.argv[2:]], target)
    atheris.Fuzz()
