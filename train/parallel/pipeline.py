"""Pipeline parallelism: micro-batches flow through the stages, in the order of webtext.train.parallel.schedule.

torch.distributed.pipelining is not used because it keeps receive buffers for every micro-batch of a step, which for
the largest models is more than a GPU's memory.
"""

from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor
from torch.autograd.graph import GradientEdge, get_gradient_edge

from webtext.train.parallel.group import Group
from webtext.train.parallel.mesh import Mesh
from webtext.train.parallel.modules import StageModule
from webtext.train.parallel.schedule import Pass, timetable
from webtext.train.settings import Settings

Model = TypeVar("Model", bound=StageModule)
# (stage, its input, the micro-batch, its dropout key) -> the stage's output, which on the last stage is the loss
Forward = Callable[[Model, Tensor, Tensor, int], Tensor]


class Pipeline(Generic[Model]):
    """Runs micro-batches through this rank's stages. With a single stage, that is plain gradient accumulation."""

    def __init__(self, stages: Sequence[Model], settings: Settings, mesh: Mesh, dtype: torch.dtype, rows: int) -> None:
        """What a stage passes on is [rows, hidden]."""
        self._stages, self._mesh = stages, mesh
        self._micro_batch_size, self._dtype = settings.train.micro_batch_size, dtype
        # Tensor ranks that hold the same activations each send a part, and the receivers join them inside their node.
        self._sharers = mesh.tensor if not mesh.layout.sequence and rows % mesh.tensor.size == 0 else Group()
        self._part_shape = (rows // self._sharers.size, settings.model.hidden)
        self._ticks = timetable(mesh.layout, mesh.pipeline.rank, settings.micro_batches)
        # NCCL wants every rank of a group in its first operation, and a step starts with only two of them.
        mesh.pipeline.all_reduce(torch.zeros(1, device=mesh.device))

    def train(self, batch: Tensor, keys: Sequence[int], forward: Forward[Model]) -> None:
        """Run the forward and backward passes of one step, given a dropout key for each micro-batch."""
        micro_batches = batch.split(self._micro_batch_size)
        waiting: dict[tuple[int, int], tuple[Tensor, GradientEdge]] = {}  # for their backward pass

        def run(step: Pass, received: Tensor | None) -> Tensor | None:
            model, tokens = self._stages[step.chunk], micro_batches[step.micro_batch]
            if step.forward:
                x = tokens if received is None else received.requires_grad_()
                output = forward(model, x, tokens, keys[step.micro_batch])
                waiting[step.chunk, step.micro_batch] = x, get_gradient_edge(output)  # lets the output go once sent
                return None if model.stage.is_last else output.detach()
            x, edge = waiting.pop((step.chunk, step.micro_batch))
            torch.autograd.backward([edge], None if received is None else [received])
            return x.grad

        messages: dict[Pass, Tensor | None] = {}
        for passes in self._ticks:
            messages = self._exchange(messages, passes)
            messages = {step: run(step, messages.pop(step, None)) for step in passes}
        self._exchange(messages, [])

    @torch.no_grad()
    def evaluate(self, micro_batch: Tensor, forward: Forward[Model]) -> None:
        """Run one forward pass."""
        for chunk, model in enumerate(self._stages):
            step = Pass(True, chunk, 0)
            received = self._exchange({}, [step]).get(step)
            output = forward(model, micro_batch if received is None else received, micro_batch, 0)
            self._exchange({step: None if model.stage.is_last else output}, [])

    def _exchange(self, results: dict[Pass, Tensor | None], upcoming: list[Pass]) -> dict[Pass, Tensor | None]:
        """Send what the last passes made for their neighbours, and return what the next ones need from theirs."""
        group, sharers, operations = self._mesh.pipeline, self._sharers, []

        def post(operation: Any, part: Tensor, to_later: bool) -> Tensor:
            peer = (group.rank + (1 if to_later else -1)) % group.size
            operations.append(dist.P2POp(operation, part, group=group.handle, group_peer=peer))
            return part

        for step, result in results.items():
            if result is not None:
                post(dist.isend, result.chunk(sharers.size)[sharers.rank].contiguous(), step.forward)
        parts = {}
        for step in upcoming:
            stage = self._stages[step.chunk].stage
            if not (stage.is_first if step.forward else stage.is_last):
                empty = torch.empty(self._part_shape, dtype=self._dtype, device=self._mesh.device)
                parts[step] = post(dist.irecv, empty, not step.forward)
        for work in dist.batch_isend_irecv(operations) if operations else []:
            work.wait()
        return {step: sharers.all_gather(part) for step, part in parts.items()}


class WithLoss(torch.autograd.Function):
    """Passes x on, and has the backward pass of x minimise a stage's own loss too, such as the balancing loss."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, loss: Tensor) -> Tensor:
        ctx.one = torch.ones_like(loss)
        return x.view_as(x)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        return gradient, ctx.one
