"""ZeRO-3: a rank has the whole weights of only the block that it computes, and of the next, which arrives meanwhile.

The parameters stay views of their buckets, whose memory comes and goes under them. So what autograd has saved of a
parameter is whole again when the backward pass comes to it. torch's FSDP2 does the same, but it wants every parameter
to be a DTensor, which ours are not under tensor parallelism.
"""

from collections.abc import Sequence
from typing import Protocol

from torch import Tensor


class Sharded(Protocol):
    weights: Tensor

    def start_gather(self) -> None:
        """Does nothing if that has begun."""

    def finish_gather(self) -> None: ...

    def release(self) -> None: ...


class Gathered:
    """The weights that a rank has whole, or on their way. All its stages share one."""

    def __init__(self) -> None:
        self.buckets: Sequence[Sharded] = ()

    def hold(self, now: Sequence[Sharded], soon: Sequence[Sharded]) -> None:
        """Return once the first are whole, with the second on their way, and no others."""
        wanted = [*now, *soon]
        for bucket in self.buckets:
            if bucket not in wanted:
                bucket.release()
        self.buckets = wanted
        for bucket in wanted:
            bucket.start_gather()
        for bucket in now:
            bucket.finish_gather()

    def release(self) -> None:
        self.hold((), ())


class Gathering:
    """For one stage. A unit is a block, or what comes before or after the blocks. All replicas call it alike."""

    def __init__(self, units: dict[str, list[Sharded]], gathered: Gathered) -> None:
        """The units are in the order of the forward pass."""
        self._units, self._gathered = list(units.values()), gathered
        self._indices = {name: index for index, name in enumerate(units)}

    def before_forward(self, unit: str) -> None:
        self._enter(self._indices[unit], 1)

    def before_backward(self, unit: str, output: Tensor) -> None:
        """Gather the unit when the backward pass reaches its output.

        By then the later units are done with, since autograd takes operations in the reverse of their order.
        """
        if output.requires_grad:
            output.register_hook(lambda _: self._enter(self._indices[unit], -1))

    def _enter(self, index: int, direction: int) -> None:
        # At either end the other kind of pass comes next, and starts with the same two units.
        neighbours = [other for other in (index + direction, index - direction) if 0 <= other < len(self._units)]
        self._gathered.hold(self._units[index], self._units[neighbours[0]] if neighbours else ())
