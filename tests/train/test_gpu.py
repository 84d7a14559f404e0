"""The CUDA path. These skip on a machine with no GPU."""

import functools

import numpy as np
import pytest
import torch

from tests.train.rig import (
    LLAMA,
    MODERN,
    alone,
    assert_same_gradient,
    changed,
    curve,
    first_gradient,
    logged,
    pretrain,
    small,
)
from tests.train.test_attention import PLAIN, WITH_DROPOUT, assert_as_with_a_dense_mask, of_rows
from webtext.train.checkpoint.description import Checkpoint
from webtext.train.launch.local import run_local
from webtext.train.launch.machine import Machine
from webtext.train.model.attention import attend
from webtext.train.parallel.mesh import Mesh

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
FLASH = {"hidden": 128, "heads": 2, "layers": 4}  # flash attention needs a head size that is a multiple of 8


@pytest.fixture(scope="module", autouse=True)
def on_cpus():
    """Replaces the fixture of this name that hides the GPUs from all other tests."""


def on_gpus(work, settings):
    if torch.cuda.device_count() < settings.parallel.ranks:
        pytest.skip(f"needs {settings.parallel.ranks} GPUs")
    return run_local(functools.partial(work, settings), settings.parallel, Machine.detect())


@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"tp": 2},
        {"tp": 2, "sequence": True},
        {"pp": 2},
        {"pp": 2, "interleave": 2},
        {"dp": 2, "ep": 2, "zero": 2},
        {"dp": 2, "zero": 3},
    ],
)
def test_gradients_over_nccl_equal_those_of_one_cpu(layout):
    settings = small({"experts": 2 * layout.get("ep", 0)}, {"precision": "fp64"}, **layout)
    assert_same_gradient(on_gpus(first_gradient, settings), settings, tolerance=1e-10)


@pytest.mark.parametrize(
    "train", [{"precision": "bf16"}, {"precision": "fp16"}, {"precision": "bf16", "compile": True}]
)
def test_sixteen_bits_follow_the_curve_of_a_cpu(train):
    settings = small(FLASH, train | {"steps": 6})
    expected = curve(changed(alone(settings), precision="fp32"), Mesh())
    found = on_gpus(curve, settings)[0]
    assert [step.loss for step in found] == pytest.approx([step.loss for step in expected], abs=0.05)


@pytest.mark.parametrize("model", [PLAIN, WITH_DROPOUT], ids=["varlen", "masks"])
@pytest.mark.parametrize(("window", "density"), [(0, 0.01), (1, 0), (128, 0), (128, 0.01)])
def test_documents_and_windows_are_as_with_a_dense_mask(window, density, model):
    attention = of_rows(model, torch.float16, window)
    assert_as_with_a_dense_mask(attention, 704, window, density, torch.float16, "cuda", tolerance=0.02)


def test_a_mask_over_192_keys_with_very_low_scores_gives_finite_gradients():
    query, key, value = (torch.full((1, 1, 192, 64), fill, device="cuda").half() for fill in (4.0, -4.0, 1.0))
    mixed = attend(query.requires_grad_(), key, value, query.new_zeros(192, 192))
    assert torch.autograd.grad(mixed, query, torch.randn_like(mixed))[0].isfinite().all()


@pytest.mark.parametrize("layout", [{}, {"dp": 2, "zero": 3}])
def test_a_compiled_llama_with_muon_documents_and_a_window_follows_the_curve_of_a_cpu(layout):
    model = LLAMA | {"head_size": 16, "window": 5, "window_layers": "alternate"}
    settings = small(model, MODERN | {"precision": "bf16", "compile": True, "steps": 6}, **layout)
    expected = curve(changed(alone(settings), precision="fp32"), Mesh())
    found = on_gpus(curve, settings)[0]
    assert [step.loss for step in found] == pytest.approx([step.loss for step in expected], abs=0.05)


@pytest.mark.parametrize("recompute", ["selective", "full"])
def test_recomputation_draws_the_same_dropout(recompute):
    settings = small(FLASH | {"dropout": 0.3}, {"precision": "fp64"})
    expected, found = (on_gpus(first_gradient, changed(settings, recompute=mode))[0] for mode in ("none", recompute))
    for (name, _, ours), (_, _, theirs) in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-10, err_msg=name)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("layout", [{}, {"tp": 2}, {"tp": 2, "sequence": True}])
def test_bf16_with_dropout_learns_and_recomputes_the_same_masks(layout, compiled):
    """Only 16 bits reach flash attention, which draws its own masks."""
    settings = small(FLASH | {"dropout": 0.1}, {"precision": "bf16", "compile": compiled}, **layout)
    losses = [step.loss for step in on_gpus(curve, settings)[0]]
    assert losses[-1] < losses[0] - 0.2
    expected, found = (
        np.concatenate([values for _, _, values in on_gpus(first_gradient, changed(settings, recompute=mode))[0]])
        for mode in ("none", "full")
    )
    assert np.linalg.norm(found - expected) < 0.02 * np.linalg.norm(expected)


def test_the_command_takes_the_gpu_and_sixteen_bits_by_itself(corpus, run):
    assert pretrain(corpus, run, "--stop-after=10") == pretrain(corpus, run) == 0
    assert Checkpoint.read(run / "checkpoints/step-20").settings.train.precision in ("bf16", "fp16")
    assert logged(run)[-1][1] < logged(run)[0][1] - 0.2
