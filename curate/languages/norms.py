"""What is normal in each language, for the published rules: limits, stop words and punctuation.

The limits in norms.jsonl are FineWeb-2's (Penedo et al. 2025, Apache-2.0). `python -m benchmarks.language_model`
writes it.
"""

import functools
import json
from dataclasses import dataclass, field
from pathlib import Path

FILE = Path(__file__).with_name("norms.jsonl")
# The rules whose limit follows the language, and FineWeb-2's name for each.
BY_LANGUAGE = {
    "gopher_repetition.max_lines": "dup_line_frac",
    **{f"gopher_repetition.max_top_{n}_gram": f"top_{n}_gram" for n in range(2, 5)},
    **{f"gopher_repetition.max_{n}_grams": f"dup_{n}_grams" for n in range(5, 11)},
    "gopher.min_word_length": "min_avg_word_length",
    "gopher.max_word_length": "max_avg_word_length",
    "gopher.min_alphabetic_words": "max_non_alpha_words_ratio",
    "fineweb.min_punctuated_lines": "line_punct_thr",
    "fineweb.max_lines_per_word": "new_line_ratio",
}


@dataclass(frozen=True)
class Norms:
    limits: dict[str, float | None] = field(default_factory=dict)  # by rule; None switches it off
    stop_words: tuple[str, ...] = ()
    has_spaces: bool = True  # if not, a stop word counts wherever it occurs
    has_full_stops: bool = True


ENGLISH = Norms(stop_words=("the", "be", "to", "of", "and", "that", "have", "with"))  # Gopher's
UNKNOWN = Norms(dict.fromkeys(("gopher.min_word_length", "gopher.max_word_length", "gopher.min_alphabetic_words")))


def norms_of(language: str) -> Norms:
    if language == "en":
        return ENGLISH
    return _load().get("zh-cn" if language == "zh" else language, UNKNOWN)  # a user's filter can name "zh"


@functools.cache
def _load() -> dict[str, Norms]:
    rows = map(json.loads, FILE.read_bytes().splitlines())
    return {row.pop("language"): Norms(**row | {"stop_words": tuple(row["stop_words"])}) for row in rows}
