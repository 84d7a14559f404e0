"""What a rank holds and sends: ZeRO, overlap, recomputation and 16-bit precision."""

import dataclasses
import gc
import math
import platform
import resource
from unittest import mock

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tests.train.rig import (
    batch_for,
    changed,
    curve,
    first_gradient,
    hidden_states,
    new_trainer,
    on_ranks,
    small,
    take_steps,
)
from webtext.train.memory import rank_memory
from webtext.train.model.families import count_parameters, spec_of
from webtext.train.parallel.data import Bucket
from webtext.train.parallel.mesh import Mesh
from webtext.train.step import Diverged

WIDE = {"hidden": 64, "heads": 4, "layers": 2}


def live_bytes():
    """Count the memory of every tensor in this process, whoever holds it."""
    gc.collect()
    tensors = (item for item in gc.get_objects() if type(item) in (torch.Tensor, torch.nn.Parameter) and item.is_cpu)
    return sum({tensor.untyped_storage().data_ptr(): tensor.untyped_storage().nbytes() for tensor in tensors}.values())


def model_state_bytes(settings, mesh):
    gc.freeze()  # what the imports left is of no interest, and slow to walk
    trainer = new_trainer(settings, mesh)
    take_steps(trainer, 1)
    return live_bytes()


@pytest.mark.parametrize(
    ("precision", "zero", "bytes_per_parameter"),
    [
        ("fp32", 0, 4 + 4 + 8),
        ("fp32", 1, 4 + 4 + 8 / 3),
        ("fp32", 2, 4 + (4 + 8) / 3),
        ("fp32", 3, (4 + 4 + 8) / 3),
        ("bf16", 1, 2 + 4 + 12 / 3),
        ("bf16", 2, 2 + (4 + 12) / 3),
        ("bf16", 3, (2 + 4 + 12) / 3),
    ],
)
def test_model_state_follows_the_zero_papers_formulas(precision, zero, bytes_per_parameter):
    settings = small(WIDE, {"precision": precision, "micro_batch_size": 2}, dp=3, zero=zero)
    expected = bytes_per_parameter * count_parameters(settings.model)
    assert on_ranks(model_state_bytes, settings) == pytest.approx([expected] * 3, rel=0.03)
    assert rank_memory(settings, on_gpu=False).state == pytest.approx(expected)


def gathered_at_each_block(settings, mesh):
    """Return the blocks that have memory whenever one computes, in both passes, and the most bytes of model state."""
    trainer, seen, sizes = new_trainer(settings, mesh), [], []
    blocks, buckets = trainer.stages[0].blocks, trainer.replicas.buckets
    state = [bucket.weights for bucket in buckets] + [bucket.updated_weights for bucket in buckets]
    state += [each for shard in trainer.optimizer.shards for each in (shard.bucket.gradient, *shard.state.values())]

    def look(*_):
        seen.append([int(index) for index, block in blocks.items() if block.mlp.up.weight.untyped_storage().nbytes()])
        sizes.append(sum(storage.nbytes() for storage in {each.untyped_storage() for each in state}))

    for block in blocks.values():
        block.mlp.register_forward_hook(look)
        block.mlp.up.weight.register_hook(look)
    take_steps(trainer, 1)
    return seen, max(sizes)


def test_zero_3_has_a_block_and_the_next_one_whole_and_no_other():
    settings = small(WIDE | {"layers": 4}, {"micro_batch_size": 6}, dp=2, zero=3)
    seen, size = on_ranks(gathered_at_each_block, settings)[0]
    assert seen == [[0, 1], [1, 2], [2, 3], [3], [2, 3], [1, 2], [0, 1], [0]]
    two_blocks = 2 * 4 * spec_of(settings.model).block.size
    assert size - two_blocks == pytest.approx(16 / 2 * count_parameters(settings.model), rel=0.01)


def sums_and_arrivals(settings, mesh):
    trainer, events = new_trainer(settings, mesh), []

    def spy(name):
        original = getattr(Bucket, name)
        return mock.patch.object(Bucket, name, lambda *arguments: events.append(name) or original(*arguments))

    with spy("add"), spy("start_sum"):
        take_steps(trainer, 1)
    return events, len(trainer.replicas.buckets), len(trainer.placements)


@pytest.mark.parametrize(("zero", "sums_per_step"), [(0, 1), (1, 1), (2, 3), (3, 3)])
def test_buckets_are_summed_during_the_backward_pass_and_no_more_often_than_needed(zero, sums_per_step):
    events, buckets, parameters = on_ranks(sums_and_arrivals, small(train={"micro_batch_size": 2}, dp=2, zero=zero))[0]
    assert events.count("start_sum") == sums_per_step * buckets
    assert events[events.index("start_sum") :].count("add") > parameters / 2


class LargestTensor(TorchDispatchMode):
    elements = 0

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        result = function(*arguments, **(options or {}))
        if isinstance(result, torch.Tensor) and result.is_cpu and not result.is_sparse:
            self.elements = max(self.elements, result.numel())
        return result


