"""From a text to its script and the hashes of its n-grams. Training and detection share this."""

import re
import unicodedata
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from webtext.curate.compiled import unless_compiled
from webtext.curate.languages import loops
from webtext.curate.languages.loops import MIX, SPACE, Array

# The numbers of scripts. 0 is for what is no letter.
UNKNOWN_SCRIPT = 1
ANY_SCRIPT = 2  # accents and the apostrophe
FIRST_SCRIPT = 3  # of those that have profiles
# Soft hyphens, Hebrew's and Arabic's vowel marks, and the stroke that stretches an Arabic word.
_OPTIONAL = re.compile("[\xad\u0591-\u05bd\u05bf\u05c1\u05c2\u064b-\u0652\u0640]")
_ADDRESS = re.compile(r"https?://\S+|(?<!\S)[^\s@]{1,64}@\S+")

Numbers = NDArray[np.uint32]  # characters, or hashes


@dataclass(frozen=True)
class Alphabet:
    """What each of Unicode's first 65,536 characters counts as. It is stored with the profiles."""

    folded: NDArray[np.uint16]  # [character]: its lower case
    script: NDArray[np.uint8]  # [character]

    def characters(self, text: str) -> NDArray[np.uint16]:
        """Return the text between two spaces, without addresses."""
        if "@" in text or "://" in text:
            text = _ADDRESS.sub(" ", text)
        if not text.isascii():
            text = _OPTIONAL.sub("", unicodedata.normalize("NFKC", text))
            text = text.replace("װ", "וו").replace("ױ", "וי").replace("ײ", "יי")  # Yiddish's ligatures
        return self.folded.take(np.frombuffer(f" {text} ".encode("utf-16-le", "replace"), "<u2"))

    def words(self, characters: NDArray[np.uint16], script: int) -> Numbers:
        """Return the words in one script, with one space around each. Names in other scripts say nothing."""
        return _words_in(characters, self.script, script, ANY_SCRIPT)


@unless_compiled(loops.words_in)
def _words_in(characters: Array, script_of: Array, script: int, any_script: int) -> Array:
    scripts = script_of.take(characters)
    is_letter = (scripts == script) | (scripts == any_script)
    is_kept = is_letter.copy()
    is_kept[1:] |= is_letter[:-1]
    is_kept[0] = True
    return np.where(is_letter, characters, SPACE).compress(is_kept).astype(np.uint32)


@unless_compiled(loops.hash_n_grams)
def hash_n_grams(words: Numbers) -> tuple[Numbers, Numbers]:
    """Hash each run of characters in a word and its two spaces. Return those of 1 to 3, and the longer ones.

    The longer ones are the runs of 4 and 5, and the whole words. Both come in no particular order.
    """
    is_letter = words != SPACE
    ones = words * MIX
    twos = (ones[:-1] + words[1:]) * MIX
    threes = (twos[:-1] + words[2:]) * MIX
    fours = (threes[:-1] + words[3:]) * MIX
    fives = (fours[:-1] + words[4:]) * MIX
    four_is_inside = is_letter[1:-2] & is_letter[2:-1]
    five_is_inside = four_is_inside[:-1] & four_is_inside[1:]
    # A word is known by the sum of its pairs of characters.
    whole = np.add.reduceat(twos ^ (twos >> 15), (~is_letter[:-1]).nonzero()[0], dtype=np.uint32) * MIX
    long = np.concatenate([fours.compress(four_is_inside), fives.compress(five_is_inside), whole])
    return np.concatenate([ones.compress(is_letter), twos, threes.compress(is_letter[1:-1])]), long


def spelt(words: Numbers) -> list[str]:
    return words.astype("<u4").tobytes().decode("utf-32-le").split()
