"""Magnitude pruning (Han et al., 2015) of the blocks' matrices, also in the 2:4 pattern (Mishra et al., 2021).

A mask is never stored. It follows from the weights whenever they are loaded, since a pruned weight is 0.
torch.nn.utils.prune and torch.ao.pruning are not used, since they need each matrix whole on one rank.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from webtext.train.optim.shard import Shard
from webtext.train.parallel.mesh import Mesh
from webtext.train.parallel.placement import Placement
from webtext.train.parallel.whole import WholeMatrices
from webtext.train.settings import Sparsity


class Pruning:
    def __init__(self, shards: Sequence[Shard], sparsity: Sparsity, mesh: Mesh) -> None:
        self._sparsity, self._mesh = sparsity, mesh
        matrices = [shard for shard in shards if sparsity and shard.bucket.key.role == "hidden"]
        self.masks = {shard: torch.zeros_like(shard.master, dtype=torch.bool) for shard in matrices}  # true if pruned

    def prune(self) -> None:
        """Choose the masks from the whole matrices, so that no layout changes them. Every rank must call this."""
        if not self.masks:
            return
        gradients = [shard.bucket.gradient.copy_(shard.master) for shard in self.masks]  # which are idle for now
        WholeMatrices([shard.bucket for shard in self.masks], self._mesh).map_gradients(self._mask, gradients[0].dtype)
        for shard, mask in self.masks.items():
            mask.copy_(shard.bucket.gradient)
            for values in shard.state.values():
                values.masked_fill_(mask, 0)

    def _mask(self, place: Placement, matrices: Tensor) -> Tensor:
        sizes = (matrices.mT if place.by_input else matrices).abs()  # [matrices, outputs, inputs]
        share, width = (0.5, 4) if self._sparsity == "2:4" else (self._sparsity, sizes[0].numel())
        rivals = sizes.reshape(-1, width)
        smallest = rivals.argsort(dim=1, stable=True)[:, : round(share * width)]
        mask = (rivals == 0).scatter_(1, smallest, True).view(sizes.shape).to(matrices.dtype)
        return mask.mT if place.by_input else mask

    def mask_gradients(self) -> None:
        for shard, mask in self.masks.items():
            shard.bucket.gradient.masked_fill_(mask, 0)

    def mask_weights(self) -> None:
        """A rule such as Muon moves even a weight that has no gradient."""
        for shard, mask in self.masks.items():
            shard.master.masked_fill_(mask, 0)
