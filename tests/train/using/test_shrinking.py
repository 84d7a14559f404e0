"""Pruning against torch's own, and quantization-aware training against the int8 kernel."""

import numpy as np
import pytest
import torch
from torch.ao.pruning import WeightNormSparsifier
from torch.nn.utils import prune

from tests.train.rig import (
    LLAMA,
    alone,
    assert_same_gradient,
    assert_same_runs,
    first_gradient,
    loaded,
    logged,
    logits_of,
    new_trainer,
    on_ranks,
    pretrain,
    small,
    updated_weights,
)
from tests.train.twins import their_model
from webtext.train.infer.int8 import Int8Linear
from webtext.train.parallel.mesh import Mesh
from webtext.train.parallel.tensor import ParallelLinear
from webtext.train.quantization import simulate_int8

SHAPE = dict.fromkeys(["model__layers", "model__hidden", "model__heads", "model__context"])  # is left to the weights


def matrices(model):
    """Each as [outputs, inputs]."""
    return [module.factors()[0].detach() for module in model.modules() if isinstance(module, ParallelLinear)]


def pruned_by_torch(weight, sparsity):
    model = torch.nn.Sequential(torch.nn.Linear(*weight.shape[::-1]))
    model[0].weight.data.copy_(weight)
    if sparsity == "2:4":
        sparsifier = WeightNormSparsifier(sparsity_level=1.0, sparse_block_shape=(1, 4), zeros_per_block=2)
        sparsifier.prepare(model, [{"tensor_fqn": "0.weight"}])
        sparsifier.step()
    else:
        prune.l1_unstructured(model[0], "weight", sparsity)
    return model[0].weight.detach()


def zeros_of(model):
    return torch.cat([matrix.flatten() == 0 for matrix in matrices(loaded(model))])


@pytest.mark.parametrize("sparsity", [0.37, "2:4"])
def test_the_pruned_weights_are_those_that_torch_prunes(sparsity):
    dense, pruned = (matrices(new_trainer(small({"sparsity": each})).stages[0]) for each in (0.0, sparsity))
    assert len(pruned) == 20
    assert all(found.equal(pruned_by_torch(whole, sparsity)) for whole, found in zip(dense, pruned, strict=True))


@pytest.mark.parametrize(
    ("model", "optimizer", "layout"),
    [
        ({"sparsity": "2:4"}, "muon", {"tp": 2, "dp": 2, "zero": 2}),
        pytest.param(LLAMA | {"sparsity": 0.6, "kv_heads": 1}, "lamb", {"tp": 2, "pp": 2}, marks=pytest.mark.slow),
        pytest.param({"sparsity": 0.5, "experts": 2}, "adamw", {"dp": 4, "ep": 2, "zero": 1}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_any_layout_prunes_the_same_weights_and_no_optimizer_moves_them(model, optimizer, layout):
    settings = small(
        model | {"layers": 2}, {"precision": "fp64", "optimizer": optimizer, "micro_batch_size": 3}, **layout
    )
    expected = updated_weights(alone(settings), Mesh())
    assert_same_runs(on_ranks(updated_weights, settings), expected, 1e-9)
    shares = [np.mean(values == 0) for name, _, values in expected if name.endswith(("up.weight", "out.weight"))]
    assert shares == pytest.approx([0.6 if optimizer == "lamb" else 0.5] * len(shares), abs=0.002)


@pytest.mark.parametrize("sparsity", ["0.6", "2:4"])
def test_the_zeros_last_through_training_resuming_export_and_more_training(
    model, two_sources, tmp_path, call, sparsity
):
    whole, parts, out, again = (tmp_path / name for name in ("whole", "parts", "out", "again"))
    flags, settings = [f"--init-from={model}", f"--set=model.sparsity={sparsity}"], SHAPE | {"train__steps": 4}
    assert pretrain(two_sources, whole, *flags, **settings) == 0
    assert pretrain(two_sources, parts, *flags, "--stop-after=2", **settings) == 0
    assert pretrain(two_sources, parts, **settings) == 0
    assert logged(parts) == logged(whole)
    call("export", parts, "--format=hf", "--out", out)
    assert pretrain(two_sources, again, f"--init-from={out}", **settings) == 0

    share = "2:4" if sparsity == "2:4" else float(sparsity)
    expected = torch.cat([pruned_by_torch(matrix, share).flatten() == 0 for matrix in matrices(loaded(model))])
    assert all(zeros_of(each).equal(expected) for each in (whole, parts, out, again))
    tokens = torch.arange(50)[None]
    torch.testing.assert_close(their_model(out)(tokens).logits, logits_of(loaded(whole), tokens), rtol=0, atol=1e-4)


def test_a_layer_gives_the_result_of_the_int8_kernel_and_the_gradient_passes_the_rounding():
    stage = new_trainer(small({"hidden": 200, "layers": 1})).stages[0]
    simulate_int8(stage)
    torch.manual_seed(0)
    layers = [module for module in stage.modules() if isinstance(module, ParallelLinear)]
    assert len(layers) == 4
    for layer in layers:
        weight, bias = (factor.detach() for factor in layer.factors())
        x = torch.randn(6, weight.shape[1], requires_grad=True)
        found, expected = layer(x), Int8Linear(weight, bias)(x.detach())
        assert (found - expected).abs().max() < 1e-4 < (x @ weight.t() + bias - expected).abs().max() / 100
        gradients = torch.autograd.grad(found.sum(), [x, layer.weight])
        assert torch.cosine_similarity(gradients[0][0], weight.sum(0), 0) > 0.999 and gradients[1].all()


def test_rounding_changes_the_gradient_and_a_layout_does_not():
    model, train = {"hidden": 256, "heads": 2, "layers": 1}, {"precision": "fp64", "micro_batch_size": 12}
    settings = small(model, train | {"quantization_aware": True}, tp=2)
    ranks = on_ranks(first_gradient, settings)
    assert_same_gradient(ranks, settings)
    with pytest.raises(AssertionError):
        assert_same_gradient(ranks, small(model, train), 1e-5)
