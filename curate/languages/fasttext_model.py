"""A user's fastText model, such as GlotLID or lid.176, as the detector."""

import os
import re
from collections import Counter

from webtext.core.errors import UsageError
from webtext.curate.document import UNDETERMINED
from webtext.curate.languages import langdetect_profiles
from webtext.curate.languages.codes import CHINESE, TWO_LETTERS, language_of
from webtext.curate.languages.detection import sample
from webtext.curate.languages.profiles import usual_script
from webtext.curate.model_files import load_fasttext

_HUB_NAME = re.compile(r"([\w-][\w.-]*/[\w.-]+)(?:/(.+))?")  # OWNER/NAME, or OWNER/NAME/FILE
_MIN_PROBABILITY = 0.3  # the lowest of FineWeb-2's thresholds for GlotLID


class FastTextModel:
    def __init__(self, data: bytes, name: str) -> None:
        self._model = load_fasttext(data, "language.model", name)
        self._codes = codes_of(self._model.get_labels())

    @property
    def languages(self) -> set[str]:
        codes = set(self._codes.values())
        return codes | set(CHINESE.values()) if "zh" in codes else codes

    def detect(self, text: str) -> str:
        text = " ".join(sample(text).split())
        if not any(map(str.isalpha, text)):
            return UNDETERMINED
        [labels], [chances] = self._model.predict([text], k=-1, threshold=0.01)
        by_code: dict[str, float] = {}  # the dialects of Arabic, say, add up
        for label, chance in zip(labels, chances, strict=True):
            by_code[self._codes[label]] = by_code.get(self._codes[label], 0) + float(chance)
        code = max(by_code, key=by_code.__getitem__, default=UNDETERMINED)
        if round(by_code.get(code, 0), 4) < _MIN_PROBABILITY:  # the last digits differ between processors
            return UNDETERMINED
        if code == "zh":
            return "zh-cn" if langdetect_profiles.lead(text, "zh-cn", "zh-tw") >= 0 else "zh-tw"
        return code


def codes_of(labels: list[str]) -> dict[str, str]:
    """
    >>> list(codes_of(["__label__eng_Latn", "__label__de", "__label__srp_Latn", "__label__zho_Hant"]).values())
    ['en', 'de', 'sr-Latn', 'zh-tw']
    """
    parts = {label: label.removeprefix("__label__").replace("-", "_").partition("_")[::2] for label in labels}
    scripts, codes = Counter(name for name, _ in parts.values()), {}
    for label, (name, script) in parts.items():
        # A label without a script is one of Wikipedia's, whose "als" is not Albanian.
        code = language_of(name) if script else TWO_LETTERS.get(name, name)
        usual = usual_script(code) or (script if scripts[name] == 1 else "")
        if code == "zh":
            code = CHINESE.get(script, code)
        elif len(script) == 4 and script not in (usual, "Jpan", "Kore") and code != UNDETERMINED:
            code = f"{code}-{script}"
        codes[label] = code
    return codes


def find_file(model: str) -> str:
    """Return a model's path. A name on the Hub is downloaded, unless its owner is the name of a folder here."""
    on_hub = _HUB_NAME.fullmatch(model)
    if not on_hub or os.path.isdir(model.partition("/")[0]):
        return model
    from huggingface_hub import hf_hub_download

    repository, file = on_hub[1], on_hub[2] or "model.bin"
    try:
        return str(hf_hub_download(repository, file))
    except Exception as error:  # its kinds differ between releases of the library
        raise UsageError(
            f"language.model: {model} is no file, and the Hub gave no {file} of {repository} "
            f"({type(error).__name__}). Name a file, OWNER/NAME or OWNER/NAME/FILE."
        ) from error
