"""Language detection on NTREX-128, which no profile was trained on, and on real English.

python -m benchmarks.languages

NTREX is cut into documents of five sentences. Its Burmese is in the Zawgyi encoding, which was added to the detector
for that reason.
"""

import gzip
import json
import time
from collections import Counter, defaultdict

from benchmarks.language_model import read_sentences
from benchmarks.measure import data_folder
from webtext import detect_language
from webtext.curate.languages.codes import language_of

_SENTENCES, _GOOD = 5, 0.9
# NTREX has Dari beside Persian, so here it is a language of its own, and "fa" for it is wrong. Pulaar is its only Fula.
_CODES = {"prs": "prs", "fuc": "ff"}


def ntrex() -> None:
    """A language's scripts and regions count as one."""
    answers: dict[str, Counter[str]] = defaultdict(Counter)
    for variety, sentences in read_sentences("ntrex").items():
        name = variety.partition("-")[0]
        for start in range(0, len(sentences), _SENTENCES):
            answer = detect_language(" ".join(sentences[start : start + _SENTENCES]))
            answers[_CODES.get(name) or language_of(name)][answer.partition("-")[0]] += 1
    given, good = sum(answers.values(), Counter()), 0
    print("language  recall  precision  answers")
    for language, own in sorted(answers.items()):
        recall, precision = own[language] / own.total(), own[language] / max(given[language], 1)
        if min(recall, precision) >= _GOOD:
            good += 1
        else:
            commonest = ", ".join(f"{count} {answer}" for answer, count in own.most_common(3))
            print(f"{language:8}  {recall:6.2f}  {precision:9.2f}  {commonest}")
    print(f"NTREX: {good} of {len(answers)} languages have recall and precision of {_GOOD} or more")


def english(name: str) -> None:
    with gzip.open(data_folder() / f"{name}.jsonl.gz") as lines:
        texts = [text for row in map(json.loads, lines) if (text := row["text"])]
    started = time.process_time()
    others = sum(detect_language(text) != "en" for text in texts)
    each = (time.process_time() - started) / len(texts)
    print(f"{name}: {others} of {len(texts):,} texts are not taken for English; {each * 1e3:.2f} CPU-ms each")


if __name__ == "__main__":
    ntrex()
    for each_set in ("text/reuters", "text/webtext-excerpts", "pages/modern.gold", "pages/legacy.gold"):
        english(each_set)
