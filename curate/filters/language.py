"""Which detector names a document's language, and whether that language is wanted."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from webtext.core.errors import UsageError, require, suggestion
from webtext.core.settings import PATH
from webtext.curate.document import UNDETERMINED
from webtext.curate.filters.base import Filter, UserFiles
from webtext.curate.languages import langdetect_profiles
from webtext.curate.languages.codes import CHINESE, TWO_LETTERS, language_of
from webtext.curate.languages.detection import detect_language
from webtext.curate.languages.fasttext_model import FastTextModel, find_file
from webtext.curate.languages.profiles import load_scripts, usual_script
from webtext.curate.records import Drop, Reason

_CHECKED_CHARACTERS = 250
_CODE = re.compile(r"([a-z]{2,3})(-[A-Z][a-z]{3})?")
# Other names under which a language is wanted. "no" has always kept both kinds of Norwegian.
_ALSO = {"zh-cn": ("zh", "zh-Hans"), "zh-tw": ("zh", "zh-Hant"), "no": ("nb",), "nn": ("no",), "ak": ("tw",)}


class Language(Filter):
    """Brings language.model to the workers. The chain asks it for the language, before and after the other filters."""

    needs_origin = False

    @dataclass(frozen=True)
    class Settings:
        model: str = field(default="", metadata=PATH)
        """A fastText model to use in place of the built-in detector: a file, or `OWNER/NAME[/FILE]` on the Hub."""

        def __post_init__(self) -> None:
            if self.model == "none":
                object.__setattr__(self, "model", "")

    settings: Settings

    @property
    def is_on(self) -> bool:
        return bool(self.settings.model)

    def prepare(self, files: UserFiles) -> dict[str, bytes]:
        data = files.read("language.model", find_file(self.settings.model))
        self.languages = sorted(FastTextModel(data, self.settings.model).languages)
        return {"model": data}

    def setup(self, files: Mapping[str, bytes]) -> None:
        self.detect = FastTextModel(files["model"], self.settings.model).detect


def confidence(text: str) -> float:
    """Return the share of up to ten slices that are in the language of the whole.

    A probability would be next to 1 for any long text, even one that is half in another language.
    """
    language, count = detect_language(text), min(max(len(text) // _CHECKED_CHARACTERS, 1), 10)
    slices = (text[number * len(text) // count :][:_CHECKED_CHARACTERS] for number in range(count))
    return 0.0 if language == UNDETERMINED else sum(detect_language(piece) == language for piece in slices) / count


def check_wanted(language: str, wanted: Sequence[str]) -> Drop | None:
    if not wanted or language in wanted or not _names(language).isdisjoint(wanted):
        return None
    return Drop(Reason.LANGUAGE, language)


def _names(language: str) -> set[str]:
    """Return the entries of filter.languages that keep a language."""
    names, (bare, _, script) = {language, *_ALSO.get(language, ())}, language.partition("-")
    if not script:
        names.add(f"{language}-{usual_script(language)}")
    elif len(script) != 4 or bare not in langdetect_profiles.LANGUAGES:  # "ar" has never kept Arabic in Latin letters
        names.add(bare)
    return names


def check_languages(wanted: Sequence[str]) -> None:
    """Refuse what no detector can answer. `check_detectable` follows, once the model has been read."""
    for language in wanted:
        parts = _CODE.fullmatch(language)
        name = parts[1] if parts else language.lower()[:2]
        code = language_of(name)
        is_code = bool(parts) and code == name and (len(name) == 3 or name in TWO_LETTERS.values())
        remedy = f" Did you mean {code}?" if code in TWO_LETTERS.values() else ""
        require(
            is_code or language in CHINESE.values(),
            f"filter.languages has {language!r}, which is no code such as de, ceb, sr-Latn or zh-tw.{remedy}",
        )


def check_detectable(wanted: Sequence[str], model: Language | None) -> None:
    languages = model.languages if model else [code for codes in load_scripts().values() for code in codes]
    known = sorted({UNDETERMINED}.union(*map(_names, languages)))
    for language in wanted:
        if language not in known:
            knower = f"language.model, {model.settings.model}," if model else "the built-in detector"
            remedy = suggestion(language, known) + ("" if model else " For more languages, set language.model.")
            raise UsageError(f"filter.languages has {language!r}, which {knower} does not know.{remedy}")
