"""Repairs text with ftfy, and leaves it valid UTF-8 without control characters."""

import re

import ftfy

_CONFIG = ftfy.TextFixerConfig(explain=False)
# Mojibake takes two characters outside ASCII in a row. One of these between ASCII ones is what it seems.
TYPOGRAPHY = "‘’“”–—…•·°£€©®™×«»\xa0áàäçéèêíïñóöúü"
# In a line of printable ASCII and such typography, without an HTML entity, ftfy only straightens the quotes.
_COULD_CHANGE = re.compile(rf"[^\t\n -%'-~](?:(?<![&{TYPOGRAPHY}])|(?<=&)#?[0-9A-Za-z]{{1,24}};|(?<!&)[^\x00-\x7f])")
_PAGE_BREAKS = "\x0b\x0c\r\x85"
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ufffe\uffff]")


def repair(text: str) -> str:
    """
    >>> repair("  sch\\xc3\\xb6n &amp; \\u201cgut\\u201d\\x03\\r\\n")
    'schön & "gut"'
    """
    return _CONTROL.sub(lambda found: "\n" * (found[0] in _PAGE_BREAKS), fix_text(text)).strip()


def fix_text(text: str) -> str:
    """Return what ftfy.fix_text does, but call it only on the lines that could change."""
    # From the first line with a "<" on, ftfy takes the text for HTML and leaves its entities.
    first_tag = text.find("<")
    markup_from = text.rfind("\n", 0, first_tag) + 1 if first_tag >= 0 else len(text)
    parts, done = [], 0
    while found := _COULD_CHANGE.search(text, done):
        start = max(text.rfind("\n", done, found.start()) + 1, done)
        end = text.find("\n", found.start()) + 1 or len(text)
        config = _CONFIG._replace(unescape_html=False) if start > markup_from else _CONFIG
        parts += [_straighten(text[done:start]), ftfy.fix_text(text[start:end], config)]
        done = end
    return "".join([*parts, _straighten(text[done:])])


def _straighten(text: str) -> str:
    return text.replace("‘", "'").replace("’", "'").replace("“", '"').replace("”", '"')
