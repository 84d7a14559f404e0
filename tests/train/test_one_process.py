"""Many models in one process, one after the other, as `compare` and a Python program train them."""

import gc
import weakref

import pytest
import torch

from tests.train.rig import batch_for, new_trainer, pretrain, small
from webtext.train.checkpoint.locate import locate_model
from webtext.train.evaluate.scoring import Query, Scorer
from webtext.train.infer.deployment import Deployment
from webtext.train.parallel import loss
from webtext.train.step import Trainer


@pytest.fixture
def no_collector():
    """It runs by the count of objects, and knows nothing of a tensor's size."""
    gc.disable()
    yield
    gc.enable()


def watch(trainer):
    buckets = trainer.replicas.buckets
    tensors = [*(bucket.weights for bucket in buckets), *(bucket.gradient for bucket in buckets)]
    tensors += [tensor for shard in trainer.optimizer.shards for tensor in shard.state.values()]
    return list(map(weakref.ref, [trainer, *tensors, *trainer.stages[0].modules(), *trainer.stages[0].parameters()]))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"model__name": "llama-tiny", "train__recompute": "full", "model__window": 4},
        {"model__experts": 2, "train__optimizer": "lamb", "train__recompute": "selective"},
        {"model__sparsity": 0.5, "train__quantization_aware": True, "train__precision": "bf16"},
    ],
)
def test_a_finished_run_frees_its_memory_at_once(corpus, run, monkeypatch, no_collector, settings):
    watched, build = [], Trainer.__init__
    monkeypatch.setattr(Trainer, "__init__", lambda self, *given: build(self, *given) or watched.extend(watch(self)))
    assert pretrain(corpus, run, "--steps=2", **settings) == 0
    assert len(watched) > 20 and [type(each()) for each in watched if each() is not None] == []


def test_a_trainer_is_in_no_cycle(no_collector):
    trainer = new_trainer(small({"layers": 1}))
    watched = watch(trainer)
    trainer.step(batch_for(trainer))
    del trainer
    assert not any(each() is not None for each in watched)


def test_scoring_leaves_no_model_behind(hugging_face, no_collector):
    def score(network):
        list(Scorer(network, 1).score([Query([1, 2], [[3, 4], [5, 6]])]))
        return list(map(weakref.ref, [network, *network._model.modules()]))

    assert not any(each() is not None for each in Deployment.choose(locate_model(str(hugging_face[1]))).run(score))


@pytest.mark.slow
def test_every_model_is_compiled_and_another_seed_is_not_compiled_again(monkeypatch):
    graphs, compile_ = [], torch.compile

    def note(graph, _):
        graphs.append(graph)
        return graph

    def count_graphs(heads, seed):
        before = len(graphs)
        trainer = new_trainer(
            small({"layers": 1, "heads": heads, "hidden": 4 * heads}, {"compile": True, "seed": seed})
        )
        trainer.step(batch_for(trainer))
        trainer.evaluate([batch_for(trainer)[:1]])
        return len(graphs) - before

    monkeypatch.setattr(torch, "compile", lambda function: compile_(function, fullgraph=True, backend=note))
    monkeypatch.setattr(loss, "_compiled", torch.compile)
    counts = [count_graphs(heads, seed=0) for heads in range(1, 7)]
    assert counts == counts[:1] * 6 and counts[0] >= 6 and count_graphs(6, seed=1) == 0
