"""A group of ranks and its collectives. A group of one rank needs no process group, and sends nothing."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

Value = TypeVar("Value")
# Waits for a collective that runs in the background, and returns its result.
Pending = Callable[[], Tensor]

# torch 2.13 deprecates the names that 2.11 needs.
_all_gather = getattr(dist, "all_gather_single", None) or dist.all_gather_into_tensor
_reduce_scatter = getattr(dist, "reduce_scatter_single", None) or dist.reduce_scatter_tensor


@dataclass(frozen=True)
class Group:
    """Gathers and scatters work along the first dimension, and every reduction is a sum."""

    rank: int = 0
    size: int = 1
    handle: dist.ProcessGroup | None = None

    def all_reduce(self, tensor: Tensor) -> Tensor:
        """Return the sum over ranks, which overwrites `tensor` if that is contiguous."""
        if self.size > 1:
            tensor = tensor.contiguous()  # gloo silently sums the wrong elements of any other
            dist.all_reduce(tensor, group=self.handle)
        return tensor

    def all_gather(self, part: Tensor, whole: Tensor | None = None) -> Tensor:
        """Join equal parts in rank order. `part` may be this rank's own slice of `whole`."""
        if self.size == 1:
            return part
        if whole is None:
            whole = part.new_empty((self.size * len(part), *part.shape[1:]))
        _all_gather(whole, part.contiguous(), group=self.handle)
        return whole

    def reduce_scatter(self, whole: Tensor) -> Tensor:
        """Return this rank's equal part of the sum over ranks."""
        if self.size == 1:
            return whole
        if whole.is_cpu and not torch.compiler.is_compiling():
            return self.start_reduce_scatter(whole)()
        part = whole.new_empty((len(whole) // self.size, *whole.shape[1:]))
        _reduce_scatter(part, whole.contiguous(), group=self.handle)  # one in the background would break a graph
        return part

    def start_all_reduce(self, tensor: Tensor) -> Pending:
        assert tensor.is_contiguous()
        return _pending(dist.all_reduce(tensor, group=self.handle, async_op=True), lambda: tensor)

    def start_all_gather(self, part: Tensor, whole: Tensor) -> Pending:
        return _pending(_all_gather(whole, part, group=self.handle, async_op=True), lambda: whole)

    def start_reduce_scatter(self, whole: Tensor) -> Pending:
        whole = whole.contiguous()
        if whole.is_cpu:  # gloo's reduce-scatter moves as many bytes as an all-reduce, and this moves half
            parts = torch.empty_like(whole)
            work = dist.all_to_all_single(parts, whole, group=self.handle, async_op=True)
            return _pending(work, lambda: parts.unflatten(0, (self.size, -1)).sum(0))
        part = whole.new_empty((len(whole) // self.size, *whole.shape[1:]))
        return _pending(_reduce_scatter(part, whole, group=self.handle, async_op=True), lambda: part)

    def all_to_all(self, rows: Tensor, sent: list[int], received: list[int]) -> Tensor:
        """Send the next sent[r] rows to each rank r, and return the received[r] rows that come from each."""
        if self.size == 1:
            return rows
        result = rows.new_empty((sum(received), *rows.shape[1:]))
        dist.all_to_all_single(result, rows.contiguous(), received, sent, group=self.handle)
        return result

    def send(self, tensor: Tensor, rank: int) -> None:
        dist.send(tensor.contiguous(), group=self.handle, group_dst=rank)

    def receive(self, empty: Tensor, rank: int) -> Tensor:
        dist.recv(empty, group=self.handle, group_src=rank)
        return empty

    def gather_values(self, value: Value) -> list[Value]:
        """Return every rank's small Python value. No rank returns before all have called."""
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value, group=self.handle)
        return values

    def barrier(self) -> None:
        self.gather_values(None)


def _pending(work: Any, result: Pending) -> Pending:
    def finish() -> Tensor:
        work.wait()
        return result()

    return finish
