"""The lines of one page of a PDF. Where PDFium's text is ambiguous, the places of the glyphs decide."""

import ctypes
import re
import unicodedata
from typing import NamedTuple

import pypdfium2
import pypdfium2.raw as pdfium

from webtext.curate.extract.markup.raised import write_shifted
from webtext.curate.records import valid_unicode

_HYPHEN = re.compile("[\x02\ufffe](?:\r\n)?")  # how PDFium gives a hyphen at the end of a line
# Accents, and the combining form of each.
_COMBINING = {"`": "\u0300", "´": "\u0301", "ˆ": "\u0302", "^": "\u0302", "˜": "\u0303", "~": "\u0303", "ˇ": "\u030c"}
_COMBINING |= {accent: unicodedata.normalize("NFKD", accent)[-1] for accent in "¯˘˙¨˚˝¸˛"}
_ACCENT = re.compile(f"[{re.escape(''.join(_COMBINING))}]")
# Typesetters move * and ~ off the baseline, so what follows those is not shifted.
_MAY_BE_SHIFTED = re.compile(r"(?<=[^\s*~])(\r\n| )?([-−–+]?\d|(?<=\d)[a-z]|(?<=\d\r\n)[a-z])")
_LEAST_RISE, _LEAST_FALL, _MOST_SHIFT, _WIDEST_GAP = 0.15, 0.1, 0.7, 0.2  # in heights of a line
_NARROWEST_SPACE = 0.12
_LONGEST_SCRIPT, _LONGEST_LINE = 12, 120  # characters

_Edit = tuple[int, int, str]  # the start and end of what a text replaces


class _Glyph(NamedTuple):
    left: float
    right: float
    baseline: float
    height: float


def read_lines(page: pypdfium2.PdfPage) -> list[str]:
    glyphs = _Glyphs(page.get_textpage())
    pieces, done = [], 0
    for start, end, replacement in sorted([*glyphs.accents(), *glyphs.scripts()]):
        if start >= done:
            pieces += [glyphs.text[done:start], replacement]
            done = end
    text = valid_unicode(_HYPHEN.sub("-\n", "".join([*pieces, glyphs.text[done:]])))
    return [line for line in (" ".join(line.split()) for line in text.splitlines()) if line]


class _Glyphs:
    def __init__(self, layer: pypdfium2.PdfTextPage) -> None:
        self._layer = layer
        # PDFium counts in UTF-16, so a character beyond it stays a pair of surrogates until the edits are made.
        self.text: str = re.sub("[\U00010000-\U0010ffff]", _surrogates, layer.get_text_range())

    def _at(self, place: int) -> _Glyph | None:
        """None stands for white space, which PDFium often makes up, and for a glyph that is not upright."""
        if not 0 <= place < len(self.text) or self.text[place].isspace():
            return None
        layer, box, x, y = self._layer.raw, pdfium.FS_RECTF(), ctypes.c_double(), ctypes.c_double()
        index = pdfium.FPDFText_GetCharIndexFromTextIndex(layer, place)
        if not pdfium.FPDFText_GetLooseCharBox(layer, index, box) or not pdfium.FPDFText_GetCharOrigin(
            layer, index, x, y
        ):
            return None
        is_turned = 0.5 < pdfium.FPDFText_GetCharAngle(layer, index) < 5.8  # radians; italics may be slanted a little
        return None if is_turned else _Glyph(box.left, box.right, y.value, box.top - box.bottom)

    def accents(self) -> list[_Edit]:
        """TeX draws an accent as a glyph of its own, over or under its letter."""
        edits: list[_Edit] = []
        for match in _ACCENT.finditer(self.text):
            if (letter := self._under(match.start())) is not None:
                edits += self._accented(match.start(), letter)
        return edits

    def _under(self, at: int) -> int | None:
        """PDFium sorts the pieces of a line from left to right, which can put an accent after the rest of its line."""
        if (accent := self._at(at)) is None:
            return None
        middle = (accent.left + accent.right) / 2
        is_adrift = not self.text[at - 1 : at].strip() or not self.text[at + 1 : at + 2].strip()
        for place in (at + 1, at - 1, at + 2, at + 3, *range(at - 2, at - (_LONGEST_LINE if is_adrift else 4), -1)):
            letter = self._at(place)
            is_over = letter and letter.left < middle < letter.right
            if letter and is_over and abs(letter.baseline - accent.baseline) < _MOST_SHIFT * letter.height:
                return place if self.text[place].isalpha() else None
        return None

    def _accented(self, accent: int, letter: int) -> list[_Edit]:
        text = self.text
        joined = unicodedata.normalize("NFC", text[letter].replace("ı", "i") + _COMBINING[text[accent]])
        start, end = accent, accent + 1
        while start and text[start - 1].isspace():
            start -= 1
        while end < len(text) and text[end].isspace():
            end += 1
        # The white space that PDFium made up around the accent goes with it.
        before, after = self._at(start - 1), self._at(end)
        if before and after and abs(before.baseline - after.baseline) < _LEAST_FALL * after.height:
            return [(letter, letter + 1, joined), (start, end, " " if _is_gap(before, after, _NARROWEST_SPACE) else "")]
        return [(letter, letter + 1, joined), (accent, accent + 1, "")]

    def scripts(self) -> list[_Edit]:
        """Raised and lowered figures are written as on a web page."""
        edits: list[_Edit] = []
        for match in _MAY_BE_SHIFTED.finditer(self.text):
            start, first = match.start(), match.start(2)
            if edits and start <= edits[-1][1]:
                continue
            base, script = self._at(start - 1), self._at(first)
            if base and script and (kind := _shift(base, script)):
                edits.append(self._script(kind, start, first, base, script))
        return edits

    def _script(self, kind: str, start: int, first: int, base: _Glyph, last: _Glyph) -> _Edit:
        text, end = self.text, first + 1
        while end - first < _LONGEST_SCRIPT and (glyph := self._at(end)) and abs(glyph.baseline - last.baseline) < 0.5:
            end, last = end + 1, glyph
        written = write_shifted(kind, text[first:end], text[max(start - 20, 0) : start])
        rest = end + len(text[end : end + 4]) - len(text[end : end + 4].lstrip())
        after = self._at(rest)
        if after and abs(after.baseline - base.baseline) < _LEAST_FALL * base.height:  # the line goes on
            is_apart = (
                " " in text[end:rest]
                or _is_gap(last, after, _NARROWEST_SPACE)
                or (kind == "sup" and text[rest].isalnum())
            )
            return start, rest, f"{written} " if is_apart else written
        return start, end, written


def _surrogates(match: re.Match[str]) -> str:
    high, low = divmod(ord(match[0]) - 0x10000, 0x400)
    return chr(0xD800 + high) + chr(0xDC00 + low)


def _is_gap(left: _Glyph, right: _Glyph, least: float = _WIDEST_GAP) -> bool:
    return right.left - left.right > least * max(left.height, right.height)


def _shift(base: _Glyph, script: _Glyph) -> str | None:
    """After a mark that opens a footnote, the text falls back to its baseline. That is no script: it is larger."""
    if base.height <= 0 or _is_gap(base, script) or script.left < base.left or script.height > 1.1 * base.height:
        return None
    rise = (script.baseline - base.baseline) / base.height
    if _LEAST_RISE < rise < _MOST_SHIFT:
        return "sup"
    return "sub" if _LEAST_FALL < -rise < _MOST_SHIFT and script.height < 0.9 * base.height else None
