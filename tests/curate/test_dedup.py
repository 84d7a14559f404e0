import random
import re

import numpy as np
import pytest
from datasketch import MinHash
from hypothesis import given
from hypothesis import strategies as st

from tests.support.texts import prose, similar_pair
from webtext.curate.dedup.bands import band_hashes, choose_banding, has_likely_match
from webtext.curate.dedup.groups import find_groups
from webtext.curate.dedup.shingles import jaccard, mix, shingles
from webtext.curate.dedup.signatures import signature
from webtext.curate.dedup.survivors import find_duplicates


def plain_shingles(text):
    words = re.findall(r"\w+", text.lower())
    return {tuple(words[start : start + 5]) for start in range(max(len(words) - 4, 1))} if words else set()


texts = st.lists(st.sampled_from(["a", "B", "ab", "ba", "é_1", "İ", " ", " ", ", ", "-", "\n"]), max_size=60).map(
    "".join
)


@given(texts, texts, texts)
def test_hashed_shingles_give_the_exact_similarity(common, one, other):
    first, second = plain_shingles(common + one), plain_shingles(common + other)
    assert len(shingles(common + one)) == len(first)
    assert jaccard(shingles(common + one), shingles(common + other)) == len(first & second) / max(
        len(first | second), 1
    )


def test_scripts_without_spaces_are_compared_by_characters():
    text = "".join(map(chr, random.Random(0).choices(range(0x4E00, 0x5200), k=300)))
    assert jaccard(shingles(text), shingles(text[:-1] + "新")) == 295 / 297


@pytest.mark.parametrize("words", [0, 1, 5, 11, 38, 6000])
def test_the_signature_is_datasketch_s(words):
    found = shingles(" ".join(prose(1, 6000).split()[:words]))
    plain = MinHash(128, seed=1, hashfunc=lambda shingle: shingle & 0xFFFFFFFF)
    for shingle in found.tolist():
        plain.update(shingle)
    assert signature(found).tolist() == plain.hashvalues.tolist()


@pytest.mark.parametrize("threshold", [0.1, 0.5, 0.7, 0.8, 0.9, 0.95, 1.0])
def test_bands_miss_about_one_pair_in_ten_thousand(threshold):
    bands, rows = choose_banding(threshold)
    assert bands * rows <= 128
    assert (1 - threshold**rows) ** bands < 2e-4


def test_bands_collide_as_often_as_theory_says():
    pairs = [[signature(shingles(text)) for text in similar_pair(seed, 90, 5)] for seed in range(500)]
    first, second = (band_hashes(np.array(side), choose_banding(0.9)) for side in zip(*pairs, strict=True))
    assert (first == second).mean() == pytest.approx(0.9**8, abs=0.03)
    assert (first == second).any(axis=1).sum() >= 499


def test_sketches_let_every_match_pass_and_hold_back_texts_that_are_half_alike():
    matching = [text for seed in range(300) for text in similar_pair(seed, 90, 5)]
    half_alike = [text for seed in range(300, 400) for text in similar_pair(seed, 60, 30)]
    sketches = np.array([signature(shingles(text)) for text in matching + half_alike]).astype(np.uint8)
    # Ten buckets, in which the two texts of a pair stand far apart.
    buckets = np.arange(800) // 2 % 10
    order = np.lexsort((np.arange(800) % 2, buckets))
    assert (has_likely_match(buckets[order], sketches[order], 0.9) == (order < 600)).all()


def test_the_threshold_itself_is_a_match():
    sets = [shingles(text) for text in similar_pair(0, 90, 5) + similar_pair(1, 179, 10)]
    assert list(find_duplicates([0, 1, 2, 3], sets.__getitem__, 0.9)) == [(0, 1, 0.9)]


@given(st.lists(st.tuples(st.integers(0, 15), st.integers(0, 15)).filter(lambda pair: pair[0] != pair[1])))
def test_a_group_is_led_by_its_member_with_the_lowest_hash(pairs):
    lowest = {member: member for pair in pairs for member in pair}
    for _ in lowest:
        for a, b in pairs:
            lowest[a] = lowest[b] = min(lowest[a], lowest[b], key=lambda member: mix(np.array([member], np.uint64))[0])
    assert dict(zip(*find_groups(*np.array(pairs, np.int64).reshape(-1, 2).T), strict=True)) == lowest
