"""The language of a text, by langdetect's profiles.

Profiles only rank the 55 languages that they know, so Irish would come out as English. The winner
must therefore also fit the text, or the answer is "und", undetermined.
"""

import re
from collections.abc import Sequence

import numpy as np

from webtext.core.errors import require, suggestion
from webtext.curate.document import UNDETERMINED
from webtext.curate.filters.profiles import language_names, load_profiles, n_grams, normalize
from webtext.curate.records import Drop, Reason

_SLICES, _SLICE_CHARACTERS = 4, 500
_CHECKED_CHARACTERS = 250
# Common English words that are not also common in a neighbouring language, as "a", "an", "in" and "is" are.
_ENGLISH_WORDS = frozenset(
    "the of and to that for it with as was on be by at this are from or have has not but they which you we his her "  # noqa: SIM905
    "their will would can all were been its there he she had who if any shall".split()
)
# Share of known 3-grams, plus twice the share of those words. Prose reaches 1.5 and Gaelic 0.65.
_MIN_ENGLISH_FIT = 0.8
_PLAINLY_ENGLISH = 0.2  # a share of those words that spares the count of 3-grams
_MIN_KNOWN_LETTERS = 0.5
_SHARED_ALPHABETS = re.compile("[A-Za-z\xc0-\u02af\u1e00-\u1eff]+"), re.compile("[\u0400-\u052f]+")  # Latin, Cyrillic
_MIN_OWN_SCRIPT = 0.25
_MAX_FOREIGN_LETTERS = 0.015  # names bring in fewer; an alphabet of its own, such as Maltese, brings in 2% to 15%
_MAX_SURPRISE = 0.7  # 98 in 100 paragraphs of a language stay below 0.45, technical ones too; Irish has 0.9
# langdetect folds each of these scripts into one letter.
_HANGUL, _KANA, _HAN = re.compile("\uac00"), re.compile("[\u3042\u30a2]"), re.compile("[\u4e00-\u9fff]")


def detect_language(text: str) -> str:
    profiles, words = load_profiles(), normalize(_sample(text))
    if not words:
        return UNDETERMINED
    letters, pairs, triples = n_grams(words)
    scores = dict(zip(profiles.languages, profiles.scores(np.concatenate([letters, pairs, triples])), strict=True))
    language = max(scores, key=scores.__getitem__)
    if language in ("ja", "ko", "zh-cn", "zh-tw"):
        return _by_script(words) or max(("zh-cn", "zh-tw"), key=scores.__getitem__)
    if language == "en":
        words = words.lower()
        common = sum(map(_ENGLISH_WORDS.__contains__, words.split())) / (words.count(" ") + 1)
        fits = common >= _PLAINLY_ENGLISH or profiles.coverage(n_grams(words)[2], "en") + 2 * common >= _MIN_ENGLISH_FIT
    else:
        fits = profiles.coverage(letters, language) >= _MIN_KNOWN_LETTERS and _is_spelt_as(words, language)
    return language if fits else UNDETERMINED


def confidence(text: str) -> float:
    """Return the share of up to ten slices that are in the language of the whole.

    langdetect's own probability is next to 1 for any long text, even one that is half in another language.
    """
    language, count = detect_language(text), min(max(len(text) // _CHECKED_CHARACTERS, 1), 10)
    slices = (text[number * len(text) // count :][:_CHECKED_CHARACTERS] for number in range(count))
    return 0.0 if language == UNDETERMINED else sum(detect_language(piece) == language for piece in slices) / count


def _is_spelt_as(words: str, language: str) -> bool:
    """Tell a language from those without a profile that share its alphabet, as Belarusian shares Russian's."""
    profiles = load_profiles()
    alphabet = next(
        (letters for letters in _SHARED_ALPHABETS if letters.match(profiles.commonest_letter[language])), None
    )
    if alphabet is None:
        return True
    in_script = " ".join(alphabet.findall(words))  # names and quotations in other scripts say nothing
    if len(in_script) < len(words) * _MIN_OWN_SCRIPT:
        return False
    letters, pairs, _ = n_grams(in_script)
    foreign = round((1 - profiles.coverage(letters, language)) * len(letters))
    return (
        foreign <= max(_MAX_FOREIGN_LETTERS * len(letters), 1) and profiles.surprise(pairs, language) <= _MAX_SURPRISE
    )


def _sample(text: str) -> str:
    """Take slices from all over a long text, since its start is often a menu or an abstract."""
    if len(text) <= _SLICES * _SLICE_CHARACTERS:
        return text
    step = (len(text) - _SLICE_CHARACTERS) // (_SLICES - 1)
    return " ".join(text[start : start + _SLICE_CHARACTERS] for start in range(0, _SLICES * step, step))


def _by_script(words: str) -> str | None:
    """The Korean profile knows many traditional Chinese characters, but Korean has Hangul and Japanese has kana."""
    hangul, kana, han = (len(script.findall(words)) for script in (_HANGUL, _KANA, _HAN))
    if max(hangul, kana) > han / 10:
        return "ko" if hangul > kana else "ja"
    return None if han else UNDETERMINED


def check_wanted(language: str, wanted: Sequence[str]) -> Drop | None:
    if not wanted or language in wanted or language.partition("-")[0] in wanted:
        return None
    return Drop(Reason.LANGUAGE, language)


def check_languages(wanted: Sequence[str]) -> None:
    known = [*language_names(), "zh", UNDETERMINED]
    for language in wanted:
        remedy = suggestion(language.lower()[:2], known)
        require(language in known, f"filter.languages has {language!r}, which is none of {', '.join(known)}.{remedy}")
