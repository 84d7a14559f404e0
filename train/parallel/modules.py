"""All that parallelism needs to know of a model: the placement of its parameters."""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

import torch
from torch import Tensor, nn

from webtext.train.parallel.gathering import Gathering
from webtext.train.parallel.layout import Stage
from webtext.train.parallel.placement import Placement

Result = TypeVar("Result", bound=Tensor | tuple[Any, ...])


class PlacedModule(nn.Module):
    """A module that knows the placement of its parameters. They start on the meta device, with no memory."""

    weight: Tensor
    bias: Tensor | None

    def __init__(self, **placements: Placement | None) -> None:
        super().__init__()
        self.placements = {name: placement for name, placement in placements.items() if placement}
        for name, placement in placements.items():
            empty = nn.Parameter(torch.empty(placement.local_shape, device="meta")) if placement else None
            self.register_parameter(name, empty)


class StageModule(nn.Module):
    """One pipeline stage of a model."""

    stage: Stage
    gathering: Gathering | None = None  # with ZeRO-3

    def units(self) -> dict[str, list[str]]:
        """Name the parameters that each part of the forward pass uses, in its order."""
        raise NotImplementedError

    def compute(self, unit: str, function: Callable[..., Result], *arguments: object) -> Result:
        """Call a function that uses a unit's parameters. It returns the tensor that it made last, alone or first."""
        if not self.gathering:
            return function(*arguments)
        self.gathering.before_forward(unit)
        result = function(*arguments)
        self.gathering.before_backward(unit, result if isinstance(result, Tensor) else result[0])
        return result

    def placements(self) -> dict[str, Placement]:
        """Return the placement of each parameter, in the order of the forward pass."""
        return {
            f"{path}.{name}": placement
            for path, module in self.named_modules()
            if isinstance(module, PlacedModule)
            for name, placement in module.placements.items()
        }


class WeightSource(Protocol):
    """Initial weights, a checkpoint, or a Hugging Face model."""

    def read(self, name: str, elements: range) -> Tensor:
        """Return a run of the flattened whole parameter, on the CPU."""
