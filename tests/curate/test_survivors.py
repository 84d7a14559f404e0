import itertools
import random

import pytest

from tests.support.texts import similar_pair
from webtext.curate.dedup.shingles import jaccard, shingles
from webtext.curate.dedup.survivors import NearestMisses, find_duplicates


def variants(generator, count):
    """Texts of several lengths, from two templates with slots that take few values or many."""
    texts = []
    for _ in range(count):
        words = [f"t{template}w{n}" for template in [generator.randrange(2)] for n in range(generator.randint(90, 110))]
        for slot in generator.sample(range(0, 90, 9), generator.randrange(3)):
            words[slot] = f"v{generator.randrange(generator.choice([2, 1000]))}"
        texts.append(shingles(" ".join(words[generator.randrange(6) :])))
    return texts


@pytest.mark.parametrize("threshold", [0.5, 0.8, 0.9, 0.95, 1.0])
@pytest.mark.parametrize("count", [12, 250])
def test_a_document_is_dropped_for_the_first_kept_one_that_it_matches(count, threshold):
    texts, kept, expected = variants(random.Random(count), count), [], []
    texts[-1] = texts[0]
    for number, text in enumerate(texts):
        matches = ((other, number, jaccard(texts[other], text)) for other in kept)
        if match := next((match for match in matches if match[2] >= threshold), None):
            expected.append(match)
        else:
            kept.append(number)
    assert expected and list(find_duplicates(range(count), texts.__getitem__, threshold)) == expected


@pytest.mark.parametrize(("own_words", "dropped"), [(4, 1999), (11, 0), (16, 0)])
def test_the_copies_of_a_template_take_linear_work(own_words, dropped):
    template, loads = " ".join(f"t{n}" for n in range(200 - own_words)), []
    texts = [shingles(" ".join([template, *(f"d{number}w{n}" for n in range(own_words))])) for number in range(2000)]
    found = find_duplicates(range(2000), lambda number: loads.append(number) or texts[number], 0.9)
    assert len(list(found)) == dropped and len(loads) < 4 * 2000


def test_the_nearest_misses_are_those_of_brute_force():
    sets = [shingles(text) for own in (9, 2, 30, 7, 6, 12, 8) for text in similar_pair(own, 90, own)]
    misses, everyone = NearestMisses(int), range(len(sets))
    assert len(list(find_duplicates(everyone, sets.__getitem__, 0.9, misses.add))) == 1
    checked = [(a, b, jaccard(sets[a], sets[b])) for a, b in itertools.combinations(everyone, 2)]
    assert misses.pairs == sorted((pair for pair in checked if pair[2] < 0.9), key=lambda pair: -pair[2])[:3]
