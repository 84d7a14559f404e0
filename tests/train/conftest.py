import multiprocessing.forkserver

import pytest
import torch

from tests.train.rig import learnable_tokens, pretrain, write_corpus


@pytest.fixture(scope="session", autouse=True)
def quick_ranks():
    """Import everything once in the fork server, and keep one thread: the models are too small for more."""
    torch.set_num_threads(1)
    multiprocessing.forkserver.set_forkserver_preload(["pytest", "train.loop", "torch.distributed.pipelining"])
    multiprocessing.forkserver.ensure_running()


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    train = [learnable_tokens(3001, 1), learnable_tokens(2000, 2)]
    return write_corpus(tmp_path_factory.mktemp("corpus"), train, [learnable_tokens(333, 3)])


@pytest.fixture(scope="session")
def unbroken(corpus, tmp_path_factory):
    """The small run, in one process and one go. Do not change its files."""
    run = tmp_path_factory.mktemp("unbroken")
    assert pretrain(corpus, run) == 0
    return run


@pytest.fixture
def run(tmp_path):
    return tmp_path / "run"
