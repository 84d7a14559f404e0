"""The language of a text: its script first, then the best profile of that script, if that one fits."""

import functools
import math
import string

import numpy as np
from numpy.typing import NDArray

from webtext.curate.document import UNDETERMINED
from webtext.curate.languages import langdetect_profiles
from webtext.curate.languages.ngrams import FIRST_SCRIPT, Numbers, hash_n_grams, spelt
from webtext.curate.languages.profiles import (
    HAN,
    STEPS_PER_NAT,
    Profiles,
    distinct_rows,
    load_alphabet,
    load_english_words,
    load_profiles,
    load_scripts,
    rows_of,
    telling,
)

_SLICES, _SLICE_CHARACTERS = 4, 500
# What a letter counts in the choice of the script. Pages in any language have Latin names, menus and code.
_LETTER_WEIGHTS, _OTHER_LETTER = {"Latn": 2, HAN: 6, "Hang": 6}, 3

# These are in the profiles' steps.
_COMMON_LANGUAGE = 15  # a head start for langdetect's languages, which are most of the web
_ENGLISH_TENTHS = 7  # for each n-gram: other profiles know many English words, and English knows few of theirs
_NOISE = 3  # two relatives can differ by this much on an n-gram by chance
_UNDECIDED = 100  # a lead on which langdetect's profiles are asked too

# A text's n-grams must have this share of a language's usual weight, less what chance takes from a short text.
_MIN_FIT, _CHANCE = 0.62, 1.5
_PLAINLY_ENGLISH = 0.7
# English that fits less, such as a list of names, must have this share of English among its different words.
_MIN_ENGLISH_WORDS, _MIN_IN_A_TABLE = 0.2, 0.05
_TABLE_DIGITS = 0.1  # of the characters. Most words in such a table are abbreviations.


def detect_language(text: str) -> str:
    text, alphabet = sample(text), load_alphabet()
    characters = alphabet.characters(text)
    weights = _letter_weights()
    number = int((np.bincount(alphabet.script.take(characters), minlength=len(weights)) * weights).argmax())
    if number < FIRST_SCRIPT:
        return UNDETERMINED
    script, words = list(load_scripts())[number - FIRST_SCRIPT], alphabet.words(characters, number)
    profiles = load_profiles(script)
    short, long = (rows_of(hashes, len(profiles.weights)) for hashes in hash_n_grams(words))
    # A word that a page repeats is no new evidence.
    seen = distinct_rows(np.concatenate([short, long]), len(profiles.weights))
    scores = profiles.scores(seen) + _head_starts(script)
    best = _best(profiles, scores, seen, text)
    # Profiles only rank the languages that they know, so without a check Latin would be Italian.
    language, rows = profiles.codes[best], telling(script, short, long)
    fit = int(profiles.weights[rows, best].sum()) / len(rows) / float(profiles.usual[best])
    fits = fit >= _MIN_FIT - _CHANCE / math.sqrt(len(rows))
    if language == "en":  # if it won only by its own head start, it must show more
        fits = (fits and scores[best] == scores.max()) or fit >= _PLAINLY_ENGLISH or _has_english_words(words, text)
    return language if fits else UNDETERMINED


def sample(text: str) -> str:
    """Take slices from all over a long text, since its start is often a menu or an abstract."""
    if len(text) <= _SLICES * _SLICE_CHARACTERS:
        return text
    step = (len(text) - _SLICE_CHARACTERS) // (_SLICES - 1)
    return " ".join(text[start : start + _SLICE_CHARACTERS] for start in range(0, _SLICES * step, step))


@functools.cache
def _letter_weights() -> NDArray[np.int64]:
    return np.array([0, _OTHER_LETTER, 0, *(_LETTER_WEIGHTS.get(script, _OTHER_LETTER) for script in load_scripts())])


@functools.cache
def _head_starts(script: str) -> NDArray[np.int64]:
    return _COMMON_LANGUAGE * np.isin(load_scripts()[script], list(langdetect_profiles.LANGUAGES))


def _best(profiles: Profiles, scores: NDArray[np.int64], rows: Numbers, text: str) -> int:
    codes, scores = profiles.codes, scores.copy()
    if "en" in codes:
        scores[codes.index("en")] += _ENGLISH_TENTHS * len(rows) // 10
    first, *rivals = np.argsort(-scores, kind="stable")[:3].tolist()
    best: int = first
    for rival in rivals:
        is_close = scores[first] - scores[rival] < len(rows) // 2 + _COMMON_LANGUAGE
        if is_close and "en" not in (codes[best], codes[rival]):
            # Between relatives, only the n-grams that one has far more often count.
            differences = profiles.weights[rows, best].astype(np.int64) - profiles.weights[rows, rival]
            lead = float(scores[best] - scores[rival] - differences.clip(-_NOISE, _NOISE).sum())
            if abs(lead) < _UNDECIDED and {codes[best], codes[rival]} <= langdetect_profiles.LANGUAGES:
                lead += STEPS_PER_NAT * langdetect_profiles.lead(text, codes[best], codes[rival])
            if lead < 0:
                best = rival
    return best


def _has_english_words(words: Numbers, text: str) -> bool:
    longer = {word for word in spelt(words) if len(word) > 2}  # any language has some of the shorter ones
    is_table = sum(map(text.count, string.digits)) >= _TABLE_DIGITS * len(text)
    return len(longer & load_english_words()) > (_MIN_IN_A_TABLE if is_table else _MIN_ENGLISH_WORDS) * len(longer)