def largest_tensor(settings, mesh):
    trainer = new_trainer(settings, mesh)
    with LargestTensor() as largest:
        take_steps(trainer, 1)
    return largest.elements


def test_no_rank_holds_the_logits_of_the_whole_vocabulary():
    settings = small({"layers": 1, "hidden": 10}, {"micro_batch_size": 12}, tp=2)
    assert on_ranks(largest_tensor, settings) == [12 * 12 * 129, 12 * 12 * 128]


@pytest.mark.slow
@pytest.mark.parametrize("recompute", ["selective", "full"])
@pytest.mark.parametrize("layout", [{}, {"tp": 2, "sequence": True}, {"pp": 2}])
def test_recomputation_is_exact_with_dropout_on(recompute, layout):
    settings = small({"dropout": 0.3, "layers": 2}, {"micro_batch_size": 6}, **layout)
    expected, found = (on_ranks(first_gradient, changed(settings, recompute=mode)) for mode in ("none", recompute))
    np.testing.assert_equal(found, expected)


def saved_activation_bytes(settings):
    trainer, sizes = new_trainer(settings), {}
    weights = {bucket.weights.untyped_storage().data_ptr() for bucket in trainer.replicas.buckets}

    def count(tensor):
        sizes[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(count, lambda tensor: tensor):
        output = hidden_states(trainer.stages[0], batch_for(trainer)[:, :-1])
    assert output[0].requires_grad
    return sum(size for address, size in sizes.items() if address not in weights)


def test_recomputation_saves_the_memory_that_the_estimate_says():
    settings = small(
        WIDE | {"dropout": 0.1, "layers": 8, "context": 64}, {"micro_batch_size": 12, "sequence_length": 64}
    )
    modes = [changed(settings, recompute=mode) for mode in ("none", "selective", "full")]
    none, selective, full = measured = [saved_activation_bytes(mode) for mode in modes]
    assert selective < 0.6 * none and full < 0.1 * none
    for mode, size in zip(modes, measured, strict=True):
        assert 0.7 * size < rank_memory(mode, on_gpu=False).activations <= size


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize("layout", [{}, {"tp": 2}, {"pp": 2}, {"dp": 2, "ep": 2, "zero": 2}])
def test_sixteen_bits_follow_the_fp32_curve(precision, layout):
    model = {"layers": 2, "experts": 2 * layout.get("ep", 0)}
    settings = small(model, {"steps": 6, "micro_batch_size": 6}, **layout)
    expected = curve(small(model, {"steps": 6, "micro_batch_size": 6}), Mesh())
    found = on_ranks(curve, changed(settings, precision=precision))[0]
    assert [step.loss for step in found] == pytest.approx([step.loss for step in expected], abs=0.01)
    assert [step.grad_norm for step in found] == pytest.approx([step.grad_norm for step in expected], rel=0.05)


def faults_in_a_pass(settings, mesh):
    new_trainer(settings, mesh)
    for _ in range(4):
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        activations = [np.ones(1 << 18) for _ in range(25)]  # 12,800 pages
        del activations
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_a_trainers_process_uses_freed_memory_again_without_page_faults():
    assert max(on_ranks(faults_in_a_pass, small({"layers": 1}, dp=2))) < 1000


def test_master_weights_keep_updates_that_bf16_would_round_away():
    trainer = new_trainer(small({"layers": 1}, {"precision": "bf16", "learning_rate": 1e-6}))
    before = [shard.master.clone() for shard in trainer.optimizer.shards]
    take_steps(trainer, 2)
    for shard, earlier in zip(trainer.optimizer.shards, before, strict=True):
        bucket, master = shard.bucket, shard.master
        assert (bucket.weights.dtype, bucket.gradient.dtype) == (torch.bfloat16, torch.float32)
        assert 0 < (master - earlier).abs().max() < 1e-5
        assert torch.equal(bucket.weights, master.bfloat16())


def test_fp16_skips_a_step_that_overflows_and_adapts_its_scale():
    trainer = new_trainer(small({"layers": 1}, {"precision": "fp16", "micro_batch_size": 12}))
    trainer.state.loss_scale = 2.0**26
    before = trainer.stages[0].embedding.weight.clone()
    assert not math.isfinite(take_steps(trainer, 1)[0].grad_norm)
    assert (trainer.state.loss_scale, trainer.state.updates) == (2.0**25, 0)
    assert torch.equal(trainer.stages[0].embedding.weight, before)

    assert math.isfinite(take_steps(trainer, 12)[-1].grad_norm)
    assert not torch.equal(trainer.stages[0].embedding.weight, before)
    trainer.state = dataclasses.replace(trainer.state, loss_scale=8.0, steps_at_scale=999)
    take_steps(trainer, 1)
    assert trainer.state.loss_scale == 16


def test_a_loss_that_is_not_finite_stops_before_the_update():
    trainer = new_trainer(small({"layers": 1}))
    trainer.stages[0].final_norm.weight.data[0] = math.nan
    with pytest.raises(Diverged, match="loss is not finite at step 1"):
        take_steps(trainer, 1)
    assert trainer.stages[0].embedding.weight.isfinite().all()
