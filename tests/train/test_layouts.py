"""The same model on any layout: real gloo ranks against one process that takes the batch in one pass."""

import functools

import numpy as np
import pytest

from tests.train.rig import (
    LLAMA,
    MODERN,
    alone,
    assert_same_gradient,
    assert_same_runs,
    changed,
    curve,
    first_gradient,
    on_ranks,
    small,
    updated_weights,
)
from webtext.train.parallel.mesh import Mesh

EXPERTS = {"experts": 4, "layers": 3, "balance_weight": 0.1}
QUICK = {
    "accumulation": {},
    "tp2": {"tp": 2},
    "tp3": {"tp": 3},
    "tp2-sequence": {"tp": 2, "sequence": True},
    "pp2": {"pp": 2},
    "pp3": {"pp": 3},
    "pp2-interleaved": {"pp": 2, "interleave": 2},
    "pp3-two-micro-batches": {"pp": 3, "train": {"micro_batch_size": 6}},
    "dp2": {"dp": 2},
    "dp2-zero1": {"dp": 2, "zero": 1},
    "dp3-zero2": {"dp": 3, "zero": 2, "train": {"micro_batch_size": 2}},
    "dp2-zero3": {"dp": 2, "zero": 3},
    "ep2": {"dp": 2, "ep": 2, "model": EXPERTS},
    "tp2-experts": {"tp": 2, "model": EXPERTS},
    "pp2-experts": {"pp": 2, "model": EXPERTS},
}
SLOW = {
    "tp2-pp2": {"tp": 2, "pp": 2},
    "tp2-pp2-interleaved": {"tp": 2, "pp": 2, "interleave": 2},
    "pp3-interleaved": {"pp": 3, "interleave": 2, "model": {"layers": 7}, "train": {"micro_batch_size": 2}},
    "tp2-dp2": {"tp": 2, "dp": 2},
    "pp2-dp2": {"pp": 2, "dp": 2},
    "tp2-zero1": {"tp": 2, "dp": 2, "zero": 1},
    "tp2-zero2": {"tp": 2, "dp": 2, "zero": 2},
    "pp2-zero1": {"pp": 2, "dp": 2, "zero": 1},
    "pp2-zero2": {"pp": 2, "dp": 2, "zero": 2},
    "interleaved-zero2": {"pp": 2, "interleave": 2, "dp": 2, "zero": 2, "train": {"micro_batch_size": 1}},
    "sequence-pp2-recomputed": {"tp": 2, "sequence": True, "pp": 2, "train": {"recompute": "full"}},
    "sequence-zero2": {"tp": 2, "sequence": True, "dp": 2, "zero": 2},
    "tp3-sequence": {"tp": 3, "sequence": True},
    "ep2-tp2": {"tp": 2, "dp": 2, "ep": 2, "model": EXPERTS},
    "ep2-sequence": {"tp": 2, "sequence": True, "dp": 2, "ep": 2, "model": EXPERTS},
    "ep2-pp2-recomputed": {"pp": 2, "dp": 2, "ep": 2, "model": EXPERTS, "train": {"recompute": "full"}},
    "ep2-dp4": {"dp": 4, "ep": 2, "model": EXPERTS},
    "ep2-dp4-zero2": {"dp": 4, "ep": 2, "zero": 2, "model": EXPERTS},
    "tp2-pp2-dp2-zero2": {"tp": 2, "pp": 2, "dp": 2, "zero": 2},
    "dp3-zero3-recomputed": {"dp": 3, "zero": 3, "train": {"micro_batch_size": 2, "recompute": "full"}},
    "sequence-zero3": {"tp": 2, "sequence": True, "dp": 2, "zero": 3, "train": {"recompute": "selective"}},
    "interleaved-zero3": {"pp": 2, "interleave": 2, "dp": 2, "zero": 3, "train": {"micro_batch_size": 3}},
    "ep2-dp4-zero3": {"dp": 4, "ep": 2, "zero": 3, "model": EXPERTS},
    "tp2-pp2-dp2-zero3": {"tp": 2, "pp": 2, "dp": 2, "zero": 3},
    "everything": {"tp": 2, "sequence": True, "pp": 2, "dp": 2, "ep": 2, "zero": 1, "model": EXPERTS},
}
LAYOUTS = [pytest.param(layout, id=name) for name, layout in QUICK.items()]
LAYOUTS += [pytest.param(layout, id=name, marks=pytest.mark.slow) for name, layout in SLOW.items()]


