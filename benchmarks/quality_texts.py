"""The real texts that the built-in quality model learns from, and their grades by the rubric in docs/quality.md."""

import csv
import gzip
import json
import random
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from warcio.archiveiterator import ArchiveIterator

from benchmarks.measure import data_folder
from benchmarks.page_sets import read_labelled, read_pages, site_of
from webtext.curate.document import Document
from webtext.curate.extract.layout import lay_out
from webtext.curate.extract.page import extract_page
from webtext.curate.settings import Writing

GRADES = Path(__file__).with_name("quality_grades.csv")
PAGE_SETS = ("news", "modern", "training", "legacy", "world", "wikipedia", "dolma")


class Text(NamedTuple):
    kind: str  # a set of pages, "leftovers", "reuters", "excerpts" or "fiction"
    name: str  # its set, and its place there
    site: str
    text: str

    @property
    def is_held_out(self) -> bool:
        return zlib.crc32(self.site.encode()) % 5 == 0


def grades() -> dict[str, int]:
    with GRADES.open() as file:
        return {row["name"]: int(row["grade"]) for row in csv.DictReader(file)}


def pages(page_set: str) -> Iterator[tuple[str, bytes]]:
    if page_set != "dolma":
        yield from read_pages(page_set)
        return
    for path in sorted((data_folder() / "warc/dolma").iterdir()):
        with path.open("rb") as file:
            for record in (record for record in ArchiveIterator(file) if record.rec_type == "response"):
                yield record.rec_headers["WARC-Target-URI"], record.content_stream().read()


def page_types() -> dict[str, str | None]:
    """By the names of the texts."""
    types = {}
    for page_set in ("modern", "training", "world"):
        by_url = {page.url: page.page_type for page in read_labelled(page_set)}
        types |= {f"{page_set} {number}": by_url.get(url) for number, (url, _) in enumerate(read_pages(page_set))}
    return types


def texts() -> Iterator[Text]:
    """Of a page come two: its main text, and the leftovers, which are the blocks that the extractor leaves out."""
    for page_set in PAGE_SETS:
        for number, (url, body) in enumerate(pages(page_set)):
            page = extract_page(body, "text/html", "blocks")
            leftovers = replace(page, text=lay_out([replace(block, kept=not block.kept) for block in page.blocks]))
            for kind, suffix, part in ((page_set, "", page), ("leftovers", " leftovers", leftovers)):
                text = part.as_document(Document(), Writing()).text
                yield Text(kind, f"{page_set} {number}{suffix}", site_of(url), text)
    files = {
        "reuters": "text/reuters.jsonl.gz",
        "excerpts": "text/webtext-excerpts.jsonl.gz",
        "fiction": "eval/lambada_test.jsonl",
    }
    for kind, file in files.items():
        with (gzip.open if file.endswith(".gz") else open)(data_folder() / file, "rb") as lines:
            for number, line in enumerate(lines):
                name = f"{kind} {number}"
                yield Text(kind, name, name, json.loads(line)["text"])


def spoiled(text: str, generator: random.Random) -> str:
    """Make garble or keyword stuffing of a text. A raw crawl has both, and the graded pages have next to none."""
    words = text.split(" ")[: generator.randrange(150, 1500)]
    if generator.random() < 0.3:
        return " ".join(generator.sample(words, len(words)))
    keywords = [word for word in words if len(word) > 3 and word.isalpha()] or words
    favourites = generator.choices(keywords, k=generator.randrange(2, 12))
    phrases = (
        " ".join(generator.choice(generator.choice([keywords, favourites])) for _ in range(generator.randrange(2, 7)))
        for _ in range(len(words) // 4)
    )
    return generator.choice([", ", " ", ". ", " - ", "\n"]).join(phrases)
