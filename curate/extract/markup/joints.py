"""Tells whether two inline elements that touch are two words, which a style sheet sets apart, or parts of one."""

import re

_FRACTION = re.compile(r"\d+ ?[⁄/] ?\d")
_ORDINAL = re.compile(r"(?:st|nd|rd|th|er|re|e|ème|s|º|ª)\b", re.IGNORECASE)
_FIELD = re.compile(
    r"(?<![a-z])(?:amount|qty|quantity|unit|name|ingredient|label|value|author|date|price|tag|category|badge"
    r"|[mp][lrxse]-[1-9]\d?)(?![a-z])",
    re.IGNORECASE,
)


def are_apart(before: str, after: str, classes: tuple[str, str], follows_a_gap: bool) -> bool:
    """`follows_a_gap` says that the first was itself set apart from an element before it, as in a row of fields."""
    last, first, are_unlike = before[-1:], after[:1], classes[0] != classes[1]
    if not (last.isalnum() and first.isalnum()) or max(last, first) >= "\u2e80":  # Chinese has no spaces
        return False
    if last.isdigit():
        return not _ORDINAL.match(after) and (are_unlike or after[:2].isalpha())
    if last.islower() and not first.islower():
        return are_unlike
    return follows_a_gap or (are_unlike and len(before) > 1 and all(map(_FIELD.search, classes)))


def is_apart_from_text(before: str, after: str) -> bool:
    """Of an element right after bare text: a fraction after its whole number, or a sentence after a word."""
    last = before[-1:]
    if last.isdigit() and _FRACTION.match(after):
        return True
    return (last.islower() or last.isdigit()) and after[:1].isupper() and after.count(" ") > 1
