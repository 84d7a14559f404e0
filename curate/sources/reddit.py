"""Which Reddit posts count. Dumps of different years give the same field different types."""

import math
import re
from collections.abc import Mapping
from typing import Any

from webtext.curate.records import Skipped
from webtext.curate.sources.streams import Unreadable

_THOUSANDS = re.compile(r"(?<=\d)(?<!^0)[,.' \xa0\u202f](?=\d{3}(?:\D|$))")
_TRUE = frozenset({"true", "t", "1", "1.0", "yes", "y", "wahr", "vrai", "verdadero"})


def check_post(post: Mapping[str, Any], min_score: int) -> Skipped | None:
    """Raises ValueError if its score is no number."""
    is_self = post.get("is_self")
    if _is_true(is_self) or (is_self in (None, "") and str(post.get("domain")).startswith("self.")):
        return Skipped.SELF_POST
    if _is_true(post.get("over_18")):
        return Skipped.OVER_18
    score = _score(post.get("score"))
    if 0 < score % 1 < 1 and min_score > 0:
        raise Unreadable(
            f"its score {score} is no Reddit karma. To keep links whatever their score, set links.min_score=0"
        )
    return Skipped.LOW_SCORE if score < min_score else None


def _score(value: Any) -> float:
    """Read a score of any of the types that dumps have used. A post without one has earned nothing."""
    if type(value) is int:
        return value
    text = _THOUSANDS.sub("", str(value).strip()) if isinstance(value, str) else str(value)
    score = 0.0 if value is None or text.lower() in ("", "null", "none") else float(text.replace(",", "."))
    return 0.0 if math.isnan(score) else score


def _is_true(value: Any) -> bool:
    return value is True or (bool(value) and str(value).strip().lower() in _TRUE)


def seconds(value: Any) -> int | None:
    try:
        seconds = value.timestamp() if hasattr(value, "timestamp") else float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return int(seconds) if 0 < seconds < 2**33 else None
