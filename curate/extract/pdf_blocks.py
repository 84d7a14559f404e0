"""Joins the lines of a PDF's pages to paragraphs, and finds its running heads."""

import re
from collections import Counter
from collections.abc import Iterator

from webtext.curate.extract.block import Block

_NUMBER = re.compile(r"(?<!\d)\d{1,9}(?!\d)")
_SENTENCE_END = re.compile(r"""[.!?:。！？]["'”’)\]]*$""")
_ITEM = re.compile(r"[•▪●◦*–-] |\(?\d{1,2}[.)] ")
_CJK = re.compile("[\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]")
_FIGURE = re.compile(r"[-+−(]?[$€£]?\d[\d.,:/-]*[%)]?")
_WORD = re.compile(r"\w+(?:-\w+)*")
_SHARED_ENDING = re.compile(r"(?:and|or) \w+-\w|(?:und|oder) ")  # as after the "pre-" of "pre- and post-war"
_LEAST_REPEATS = 3  # of a running head
_EDGE = 2  # lines at the top and at the foot


def read_blocks(pages: list[list[str]]) -> Iterator[Block]:
    heads, spelling = _running_heads(pages), _Spelling(pages)
    parts: list[str] = []  # of the paragraph being read
    last, is_open = "", False
    for page, lines in enumerate(pages):
        lengths = sorted(map(len, lines))
        for number, line in enumerate(lines):
            if (page, number) in heads:
                yield Block(line)
                continue
            if parts and last[-1] == "-" and last[-2:-1].isalnum() and line[0].isalnum():
                if _SHARED_ENDING.match(line):
                    parts.append(" ")
                elif not spelling.keeps_hyphen(last, line):
                    parts[-1] = last[:-1]
            elif parts and _is_row(last) and _is_row(line):
                parts.append("\n")
            elif parts and (not is_open or _ITEM.match(line) or (_is_row(line) and _SENTENCE_END.search(last))):
                yield Block("".join(parts), kept=True)
                parts = []
            elif parts and not (_CJK.match(last[-1]) and _CJK.match(line)):
                parts.append(" ")
            parts.append(last := line)
            # A line that was broken for lack of room is about as long as the others.
            is_open = len(line) >= (0.85 if _SENTENCE_END.search(line) else 0.6) * lengths[len(lengths) * 3 // 4]
            is_open = is_open and not _is_row(line)
    if parts:
        yield Block("".join(parts), kept=True)


def _is_row(line: str) -> bool:
    cells = line.split()
    figures = sum(bool(_FIGURE.fullmatch(cell)) for cell in cells) if line[-1] in "0123456789%)" else 0
    return figures >= max(2, len(cells) / 2)


def _running_heads(pages: list[list[str]]) -> set[tuple[int, int]]:
    """Return the page and line of each. It stands at the edge of many pages, the same but for the page's number."""
    inner = {line for lines in pages for line in lines[_EDGE:-_EDGE]}
    forms = {
        (page, number): _forms(line, page) - {(line, None)} if line in inner else _forms(line, page)
        for page, lines in enumerate(pages)
        for number, line in enumerate(lines)
        if number < _EDGE or number >= len(lines) - _EDGE
    }
    on_pages = {(page, form) for (page, _), line_forms in forms.items() for form in line_forms}
    counts, least = Counter(form for _, form in on_pages), max(_LEAST_REPEATS, len(pages) / 3)
    return {place for place, line_forms in forms.items() if any(counts[form] >= least for form in line_forms)}


def _forms(line: str, page: int) -> set[tuple[str, int | None]]:
    """Return the line itself, and for each number that may count the pages, its pattern and the first page's number."""
    numbers = [*_NUMBER.finditer(line)]
    forms: set[tuple[str, int | None]] = {(line, None)} if any(map(str.isalpha, line)) or not numbers else set()
    for number in numbers[:2] + numbers[-2:]:
        rest = f"{line[: number.start()]}#{line[number.end() :]}"
        forms.add((rest if _is_row(line) else _NUMBER.sub("0", rest), int(number[0]) - page))
    return forms


class _Spelling:
    """Tells a word's own hyphen from one that only breaks it, by how the rest of the file writes that word."""

    def __init__(self, pages: list[list[str]]) -> None:
        words = Counter(word for lines in pages for line in lines for word in _WORD.findall(line.lower()))
        self._counts = Counter[str]()
        for word, count in words.items():
            pieces = word.split("-")
            for form in (*pieces, *map("{}-{}".format, pieces, pieces[1:])):
                self._counts[form] += count

    def keeps_hyphen(self, line: str, following: str) -> bool:
        before, after = _WORD.findall(line[-100:])[-1], _WORD.findall(following[:100])[0]
        left, right = before.rpartition("-")[2], after.partition("-")[0]
        if self._counts[f"{left}-{right}".lower()] or not (left[-1].isalpha() and right[0].isalpha()):
            return True
        if self._counts[f"{left}{right}".lower()]:
            return False
        return right.istitle() or (len(left) > 1 and left.isupper() and right.islower())  # Anglo-Saxon, EU-wide
