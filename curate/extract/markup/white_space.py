"""Collapses the white space of a block, as a browser does."""

import re

from webtext.curate.text.repair import mend_encoding

BREAK = "\x00"  # stands for <br>; the parser lets no such character through
_CHINESE = "\u3001-\u30ff\u3400-\u9fff\uff01-\uff65"  # with kana, and the punctuation of both
_BREAK_IN_CHINESE = re.compile(rf"([{_CHINESE}][”’]?)[ \t]*+\n[ \t\n]*+(?=[“‘]?[{_CHINESE}])")
_INVISIBLE = "\xad\u200b\u200c\u200d\u200e\u200f\u2060\ufeff \n"
_LATER_BYTES = bytes(range(0x80, 0xC0))  # of a character in UTF-8
_LATER_CHARACTERS = _LATER_BYTES.decode("latin-1") + _LATER_BYTES.decode("cp1252", "ignore")
_SPACE_IN_MOJIBAKE = re.compile(rf"[\xc2-\xf4][{_LATER_CHARACTERS}]{{0,2}}[\x85\xa0]")
_SPACE_AFTER_CAPITALS = re.compile("(?<=[A-ZÀ-ÞĐ][Ã-Þ])\xa0")  # after VIÐ, AMANHÃ or ĐÃ, it is what it seems


def with_whole_letters(text: str) -> str:
    """Mend a text whose mojibake holds white space. Once that is collapsed, the repair cannot tell the letter.

    >>> with_whole_letters("citt\\xc3\\xa0")
    'città'
    """
    if ("\xa0" in text or "\x85" in text) and _SPACE_IN_MOJIBAKE.search(text):
        return mend_encoding(_SPACE_AFTER_CAPITALS.sub(" ", text))
    return text


def collapsed(source: str) -> str:
    """Return "" if nothing of it is seen."""
    text = with_whole_letters(source).strip()
    if not text.isprintable() or "  " in text:
        if "\n" in text and not text.isascii():
            text = _BREAK_IN_CHINESE.sub(r"\1", text)
        text = " ".join(text.split())
        if BREAK in text:
            text = "\n".join(filter(None, map(str.strip, text.split(BREAK))))
    return text if text.strip(_INVISIBLE) else ""
