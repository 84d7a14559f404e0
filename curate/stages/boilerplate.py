"""Lines that a site repeats on many of its pages, such as cookie notices and footers."""

import hashlib
from collections import Counter
from collections.abc import Container, Iterator
from dataclasses import dataclass, replace
from typing import Any

from webtext.curate.document import Document
from webtext.curate.links.urls import MalformedUrl, parse_url
from webtext.curate.records import hash_key
from webtext.curate.stages.base import CorpusStage, Member, Members

# Near-copies of an article share all its lines. So only a page with this share of text of its own is counted.
MIN_OWN_TEXT = 0.2
# A page that is little but this much repeated text is an article which other pages quote, as pages of comments do.
_ARTICLE_CHARACTERS = 1000


class RemoveBoilerplate(CorpusStage):
    """Lines are counted twice. The first count finds the pages with text of their own, and the second counts those."""

    @dataclass(frozen=True)
    class Settings:
        min_pages: int

    def __init__(self, min_pages: int) -> None:
        super().__init__(self.Settings(min_pages))
        self.fewest_members = min_pages

    def emit(self, document: Document) -> Iterator[tuple[int, Any]]:
        if site := site_of(document):
            text = hash_key(f"{site}\0{document.text}")[:8]  # exact copies count once
            for line, share in line_shares(site, document.text).items():
                yield line, (text, share, True)

    def decide(self, key: int, members: Members) -> Iterator[tuple[Member, Any]]:
        originals = {text for *_, (text, _, is_original) in members if is_original}
        if len(originals) >= self.settings.min_pages:
            for member in members:
                text, share, _ = member.value
                yield member, (key, text, share)

    def emit_again(self, decisions: list[Any]) -> Iterator[tuple[int, Any]]:
        is_original = 1 - sum(share for *_, share in decisions) >= MIN_OWN_TEXT
        for line, text, share in decisions:
            yield line, (text, share, is_original)

    def apply_decisions(self, document: Document, decisions: list[Any]) -> Document:
        return remove_lines(document, {line for line, *_ in decisions})


def site_of(document: Document) -> str | None:
    try:
        return parse_url(document.final_url or document.url or "").site
    except MalformedUrl:
        return None


def hashed_lines(site: str, text: str) -> Iterator[tuple[str, int | None]]:
    """Yield each line with 63 bits that stand for it on this site. Code, and a line with no letter, get none."""
    in_code = False
    for line in text.split("\n"):
        is_fence = line.lstrip().startswith("```")
        in_code ^= is_fence and line.count("```") == 1
        if in_code or is_fence or not any(map(str.isalpha, line)):
            yield line, None
        else:
            plain = " ".join([site, *line.casefold().split()])
            yield line, int.from_bytes(hashlib.blake2b(plain.encode(), digest_size=8).digest()) >> 1


def remove_lines(document: Document, repeated: Container[int | None]) -> Document:
    kept, removed, after_removal = list[str](), 0, False
    for line, number in hashed_lines(site, document.text) if (site := site_of(document)) else ():
        if number in repeated:
            removed, after_removal = removed + 1, True
        elif line.strip() or not (after_removal and kept and not kept[-1].strip()):  # one gap is enough
            kept.append(line)
            after_removal = False
    text = "\n".join(kept).strip()
    is_article = len(document.text) - len(text) >= _ARTICLE_CHARACTERS and len(text) < MIN_OWN_TEXT * len(document.text)
    if not removed or is_article:
        return document
    document.notes.add("boilerplate", removed, "lines removed")
    return replace(document, text=text)


def line_shares(site: str, text: str) -> dict[int, float]:
    """Return the share of a text's characters that each of its distinct lines has."""
    sizes: Counter[int | None] = Counter()
    for line, number in hashed_lines(site, text):
        sizes[number] += len(line)
    total = sizes.total()
    return {number: size / total for number, size in sizes.items() if number is not None}
