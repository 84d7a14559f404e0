"""Gopher's quality rules (Rae et al. 2021, appendix A.1.1)."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from webtext.curate.document import Document
from webtext.curate.filters.base import Filter, Verdict
from webtext.curate.filters.rules import check_limits, check_thresholds, share, tokens_of
from webtext.curate.languages.norms import ENGLISH, norms_of

_BULLETS = ("-", "•")
_ELLIPSES = ("...", "…")


class Gopher(Filter):
    needs_origin = False

    @dataclass(frozen=True)
    class Settings:
        enabled: bool = False
        """Drop a document that breaks any of these limits."""
        min_words: int = 50
        """The fewest words."""
        max_words: int = 100_000
        """The most words."""
        min_word_length: float = 3.0
        """The lowest mean length of a word."""
        max_word_length: float = 10.0
        """The highest mean length of a word."""
        max_hashes: float = 0.1
        """The most `#` signs per token."""
        max_ellipses: float = 0.1
        """The most ellipses per token."""
        max_bullet_lines: float = 0.9
        """The largest share of lines that start with `-` or `•`."""
        max_ellipsis_lines: float = 0.3
        """The largest share of lines that end in an ellipsis."""
        min_alphabetic_words: float = 0.8
        """The smallest share of tokens with a letter. Punctuation counts against it, as in FineWeb's code."""
        min_stop_words: int = 2
        """How many of *the, be, to, of, and, that, have, with* must occur, or of the language's own stop words."""
        fixed: tuple[str, ...] = ()
        """Limits that keep their English default in all languages. A limit that you set to its default is added."""

        def __post_init__(self) -> None:
            check_thresholds("gopher", self)

    settings: Settings

    def apply(self, document: Document) -> Verdict:
        return check_limits("gopher", self.settings, document, measures(document))


def measures(document: Document) -> Iterator[tuple[str, float]]:
    text, tokens = document.text, Counter(tokens_of(document.text))
    words = letters = alphabetic = 0
    for token, count in tokens.items():
        has_letter = token.isalpha() or any(map(str.isalpha, token))
        if has_letter or any(map(str.isalnum, token)):
            words += count
            letters += count * len(token)
            alphabetic += count * has_letter
    yield "min_words", words
    yield "max_words", words
    yield "min_word_length", letters / max(words, 1)
    yield "max_word_length", letters / max(words, 1)
    yield "max_hashes", share(text.count("#"), tokens.total())
    yield "max_ellipses", share(sum(map(text.count, _ELLIPSES)), tokens.total())
    lines = [line.strip() for line in text.splitlines()]
    yield "max_bullet_lines", share(sum(line.startswith(_BULLETS) for line in lines), len(lines))
    yield "max_ellipsis_lines", share(sum(line.endswith(_ELLIPSES) for line in lines), len(lines))
    yield "min_alphabetic_words", share(alphabetic, tokens.total())
    norms = norms_of(document.language)
    searched = tokens if norms.has_spaces else text
    yield "min_stop_words", sum(word in searched for word in norms.stop_words or ENGLISH.stop_words)
