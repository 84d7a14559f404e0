"""Collapses the white space of a block, as a browser does."""

import re

BREAK = "\x00"  # stands for <br>; the parser lets no such character through
_CHINESE = "\u3001-\u30ff\u3400-\u9fff\uff01-\uff65"  # with kana, and the punctuation of both
_BREAK_IN_CHINESE = re.compile(rf"([{_CHINESE}][”’]?)[ \t]*+\n[ \t\n]*+(?=[“‘]?[{_CHINESE}])")
_INVISIBLE = "\xad\u200b\u200c\u200d\u200e\u200f\u2060\ufeff \n"


def collapsed(source: str) -> str:
    """Return "" if nothing of it is seen."""
    text = source.strip()
    if not text.isprintable() or "  " in text:
        if "\n" in text and not text.isascii():
            text = _BREAK_IN_CHINESE.sub(r"\1", text)
        text = " ".join(text.split())
        if BREAK in text:
            text = "\n".join(filter(None, map(str.strip, text.split(BREAK))))
    return text if text.strip(_INVISIBLE) else ""
