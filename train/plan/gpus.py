"""What the planner knows of a device. The built-in types are in gpus.toml."""

import dataclasses
import functools
import math
import re
import tomllib
from dataclasses import dataclass
from importlib import resources
from typing import Any, Literal, NamedTuple

from webtext.core.errors import UsageError, require, suggestion
from webtext.train.parallel.layout import divisors

# The speeds of published runs over those planned for them, at their least and most. benchmarks/train_plan_fit.py
# gives them, and the shares of the peak speeds below and in gpus.toml.
SPREAD = (0.92, 1.17)


class Slowdown(NamedTuple):
    """Measured over modelled time, for the parts of a step."""

    layer: float = 1.0
    ends: float = 1.0
    update: float = 1.0


@dataclass(frozen=True)
class GpuType:
    """The keys of a description."""

    memory_gib: float
    tflops: float  # in 16 bits
    memory_gb_per_second: float
    fp32_tflops: float = 0.0  # by TF32, if it has that; 0 means half of tflops
    processors: int = 100  # streaming multiprocessors
    per_node: int = 8
    link_gb_per_second: float = 31.0  # to the others in its node, one way; this is PCIe 4
    network_gb_per_second: float = 1.25  # its share of the node's adapters, one way
    precision: Literal["bf16", "fp16", "fp32", "fp64"] = "bf16"
    source: str = ""
    # What kernels reach of the peak speeds. These are the time model's only fitted constants.
    matmul_share: float = 0.790
    memory_share: float = 0.670
    link_share: float = 0.749
    fitted_to: str = "five Megatron-LM runs on A100s"


@dataclass(frozen=True)
class Gpu(GpuType):
    name: str = ""
    tflops_of_other_forms: dict[str, float] = dataclasses.field(default_factory=dict, hash=False)
    is_cpu: bool = False
    fuses_attention: bool = True  # as our trainer does; Megatron-LM's runs on A100s did not
    slowdown: Slowdown = dataclasses.field(default_factory=Slowdown)
    latency: float = 10e-6  # seconds for one round of a collective

    @property
    def usable_bytes(self) -> float:
        """The rest goes to the allocator's waste, and to CUDA and NCCL or to the system and its other programs."""
        return (0.7 if self.is_cpu else 0.9) * self.memory_gib * 2**30

    def peak_flops(self, precision: str) -> float:
        if precision in (self.precision, "bf16", "fp16"):
            return self.tflops * 1e12
        return (self.fp32_tflops or self.tflops / 2) * 1e12 / (8 if precision == "fp64" else 1)

    def node_size(self, gpus: int) -> int:
        """Return how many GPUs of each node a run uses. Launchers want the same number on all."""
        return max(size for size in divisors(gpus) if size <= self.per_node)


def built_in() -> dict[str, Gpu]:
    tables = tomllib.loads((resources.files(__package__) / "gpus.toml").read_text("utf-8"))
    return {name: Gpu(name=name, **values) for name, values in tables.items()}


@functools.cache
def recognise(device_name: str) -> Gpu | None:
    """Return the built-in type of a device that CUDA names so, with the peak of its form."""
    alike = [gpu for key, gpu in built_in().items() if re.search(rf"{key.partition('-')[0]}\b", device_name.lower())]
    if not alike:
        return None
    peaks = (peak for form, peak in alike[-1].tflops_of_other_forms.items() if form in device_name)
    return dataclasses.replace(alike[-1], tflops=next(peaks, alike[-1].tflops))


def named_gpu(name: str) -> Gpu:
    known = built_in()
    if name.lower() not in known:
        # The largest of a family, for a name such as a100.
        family = [other for other in known if other.startswith(f"{name.lower()}-")][-1:]
        hint = suggestion(name.lower(), family or [*known, "local"])
        raise UsageError(f"--gpu {name} is neither a file nor one of {', '.join(known)} and local.{hint}")
    return known[name.lower()]


def described_gpu(name: str, values: dict[str, Any]) -> Gpu:
    """Check a user's description, whose values have the types of GpuType's fields."""
    for field in dataclasses.fields(GpuType):
        require(field.name in values or field.default is not dataclasses.MISSING, f"{name} needs {field.name}.")
    for key, value in values.items():
        require(isinstance(value, str) or 0 < value < math.inf, f"{key} in {name} must be over 0, not {value}.")
        require(not key.endswith("_share") or value <= 1, f"{key} in {name} must be at most 1, not {value}.")
    return Gpu(name=name, **values)
