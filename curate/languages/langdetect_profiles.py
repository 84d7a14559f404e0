"""langdetect's profiles of 55 languages, which were counted on Wikipedia.

langdetect draws n-grams at random until one language leads. Summing the log-probabilities of all
of them gives the answer that those draws converge to: repeatable, and some thirty times faster.
"""

import functools
import json
import math
import os
from pathlib import Path

from langdetect.detector import Detector
from langdetect.detector_factory import PROFILES_DIRECTORY
from langdetect.utils.ngram import NGram

LANGUAGES = frozenset(name for name in os.listdir(PROFILES_DIRECTORY) if not name.startswith("."))
_SMOOTHING = Detector.ALPHA_DEFAULT / Detector.BASE_FREQ
_STEPS_PER_NAT = 1024  # whole numbers have the same sum on every processor
_normalized = functools.cache(NGram.normalize)


def lead(text: str, language: str, rival: str) -> float:
    """Return how much likelier a text is in one language than in another, in nats."""
    words = "".join(map(_normalized, NGram.normalize_vi(text))).split()
    # langdetect skips words in capitals, and is left with nothing when a whole text is in them.
    spaced = f" {' '.join(word.capitalize() if word.isupper() else word for word in words)} "
    grams = [spaced[start : start + n] for n in (1, 2, 3) for start in range(len(spaced) - n + 1)]
    weights, rival_weights = _weights(language), _weights(rival)
    return sum(weights.get(gram, 0) - rival_weights.get(gram, 0) for gram in grams) / _STEPS_PER_NAT


@functools.cache
def _weights(language: str) -> dict[str, int]:
    """Return the log-probability of each n-gram, less that of an unseen one."""
    profile = json.loads(Path(PROFILES_DIRECTORY, language).read_bytes())
    shares = {gram: count / profile["n_words"][len(gram) - 1] for gram, count in profile["freq"].items()}
    return {gram: round(_STEPS_PER_NAT * math.log1p(share / _SMOOTHING)) for gram, share in shares.items()}
