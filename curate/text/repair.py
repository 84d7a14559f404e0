"""Repairs text with ftfy where that does no harm, and leaves it valid UTF-8 without control characters."""

import contextlib
import functools
import re
import unicodedata
from collections.abc import Callable

import ftfy
from ftfy.badness import is_bad
from ftfy.chardata import CONTROL_CHARS, HTML_ENTITY_RE, LIGATURES, WIDTH_MAP
from ftfy.fixes import uncurl_quotes

from webtext.curate.text.code import looks_like_code, split_code
from webtext.curate.text.source_code import is_source_code

# Quotes and widths are done here, since they depend on the script.
_PROSE = ftfy.TextFixerConfig(explain=False, unescape_html=False, uncurl_quotes=False, fix_character_width=False)
_WITH_ENTITIES = _PROSE._replace(unescape_html=True)
_CODE = _PROSE._replace(fix_latin_ligatures=False, normalization=None)
# Mojibake takes two characters outside ASCII in a row. One of these between ASCII ones is what it seems.
TYPOGRAPHY = "‘’“”–—…•·°£€©®™×«»\xa0áàäçéèêíïñóöúü"
# In a line of printable ASCII and such typography, without an HTML entity, only the quotes change.
_COULD_CHANGE = re.compile(rf"[^\t\n -%'-~](?:(?<![&{TYPOGRAPHY}])|(?<=&)#?[0-9A-Za-z]{{1,24}};|(?<!&)[^\x00-\x7f])")
# Besides mojibake, entities and what is not in NFC, ftfy changes only these.
_FIXED_BY_FTFY = re.compile(f"[{''.join(map(chr, [*CONTROL_CHARS, *LIGATURES]))}\r\x80-\x9f\u2028\u2029\ud800-\udfff]")
# These pairs are valid UTF-8 by chance: "21 Å²", "√π", "NESTLÉ®", "Spaß“", and the end of “IRMÃ”.
_CORRECT_PAIR = re.compile(
    r"((?<![^\W\d])(?<![^\x00-\x7f\xa0])[Å√×Ø÷][¹²³¼½¾°±πΩµ∞](?![^\W\d]|[^\x00-\x7f])"
    r"|(?<![^\s(])“[ -%'-~]{0,80}Ã”(?![^\W\d]|[^\x00-\x7f])"
    r"|(?:(?<=[A-Z]{2})[É-ÖØ-Þ]|(?<=[a-z]{2})ß)[®™©…”“’‘»«](?![^\W\d]|[^\x00-\x7f]))"
)
# Soft hyphens and spaces of no width go. So do joiners, but only next to ASCII: other scripts and emoji need them.
_INVISIBLE = re.compile("[\xad\u200b\u2060\ufeff]|[\u200c\u200d](?<![^\x00-\x7f].)[\u200c\u200d]*(?![^\x00-\u024f])")
_CJK = re.compile("[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3]")
_CJK_WIDTHS = {code: narrow for code, narrow in WIDTH_MAP.items() if code > 0xFF60 or narrow.isalnum()}
_WIDTH = re.compile("[\u3000\uff01-\uffef]")
_PAGE_BREAKS = "\x0b\x0c\r\x85"
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ufffe\uffff]")
_WRONGLY_DECODED = re.compile("[\xc2-\xf4][\xa0-\xbf]?[\x80-\x9f]")  # no code holds these controls on purpose
_NOT_IN_WINDOWS = re.compile("[\x80\x82-\x8c\x8e\x91-\x9c\x9e\x9f]")  # Windows-1252 reads these bytes as signs
_DASH_WITHOUT_CURL = re.compile('â€"(?<!"...)')  # after a quote, it is a quotation of the two characters
_SURROGATE = re.compile("[\ud800-\udfff]")


