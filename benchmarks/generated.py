"""Seeded inputs of any size."""

import io
import json
import random
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

from benchmarks.measure import PAGE_SETS
from benchmarks.page_sets import read_pages
from webtext.curate.demo.prose import articles

WORDS_PER_TEXT = 200
PLANTED_EVERY = 20  # the last two texts of every twenty are a planted pair


class Writer:
    """Draws words as often as they occur in real English."""

    def __init__(self) -> None:
        self._words = re.findall(r"\b[a-z]+\b", " ".join(" ".join(article) for article in articles(200)))
        self._random = random.Random(0)

    def text(self, words: int = WORDS_PER_TEXT) -> str:
        return " ".join(self._random.choices(self._words, k=words))

    def distinct(self, count: int) -> Iterator[str]:
        return (self.text() for _ in range(count))

    def with_pairs(self, count: int) -> Iterator[str]:
        """Pairs take turns at a similarity of 186/206 = 0.903, which must be found, and 185/207 = 0.894."""
        for block in range(count // PLANTED_EVERY):
            yield from self.distinct(PLANTED_EVERY - 2)
            own = 10 if block % 2 == 0 else 11
            shared = self.text(WORDS_PER_TEXT - own)
            # Different first words keep the two endings from sharing a 5-gram by chance.
            yield from (f"{shared} {mark} {self.text(own - 1)}" for mark in ("firstly", "secondly"))

    def near_copies(self, count: int, own_words: int) -> Iterator[str]:
        template = self.text(WORDS_PER_TEXT - own_words)
        return (f"{template} item{number} {self.text(own_words - 1)}" for number in range(count))

    def forms(self, count: int) -> Iterator[str]:
        """Ten slots take one of five values each, so no 5-gram is rare."""
        words = self.text().split()
        for _ in range(count):
            words[5::20] = (f"value{self._random.randrange(5)}" for _ in words[5::20])
            yield " ".join(words)

    def chain(self, count: int) -> Iterator[str]:
        words = self.text(8 * count + WORDS_PER_TEXT).split()
        return (" ".join(words[8 * number : 8 * number + WORDS_PER_TEXT]) for number in range(count))


def write_texts(path: Path, texts: Iterable[str], first_id: int = 0) -> Path:
    with path.open("w") as file:
        file.writelines(json.dumps({"id": n, "text": text}) + "\n" for n, text in enumerate(texts, first_id))
    return path


def write_links(path: Path, count: int, one_host: float = 0.0) -> Path:
    """One link in ten has a tracking parameter, and half of those repeat an earlier link."""
    with path.open("w") as file:
        for number in range(count):
            page, tracking = (number // 2, "?utm_source=feed") if number % 10 == 9 else (number, "")
            host = "big" if page % 100 < 100 * one_host else f"site{page * 7919 % 300_000}"
            file.write(f"https://www.{host}.example/2015/06/a-story-about-something-{page}.html{tracking}\n")
    return path


def write_distinct_pages(path: Path, copies: int) -> Path:
    """Copy the real pages, each time with other words in place of "the", "and", "of", "to" and "in"."""
    pages = [page for name in PAGE_SETS for page in read_pages(name)]
    headers = [("Content-Type", "text/html")]
    others = [b"this", b"that", b"with", b"from", b"for", b"about", b"over", b"some", b"each", b"any", b"all"]
    common = [b" the ", b" and ", b" of ", b" to ", b" in "]
    with path.open("wb") as file:
        writer = WARCWriter(file)
        for copy in range(copies):
            for url, body in pages:
                for shift, word in enumerate(common):
                    body = body.replace(word, b" %s " % others[(copy + shift) % len(others)])
                payload, http = (
                    io.BytesIO(body + b"<!-- %d -->" % copy),
                    StatusAndHeaders("200 OK", headers, "HTTP/1.1"),
                )
                writer.write_record(writer.create_warc_record(f"{url}#{copy}", "response", payload, http_headers=http))
    return path
