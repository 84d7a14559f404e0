"""What each run reads, and in which order."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.runs import UNFILTERED, dataset
from tests.support.texts import prose, write_jsonl
from webtext import Corpus
from webtext.compare.eval_sets import EvalSet, read_eval_sets, without_artefacts
from webtext.compare.folds import FOLDS, Circle
from webtext.compare.order import arrange
from webtext.compare.request import Request

WIDTH, SPAN = 9, 10_000


def arranged(lengths, rows, seed=0):
    """Token SPAN * n + i stands for token i of document n."""
    tokens = np.concatenate([SPAN * number + np.arange(length) for number, length in lengths.items()])
    keys = np.array([hash((number, 1)) % 2**64 for number in lengths], np.uint64)
    return np.concatenate(list(arrange(tokens, keys, np.array(list(lengths.values())), rows, WIDTH, seed)))


@given(st.lists(st.integers(1, 60), min_size=WIDTH, max_size=60), st.integers(1, 300), st.integers(0, 3))
def test_no_token_comes_twice_before_all_have_come_once(lengths, rows, seed):
    found, per_epoch = arranged(dict(enumerate(lengths)), rows, seed), sum(lengths) // WIDTH
    assert found.shape == (rows, WIDTH)
    assert all(token % SPAN < lengths[token // SPAN] for token in found.flat)
    for first in range(0, rows, per_epoch):
        epoch = found[first : first + per_epoch]
        assert len(np.unique(epoch)) == epoch.size


def same_step(a, b):
    """Return the share of the tokens that two runs with batches of 16 read at the same step."""
    steps = zip(a.reshape(-1, 16 * WIDTH), b.reshape(-1, 16 * WIDTH), strict=True)
    return sum(len(np.intersect1d(*step)) for step in steps) / a.size


def test_what_two_corpora_share_comes_at_the_same_step():
    whole = dict(enumerate(np.random.default_rng(0).integers(1, 200, 1000).tolist()))
    first = arranged(whole, 1600)
    assert np.array_equal(first, arranged(dict(reversed(whole.items())), 1600))
    assert same_step(first, arranged({n: size for n, size in whole.items() if n}, 1600)) > 0.99
    assert same_step(first, arranged({n: size for n, size in whole.items() if n % 5}, 1600)) > 0.75
    assert same_step(first, arranged(whole, 1600, seed=1)) < 0.01
    assert np.mean((np.diff(first) == 1).all(1)) > 0.85, "a sequence is mostly one stretch of text"


def test_short_documents_get_their_share_of_the_tokens():
    lengths = {n: 900 if n < 100 else 3 for n in range(30_100)}  # half of the tokens each
    assert np.mean(arranged(lengths, 4800) < 100 * SPAN) == pytest.approx(0.5, abs=0.03)


def test_seeds_get_different_documents_and_an_edit_moves_none(tmp_path):
    names = [{"url": f"http://a.example/{n}"} for n in range(60)] + [{"id": n} for n in range(60)]
    folds = []
    for name, seed in (("a", 0), ("b", 1000)):
        records = [own | {"text": f"{n} {prose(seed + n, 20)}"} for n, own in enumerate(names)]
        records += [{"url": "http://one.example/", "text": f"{n} {prose(n, 20)}"} for n in range(120, 300)]
        assert (
            dataset(
                tmp_path / name,
                write_jsonl(tmp_path / f"{name}.jsonl", records),
                *UNFILTERED,
                "--set=split.validation=0",
            )
            == 0
        )
        circle = Circle(Corpus(tmp_path / name))
        folds.append([{int(one.text.split()[0]) for one in circle.arc(seed, 1 / FOLDS)} for seed in range(FOLDS + 1)])
    *own, again = folds[0]
    assert folds[0] == folds[1]
    assert sorted(itertools.chain(*own)) == list(range(300))
    assert all(fold & set(range(120, 300)) for fold in own), "documents with one address stuck together"
    assert again not in own


def test_a_long_text_is_sampled_in_pieces_that_lose_nothing(tmp_path):
    def sample(limit):
        [eval_set] = read_eval_sets(Request(out=tmp_path, text=[str(tmp_path / "long.txt")], limit=limit), {})
        return [text for _, text in eval_set.items]

    text = f"{prose(1, 2000)} {'字' * 1500}{'词' * 900} end"
    (tmp_path / "long.txt").write_text(text)
    pieces = sample(1000)
    assert max(map(len, pieces)) == 1000
    assert sorted("".join("".join(pieces).split())) == sorted("".join(text.split()))
    assert sample(3) == pieces[:3]


def test_outside_text_loses_what_no_corpus_could_have_taught(pair):
    corpora = {"A": Corpus(pair[0]), "B": Corpus(pair[1])}
    text = EvalSet("wiki", "text", [("", "The <unk> isn’t here"), ("", "<unk>")])
    assert without_artefacts(text, corpora).items == [("", "The isn't here")]
    assert without_artefacts(EvalSet("", "task", [("“A” <unk> ", " b’s")]), corpora).items == [('"A" <unk> ', " b's")]
    corpora["B"].manifest.settings["repair"]["enabled"] = False
    assert without_artefacts(text, corpora).items == [("", "The isn’t here")]
