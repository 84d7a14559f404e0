"""Trains the language profiles on SIB-200, and writes each language's norms for the published rules.

python -m benchmarks.language_model

Nothing is drawn at random, so the same data gives the same files.
"""

import csv
import json
import lzma
import re
from collections import Counter, defaultdict
from dataclasses import asdict

import numpy as np

from benchmarks.measure import data_folder
from webtext.curate.document import Document
from webtext.curate.filters import fineweb, gopher, gopher_repetition
from webtext.curate.languages import norms, profiles
from webtext.curate.languages.codes import CHINESE, language_of
from webtext.curate.languages.training import train
from webtext.curate.text.words import ends_sentence, has_unspaced, tokens

_SECOND_SCRIPTS = {
    *("ace_Arab", "arb_Latn", "azb_Arab", "bjn_Arab", "kas_Deva", "knc_Arab", "min_Arab", "taq_Tfng"),
    *("mya_Qaag", "srp_Latn"),  # which are spelt from their language's first script
}
_SAME_LETTERS = {"Hans": profiles.HAN, "Hant": profiles.HAN, "Jpan": profiles.HAN, "Qaag": "Mymr"}
_ZAWGYI = str.maketrans("\u103a\u103b\u103c\u103d\u103e", "\u1039\u103a\u103b\u103c\u103d")
_SYLLABLE = re.compile("([\u1000-\u1021])(\u103b?)(\u103c?)([\u103d\u103e]*)(\u1031?)")
_SERBIAN = str.maketrans(
    dict(zip("абвгдђежзијклмнопрстћуфхцчш", "abvgdđežzijklmnoprstćufhcčš", strict=True))
    | {"љ": "lj", "њ": "nj", "џ": "dž"}
)
# Whose limits a language takes, if it has several varieties or none in FineWeb-2's table.
_LIMITS_OF = {"ak": "twi_Latn", "ar": "arb_Arab", "fa": "pes_Arab"}
_LIMITS_OF |= {"my-Qaag": "mya_Mymr", "sr-Latn": "srp_Cyrl", "zh-tw": "zho_Hans"}
# Characters in a stop word of a script without spaces.
_UNSPACED = {profiles.HAN: 1, "Khmr": 3, "Laoo": 3, "Mymr": 3, "Thai": 3}
_STOP_WORD_SHARE = 0.2  # of all words. Gopher's eight are about that much of English.
_FEWEST_STOP_WORDS, _MOST_STOP_WORDS = 8, 150
_SENTENCES, _PARAGRAPHS = 4, 5  # of a paragraph, and of a document
_MOST_DROPPED = 0.5  # of such documents. A limit that drops more was made for another way to cut words.


def read_sentences(name: str) -> dict[str, list[str]]:
    with lzma.open(data_folder() / f"language/{name}.jsonl.xz") as lines:
        return {row["language"]: row["sentences"] for row in map(json.loads, lines)}


def code_of(variety: str) -> str:
    name, script = variety.split("_")
    if script in CHINESE:  # SIB's Cantonese has none of Cantonese's own words, and is standard written Chinese
        return CHINESE[script]
    return f"{language_of(name)}-{script}" if variety in _SECOND_SCRIPTS else language_of(name)


def in_zawgyi(sentence: str) -> str:
    """Spell Burmese roughly as the Zawgyi font has it: other codes for five signs, and two before their consonant."""
    return _SYLLABLE.sub(r"\5\3\1\2\4", sentence).translate(_ZAWGYI)


def stop_words(sentences: list[str], script: str) -> tuple[str, ...]:
    """Return the commonest words, until they make up as much of the text as Gopher's do of English."""
    text = " ".join(sentences)
    if length := _UNSPACED.get(script):
        words = [run for start in range(len(text)) if has_unspaced(run := text[start : start + length])]
    else:
        words = tokens(text)
    counts = Counter(word for word in words if word[0].isalpha() and " " not in word)
    chosen, missing = [], _STOP_WORD_SHARE * counts.total()
    for word, count in counts.most_common(_MOST_STOP_WORDS):
        if missing > 0 or len(chosen) < _FEWEST_STOP_WORDS:
            chosen.append(word)
            missing -= count
    return tuple(chosen)


def limits(published: dict[str, str], sentences: list[str]) -> dict[str, float | None]:
    """Return FineWeb-2's limits, with None for one that most of the language's clean text fails."""
    paragraphs = [" ".join(sentences[start : start + _SENTENCES]) for start in range(0, 400, _SENTENCES)]
    measured = defaultdict(list)
    for start in range(0, len(paragraphs), _PARAGRAPHS):
        document = Document(text="\n".join(paragraphs[start : start + _PARAGRAPHS]))
        sections = {
            "gopher": gopher.measures(document),
            "gopher_repetition": gopher_repetition.measures(document),
            "fineweb": fineweb.measures(document, 0),
        }
        for section, measures in sections.items():
            for name, value in measures:
                measured[f"{section}.{name}"].append(value)
    found: dict[str, float | None] = {}
    for rule, column in norms.BY_LANGUAGE.items():
        limit, values = max(float(published[column]), 0), np.array(measured[rule])  # -1 stands for no minimum
        dropped = values < limit if ".min_" in rule else values > limit
        found[rule] = None if dropped.mean() > _MOST_DROPPED else limit
    return found


def main() -> None:
    varieties = read_sentences("sib-200")
    varieties["srp_Latn"] = [sentence.lower().translate(_SERBIAN) for sentence in varieties["srp_Cyrl"]]
    varieties["mya_Qaag"] = list(map(in_zawgyi, varieties["mya_Mymr"]))
    by_script: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for variety, sentences in varieties.items():
        by_script[_SAME_LETTERS.get(variety[4:], variety[4:])][code_of(variety)] += sentences
    np.savez_compressed(profiles.FILE, **train(by_script))

    with open(data_folder() / "language/fineweb-2-thresholds.csv", encoding="utf-8") as file:
        published = {row["language"]: row for row in csv.DictReader(file)}
    source = {code_of(variety): variety for variety in published} | _LIMITS_OF
    lines = []
    norms.FILE.touch()  # the measures read it
    for script, languages in by_script.items():
        for code, sentences in languages.items():
            if code == "en":
                continue
            own = norms.Norms(
                limits(published[source[code]], varieties[source[code]]) if code in source else norms.UNKNOWN.limits,
                stop_words(sentences, script),
                has_spaces=script not in _UNSPACED,
                has_full_stops=sum(ends_sentence(sentence[-1]) for sentence in sentences) > len(sentences) / 2,
            )
            lines.append(json.dumps({"language": code} | asdict(own), ensure_ascii=False) + "\n")
    norms.FILE.write_text("".join(sorted(lines)), encoding="utf-8")
    print(f"{len(lines) + 1} languages and scripts, in {profiles.FILE.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
