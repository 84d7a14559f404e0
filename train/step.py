"""The whole training step, as one rank of any layout takes it."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from webtext.core.errors import WebtextError
from webtext.train.allocator import keep_freed_memory
from webtext.train.model.encoder_decoder import build_stage
from webtext.train.model.randomness import derive_seed
from webtext.train.model.transformer import Transformer
from webtext.train.objectives.examples import examples_for
from webtext.train.objectives.kinds import lengths_of
from webtext.train.optim.optimizer import Optimizer
from webtext.train.optim.schedule import current_rate
from webtext.train.parallel.data import DataParallel
from webtext.train.parallel.layout import stages_of
from webtext.train.parallel.mesh import Mesh
from webtext.train.parallel.pipeline import Forward, Pipeline, WithLoss
from webtext.train.quantization import simulate_int8
from webtext.train.settings import Settings
from webtext.train.state import RunState

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16, "fp64": torch.float64}


class Diverged(WebtextError):
    def __init__(self, what: str, step: int) -> None:
        super().__init__(
            f"The {what} is not finite at step {step:,}, so training stopped, and earlier checkpoints are untouched. "
            "Run again with a lower train.learning_rate or more train.warmup_steps."
        )


class StepResult(NamedTuple):
    """The same on every rank."""

    loss: float  # per target, without the balancing loss
    balance_loss: float  # per sequence and layer
    grad_norm: float  # before clipping; not finite if fp16 overflowed, and then nothing was updated
    lr: float
    stop: bool  # some rank was asked to stop


class Trainer:
    """This rank's part of the model and the optimizer. Load weights into `optimizer` before the first step."""

    def __init__(self, settings: Settings, mesh: Mesh, end_of_text: int = 0) -> None:
        self.settings, self.mesh, self.state = settings, mesh, RunState()
        train, dtype = settings.train, DTYPES[settings.train.precision]
        if mesh.device.type == "cpu":
            keep_freed_memory()
        own_stages = stages_of(mesh.layout, mesh.pipeline.rank)
        self.stages = [build_stage(settings.model, mesh, stage, train.recompute) for stage in own_stages]
        self.placements = {name: place for stage in self.stages for name, place in stage.placements().items()}
        self.replicas = DataParallel(self.stages, mesh, dtype, settings.micro_batches)
        self.optimizer = Optimizer(self.replicas.buckets, train, mesh, settings.model.sparsity)
        self.objective = examples_for(settings, end_of_text, dtype)
        self._most_targets = train.batch_size * lengths_of(settings.model, train).targets
        rows = self.stages[0].stream_rows(train.micro_batch_size * self.objective.tokens)
        self.pipeline = Pipeline(self.stages, settings, mesh, dtype, rows)
        if train.compile:
            alike = dataclasses.replace(train, seed=0, steps=1, warmup_steps=0)
            _drop_other_kernels(Settings(settings.model, alike, settings.parallel))
        for stage in self.stages:
            if train.quantization_aware:
                simulate_int8(stage)
            if train.compile:
                stage.compile_kernels()
        # This rank's partial sums of the loss, the balancing loss, the squared gradient norm, the vote to stop and
        # the count of targets.
        self._sums = torch.zeros(5, dtype=torch.float64, device=mesh.device)

    def step(self, batch: Tensor, wants_to_stop: Callable[[], bool] = lambda: False) -> StepResult:
        """Train on this replica's share of the next batch: [sequences, objective.width] ids."""
        train, state, loss_scale = self.settings.train, self.state, self._loss_scale()
        state.step += 1
        state.position += train.batch_size

        self.backward(batch)

        # One small collective, and the step's only wait for the device, give every rank the same five numbers.
        self._sums[2] = self.replicas.squared_norm()
        self._sums[3].fill_(wants_to_stop())
        loss, balance, squared_norm, votes, targets = self.mesh.world.all_reduce(self._sums).tolist()
        targets = max(targets, 1)
        scale = loss_scale * (targets / self._most_targets)  # of the gradient, against that of the mean loss
        norm = math.sqrt(squared_norm) / scale

        overflowed = not math.isfinite(norm)
        if not math.isfinite(loss) or (overflowed and loss_scale <= 1):
            raise Diverged("gradient" if math.isfinite(loss) else "loss", state.step)
        if train.precision == "fp16":
            state.adapt_loss_scale(overflowed)

        rate = current_rate(train, state)
        if not overflowed:
            clipping = max(1.0, norm / train.clip_norm) if train.clip_norm else 1.0
            self.optimizer.update(rate, scale * clipping, state.updates)
            state.updates += 1
        balance /= train.batch_size * self.settings.model.layers
        return StepResult(loss / targets, balance, norm, rate, votes > 0)

    def backward(self, batch: Tensor) -> None:
        """Leave in the buckets the gradient of the batch's loss over the most targets it can have, times the scale."""
        self._begin(training=True)
        self.replicas.clear()
        names = (self.settings.train.seed, self.state.step, self.mesh.data.rank)
        keys = [derive_seed(*names, index) for index in range(self.settings.micro_batches)]
        self.pipeline.train(batch, keys, self._forward)
        self.replicas.finish()
        self.optimizer.pruning.mask_gradients()

    def evaluate(self, micro_batches: Iterable[Tensor]) -> float:
        """Return the mean loss of all replicas' micro-batches. Each replica must have as many."""
        self.infer(micro_batches, self._forward)
        loss, *_, targets = self.mesh.world.all_reduce(self._sums).tolist()
        return float(loss / max(targets, 1))

    def infer(self, micro_batches: Iterable[Tensor], forward: Forward[Transformer]) -> None:
        """Take micro-batches through the stages, with neither dropout nor gradients."""
        self._begin(training=False)
        for micro_batch in micro_batches:
            self.pipeline.evaluate(micro_batch, forward)
        self.replicas.gathered.release()

    def _forward(self, model: Transformer, x: Tensor, micro_batch: Tensor, key: int) -> Tensor:
        """Take one micro-batch through one stage. Losses are shares of the whole batch's, so gradients only add."""
        train = self.settings.train
        per_sequence = self._loss_scale() / train.batch_size
        example = self.objective(micro_batch, model.training)
        x, balance = model(example.inputs if model.stage.is_first else x, example.packing, key)
        if isinstance(balance, Tensor):
            self._sums[1] += balance.detach()
            x = WithLoss.apply(x, balance * (self.settings.model.balance_weight * per_sequence))
        if not model.stage.is_last:
            return x
        per_target = per_sequence / (self._most_targets // train.batch_size)
        loss = model.loss(x if example.scored is None else x[example.scored], example.targets, per_target).double()
        if self.mesh.tensor.rank == 0:  # the others have the same values
            self._sums[0] += loss.detach() / per_target
            self._sums[4] += (example.targets >= 0).sum()
        return loss

    def _begin(self, training: bool) -> None:
        self._sums.zero_()
        for stage in self.stages:
            if stage.training != training:
                stage.train(training)

    def _loss_scale(self) -> float:
        return self.state.loss_scale if self.settings.train.precision == "fp16" else 1.0


@functools.lru_cache(maxsize=1)
def _drop_other_kernels(settings: Settings) -> None:
    """Acts when the settings differ from the last: torch stops compiling a function once it holds 8 versions of it."""
    torch.compiler.reset()
