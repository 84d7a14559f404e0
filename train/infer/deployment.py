"""From a MODEL and its flags to a loaded network. All that can be refused is refused before any rank starts."""

import contextlib
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar, cast

import torch

from webtext.core.errors import WebtextError, require
from webtext.train.checkpoint.load import open_weights
from webtext.train.checkpoint.locate import StoredModel, config_of
from webtext.train.infer.network import Network
from webtext.train.launch.failure import is_out_of_memory
from webtext.train.launch.machine import Machine
from webtext.train.launch.ranks import run_on_ranks
from webtext.train.launch.signals import StopRequest
from webtext.train.model.families import spec_of
from webtext.train.model.share import share_of
from webtext.train.parallel.layout import Constraints, Stage
from webtext.train.parallel.mesh import Mesh
from webtext.train.settings import Layout

Result = TypeVar("Result")

_WEIGHT_BYTES = {"fp32": 4, "bf16": 2, "fp16": 2, "int8": 1}
_REMEDY = "Split the model over more devices with --tp or --pp, or lower --batch-size or --precision."


@dataclass(frozen=True)
class Deployment:
    model: StoredModel
    machine: Machine
    layout: Layout
    precision: str

    @classmethod
    def choose(
        cls, model: StoredModel, tp: int | None = None, precision: str = "fp32", pp: int | None = None
    ) -> "Deployment":
        """By default there is one rank or, under a launcher, a pipeline stage on each node."""
        machine = Machine.detect()
        launcher = machine.launcher
        if precision == "int8":
            import webtext.train.infer.int8  # noqa: F401  (a missing extra shows here, and not as a rank's failure)

            require(not machine.gpus, "--precision int8 runs on CPUs. Take bf16, or set CUDA_VISIBLE_DEVICES=''.")
        if launcher:
            tp = tp or (launcher.ranks // pp if pp else launcher.local_ranks) or 1
            pp = pp or launcher.ranks // tp
        layout = Layout(tp=tp or 1, pp=pp or 1)
        constraints = Constraints(
            config_of(model),
            batch_size=1,
            sequence_length=1,
            gpus=None if launcher else machine.gpus,
            launched=launcher.ranks if launcher else None,
            per_node=launcher.local_ranks if launcher else None,
        )
        problem = constraints.problem(layout)
        require(not problem, f"Cannot split the model with {layout}: {problem}.")
        return cls(model, machine, layout, precision)

    @property
    def is_main(self) -> bool:
        """Whether this process is the one that talks to the user."""
        return self.machine.launcher is None or self.machine.launcher.rank == 0

    def run(self, work: Callable[[Network], Result], slots: int = 0, length: int = 0, notice: str = "") -> Result:
        """Call `work` on rank 0. Its result comes back wherever `is_main` is true.

        It may reserve a cache of so many slots of that length. With a `notice`, signals are left to `work`, and the
        notice tells what it does about them.
        """
        needs = (self._needs(Stage(index, self.layout.pp), slots, length) for index in range(self.layout.pp))
        (weights, cache), memory = max(needs, key=sum), self.machine.memory_per_rank(self.layout.ranks)
        if weights + cache > memory:
            raise WebtextError(
                f"{config_of(self.model).name} is too big for this machine: a rank needs {weights / 1e9:,.1f} GB for "
                f"weights and {cache / 1e9:,.1f} GB for the key-value cache, and has {memory / 1e9:,.1f} GB. "
                + _REMEDY
                + (" `serve` also takes a shorter --context." if cache > weights else "")
            )
        on_rank = functools.partial(self._on_rank, work, notice)
        return cast(Result, run_on_ranks(on_rank, self.layout, self.machine, notice))

    def _needs(self, stage: Stage, slots: int, length: int) -> tuple[int, int]:
        """Return the bytes of weights and of cache on a stage's fullest rank."""
        config, weight = config_of(self.model), _WEIGHT_BYTES[self.precision]
        share, lengths = share_of(config, self.layout, stage.index), spec_of(config).cached(length)
        places = slots * sum(lengths[layer] for layer in stage.layers(config))
        return share.parameters * weight, places * 2 * share.slice.keys * (2 if weight == 2 else 4)

    def _on_rank(self, work: Callable[[Network], Result], notice: str, mesh: Mesh) -> Result | None:
        if self.machine.gpus:
            torch.set_float32_matmul_precision("highest")  # scores must not depend on TF32
        try:
            network = Network(config_of(self.model), open_weights(self.model, mesh.world), mesh, self.precision)
            if mesh.world.rank:
                with StopRequest(notice=notice) if notice else contextlib.nullcontext():
                    network.follow()
                return None
            result = work(network)
        except (RuntimeError, MemoryError) as error:
            if is_out_of_memory(error):
                raise WebtextError(f"Rank {mesh.world.rank} ran out of memory. {_REMEDY}") from error
            raise
        network.dismiss()
        return result