def repair(text: str, from_markup: bool = False) -> str:
    """A text that is `from_markup` has its entities decoded already, and its code marked. Source code stays as it is.

    >>> repair("  sch\\xc3\\xb6n &amp; \\u201cgut\\u201d\\x03\\r\\n")
    'schön & "gut"'
    """
    if not from_markup and is_source_code(text):
        return _SURROGATE.sub("\ufffd", text.replace("\r\n", "\n"))
    pieces, decodes = [], not from_markup
    has_cjk = functools.cache(lambda: bool(_CJK.search(text)))
    for piece, is_code in split_code(text, from_markup):
        if is_code:
            piece = _SURROGATE.sub("\ufffd", piece.replace("\r\n", "\n"))
            piece = _without_controls(ftfy.fix_encoding(piece) if _WRONGLY_DECODED.search(piece) else piece)
        else:
            piece, decodes = _fix_prose(piece, decodes, has_cjk)
        pieces.append(piece)
    if from_markup and len(pieces) > 1 and not pieces[0].strip():  # code at the start keeps its indentation
        return "".join(pieces[1:]).rstrip()
    return "".join(pieces).strip()


def mend_encoding(text: str) -> str:
    """Undo wrong decoding, and change nothing else."""
    parts = _CORRECT_PAIR.split(_prepared_for_ftfy(text))
    parts[::2] = map(ftfy.fix_encoding, parts[::2])
    return "".join(parts)


def _fix_prose(text: str, decodes: bool, has_cjk: Callable[[], bool]) -> tuple[str, bool]:
    """ftfy is slow, so it gets only the lines that could change. Also return whether entities are still decoded."""
    lines = text.split("\n")
    for number, line in enumerate(lines):
        decodes = decodes and "<" not in line  # from here on, the text may be showing HTML
        if line.isascii() and "&" not in line and line.isprintable():
            continue
        if _COULD_CHANGE.search(line):
            line = line.removesuffix("\r") if number + 1 < len(lines) else line
            lines[number] = _without_controls(_fix_line(line, decodes, has_cjk))
        else:
            straight = line.replace("‘", "'").replace("’", "'").replace("“", '"').replace("”", '"')
            if straight != line and not looks_like_code(line):
                lines[number] = straight
    return "\n".join(lines), decodes


def _fix_line(line: str, decodes: bool, has_cjk: Callable[[], bool]) -> str:
    is_code = looks_like_code(line)
    config = _CODE if is_code else _WITH_ENTITIES if decodes else _PROSE
    parts = _CORRECT_PAIR.split(_prepared_for_ftfy(line))
    parts[::2] = (ftfy.fix_text(part, config) if _needs_ftfy(part) else part for part in parts[::2])
    line = _INVISIBLE.sub("", "".join(parts))
    if is_code:
        return line
    wide = len(_CJK.findall(line))
    if _WIDTH.search(line):
        line = line.translate(_CJK_WIDTHS if wide or has_cjk() else WIDTH_MAP)
    return unicodedata.normalize("NFC", line if 4 * wide > len(line) else uncurl_quotes(line))


def _prepared_for_ftfy(text: str) -> str:
    """ftfy takes UTF-8 that was read as Latin-9 for other letters, and misses a dash whose mojibake lost its curl."""
    if _NOT_IN_WINDOWS.search(text):
        with contextlib.suppress(UnicodeError):
            return text.encode("iso8859-15").decode()
    return _DASH_WITHOUT_CURL.sub("â€”", text)


def _needs_ftfy(text: str) -> bool:
    if len(text) > _PROSE.max_decode_length:  # it would be judged in pieces
        return True
    is_suspect = _FIXED_BY_FTFY.search(text) or ("&" in text and HTML_ENTITY_RE.search(text)) or is_bad(text)
    return bool(is_suspect) or not unicodedata.is_normalized("NFC", text)


def _without_controls(text: str) -> str:
    return _CONTROL.sub(lambda match: "\n" if match[0] in _PAGE_BREAKS else "", text)
