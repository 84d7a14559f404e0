"""Real pages with their reference texts, and the measure of an extracted text."""

import gzip
import json
import lzma
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from statistics import mean
from typing import NamedTuple
from urllib.parse import urlsplit

from warcio.archiveiterator import ArchiveIterator

from benchmarks.measure import data_folder
from webtext.curate.extract.selector.labels import words_of
from webtext.curate.extract.selector.training import fold_of

_UNDER_A_COUNTRY = ("co", "com", "org", "net", "ac", "gov", "edu", "or", "ne", "go")  # as in example.co.uk


class Labelled(NamedTuple):
    page_set: str
    url: str
    body: bytes
    text: str
    page_type: str | None
    title: str | None
    date: str | None

    @property
    def site(self) -> str:
        return site_of(self.url)

    @property
    def is_for_training(self) -> bool:
        return self.page_set in ("training", "news", "world") or (
            self.page_set == "legacy" and not fold_of(self.site, 2, "half")
        )

    @property
    def groups(self) -> list[str]:
        """The rows of a report that this page counts in."""
        return [self.page_set, f"{self.page_set}, {self.page_type}"] if self.page_type else [self.page_set]

    def score(self, text: str) -> "Score":
        return score(text, self.text, by_characters=self.page_set == "world")


def site_of(url: str) -> str:
    labels = (urlsplit(url).hostname or "").split(".")
    is_under_a_country = len(labels) > 2 and len(labels[-1]) == 2 and labels[-2] in _UNDER_A_COUNTRY
    return ".".join(labels[-3 if is_under_a_country else -2 :])


def read_pages(name: str) -> Iterator[tuple[str, bytes]]:
    archive = data_folder() / f"pages/{name}.warc.gz"
    with archive.open("rb") if archive.exists() else lzma.open(archive.with_suffix(".xz")) as file:
        for record in (record for record in ArchiveIterator(file) if record.rec_type == "response"):
            yield record.rec_headers["WARC-Target-URI"], record.content_stream().read()


def read_labelled(name: str) -> list[Labelled]:
    with gzip.open(data_folder() / f"pages/{name}.gold.jsonl.gz") as lines:
        labels = {label["url"]: label for label in map(json.loads, lines)}
    fields = ("text", "page_type", "title", "date")
    return [Labelled(name, url, body, *map(labels[url].get, fields)) for url, body in read_pages(name) if url in labels]


class Score(NamedTuple):
    """Of one page. A page with no output has recall 0 and no precision."""

    precision: float | None
    recall: float | None


def score(text: str, reference: str, by_characters: bool = False) -> Score:
    """Compare multisets of word 4-grams. `by_characters` makes a word of each Han, kana, Thai or Lao character."""

    def grams(text: str) -> Counter[tuple[str, ...]]:
        words = words_of(text) if by_characters else re.findall(r"\w+", text)
        return Counter(tuple(words[start : start + 4]) for start in range(max(len(words) - 3, bool(words))))

    found, wanted = grams(text), grams(reference)
    both = (found & wanted).total()
    return Score(both / found.total() if found else None, both / wanted.total() if wanted else None)


def summary(scores: Iterable[Score]) -> tuple[float, float, float]:
    """Return F1, precision and recall. The last two are means over the pages."""
    precision, recall = (mean(one for one in own if one is not None) for own in zip(*scores, strict=True))
    return 2 * precision * recall / (precision + recall), precision, recall
