"""Muon against torch's, and how its work is shared."""

from collections import Counter
from unittest import mock

import pytest
import torch

from tests.train.rig import (
    LLAMA,
    assert_same_runs,
    batch_for,
    new_trainer,
    on_ranks,
    small,
    take_steps,
    updated_weights,
)
from webtext.train.model.families import spec_of
from webtext.train.optim import muon
from webtext.train.parallel import whole
from webtext.train.parallel.mesh import Mesh


@pytest.mark.parametrize(
    ("model", "precision", "tolerance"),
    [(LLAMA, "bf16", 0), ({}, "bf16", 0), (LLAMA, "fp32", 1e-6), ({}, "fp64", 1e-14)],
)
def test_the_update_is_that_of_torchs_muon_and_the_rest_that_of_its_adamw(model, precision, tolerance, monkeypatch):
    if precision != "bf16":  # torch's rounds to bf16 whatever it is given
        monkeypatch.setattr(torch.Tensor, "bfloat16", torch.Tensor.clone)
    factors = {"muon_rate_factor": 2.0, "embedding_rate_factor": 4.0}
    train = {"optimizer": "muon", "muon_momentum": 0.9, "precision": precision, "micro_batch_size": 12} | factors
    trainer = new_trainer(small(model | {"layers": 2}, train))
    places = trainer.placements

    def as_torch_has_them(flat):
        """Its matrices are all [outputs, inputs]."""
        shards = trainer.optimizer.shards
        found = {name: shard.bucket.view(flat(shard), name) for shard in shards for name in shard.bucket.placements}
        return {
            name: (each.t() if places[name].by_input else each).contiguous().clone() for name, each in found.items()
        }

    def group(*roles, factor=1.0, decay=0.1):
        own = [theirs[name] for name, place in places.items() if place.role in roles]
        return {"params": own, "lr": 0.01 * factor, "weight_decay": decay / factor}

    theirs, before = (as_torch_has_them(lambda shard: shard.master) for _ in range(2))
    others = [group("embedding", factor=4.0), group("positions"), group("vector", decay=0)]
    optimizers = [
        torch.optim.Muon([group("hidden", factor=2.0)], momentum=0.9, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, betas=(0.9, 0.95), fused=True),
    ]
    for step in range(4):
        trainer.state.step = step
        trainer.backward(batch_for(trainer))
        for name, gradient in as_torch_has_them(lambda shard: shard.bucket.gradient).items():
            theirs[name].grad = gradient / 2
        trainer.optimizer.update(0.01, divisor=2.0, earlier_updates=step)
        for optimizer in optimizers:
            optimizer.step()
    for name, ours in as_torch_has_them(lambda shard: shard.master).items():
        is_hidden = places[name].role == "hidden"
        assert not is_hidden or (ours - before[name]).abs().max() > 0.01
        torch.testing.assert_close(ours, theirs[name], rtol=0, atol=tolerance if is_hidden else 1e-6)


@pytest.mark.parametrize("model", [LLAMA, {"sparsity": 0.5}])
def test_stacks_as_on_a_gpu_give_the_same_weights_in_one_call_for_each_shape(model, monkeypatch):
    settings = small(model, {"optimizer": "muon", "precision": "fp64", "micro_batch_size": 12}, bucket_bytes=1 << 20)
    expected, one_by_one = updated_weights(settings, Mesh()), orthogonalized_shapes(settings, Mesh())
    monkeypatch.setattr(whole, "_ONE_BY_ONE", ())
    assert_same_runs([updated_weights(settings, Mesh())], expected, tolerance=1e-12)
    assert len(orthogonalized_shapes(settings, Mesh())) <= 6 < 20 <= len(one_by_one)


def orthogonalized_shapes(settings, mesh):
    with mock.patch.object(muon, "_orthogonalized", wraps=muon._orthogonalized) as spy:
        take_steps(new_trainer(settings, mesh), 1)
    return [tuple(call.args[1].shape[1:]) for call in spy.call_args_list]


@pytest.mark.parametrize(
    ("model", "layout"), [({"kv_heads": 1}, {"tp": 2, "dp": 2}), ({"experts": 2}, {"dp": 4, "ep": 2, "zero": 2})]
)
def test_each_matrix_is_orthogonalized_whole_and_once_and_the_ranks_share_the_work(model, layout):
    settings = small(LLAMA | model | {"layers": 4}, {"optimizer": "muon", "micro_batch_size": 3}, **layout)
    ranks = on_ranks(orthogonalized_shapes, settings)
    matrices = [part.shape for part in spec_of(settings.model).by_name.values() if part.role == "hidden"]
    assert sum(map(Counter, ranks), Counter()) == Counter(matrices)
    assert all(Counter(own) == Counter(ranks[0]) for own in ranks)
