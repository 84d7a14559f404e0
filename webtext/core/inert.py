"""Text from the web, made fit to show on a page or in a terminal."""

import re

# Controls, marks that turn the direction of text around, and what UTF-8 cannot hold. Joiners stay: scripts need them.
_UNSEEN = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def visible(text: str) -> str:
    r"""Spell out each character that would act instead of show.

    >>> print(visible("exe.\u202egpj \x1b[2J"))
    exe.\u202egpj \x1b[2J
    """
    return _UNSEEN.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str) -> str:
    return visible(text.replace("\n", " "))


def cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"
