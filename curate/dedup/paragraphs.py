"""The long paragraphs of a text, and the text without some of them."""

import re
from collections.abc import Container, Iterator
from typing import NamedTuple

from webtext.curate.records import hash_key
from webtext.curate.text.code import looks_like_code, quoted_code
from webtext.curate.text.words import ends_sentence

# Lines up to an empty or an indented one.
_BLOCK = re.compile(r"^[^\S\n]*+\S.*(?:\n\S.*)*", re.MULTILINE)
_LINE = re.compile(r".+")
_WRAPPED_WIDTH = range(30, 101)
_MARKER = re.compile(r"\s*(?:[-*•#|>]|//|\d+[.)] )")
_SYMBOLS = re.compile(r"[{}\[\]<>=;_\\|]")


class Paragraph(NamedTuple):
    start: int
    end: int
    key: bytes  # the hash of its words, whatever the spaces between them


def long_paragraphs(text: str, min_characters: int) -> Iterator[Paragraph]:
    """A paragraph is a line, or the lines that one was wrapped into. Code is none."""
    quoted = quoted_code(text) if "```" in text or "~~~" in text else ()
    listings = iter(sorted((start, end) for start, end in quoted if "\n" in text[start:end]))
    listing = next(listings, None)
    for block in _BLOCK.finditer(text):
        if block.end() - block.start() < min_characters:
            continue
        for part in [block] if _is_wrapped(block[0]) else _LINE.finditer(text, *block.span()):
            while listing and listing[1] <= part.start():
                listing = next(listings, None)
            if listing and listing[0] < part.end():
                continue
            plain = " ".join(part[0].split())
            if len(plain) >= min_characters and not _is_code(plain):
                yield Paragraph(*part.span(), hash_key(plain))


def _is_wrapped(block: str) -> bool:
    """The items of a list have a marker, or differ in length, or all end alike."""
    *lines, last = block.split("\n")
    if not lines:
        return True
    if len(last) not in range(_WRAPPED_WIDTH.stop) or not ends_sentence(last.rstrip(" \"')”’")[-1:]):
        return False
    unfinished = sum(not ends_sentence(line.rstrip()[-1]) for line in lines)
    return 2 * unfinished >= len(lines) and all(
        len(line) in _WRAPPED_WIDTH and not _MARKER.match(line) for line in lines
    )


def _is_code(paragraph: str) -> bool:
    """Prose may quote a call, but then it ends as a sentence does."""
    symbols = len(_SYMBOLS.findall(paragraph))
    return symbols > len(paragraph) / 25 or (not ends_sentence(paragraph[-1]) and looks_like_code(paragraph))


def without(text: str, min_characters: int, cut: Container[bytes], once: Container[bytes]) -> tuple[str, list[str]]:
    """Return the text without the paragraphs in `cut` and the repeats of those in `once`, and what was taken out."""
    pieces, removed, seen, done = [], [], set(), 0
    for start, end, key in long_paragraphs(text, min_characters):
        if key in cut or (key in once and key in seen):
            removed.append(text[start:end])
            pieces.append(text[done:start])
            done = end
        seen.add(key)
    return ("".join(_joined([*pieces, text[done:]])).strip("\n") if removed else text), removed


def _joined(pieces: list[str]) -> Iterator[str]:
    """Of the gaps on both sides of a cut, the wider stays."""
    gap = 0
    for piece in pieces:
        gap = max(gap, len(piece) - len(piece.lstrip("\n")))
        if lines := piece.strip("\n"):
            yield "\n" * gap + lines
            gap = len(piece) - len(piece.rstrip("\n"))
