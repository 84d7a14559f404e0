"""What a block is made of. Attention and the MLPs run inside a split region, and return a partial sum."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from webtext.train.model import spec
from webtext.train.model.attention import Attend
from webtext.train.model.rope import Rotation
from webtext.train.parallel.experts import run_experts
from webtext.train.parallel.layout import even_share
from webtext.train.parallel.loss import sum_type
from webtext.train.parallel.mesh import Mesh
from webtext.train.parallel.modules import PlacedModule
from webtext.train.parallel.placement import Placement
from webtext.train.parallel.tensor import ColumnParallel, RowParallel
from webtext.train.settings import ModelConfig

_ACTIVATIONS: dict[spec.Activation, Callable[[Tensor], Tensor]] = {
    "gelu": F.gelu,
    "gelu_tanh": functools.partial(F.gelu, approximate="tanh"),
    "relu": F.relu,
    "silu": F.silu,
}


@dataclass(frozen=True)
class Builder:
    """Turns the layers of a spec into one rank's modules."""

    config: ModelConfig
    mesh: Mesh
    selective: bool = False  # recompute attention and the MLP's activation

    def place(self, parameter: spec.Parameter) -> Placement:
        return parameter.place(self.config, self.mesh.tensor.rank, self.mesh.tensor.size, self.mesh.layout.sequence)

    def weights(self, layer: spec.Linear | spec.Norm) -> dict[str, Placement | None]:
        return {"weight": self.place(layer.weight), "bias": self.place(layer.bias) if layer.bias else None}

    def linear(self, layer: spec.Linear) -> nn.Module:
        return (RowParallel if layer.weight.by_input else ColumnParallel)(**self.weights(layer))

    def children(self, layer: spec.Attention | spec.MLP) -> dict[str, nn.Module]:
        parts = {name: part for name, part in vars(layer).items() if isinstance(part, spec.Norm | spec.Linear)}
        return {
            name: Norm(part, self) if isinstance(part, spec.Norm) else self.linear(part) for name, part in parts.items()
        }


def _run(function: Callable[..., Tensor], *arguments: object, recompute: bool) -> Tensor:
    return checkpoint(function, *arguments, use_reentrant=False) if recompute else function(*arguments)


class Norm(PlacedModule):
    def __init__(self, layer: spec.Norm, build: Builder) -> None:
        super().__init__(**build.weights(layer))
        self.epsilon = build.config.norm_epsilon

    def forward(self, x: Tensor) -> Tensor:
        if self.bias is None:
            return F.rms_norm(x, self.weight.shape, self.weight, self.epsilon)
        return F.layer_norm(x, self.weight.shape, self.weight, self.bias, self.epsilon)


class Attention(nn.ModuleDict):
    def __init__(self, layer: spec.Attention, build: Builder) -> None:
        super().__init__(build.children(layer))
        self.head_size, self.dropout = build.config.head_width, build.config.dropout_at("attention")
        self.is_scaled, self.recompute = layer.is_scaled, build.selective

    def forward(self, x: Tensor, attend: Attend, rotation: Rotation | None, memory: Tensor | None = None) -> Tensor:
        """The keys and values are those of `memory`, if it is given."""
        if "qkv" in self:
            parts = self["qkv"](x).unflatten(1, (-1, 3, self.head_size)).unbind(2)
        else:
            inputs = {"query": x} | dict.fromkeys(("key", "value"), x if memory is None else memory)
            parts = [self[name](source).unflatten(1, (-1, self.head_size)) for name, source in inputs.items()]
        return self["out"](_run(self._mix, *parts, attend, rotation, recompute=self.recompute and self.training))

    def _mix(self, query: Tensor, key: Tensor, value: Tensor, attend: Attend, rotation: Rotation | None) -> Tensor:
        if "query_norm" in self:
            query, key = self["query_norm"](query), self["key_norm"](key)
        if rotation:
            query, key = rotation.turn(query), rotation.turn(key)
        if not self.is_scaled:
            query = query * self.head_size**0.5
        return attend(query, key, value, self.dropout if self.training else 0.0)


class MLP(nn.ModuleDict):
    def __init__(self, layer: spec.MLP, build: Builder) -> None:
        super().__init__(build.children(layer))
        self.activate, self.recompute = _ACTIVATIONS[layer.activation], build.selective

    def forward(self, x: Tensor) -> Tensor:
        gate = self["gate"](x) if "gate" in self else None
        return _run(self._project, self["up"](x), gate, recompute=self.recompute and self.training)

    def _project(self, wide: Tensor, gate: Tensor | None) -> Tensor:
        return self["down"](self.activate(wide) if gate is None else self.activate(gate) * wide)


class MixtureOfExperts(PlacedModule):
    """Sends each token to its top_k experts, however many other tokens chose them."""

    router: Tensor

    def __init__(self, layer: spec.Experts, build: Builder) -> None:
        super().__init__(router=build.place(layer.router))
        config, mesh = build.config, build.mesh
        self.top_k, self.mesh = config.top_k, mesh
        local_experts = even_share(config.experts, mesh.experts.size, mesh.experts.rank)
        self.experts = nn.ModuleDict({str(index): MLP(layer.each, build) for index in local_experts})

    def forward(self, x: Tensor, length: int) -> tuple[Tensor, Tensor]:
        """Return this rank's partial sums of the output and of the balancing loss, which is summed over sequences."""
        wide = sum_type(x.dtype)
        probabilities = F.linear(x.to(wide), self.router.to(wide)).softmax(-1)  # [tokens, experts]
        gates, chosen = probabilities.topk(self.top_k)
        if self.top_k > 1:  # a lone gate would become 1, and the router would learn nothing
            gates = gates / gates.sum(-1, keepdim=True)
        routed = torch.zeros_like(probabilities).scatter_(1, chosen, 1.0)

        order = chosen.flatten().argsort(stable=True)
        rows = x.index_select(0, order // self.top_k)
        rows = run_experts(rows, routed.sum(0).long(), list(self.experts.values()), self.mesh.experts)
        outputs = rows.index_select(0, order.argsort()).unflatten(0, gates.shape)  # [tokens, top_k, hidden]
        mixed = (outputs * gates.to(x.dtype).unsqueeze(2)).sum(1)

        # Switch Transformer's loss, which is 1 for even routing. Taken per sequence, it ignores how a batch is cut.
        load = routed.unflatten(0, (-1, length)).mean(1) / self.top_k
        preference = probabilities.unflatten(0, (-1, length)).mean(1)
        return mixed, len(self.router) * (load * preference).sum() / self.mesh.tensor.size