def gradient_and_curve(settings, mesh):
    return first_gradient(changed(settings, precision="fp64"), mesh), curve(settings, mesh)


@functools.cache
def reference_curve(settings):
    return curve(settings, Mesh())


@pytest.mark.parametrize("layout", LAYOUTS)
def test_gradients_in_float64_and_twenty_losses_equal_one_process(layout):
    # Tensor ranks talk in every layer of every pass, which is slow over gloo, so they get fewer passes.
    size = 6 if "tp" in layout and "pp" not in layout else 3
    settings = small(**layout | {"train": {"micro_batch_size": size} | layout.get("train", {})})
    gradients, curves = zip(*on_ranks(gradient_and_curve, settings), strict=True)

    assert_same_gradient(gradients, changed(settings, precision="fp64"))
    expected = reference_curve(alone(settings))
    assert len(expected) == 20
    assert expected[-1].loss < expected[0].loss - 0.1
    assert all(result.grad_norm > settings.train.clip_norm for result in expected)
    for found in curves:  # losses, balancing losses and gradient norms
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4)


# More ranks than key-value heads, an untied output layer, and matrices that take many rounds to reach their owners.
FOR_LLAMA = {
    "tp2-one-key-value-head": {"tp": 2, "model": {"kv_heads": 1}},
    "tp4": {"tp": 4},
    "tp4-sequence-zero1": {"tp": 4, "sequence": True, "dp": 2, "zero": 1, "model": {"layers": 2}},
    "pp2-untied-zero2": {"pp": 2, "dp": 2, "zero": 2, "model": {"tied_output": False}, "bucket_bytes": 1000},
    "untied-zero3": {"dp": 2, "ep": 2, "zero": 3, "model": EXPERTS | {"tied_output": False}, "bucket_bytes": 1000},
}
ALL = QUICK | SLOW | FOR_LLAMA
QUICK_FOR_LLAMA = ("tp2", "dp3-zero2")
# The test above has every combination. These have each way in which Muon's matrices or the masks can be split.
SLOW_FOR_LLAMA = (
    *("accumulation", "tp3", "tp2-sequence", "pp3", "pp2-interleaved", "dp2", "dp2-zero1", "dp2-zero3", "tp2-experts"),
    *("tp2-zero1", "pp2-zero2", "sequence-pp2-recomputed", "ep2-dp4-zero2", "sequence-zero3", "interleaved-zero3"),
    *("ep2-dp4-zero3", "tp2-pp2-dp2-zero3", "everything", *FOR_LLAMA),
)


def weights_and_curve(settings, mesh):
    return updated_weights(changed(settings, precision="fp64"), mesh), curve(settings, mesh)


@pytest.mark.parametrize(
    "layout",
    [
        pytest.param(ALL[name], id=name, marks=[pytest.mark.slow] if name in SLOW_FOR_LLAMA else [])
        for name in (*QUICK_FOR_LLAMA, *SLOW_FOR_LLAMA)
    ],
)
def test_llama_with_muon_and_document_masks_has_the_updates_and_the_losses_of_one_process(layout):
    size = 6 if "tp" in layout and "pp" not in layout else 3
    model = LLAMA | {"layers": 5 if "interleave" in layout or layout.get("pp") == 3 else 3} | layout.get("model", {})
    train = MODERN | {"micro_batch_size": size, "steps": 8, "learning_rate": 0.01} | layout.get("train", {})
    settings = small(**layout | {"model": model, "train": train})
    weights, curves = zip(*on_ranks(weights_and_curve, settings), strict=True)

    assert_same_runs(weights, updated_weights(changed(alone(settings), precision="fp64"), Mesh()), tolerance=1e-10)
    expected = reference_curve(alone(settings))
    assert expected[-1].loss < expected[0].loss - 0.1
    for found in curves:
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4)
