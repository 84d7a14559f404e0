"""Repairs text with ftfy, and leaves it valid UTF-8 without control characters."""

import re

import ftfy

from curate.records import valid_unicode

_CONFIG = ftfy.TextFixerConfig(explain=False)
# ftfy leaves a line alone if it is printable ASCII without an HTML entity.
_COULD_CHANGE = re.compile(r"[^\t\n -~]|&#?[0-9A-Za-z]{1,24};")
_PAGE_BREAK = re.compile(r"[\x0b\x0c\r\x85]")
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f\x7f-\x9f\ufffe\uffff]")


def repair(text: str) -> str:
    """
    >>> repair("  sch\\xc3\\xb6n &amp; \\u201cgut\\u201d\\x03\\r\\n")
    'schön & "gut"'
    """
    return valid_unicode(_CONTROL.sub("", _PAGE_BREAK.sub("\n", fix_text(text)))).strip()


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
        parts += [text[done:start], ftfy.fix_text(text[start:end], config)]
        done = end
    return "".join([*parts, text[done:]])
