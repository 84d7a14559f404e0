"""This machine as a GPU type: described from what it says of itself, or measured with the trainer's own code."""

import dataclasses
import functools
import math
import operator
import statistics
import time
from collections.abc import Callable

import torch

from webtext.core.machine import usable_cores
from webtext.train.launch.machine import Machine
from webtext.train.launch.ranks import run_on_ranks
from webtext.train.matmul import product
from webtext.train.model.randomness import InitialWeights
from webtext.train.model.share import share_of
from webtext.train.model.transformer import Transformer
from webtext.train.objectives.examples import examples_for
from webtext.train.optim.optimizer import Optimizer
from webtext.train.parallel.data import DataParallel
from webtext.train.parallel.layout import Stage
from webtext.train.parallel.mesh import Mesh
from webtext.train.plan.gpus import Gpu, Slowdown, recognise
from webtext.train.plan.kernels import Kernels
from webtext.train.plan.traffic import ring
from webtext.train.settings import Layout, Settings
from webtext.train.step import DTYPES

_SECONDS = 5  # to spend on measuring, if three rounds are done by then
_PROBE_LAYERS = 2
_SMALL_MESSAGES = 20


def describe(machine: Machine, ranks: int) -> Gpu:
    """Take the real memory and node size, and the speeds of the built-in type that the GPU is, or else typical ones."""
    if machine.gpus:
        name = torch.cuda.get_device_name(0)
        gpu = recognise(name) or Gpu(memory_gib=0, tflops=150, memory_gb_per_second=1000)
        if "pcie" in name.lower():
            gpu = dataclasses.replace(gpu, link_gb_per_second=Gpu.link_gb_per_second)
    else:
        name, gpu = "cpu", Gpu(0, 0.1, 10, processors=1, link_gb_per_second=1, is_cpu=True, latency=2e-4)
    per_node = machine.launcher.local_ranks if machine.launcher else machine.gpus or ranks
    memory = machine.memory_per_rank(ranks) / 2**30
    return dataclasses.replace(gpu, name=name, memory_gib=memory, per_node=per_node, precision=machine.precision)


def measure(settings: Settings, machine: Machine, ranks: int) -> Gpu:
    """Time the devices all at once, as they will work. Ranks beyond a CPU's cores take turns on them."""
    machine = dataclasses.replace(machine, launcher=None)
    working = min(ranks, machine.gpus or usable_cores())
    work = functools.partial(_measure_rank, _probe(settings, bool(machine.gpus), ranks), describe(machine, ranks))
    gpu = run_on_ranks(work, Layout(dp=working), machine)
    crowding = 1 if machine.gpus else ranks / working
    return dataclasses.replace(gpu, slowdown=Slowdown(*(factor * crowding for factor in gpu.slowdown)))


