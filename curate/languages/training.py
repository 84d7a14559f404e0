"""Counts the n-grams of each language's sentences, and writes the profiles."""

import math
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import regex
from numpy.typing import NDArray

from webtext.curate.languages.ngrams import FIRST_SCRIPT, UNKNOWN_SCRIPT, Alphabet, Numbers, hash_n_grams, spelt
from webtext.curate.languages.profiles import HAN, HEAVIEST, STEPS_PER_NAT, rows_of, telling

_ROWS, _ROWS_IF_ALONE = 1 << 18, 1 << 17  # the only language of a script needs its profile just to judge the fit
_RARE = 1e-6  # an n-gram with this share of a language's text weighs ln 2
_REPEATS = 0.7  # a word that occurs n times counts n^0.7 times, since words come in bursts
_UNACCENTED = 0.2  # of its count, for a word without its accents, as people type Yoruba or Romanian
_OPTIONAL_ACCENTS = ("Latn", "Grek")
_HELD_OUT = 0.2  # of the sentences, to measure how well new text fits
# Characters that keyboards put in each other's place: apostrophes, Romanian's commas, Persian's yeh and kaf.
_ALIKE = str.maketrans("’‘ʻʼ`șțيك", "'''''şţیک")
_SCRIPTS = {HAN: r"\p{Hani}\p{Hira}\p{Kana}ー"}


def train(sentences: Mapping[str, Mapping[str, Sequence[str]]]) -> dict[str, Any]:
    """Take sentences by script and language code, and return the arrays of profiles.npz."""
    alphabet = _alphabet(list(sentences))
    arrays: dict[str, Any] = {"folded": alphabet.folded, "script": alphabet.script, "scripts": list(sentences)}
    for number, (script, languages) in enumerate(sentences.items(), FIRST_SCRIPT):
        counter = _Counter(alphabet, script, number, _ROWS if len(languages) > 1 else _ROWS_IF_ALONE)
        arrays[f"{script}.codes"] = list(languages)
        arrays[f"{script}.weights"] = np.stack([counter.weights(texts) for texts in languages.values()], axis=1)
        arrays[f"{script}.usual"] = np.array([counter.usual(texts) for texts in languages.values()])
        if "en" in languages:
            arrays["english"] = sorted(counter.words(" ".join(languages["en"])))
    return arrays


def _alphabet(scripts: Sequence[str]) -> Alphabet:
    characters = [chr(code).lower()[0].translate(_ALIKE) for code in range(1 << 16)]
    every, numbers = "".join(characters), np.zeros(1 << 16, np.uint8)
    classes = [r"\p{L}", r"\p{Inherited}'", *(_SCRIPTS.get(script, rf"\p{{Script={script}}}") for script in scripts)]
    for number, members in enumerate(classes, UNKNOWN_SCRIPT):
        letters = regex.finditer(rf"(?V1)[[{members}]&&[\p{{L}}\p{{M}}']]", every)
        numbers[[letter.start() for letter in letters]] = number
    numbers[0xD800:0xD83B] = UNKNOWN_SCRIPT  # in UTF-16, these start the letters of newer scripts, such as Adlam
    return Alphabet(np.array(list(map(ord, characters)), np.uint16), numbers)


@dataclass(frozen=True)
class _Counter:
    alphabet: Alphabet
    script: str
    number: int  # of the script, in the alphabet
    rows: int

    def weights(self, sentences: Sequence[str]) -> NDArray[np.uint8]:
        """Return naive Bayes's log-probability of each row, less that of an unseen one."""
        text = " ".join(sentences)
        words = {word: count**_REPEATS for word, count in self.words(text).items()}
        if self.script in _OPTIONAL_ACCENTS:
            plain = self.words(regex.sub(r"\p{Mn}", "", unicodedata.normalize("NFD", text)))
            words = {word: _UNACCENTED * count**_REPEATS for word, count in plain.items()} | words
        by_count: dict[float, list[str]] = {}
        for word, count in words.items():
            by_count.setdefault(count, []).append(word)
        counts = np.zeros(self.rows)
        for count, group in by_count.items():
            hashes = np.concatenate(hash_n_grams(self._letters(" ".join(group))))
            np.add.at(counts, rows_of(hashes, self.rows), count)
        weights = np.round(STEPS_PER_NAT * np.log1p(counts / counts.sum() / _RARE))
        return np.asarray(weights.clip(max=HEAVIEST), np.uint8)

    def usual(self, sentences: Sequence[str]) -> float:
        """Return the mean weight of an n-gram in sentences that the profile has not seen."""
        held_out = math.ceil(len(sentences) * _HELD_OUT)
        hashes = telling(self.script, *hash_n_grams(self._letters(" ".join(sentences[:held_out]))))
        return round(float(self.weights(sentences[held_out:])[rows_of(hashes, self.rows)].mean()), 2)

    def words(self, text: str) -> Counter[str]:
        return Counter(spelt(self._letters(text)))

    def _letters(self, text: str) -> Numbers:
        return self.alphabet.words(self.alphabet.characters(text), self.number)
