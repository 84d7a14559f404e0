"""Muon (Jordan et al., 2024): Nesterov momentum, with each matrix's update made nearly orthogonal.

Updates are scaled to the size of AdamW's (Liu et al., 2025), so that one learning rate and weight decay suit both.

This matches torch.optim.Muon with adjust_lr_fn="match_rms_adamw".
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from webtext.train.matmul import add_product, product
from webtext.train.optim.rules import NEWTON_SCHULZ_STEPS
from webtext.train.optim.shard import Shard
from webtext.train.parallel.mesh import Mesh
from webtext.train.parallel.placement import Placement
from webtext.train.parallel.whole import WholeMatrices
from webtext.train.settings import TrainConfig

_A, _B, _C = 3.4445, -4.775, 2.0315  # each step takes a singular value s to A s + B s^3 + C s^5
_SMALLEST_NORM = 1e-7
_ADAMW_SIZE = 0.2  # the usual root mean square of its updates


class Muon:
    def __init__(self, shards: Sequence[Shard], train: TrainConfig, mesh: Mesh) -> None:
        self._shards, self._momentum = shards, train.muon_momentum
        self._matrices = WholeMatrices([shard.bucket for shard in shards], mesh)
        # Rounding to bf16 in a wider run would magnify the last bits, in which layouts differ. fp16 lacks the range.
        self._dtype = torch.bfloat16 if train.precision == "bf16" else shards[0].master.dtype
        self._gradients = [shard.bucket.gradient for shard in shards]
        self._momenta = [shard.state["momentum"] for shard in shards]
        # The runs of weights and of their updates that have one step size.
        self._alike: dict[tuple[float, int], tuple[list[Tensor], list[Tensor]]] = {}
        for shard in shards:
            for name, _, at in shard.bucket.segments():
                key = shard.rate_factor, max(shard.bucket.placements[name].shape)
                weights, updates = self._alike.setdefault(key, ([], []))
                weights.append(shard.master[at])
                updates.append(shard.bucket.gradient[at])

    def update(self, learning_rate: float, divisor: float, earlier_updates: int) -> None:
        torch._foreach_div_(self._gradients, divisor)
        torch._foreach_lerp_(self._momenta, self._gradients, 1 - self._momentum)
        torch._foreach_lerp_(self._gradients, self._momenta, self._momentum)
        self._matrices.map_gradients(_orthogonalized, self._dtype)
        for shard in self._shards:
            shard.master.mul_(1 - learning_rate * shard.weight_decay)
        for (factor, longer_side), (weights, updates) in self._alike.items():
            scale = _ADAMW_SIZE * math.sqrt(longer_side)
            torch._foreach_add_(weights, updates, alpha=-learning_rate * factor * scale)


def _orthogonalized(place: Placement, matrices: Tensor) -> Tensor:
    """Bring the singular values near 1 by Newton-Schulz iteration, with the shorter side as the rows."""
    inputs, outputs = place.shape if place.by_input else place.shape[::-1]
    is_turned = place.by_input != (outputs > inputs)
    x = (matrices.mT if is_turned else matrices).contiguous()
    x = (x / x.norm(dim=(1, 2), keepdim=True).clamp(min=_SMALLEST_NORM)).squeeze(0)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = product(x, x.mT)
        x = add_product(x, add_product(gram, gram, gram, _B, _C), x, _A, 1)
    return (x.mT if is_turned else x).reshape(matrices.shape)
