"""C4's rules (Raffel et al. 2020, section 2.2, and the code that built it). Most remove lines; three drop the page."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from webtext.curate.document import Document
from webtext.curate.filters.base import Filter, Verdict
from webtext.curate.filters.rules import check_limits, check_thresholds, fits, low_quality, share
from webtext.curate.text.words import count_sentences, ends_sentence, spaced_words

_CITATION = re.compile(r"\[(?:\d*|edit|citation needed)\]")
_POLICY = re.compile(r"terms of use|(?:privacy|cookie) policy|use(?:s| of)? cookies")
_QUOTES = "»« \xa0"  # these also serve as arrows, so a full stop must come before them


class C4(Filter):
    needs_origin = False

    @dataclass(frozen=True)
    class Settings:
        enabled: bool = False
        """Apply these rules, and remove empty lines."""
        max_word_length: int = 1000
        """Remove a line that has a longer word."""
        citations: bool = True
        """Remove marks such as `[12]` and `[edit]`."""
        terminal_punctuation: bool = True
        """Remove a line that does not end as a sentence or a quotation does."""
        min_line_words: int = 3
        """Remove a line that has fewer words."""
        lorem_ipsum: bool = True
        """Drop a document with "lorem ipsum" in a line that the rules above did not remove."""
        javascript: bool = True
        """Remove a line that names JavaScript."""
        curly_brackets: bool = True
        """Drop a document with `{` in a line that the rules above did not remove."""
        policies: bool = True
        """Remove a line about cookies, a privacy policy or terms of use."""
        min_sentences: int = 5
        """Drop a document that has fewer sentences left."""

        def __post_init__(self) -> None:
            check_thresholds("c4", self)

    settings: Settings

    def apply(self, document: Document) -> Verdict:
        settings = self.settings
        kept, sentences = [], 0
        for number, line in enumerate(document.text.splitlines(), 1):
            words = spaced_words(line)
            if settings.citations:
                line, citations = _CITATION.subn("", line)
                document.notes.add("c4.citations", citations, "marks removed")
            line = line.strip()
            if not line:
                continue
            lower = line.lower()
            if max(map(len, words)) > settings.max_word_length:
                rule = "max_word_length"
            elif (
                settings.terminal_punctuation
                and fits("c4.terminal_punctuation", document)
                and not _is_finished(line, document.language)
            ):
                rule = "terminal_punctuation"
            elif len(words) < settings.min_line_words:
                rule = "min_line_words"
            elif settings.lorem_ipsum and "lorem ipsum" in lower:
                return low_quality("c4.lorem_ipsum", f"in line {number}")
            elif settings.javascript and "javascript" in lower:
                rule = "javascript"
            elif settings.curly_brackets and "{" in line:
                return low_quality("c4.curly_brackets", f"in line {number}")
            elif settings.policies and _POLICY.search(lower):
                rule = "policies"
            else:
                kept.append(line)
                sentences += count_sentences(line) if sentences < settings.min_sentences else 0
                continue
            document.notes.add(f"c4.{rule}", 1, "lines removed")
        too_few = check_limits("c4", settings, document, [("min_sentences", sentences)])
        return too_few or replace(document, text="\n".join(kept))


def measures(document: Document) -> Iterator[tuple[str, float]]:
    """Return the sentences in the lines that end as one does, and the share of those lines."""
    lines = [line for line in map(str.strip, _CITATION.sub("", document.text).splitlines()) if line]
    finished = [line for line in lines if _is_finished(line, document.language)]
    yield "min_sentences", sum(map(count_sentences, finished))
    yield "finished_lines", share(len(finished), len(lines))


def _is_finished(line: str, language: str) -> bool:
    said = line.rstrip(_QUOTES)
    if line[-1] in "\"'」』" or (language == "el" and said.endswith(";")):  # Greek's question mark
        return True
    return ends_sentence(said[-1:]) and not said.endswith("...")
