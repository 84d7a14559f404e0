"""FineWeb's own rules (Penedo et al. 2024, section 3.6, and the code that built it)."""

from collections.abc import Iterator
from dataclasses import dataclass

from webtext.curate.document import Document
from webtext.curate.filters.base import Filter, Verdict
from webtext.curate.filters.gopher_repetition import repeated_characters
from webtext.curate.filters.rules import check_limits, check_thresholds, share, tokens_of
from webtext.curate.text.words import ends_sentence, width


class FineWeb(Filter):
    needs_origin = False

    @dataclass(frozen=True)
    class Settings:
        enabled: bool = False
        """Drop a document that breaks any of these limits."""
        min_punctuated_lines: float = 0.12
        """The smallest share of lines that end a sentence."""
        max_short_lines: float = 0.67
        """The largest share of short lines."""
        short_line_length: int = 30
        """A line is short if it has at most this many characters."""
        max_repeated_characters: float = 0.01
        """The largest share of characters in lines that repeat an earlier one."""
        max_lines_per_word: float = 0.3
        """The most line breaks per token. Blank lines count too, unless C4's rules have removed them."""
        fixed: tuple[str, ...] = ()
        """Limits that keep their English default in all languages. A limit that you set to its default is added."""

        def __post_init__(self) -> None:
            check_thresholds("fineweb", self)

    settings: Settings

    def apply(self, document: Document) -> Verdict:
        return check_limits("fineweb", self.settings, document, measures(document, self.settings.short_line_length))


def measures(document: Document, short: int) -> Iterator[tuple[str, float]]:
    lines, breaks = [line for line in document.text.split("\n") if line.strip()], document.text.count("\n")
    yield "min_punctuated_lines", share(sum(ends_sentence(line[-1]) for line in lines), len(lines))
    yield "max_short_lines", share(sum(len(line) <= short and width(line) <= short for line in lines), len(lines))
    yield "max_repeated_characters", share(repeated_characters(lines), len(document.text) - breaks)
    yield "max_lines_per_word", share(breaks, len(tokens_of(document.text)))
