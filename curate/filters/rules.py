"""What the published rules share. A rule has the name of its setting; docs/filters.md gives their sources."""

import dataclasses
import functools
import math
from collections.abc import Iterable
from typing import Any

from webtext.core.errors import require
from webtext.curate.document import Document
from webtext.curate.languages.norms import BY_LANGUAGE, norms_of
from webtext.curate.records import Drop, Reason
from webtext.curate.text import words

BATCH = 64  # documents that meet a filter together

_NEED_FULL_STOPS = frozenset({"c4.terminal_punctuation", "c4.min_sentences", "fineweb.min_punctuated_lines"})

# Words and punctuation marks. Several filters count those of the same batch.
tokens_of = functools.lru_cache(BATCH)(words.tokens)


def fits(rule: str, document: Document) -> bool:
    """Tell whether a rule suits a document's language, and note it if not. Thai has no full stop."""
    norms = norms_of(document.language)
    lacks_words = rule == "gopher.min_stop_words" and not norms.stop_words
    if unfit := lacks_words or (rule in _NEED_FULL_STOPS and not norms.has_full_stops):
        document.notes.switched_off.add(rule)
    return not unfit


def check_limits(section: str, settings: Any, document: Document, measures: Iterable[tuple[str, float]]) -> Drop | None:
    """Hold each measure against the limit of its name, which starts with min_ or max_, until one fails."""
    limits = norms_of(document.language).limits
    for name, value in measures:
        rule, limit = f"{section}.{name}", getattr(settings, name)
        if rule in limits and limit == getattr(type(settings), name) and name not in settings.fixed:
            limit = limits[rule]
        if limit is None:
            document.notes.switched_off.add(rule)
        elif fits(rule, document) and (value < limit if name.startswith("min_") else value > limit):
            return low_quality(rule, beyond(value, limit))
    return None


def check_thresholds(section: str, settings: Any) -> None:
    """Whole numbers are counts, and other numbers are shares unless their name ends in `_length`."""
    for field in dataclasses.fields(settings):
        value, key = getattr(settings, field.name), f"{section}.{field.name}"
        if field.type is float and not field.name.endswith("_length"):
            require(0 <= value <= 1, f"{key} is a share from 0 to 1, not {value}.")
        elif field.type in (int, float):
            require(0 <= value < math.inf, f"{key} must be a number of 0 or more, not {value}.")
    for name in getattr(settings, "fixed", ()):
        require(f"{section}.{name}" in BY_LANGUAGE, f"{section}.fixed has {name}, which does not follow the language.")


def low_quality(rule: str, evidence: str) -> Drop:
    return Drop(Reason.LOW_QUALITY, evidence, rule)


def share(part: float, whole: int) -> float:
    """Never more than 1, so that a limit of 1 turns a rule off."""
    return min(part / whole, 1.0) if whole else 0.0


def beyond(value: float, limit: float) -> str:
    """
    >>> beyond(31, 50), beyond(0.79996, 0.8), beyond(2 / 3, 0.3)
    ('31 is below 50', '0.79996 is below 0.8', '0.667 is above 0.3')
    """
    shown = next((rounded for digits in range(3, 16) if (rounded := round(value, digits)) != limit), value)
    return f"{shown} is {'below' if value < limit else 'above'} {limit}"
