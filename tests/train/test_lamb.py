"""LAMB against the paper's rule, written out for whole tensors."""

import numpy as np
import pytest

from tests.train.rig import (
    LLAMA,
    alone,
    assert_same_runs,
    batch_for,
    gradient_runs,
    logged,
    new_trainer,
    on_ranks,
    pretrain,
    small,
    take_steps,
    weight_runs,
)
from webtext.train.optim.schedule import learning_rate

STEPS = 3


def by_the_paper(settings):
    """Algorithm 2 of You et al. The trainer only supplies the gradients."""
    trainer, train = new_trainer(alone(settings)), settings.train
    shards = {name: shard for shard in trainer.optimizer.shards for name in shard.bucket.placements}
    x = {name: shard.bucket.view(shard.master, name).numpy().reshape(-1) for name, shard in shards.items()}
    m, v = dict.fromkeys(x, 0.0), dict.fromkeys(x, 0.0)
    for t in range(1, STEPS + 1):
        trainer.backward(batch_for(trainer))
        trainer.state.step = t
        gradients = {name: values for name, _, values in gradient_runs(trainer)}
        clipping = max(1, np.linalg.norm(np.concatenate(list(gradients.values()))) / train.clip_norm)
        for name, gradient in gradients.items():
            g = gradient / clipping
            m[name] = train.beta1 * m[name] + (1 - train.beta1) * g
            v[name] = train.beta2 * v[name] + (1 - train.beta2) * g**2
            r = m[name] / (1 - train.beta1**t) / (np.sqrt(v[name] / (1 - train.beta2**t)) + train.epsilon)
            r += train.weight_decay * x[name] * (trainer.placements[name].role != "vector")
            x[name] -= learning_rate(train, t) * np.linalg.norm(x[name]) / np.linalg.norm(r) * r
    return weight_runs(trainer)


def trained(settings, mesh):
    trainer = new_trainer(settings, mesh)
    take_steps(trainer, STEPS)
    return weight_runs(trainer)


@pytest.mark.parametrize(
    ("model", "layout"),
    [
        ({}, {}),
        ({}, {"tp": 2, "dp": 2, "zero": 2}),
        pytest.param(LLAMA | {"kv_heads": 1}, {"tp": 2, "pp": 2, "dp": 2}, marks=pytest.mark.slow),
        pytest.param({"experts": 2}, {"dp": 4, "ep": 2, "zero": 1}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_the_weights_are_those_of_the_papers_rule(model, layout):
    train = {"optimizer": "lamb", "precision": "fp64", "micro_batch_size": 3, "learning_rate": 0.05, "epsilon": 1e-6}
    settings = small(model | {"layers": 2}, train, **layout)
    assert_same_runs(on_ranks(trained, settings), by_the_paper(settings), 1e-11)


def test_it_learns_from_biases_of_zero_and_resumes_exactly(corpus, tmp_path):
    settings = {"train__optimizer": "lamb", "train__learning_rate": 0.1, "train__steps": 60}
    assert pretrain(corpus, tmp_path / "whole", **settings) == 0
    for flags in (["--stop-after=7"], []):
        assert pretrain(corpus, tmp_path / "parts", *flags, **settings) == 0
    losses = logged(tmp_path / "whole")
    assert logged(tmp_path / "parts") == losses and losses[-1][1] < losses[0][1] - 0.1
