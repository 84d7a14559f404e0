"""Pipeline parallelism: micro-batches flow through the stages, on the schedules of torch.distributed.pipelining."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from train.model.gpt import GPT
from train.parallel.mesh import Mesh
from train.parallel.tensor import own_tokens
from train.settings import Settings

# (stage, its input, the micro-batch, its dropout key) -> the stage's output, which on the last stage is the loss
Forward = Callable[[GPT, Tensor, Tensor, int], Tensor]


class Pipeline:
    """Runs micro-batches through this rank's stages. With a single stage, that is plain gradient accumulation."""

    def __init__(
        self, stages: Sequence[GPT], forward: Forward, settings: Settings, mesh: Mesh, dtype: torch.dtype
    ) -> None:
        self._stages, self._forward, self._mesh = stages, forward, mesh
        self._micro_batch_size = settings.train.micro_batch_size
        tokens = own_tokens(self._micro_batch_size * settings.train.sequence_length, mesh)
        self._activation = torch.empty(len(tokens), settings.model.hidden, dtype=dtype, device="meta")
        self._schedule = self._build_schedule(settings) if mesh.pipeline.size > 1 else None

    def train(self, batch: Tensor, keys: Sequence[int]) -> None:
        """Run the forward and backward passes of one step, given a dropout key for each micro-batch."""
        if self._schedule is None:
            for micro_batch, key in zip(batch.split(self._micro_batch_size), keys, strict=True):
                self._forward(self._stages[0], micro_batch, micro_batch, key).backward()
            return
        # The schedule cuts each tensor into micro-batches, and gives keyword arguments to every stage.
        inputs = [batch] if self._stages[0].stage.is_first else []
        self._schedule.step(*inputs, target=batch, return_outputs=False, batch=batch, key=torch.tensor(keys))

    @torch.no_grad()
    def evaluate(self, micro_batch: Tensor) -> None:
        """Run one forward pass. A schedule would insist on a whole step's worth of them."""
        group = self._mesh.pipeline
        for model in self._stages:
            x = micro_batch
            if not model.stage.is_first:
                x = torch.empty_like(self._activation, device=self._mesh.device)
                dist.recv(x, group=group.handle, group_src=(group.rank - 1) % group.size)
            x = self._forward(model, x, micro_batch, 0)
            if not model.stage.is_last:
                dist.send(x, group=group.handle, group_dst=(group.rank + 1) % group.size)

    def _build_schedule(self, settings: Settings) -> Any:
        from torch.distributed import pipelining  # takes seconds to import

        # With shapes given, torch makes no trial pass, whose gradients would end up in the buckets.
        tokens = torch.empty(
            self._micro_batch_size, settings.train.sequence_length + 1, dtype=torch.long, device="meta"
        )
        activation = self._activation.clone().requires_grad_()
        loss = torch.empty((), dtype=torch.float64, device="meta", requires_grad=True)
        stages: list[Any] = [
            pipelining.PipelineStage(
                _StageModule(model, self._forward),
                model.stage.index,
                model.stage.count,
                self._mesh.device,
                input_args=tokens if model.stage.is_first else activation,
                output_args=loss if model.stage.is_last else activation,
                group=self._mesh.pipeline.handle,
            )
            for model in self._stages
        ]
        # NCCL wants every rank of a group in its first operation, and a schedule starts with only two of them.
        self._mesh.pipeline.barrier()
        passes = settings.micro_batches
        options: dict[str, Any] = {"loss_fn": lambda loss, _: loss, "scale_grads": False}
        if len(stages) > 1:
            return pipelining.ScheduleInterleaved1F1B(stages, passes, **options)
        if passes < self._mesh.pipeline.size:  # 1F1B would be all warm-up, which torch calls GPipe
            return pipelining.ScheduleGPipe(stages[0], passes, **options)
        return pipelining.Schedule1F1B(stages[0], passes, **options)


class _StageModule(nn.Module):
    def __init__(self, model: GPT, forward: Forward) -> None:
        super().__init__()
        self.model, self._forward = model, forward

    def forward(self, x: Tensor, batch: Tensor, key: Tensor) -> Tensor:
        return self._forward(self.model, x, batch, int(key))


class WithLoss(torch.autograd.Function):
    """Passes x on, and has the backward pass of x minimise a stage's own loss too, such as the balancing loss."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, loss: Tensor) -> Tensor:
        ctx.one = torch.ones_like(loss)
        return x.view_as(x)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        return gradient, ctx.one