def _probe(settings: Settings, on_gpu: bool, ranks: int) -> Settings:
    """Cut the model down to one that takes moments, and keep as much of its shape as that allows."""
    model, train = settings.model, settings.train
    widest, tokens, table = (4096, 4096, 1 << 27) if on_gpu else (512, 1024, 1 << 22)
    head_size, length = model.head_width, min(train.sequence_length, tokens)
    group = model.heads // model.kv_count
    heads = min(model.heads, max(1, widest // head_size // group) * group)
    hidden = max(1, model.hidden * heads // model.heads)
    model = dataclasses.replace(
        model,
        layers=3 * _PROBE_LAYERS,  # of which the middle third is built
        hidden=hidden,
        heads=heads,
        kv_heads=model.kv_heads and heads // group,
        mlp_hidden=max(1, model.mlp_width * heads // model.heads),
        vocab_size=min(model.vocab_size, table // hidden),
        experts=min(model.experts, max(8, model.top_k)),
    )
    size = max(1, min(train.micro_batch_size, train.batch_size // ranks, tokens // length))
    train = dataclasses.replace(train, batch_size=size, micro_batch_size=size, sequence_length=length)
    return Settings(model, train, Layout())


def _measure_rank(probe: Settings, gpu: Gpu, mesh: Mesh) -> Gpu:
    """Measure the raw speeds, then by how much each part of a real step is slower than they predict."""
    device, world = mesh.device, mesh.world
    side, values = (512, 1 << 23) if gpu.is_cpu else (8192, 1 << 27)
    matrix = torch.randn(side, side, dtype=DTYPES[probe.train.precision], device=device)
    stream = torch.zeros(values, device=device)
    parts = _Parts(probe, device)
    matmul, memory, large, small, layers, ends, update = _median_seconds(
        mesh,
        lambda: product(matrix, matrix),
        lambda: stream.mul_(0.5),
        lambda: world.all_reduce(stream),
        lambda: [world.all_reduce(stream[:1]) for _ in range(_SMALL_MESSAGES)],
        parts.layers,
        parts.ends,
        parts.update,
    )
    gpu = dataclasses.replace(
        gpu,
        tflops=2 * side**3 / matmul / 1e12,
        fp32_tflops=0.0,
        memory_gb_per_second=2 * stream.nbytes / memory / 1e9,
        processors=1 if gpu.is_cpu else torch.cuda.get_device_properties(device).multi_processor_count,
        precision=probe.train.precision,
        matmul_share=1.0,
        memory_share=1.0,
        link_share=1.0,
        fitted_to="",
        fuses_attention=not (gpu.is_cpu and probe.model.dropout_at("attention")),
        source="Measured on this machine. The network is assumed, and so is the link if one device was measured.",
    )
    if world.size > 1:
        speed = 2 * ring(world.size) * stream.nbytes / large / 1e9
        gpu = dataclasses.replace(
            gpu, link_gb_per_second=speed, latency=small / _SMALL_MESSAGES / math.log2(world.size)
        )
    kernels, share = Kernels(probe, gpu), share_of(probe.model, probe.parallel)
    modelled = (
        _PROBE_LAYERS * kernels.layer(share.slice),
        kernels.ends(share),
        kernels.update(parts.parameters, _PROBE_LAYERS),
    )
    return dataclasses.replace(gpu, slowdown=Slowdown(*map(operator.truediv, (layers, ends, update), modelled)))


class _Parts:
    """The parts of a training step, each to be run by itself."""

    def __init__(self, probe: Settings, device: torch.device) -> None:
        model, train, mesh, dtype = probe.model, probe.train, Mesh(device=device), DTYPES[probe.train.precision]
        stages = self._middle, self._ends = (
            Transformer(model, mesh, Stage(1, 3), train.recompute),
            Transformer(model, mesh),
        )
        self._ends.blocks.clear()
        for stage in stages if train.compile else ():
            stage.compile_kernels()
        self._replicas = DataParallel(stages, mesh, dtype, micro_batches=1)
        self._optimizer = Optimizer(self._replicas.buckets, train, mesh)
        self._optimizer.load({"weights": InitialWeights(self._middle.placements() | self._ends.placements(), seed=0)})
        self.parameters = sum(len(bucket.weights) for bucket in self._replicas.buckets)
        batch = torch.randint(model.vocab_size, (train.batch_size, train.sequence_length + 1), device=device)
        self._example = examples_for(probe, 0, dtype)(batch)
        self._x = torch.randn(probe.micro_batch_tokens, model.hidden, dtype=dtype, device=device)

    def layers(self) -> None:
        self._middle(self._x.detach().requires_grad_(), self._example.packing)[0].backward(self._x)

    def ends(self) -> None:
        inputs, packing, targets, _ = self._example
        self._ends.loss(self._ends(inputs, packing)[0], targets).backward()

    def update(self) -> None:
        self._replicas.squared_norm()
        self._optimizer.update(learning_rate=0.0, divisor=1.0, earlier_updates=1)
        self._replicas.clear()


def _median_seconds(mesh: Mesh, *tasks: Callable[[], object]) -> list[float]:
    """Take the tasks in turn, so that a brief disturbance meets them all."""

    def seconds(task: Callable[[], object]) -> float:
        mesh.world.barrier()
        started = time.perf_counter()
        task()
        if mesh.device.type == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter() - started

    warm_up = mesh.world.gather_values(sum(map(seconds, tasks)))[0]
    rounds = [[seconds(task) for task in tasks] for _ in range(min(max(3, int(_SECONDS / warm_up)), 15))]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]
