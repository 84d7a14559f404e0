"""Measures text against the user's lists of words and domains, and can drop it. No list comes with webtext."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from webtext.core.decoding import decode
from webtext.core.errors import UsageError, require
from webtext.core.settings import PATH
from webtext.curate.document import Document
from webtext.curate.filters.base import Filter, UserFiles
from webtext.curate.filters.rules import beyond, check_thresholds, low_quality
from webtext.curate.links.rules import domains_of
from webtext.curate.links.urls import MalformedUrl, parse_url
from webtext.curate.records import Drop, Reason
from webtext.curate.text.repair import repair
from webtext.curate.text.words import whole_words

_ADDRESS = re.compile(r"[\d.]+|\S*:[\da-f]*:\S*")
_LONGEST = 200  # characters of an entry


def read_words(text: str, file: str) -> Iterator[str]:
    """A line is a word or a phrase. It is repaired, as the text that it must match was."""
    for number, line in _lines(text):
        require(len(line) <= _LONGEST, f"{file}, line {number} is too long for a word or phrase. Put one on each line.")
        yield " ".join(repair(line).split())


def read_domains(text: str, file: str) -> Iterator[str]:
    """A line has domains, alone or after the address that a hosts file gives them."""
    for number, line in _lines(text):
        entries = line.partition("#")[0].replace(",", " ").split()
        for entry in entries[1:] if len(entries) > 1 and _ADDRESS.fullmatch(entries[0]) else entries:
            try:
                url = parse_url(entry if "://" in entry else f"http://{entry.lstrip('*.')}")
                if url.path != "/":
                    raise MalformedUrl("it has a path")
            except MalformedUrl as error:
                raise UsageError(f"{file}, line {number}: {entry[:80]!r} is not a domain ({error}).") from None
            yield url.site


def _words(text: str) -> list[str]:
    return whole_words(text.replace("-", " "))


def _lines(text: str) -> Iterator[tuple[int, str]]:
    lines = enumerate(map(str.strip, text.splitlines()), 1)
    return ((number, line) for number, line in lines if line and not line.startswith("#"))


class Offensive(Filter):
    @dataclass(frozen=True)
    class Settings:
        words: tuple[str, ...] = field(default=(), metadata=PATH)
        """Files with a word or phrase on each line."""
        domains: tuple[str, ...] = field(default=(), metadata=PATH)
        """Files with a domain on each line, or hosts files. A domain covers its subdomains. Its pages are still
        downloaded, and are then dropped as `blocked_domain`."""
        drop: bool = False
        """Drop the documents that the lists find. Otherwise they are only counted."""
        max_share: float = field(default=0.0, metadata={"needs": "drop"})
        """The share of a document's words that may be on a list before it is dropped."""

        def __post_init__(self) -> None:
            check_thresholds("offensive", self)
            has_list = bool(self.words or self.domains)
            require(has_list or not self.drop, "offensive.drop needs a list: set offensive.words or offensive.domains.")

    settings: Settings

    @property
    def is_on(self) -> bool:
        return bool(self.settings.words or self.settings.domains)

    def prepare(self, files: UserFiles) -> dict[str, bytes]:
        self.needs_origin = bool(self.settings.domains)
        return {
            "words": self._merge("words", read_words, files),
            "domains": self._merge("domains", read_domains, files),
        }

    def _merge(self, kind: str, read_entries: Callable[[str, str], Iterator[str]], files: UserFiles) -> bytes:
        entries: set[str] = set()
        for path in getattr(self.settings, kind):
            data = files.read(f"offensive.{kind}", path)
            try:
                listed = set(read_entries(decode(data), path))
            except UnicodeDecodeError as error:
                raise UsageError(
                    f"offensive.{kind}: {path} is not UTF-8 (byte {error.start}). Save it as UTF-8."
                ) from error
            require(bool(listed), f"offensive.{kind}: {path} lists nothing.")
            entries |= listed
        return "\n".join(sorted(entries)).encode()

    def setup(self, files: Mapping[str, bytes]) -> None:
        phrases, self._domains = files["words"].decode().splitlines(), frozenset(files["domains"].decode().splitlines())
        self._phrases: dict[str, list[list[str]]] = defaultdict(list)  # by their first word, the longest first
        for words in sorted(filter(None, map(_words, phrases)), key=len, reverse=True):
            self._phrases[words[0]].append(words)

    def apply(self, document: Document) -> Drop | None:
        settings = self.settings
        if domain := self._listed_domain(document.url) or self._listed_domain(document.final_url):
            if settings.drop:
                return Drop(Reason.BLOCKED_DOMAIN, domain, "offensive.domains")
            document.notes.add("offensive.domains", 1, "pages on a listed domain")
        words = _words(document.text) if self._phrases else []
        if hits := list(self._find(words)):
            total = max(sum(word[0].isalnum() for word in words), len(hits))
            if settings.drop and len(hits) / total > settings.max_share:
                evidence = f"{len(hits)} of {total} words, the first being {' '.join(hits[0])!r}"
                return low_quality("offensive.words", f"{beyond(len(hits) / total, settings.max_share)} ({evidence})")
            document.notes.add("offensive.words", len(hits), "words on a list")
        return None

    def _listed_domain(self, url: str | None) -> str | None:
        try:
            return next(filter(self._domains.__contains__, domains_of(parse_url(url or "").host)), None)
        except MalformedUrl:
            return None

    def _find(self, words: list[str]) -> Iterator[list[str]]:
        done = 0
        for start in (start for start, word in enumerate(words) if word in self._phrases):
            phrase = next((p for p in self._phrases[words[start]] if words[start : start + len(p)] == p), None)
            if phrase and start >= done:
                yield phrase
                done = start + len(phrase)
