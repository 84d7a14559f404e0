import random

import numpy as np
import pyarrow as pa
import pytest

from tests.support.texts import prose
from webtext.core.errors import WebtextError
from webtext.core.storage import Location
from webtext.curate import removals
from webtext.curate.dedup.fingerprints import Fingerprint, FingerprintIndex
from webtext.curate.dedup.shingles import jaccard, shingles
from webtext.curate.removals import Removals


def index_of(texts, threshold=0.9):
    stored = [Fingerprint.of(shingles(text)).to_bytes() for text in texts]
    return FingerprintIndex(pa.chunked_array([pa.array([b"more", *stored])[1:]]), threshold)


def edited(text, generator, share):
    words = text.split()
    for place in generator.sample(range(len(words)), round(share * len(words))):
        words[place] = generator.choice(["", "new", f"{words[place]} new"])
    return " ".join(words)


@pytest.mark.parametrize("threshold", [0.5, 0.7, 0.9])
def test_every_match_is_found_and_nothing_far_from_one(threshold):
    generator = random.Random(0)
    lengths = [20, 60, 200, 1000, 3000] if threshold == 0.9 else [130, 200, 1000, 3000]
    texts = [prose(n, generator.choice(lengths)) for n in range(100)]
    index, matches, others = index_of(texts, threshold), 0, 0
    for text in texts * 4:
        copy = shingles(edited(text, generator, generator.uniform(0, 0.3 * (1 - threshold))))
        if (similarity := jaccard(shingles(text), copy)) >= threshold:
            matches += 1
            assert index.has_original_of(copy) and index.has_match_of(Fingerprint.of(copy))
        elif threshold == 0.9 and similarity < 0.82:
            others += 1
            assert not index.has_original_of(copy)
    assert matches > 100 and (others > 30 or threshold < 0.9)
    assert not any(index.has_original_of(shingles(prose(n, 1000))) for n in range(100, 200))


def test_a_text_is_found_inside_another_unless_it_is_a_short_notice():
    texts = [prose(n, words) for n, words in enumerate([30, 50, 200, 2000])]
    index = index_of(texts)
    inside = [index.has_original_of(shingles(f"{prose(8, 5000)} {text} {prose(9)}")) for text in texts]
    assert inside == [False, True, True, True]
    assert not index.has_original_of(shingles(f"{prose(8, 5000)} {texts[3][:6000]}"))


def test_a_footer_that_many_removed_texts_share_removes_nothing_by_itself():
    texts = [f"{prose(n)} {prose(999, 100)}" for n in range(200)]
    index = index_of(texts)
    assert all(index.has_original_of(shingles(f"{text} Again.")) for text in texts)
    assert not any(index.has_original_of(shingles(f"{prose(n)} {prose(999, 100)}")) for n in range(200, 300))


@pytest.mark.parametrize("words", [20, 70, 300, 3000])
def test_a_fingerprint_has_too_few_5_grams_to_chain(words):
    found = shingles(prose(1, words))
    stored = Fingerprint.of(found).to_bytes()
    assert sum(own.tobytes() in stored for own in found.astype(np.uint32)) <= min(len(found) / 8 + 1, 16)


def test_removals_are_read_as_they_were_saved_and_a_newer_file_is_refused(tmp_path, monkeypatch):
    folder, record = Location(str(tmp_path)), [["a" * 24], ["listed"], [None]]
    first = Removals.of(entries=[["a.example"]], records=record, texts=[[b"1234"]], given=[["17"]])
    (first | Removals.of(records=[["a" * 24, "b" * 24], ["later"] * 2, [None] * 2], texts=[[b"1234"]])).save(folder)
    read = Removals.of_corpus(folder)
    assert [read.detail_of(name) for name in ("a" * 24 + "-1", "b" * 24, "c" * 24)] == ["listed", "later", None]
    assert read.entry_for("", "17", "http://b.a.example/") == "a.example" and len(read.texts) == 1
    with monkeypatch.context() as patch:
        patch.setattr(removals, "FORMAT_VERSION", removals.FORMAT_VERSION + 1)
        first.save(folder)
    with pytest.raises(WebtextError, match="version 3"):
        Removals.of_corpus(folder)
