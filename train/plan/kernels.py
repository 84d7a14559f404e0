"""The seconds that one device computes, from the sizes of its matrix products and its memory traffic.

An access reads or writes a tensor once, and a dropout mask is half of one. The counts are read off the operations.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from webtext.train.memory import is_varlen, value_bytes
from webtext.train.model.families import spec_of
from webtext.train.model.share import Share, Slice, whole_matrices
from webtext.train.model.window import banded
from webtext.train.optim.rules import NEWTON_SCHULZ_STEPS
from webtext.train.plan.gpus import Gpu
from webtext.train.settings import Settings

_TILE = 128 * 128  # outputs of a product that one processor takes at a time
_LAUNCH_SECONDS = 5e-6
_FORWARD_KERNELS, _BACKWARD_KERNELS = 20, 40  # in a layer


class _Accesses(NamedTuple):
    """Of a layer's tensors outside the matrix products, forward and backward, and of the logits."""

    stream: tuple[float, float]  # [tokens, hidden], between the split regions
    dropout: tuple[float, float]  # more of the same, if the model has dropout there
    heads: tuple[float, float]  # [tokens, this rank's heads]
    logits: tuple[float, float]  # in the weights' precision, and in that of sums
    swiglu: tuple[float, float]  # [tokens, this rank's features of the MLP]
    rotation: float  # of the queries and keys, each way


# A kernel for each operation. Twice in a layer: a norm 2 and 5, the residual 3 and 3, a bias 0 and 1, and dropout 0.5
# and 2.5. Heads are joined in 2 accesses. Their gradient is parted in 2, packed in 6, and summed for the bias in 3.
_EAGER = _Accesses(stream=(10, 18), dropout=(1, 5), heads=(2, 11), logits=(0, 11), swiglu=(5, 9), rotation=7)
# Forward: the first norm 2, a residual with the second norm 4, and the last residual 3. Backward, twice: a norm with
# its residual 4, the sums for its weights 2, and a bias 1. Fused attention leaves the heads joined. The logits are
# read for their peak, for their sum and for their gradient, which is written.
_COMPILED = _Accesses(stream=(9, 14), dropout=(1, 3), heads=(0, 9), logits=(4, 0), swiglu=(3, 5), rotation=2)


