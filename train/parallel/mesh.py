"""Where one rank stands in a layout: its device, and the groups that it belongs to."""

from dataclasses import dataclass, field
from datetime import timedelta

import torch
import torch.distributed as dist

from webtext.train.parallel.group import Group
from webtext.train.settings import Layout

# For a rank that is alive but stuck. train.launch notices a dead one far sooner.
TIMEOUT = timedelta(minutes=30)
_ALONE = Group()


@dataclass(frozen=True)
class Mesh:
    """The default is one CPU process that holds everything."""

    layout: Layout = field(default_factory=Layout)
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    world: Group = _ALONE
    tensor: Group = _ALONE  # splits each layer
    pipeline: Group = _ALONE  # splits the layers
    data: Group = _ALONE  # splits the batch, and holds copies of the same weights
    experts: Group = _ALONE  # the part of `data` that holds each expert once
    expert_data: Group = _ALONE  # the part of `data` that holds copies of the same experts
    tied: Group = _ALONE  # the two ends of a pipeline, which both hold the token embedding


def build_mesh(layout: Layout, device: torch.device) -> Mesh:
    """Create the groups. Every rank of the default process group must call this."""
    if layout.ranks == 1:
        return Mesh(layout, device)
    # Tensor ranks talk most, so they are neighbours. Pipeline ranks talk least, so they lie furthest apart.
    grid = torch.arange(layout.ranks).view(layout.pp, layout.dp, layout.tp)
    expert_grid = grid.unflatten(1, (layout.dp // layout.ep, layout.ep))
    data = _own_group(grid, 1)
    return Mesh(
        layout,
        device,
        world=Group(dist.get_rank(), layout.ranks, dist.group.WORLD),
        tensor=_own_group(grid, 2),
        pipeline=_own_group(grid, 0),
        data=data,
        experts=_own_group(expert_grid, 2),
        expert_data=_own_group(expert_grid, 1) if layout.ep > 1 else data,
        tied=_own_group(grid[sorted({0, layout.pp - 1})], 0),
    )


def _own_group(grid: torch.Tensor, dimension: int) -> Group:
    """Make a group of each line of ranks along one dimension, and return the one with this rank, if any."""
    group, rank, size = _ALONE, dist.get_rank(), grid.shape[dimension]
    if size > 1:
        for ranks in grid.movedim(dimension, -1).reshape(-1, size).tolist():
            handle = dist.new_group(ranks, timeout=TIMEOUT)
            if rank in ranks:
                group = Group(ranks.index(rank), size, handle)
    return group
