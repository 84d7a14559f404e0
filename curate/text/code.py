"""Tells code from prose in a text, so that what is right for prose is not done to code."""

import re
from collections.abc import Iterator

CODE_MARK = "\x02"  # extraction puts one on each side of what the page shows as code

_FENCE = re.compile(r"^[ \t]{0,12}(`{3,}+|~{3,}+)[ \t]*+([^\n`]{0,80}?)[ \t\r]*$", re.MULTILINE)
_BACKTICKS = re.compile(r"`(?<![`\w]`)(`?)[^`\n]{1,200}+`\1(?![`\w])")
_CODE_LINE = re.compile(
    r"""\w\((?:[frbu]?["'`]|/) | \w[\])]?\ ?(?:[:+.=!]?=|=>)\ ?[frbu]?["'`\[{] | "\ ?:\ ?["\[{]
    | \w\)\s*[;{]\s*$ | ["'][)\]}]+[;,]\s*$ | "&\#?\w+;" | '&\#?\w+;'
    | ^\s*(?:(?:return|echo|print|printf|puts|case|assert|yield)\ (?:-\w\ )?["'] | (?:>>>|\$)\ [a-z])""",
    re.VERBOSE,
)


def split_code(text: str, is_marked: bool) -> Iterator[tuple[str, bool]]:
    """Yield the pieces of a text, each with whether it is code: marked, fenced, or between backticks."""
    for number, part in enumerate(text.split(CODE_MARK) if is_marked else [text]):
        done = 0
        for start, end in () if number % 2 else quoted_code(part):
            yield from ((part[done:start], False), (part[start:end], True))
            done = end
        yield part[done:], bool(number % 2)


def quoted_code(text: str) -> Iterator[tuple[int, int]]:
    """A fence that is never closed holds no code. Nor does a bare ~~~, which also parts the scenes of a story."""
    done, opening = 0, None
    for fence in _FENCE.finditer(text) if "```" in text or "~~~" in text else ():
        if opening is None:
            opening = fence if fence[1][0] == "`" or fence[2].isalnum() else None
        elif fence[1].startswith(opening[1]) and not fence[2]:
            yield from (match.span() for match in _BACKTICKS.finditer(text, done, opening.start()))
            yield opening.start(), (done := fence.end(1))
            opening = None
    if "`" in text:
        yield from (match.span() for match in _BACKTICKS.finditer(text, done))


def looks_like_code(line: str) -> bool:
    """Go by the syntax around string literals, where a changed character does the harm.

    >>> looks_like_code('greeting = "hello"'), looks_like_code('She called it "fine" (twice).')
    (True, False)
    """
    return ('"' in line or "'" in line or "{" in line or line.rstrip().endswith(";")) and bool(_CODE_LINE.search(line))