@dataclass(frozen=True)
class Kernels:
    """This trainer's or, unless the GPU fuses attention, those of Megatron-LM in 2021, which nothing compiled."""

    settings: Settings
    gpu: Gpu

    @property
    def _counts(self) -> _Accesses:
        return _COMPILED if self.gpu.fuses_attention and self.settings.train.compile else _EAGER

    def layer(self, part: Slice) -> float:
        """Take one micro-batch forward and backward through a layer, and add its gradients to the buckets."""
        model, train, layout = self.settings.model, self.settings.train, self.settings.parallel
        tokens, hidden = self.settings.micro_batch_tokens, model.hidden
        value, wide = value_bytes(self.settings)
        mlps = max(model.experts // layout.ep, 1)
        rows = tokens * model.active_mlps / mlps

        # (how many, tokens, inputs, outputs)
        linears = [(mlps, rows, *matrix) for matrix in part.mlp_matrices]
        linears += [(1, tokens, *matrix) for matrix in part.attention_matrices]
        forward = sum(count * self._product(t, o, i) for count, t, i, o in linears)
        backward = sum(count * (self._product(t, i, o) + self._product(o, i, t)) for count, t, i, o in linears)
        backward += self._memory_time(sum(count * i * o for count, _, i, o in linears), value + 2 * wide)

        attending, attention_backward = self._attention(part)
        inner = tokens * model.active_mlps * part.mlp  # the GELU takes 2 accesses, then 3, and 1 for its bias
        spec = spec_of(model)
        activation, activation_backward = self._counts.swiglu if spec.block.one_mlp.gate else (2, 4)
        turned = tokens * (part.attention + part.keys)
        turning = (spec.positions is None) * self._counts.rotation * turned
        norming = (spec.block.attention.query_norm is not None) * turned  # 2 accesses, then 5
        # This is what `selective` repeats.
        cheap = attending + self._memory_time(activation * inner + turning + 2 * norming, value)
        backward += attention_backward + self._memory_time(activation_backward * inner + turning + 5 * norming, value)

        stream, joined = tokens * hidden / (layout.tp if layout.sequence else 1), tokens * part.attention
        routed = 9 * tokens * hidden * model.top_k if model.experts else 0  # sorted, unsorted, weighed and summed
        counts, drops = self._counts, model.dropout > 0 or not self.gpu.fuses_attention
        there, back = (
            (plain + drops * dropout) * stream + heads * joined + routed
            for plain, dropout, heads in zip(counts.stream, counts.dropout, counts.heads, strict=True)
        )
        forward += cheap + self._memory_time(there, value) + _FORWARD_KERNELS * _LAUNCH_SECONDS
        backward += self._memory_time(back, value) + _BACKWARD_KERNELS * _LAUNCH_SECONDS

        again = {"none": 0.0, "selective": cheap, "full": forward}[train.recompute]
        return (forward + again + backward) * self.gpu.slowdown.layer

    def ends(self, share: Share) -> float:
        """Take one micro-batch through the embedding and the loss, if the rank has them."""
        tokens, hidden, rows = self.settings.micro_batch_tokens, self.settings.model.hidden, share.slice.vocabulary
        value, wide = value_bytes(self.settings)
        # The table's gradient is cleared, filled and added to its bucket.
        each = self._memory_time(rows * hidden, 2 * value + 2 * wide) + self._memory_time(10 * tokens * hidden, value)
        seconds = (share.is_first + share.is_last) * (each + _FORWARD_KERNELS * _LAUNCH_SECONDS)
        if share.is_last:
            seconds += self._product(rows, tokens, hidden) + self._product(tokens, hidden, rows)
            narrow_accesses, wide_accesses = self._counts.logits
            seconds += self._product(rows, hidden, tokens)
            seconds += self._memory_time(tokens * rows, narrow_accesses * value + wide_accesses * wide)
        return seconds * self.gpu.slowdown.ends

    def sharding(self, parameters: int) -> float:
        """What ZeRO-2 adds to a pass: a new gradient is cleared, and read for its sum. ZeRO-3 writes weights twice."""
        layout, (value, wide) = self.settings.parallel, value_bytes(self.settings)
        if layout.zero < 2 or layout.dp == 1:
            return 0.0
        return self._memory_time(parameters, 2 * wide + (2 * value if layout.zero == 3 else 0))

    def update(self, values: float, layers: int) -> float:
        """Clear a gradient and take its norm, read it and both moments and the master, and write the new weights."""
        value, wide = value_bytes(self.settings)
        return (self._memory_time(values, 11 * wide + value) + self._orthogonalize(layers)) * self.gpu.slowdown.update

    def _orthogonalize(self, layers: int) -> float:
        """The ranks of a stage share out its matrices, and none splits one."""
        if self.settings.train.optimizer != "muon":
            return 0.0
        steps = [
            self._product(short, short, long) + self._product(short, short, short) + self._product(short, long, short)
            for short, long in whole_matrices(self.settings.model)
        ]
        layout = self.settings.parallel
        return NEWTON_SCHULZ_STEPS * max(layers * sum(steps) / (layout.tp * layout.dp), *steps)

    def _attention(self, part: Slice) -> tuple[float, float]:
        """Return the seconds of the mean layer's forward and backward pass."""
        length, window = self.settings.train.sequence_length, self.settings.model.window
        share, keys = banded(self.settings.model, length)
        if is_varlen(self.settings, not self.gpu.is_cpu):  # the documents are not known, so they count as long
            full = self._attention_to(length, False, part)
            band = self._attention_to(window * (2 - window / length), False, part) if share else full
        else:
            full = self._attention_to(length, self.settings.train.document_mask, part)
            band = self._attention_to(keys, True, part) if share else full
        return full[0] + share * (band[0] - full[0]), full[1] + share * (band[1] - full[1])

    def _attention_to(self, keys: float, is_masked: bool, part: Slice) -> tuple[float, float]:
        length, value = self.settings.train.sequence_length, value_bytes(self.settings)[0]
        heads, head_size = self.settings.train.micro_batch_size * part.heads, part.attention // part.heads
        if self.gpu.fuses_attention:  # it skips the masked half, and is taken to be half as efficient as a product
            forward = 4 * heads * length * keys * head_size / self._flops_per_second
            forward *= 2 if is_masked else 1  # with a mask it skips nothing
            return forward, 2.5 * forward
        score, mix = self._product(length, keys, head_size, heads), self._product(length, head_size, keys, heads)
        # The softmax takes 2 accesses, then 3, and dropout 2.5 each way.
        access = self._memory_time(heads * length * keys, value)
        return score + mix + 4.5 * access, score + 3 * mix + 5.5 * access

    @property
    def _flops_per_second(self) -> float:
        return self.gpu.peak_flops(self.settings.train.precision) * self.gpu.matmul_share

    def _product(self, rows: float, columns: float, depth: float, batch: int = 1) -> float:
        # Tiles run in waves, and on average half the processors have none in the last one.
        outputs = batch * rows * columns + (self.gpu.processors - 1) * _TILE / 2
        arithmetic = 2 * outputs * depth / self._flops_per_second
        operands = batch * (rows * columns + (rows + columns) * depth)
        # A roofline with a rounded corner, since arithmetic and memory traffic never overlap in full.
        return math.hypot(arithmetic, self._memory_time(operands, value_bytes(self.settings)[0]))

    def _memory_time(self, values: float, size: float) -> float:
        return values * size / (self.gpu.memory_gb_per_second * 1e9 * self.gpu.memory_share)
