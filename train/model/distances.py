"""T5's relative positions (Raffel et al., 2020): each head adds a learned bias for the distance from query to key."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor


class DistanceBias:
    """For one pass, whose layers all share it."""

    def __init__(self, table: Tensor, longest: int, is_causal: bool) -> None:
        """`table` is [buckets, heads]."""
        self._table, self._longest, self._is_causal = table, longest, is_causal
        self._made: dict[tuple[int, int], Tensor] = {}

    def __call__(self, queries: int, keys: int) -> Tensor:
        """Return [1, heads, queries, keys], to add to the scores. The queries are the last tokens among the keys."""
        if (queries, keys) not in self._made:
            places = torch.arange(keys, device=self._table.device)
            back = places[keys - queries :, None] - places
            if self._is_causal:
                bias = F.embedding(self._bucket(back.clamp(min=0), len(self._table)), self._table)
                bias = bias.masked_fill(back[..., None] < 0, -math.inf)
            else:  # the second half of the buckets is for keys that come later
                half = len(self._table) // 2
                bias = F.embedding(self._bucket(back.abs(), half) + half * (back < 0), self._table)
            self._made[queries, keys] = bias.permute(2, 0, 1).contiguous()[None]
        return self._made[queries, keys]

    def _bucket(self, distances: Tensor, count: int) -> Tensor:
        """Half of them hold one distance each, and the rest grow evenly on a log scale. It is fp32, as in training."""
        exact = count // 2
        share = (distances.clamp(min=exact).float() / exact).log() / math.log(self._longest / exact)
        return distances.where(distances < exact, (exact + (share * (count - exact)).long()).clamp(max=count - 1))
