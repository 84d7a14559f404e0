import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.train.rig import small, write_corpus
from webtext.core.errors import WebtextError
from webtext.train.data.batches import ValidationSet
from webtext.train.data.corpus import PADDING, TokenizedCorpus
from webtext.train.data.mixture import Mixture
from webtext.train.data.order import sequence_at
from webtext.train.parallel.group import Group
from webtext.train.parallel.mesh import Mesh
from webtext.train.state import RunState


@given(st.integers(1, 300), st.integers(0, 2**40), st.integers(0, 5))
def test_each_epoch_draws_every_sequence_once(count, seed, epoch):
    assert sorted(sequence_at(epoch * count + index, count, seed) for index in range(count)) == list(range(count))


def test_epochs_and_seeds_give_unrelated_orders():
    orders = [[sequence_at(start + i, 2000, seed) for i in range(2000)] for start, seed in ((0, 0), (2000, 0), (0, 1))]
    correlations = np.corrcoef([range(2000), *orders, np.roll(orders[0], 1)])
    assert np.abs(correlations - np.eye(5)).max() < 0.1


def test_the_order_never_changes_since_checkpoints_hold_positions_in_it():
    assert [sequence_at(position, 10**12, 7) for position in (0, 1, 10**12)] == [698173621732, 852047102210, 1828245888]


def counting_corpus(folder, split_at, vocab=257):
    shards = np.split(np.arange(vocab - 200, vocab), split_at)
    return TokenizedCorpus.open(str(write_corpus(folder, shards, shards, vocab)))


@pytest.mark.parametrize("vocab", [257, 70_000])
def test_sequences_run_across_shards_and_overlap_by_one_token(tmp_path, vocab):
    sequences = counting_corpus(tmp_path, [5, 5, 7, 120], vocab).sequences("train", 12)
    rows = sequences.read(list(range(len(sequences))))
    assert (sequences.whole, len(sequences)) == (16, 17)
    assert rows[:, 1:][rows[:, 1:] != PADDING].tolist() == list(range(vocab - 199, vocab))
    assert (rows[1:, 0] == rows[:-1, -1]).all()


def test_replicas_share_out_one_batch_from_any_position(tmp_path):
    corpus = counting_corpus(tmp_path, [])
    whole = Mixture(corpus, small(), Mesh()).batches(RunState())
    _, expected = next(whole), next(whole)  # the second one spans two epochs
    replicas = [Mixture(corpus, small(), Mesh(data=Group(rank, 3))) for rank in range(3)]
    shares = [next(replica.batches(RunState(position=12))) for replica in replicas]
    assert (
        expected.tolist() == corpus.sequences("train", 12).read([sequence_at(i, 16, 0) for i in range(12, 24)]).tolist()
    )
    assert np.concatenate(shares).tolist() == expected.tolist()
    assert (expected != PADDING).all()


@pytest.mark.parametrize(("limit", "targets"), [(0, 199), (100, 199), (4, 48)])
def test_validation_scores_each_target_once_with_equal_work_for_all_replicas(tmp_path, limit, targets):
    train = small(train={"micro_batch_size": 2, "validation_sequences": limit}).train
    validation = ValidationSet(counting_corpus(tmp_path, [50]).sequences("validation", 12), train)
    shares = np.array([list(validation.micro_batches(Mesh(data=Group(rank, 3)))) for rank in range(3)])
    scored = shares[..., 1:][shares[..., 1:] != PADDING]
    assert len(set(scored)) == len(scored) == targets
    assert scored.max() - scored.min() > 150


def test_a_token_outside_the_vocabulary_names_its_shard(tmp_path):
    sequences = TokenizedCorpus.open(str(write_corpus(tmp_path, [[1] * 9, [1, 300, 1]]))).sequences("train", 11)
    with pytest.raises(WebtextError, match=r"train-00001\.bin is damaged: it holds a token outside"):
        sequences.read([0])
