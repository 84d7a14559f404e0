"""The words in which a family describes a model: its layers, and each parameter's shape, split and role.

The modules, the memory model, the planner, checkpoints and exports all follow from a ModelSpec. Needs no torch.
"""

import dataclasses
import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from webtext.train.model.window import window_at
from webtext.train.parallel.layout import Split, split_among
from webtext.train.parallel.placement import Placement, Role
from webtext.train.settings import ModelConfig

Activation = Literal["gelu", "gelu_tanh", "relu", "silu"]


class HFWeight(NamedTuple):
    """A parameter in Hugging Face's files."""

    name: str  # {} stands for the layer
    transposed: bool = False
    fused: int = 1  # matrices that they store one after the other, and we head by head


@dataclass(frozen=True)
class Parameter:
    shape: tuple[int, ...]
    role: Role
    hf: HFWeight
    split: Split | None = None  # what tensor ranks share out of its first dimension
    inside: bool = False  # it is used inside a split region
    by_input: bool = False  # a matrix of [inputs, outputs]
    rotated: bool = False  # its outputs are queries or keys that rotary positions turn
    expert: bool = False
    tied: bool = False
    mean: float = 0.0
    std: float = 0.0

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def place(self, config: ModelConfig, rank: int = 0, ranks: int = 1, sequence: bool = False) -> Placement:
        parts = used = None
        if self.split:
            units = split_among(config, self.split, ranks)
            rows = self.shape[0] // units[-1].stop
            runs = tuple(range(share.start * rows, share.stop * rows) for share in units)
            # Where several ranks need the same rows, each holds all.
            parts, used = (None, runs[rank]) if ranks > units[-1].stop else (runs, None)
        # Inside a split region each rank sees other features, and with sequence parallelism other tokens outside it.
        partial = not parts and (self.inside or sequence)
        return Placement(
            self.shape,
            self.role,
            parts,
            rank,
            partial,
            used,
            self.expert,
            self.tied,
            self.by_input,
            self.mean,
            self.std,
        )


@dataclass(frozen=True)
class Layer:
    """Its fields are parameters and other layers. They name the stored tensors."""

    def parameters(self) -> Iterator[tuple[str, Parameter]]:
        for field in dataclasses.fields(self):
            if isinstance(part := getattr(self, field.name), Parameter):
                yield field.name, part
            elif isinstance(part, Layer):
                yield from ((f"{field.name}.{name}", parameter) for name, parameter in part.parameters())

    @property
    def size(self) -> int:
        return sum(parameter.size for _, parameter in self.parameters())


@dataclass(frozen=True)
class Table(Layer):
    weight: Parameter


@dataclass(frozen=True)
class Linear(Layer):
    weight: Parameter
    bias: Parameter | None

    @classmethod
    def column(cls, inputs: int, outputs: int, split: Split, std: float, bias: bool, hf: HFWeight) -> "Linear":
        """Each tensor rank computes some of the outputs."""
        weight = Parameter((outputs, inputs), "hidden", _member(hf, "weight"), split, inside=True, std=std)
        offsets = Parameter((outputs,), "vector", _member(hf, "bias"), split, inside=True)
        return cls(weight, offsets if bias else None)

    @classmethod
    def row(cls, inputs: int, outputs: int, split: Split, std: float, bias: bool, hf: HFWeight) -> "Linear":
        """Each tensor rank takes some of the inputs."""
        weight = Parameter((inputs, outputs), "hidden", _member(hf, "weight"), split, by_input=True, std=std)
        offsets = Parameter((outputs,), "vector", _member(hf, "bias"), inside=True)
        return cls(weight, offsets if bias else None)

    @classmethod
    def whole(cls, inputs: int, outputs: int, std: float, hf: str) -> "Linear":
        """Every tensor rank computes all of it, after the blocks, and finds a part of its gradient."""
        weight = Parameter((outputs, inputs), "output", HFWeight(f"{hf}.weight"), inside=True, std=std)
        return cls(weight, Parameter((outputs,), "vector", HFWeight(f"{hf}.bias"), inside=True))

    def marked(self, **flags: Any) -> "Linear":
        return Linear(dataclasses.replace(self.weight, **flags), self.bias and dataclasses.replace(self.bias, **flags))


@dataclass(frozen=True)
class Norm(Layer):
    weight: Parameter
    bias: Parameter | None  # a layer norm has one, and RMSNorm none

    @classmethod
    def rms(cls, width: int, hf: str, inside: bool = False) -> "Norm":
        return cls(Parameter((width,), "vector", HFWeight(f"{hf}.weight"), inside=inside, mean=1.0), None)

    @classmethod
    def layer(cls, width: int, hf: str, inside: bool = False) -> "Norm":
        bias = Parameter((width,), "vector", HFWeight(f"{hf}.bias"), inside=inside)
        return cls(cls.rms(width, hf, inside).weight, bias)


@dataclass(frozen=True, kw_only=True)
class Attention(Layer):
    """It has either `qkv` or the next three."""

    qkv: Linear | None = None  # its outputs are [heads, 3, head_size], so that a run of rows is some whole heads
    query: Linear | None = None
    key: Linear | None = None
    value: Linear | None = None
    query_norm: Norm | None = None
    key_norm: Norm | None = None
    out: Linear
    is_scaled: bool = True  # the scores are divided by the root of the head size


@dataclass(frozen=True, kw_only=True)
class MLP(Layer):
    gate: Linear | None = None  # with it the activation is of the gate, and multiplies `up`
    up: Linear
    down: Linear
    activation: Activation


@dataclass(frozen=True)
class Experts(Layer):
    router: Parameter
    each: MLP

    @classmethod
    def replacing(cls, mlp: MLP, config: ModelConfig) -> "MLP | Experts":
        """Return the MLP itself for a dense model."""
        if not config.experts:
            return mlp
        # The gates weigh partial sums of the experts' outputs, so the router is inside the split region.
        router = Parameter((config.experts, config.hidden), "router", HFWeight(""), inside=True, std=config.init_std)
        linears = {name: part.marked(expert=True) for name, part in vars(mlp).items() if isinstance(part, Linear)}
        return cls(router, MLP(**linears, activation=mlp.activation))

    def parameters(self) -> Iterator[tuple[str, Parameter]]:
        yield "router", self.router
        for index in range(self.router.shape[0]):
            yield from ((f"experts.{index}.{name}", parameter) for name, parameter in self.each.parameters())


@dataclass(frozen=True)
class Block(Layer):
    attention_norm: Norm
    attention: Attention
    mlp_norm: Norm
    mlp: MLP | Experts
    cross_norm: Norm | None = None
    cross_attention: Attention | None = None  # to an encoder's result, before the MLP
    is_post_norm: bool = False  # each norm follows its layer's sum, in place of coming before the layer

    @property
    def one_mlp(self) -> MLP:
        return self.mlp.each if isinstance(self.mlp, Experts) else self.mlp


@dataclass(frozen=True)
class WordHead(Layer):
    bias: Parameter  # of the output layer
    dense: Linear
    norm: Norm


@dataclass(frozen=True)
class LabelHead(Layer):
    """It takes the output layer's place."""

    pool: Linear
    labels: Linear


@dataclass(frozen=True)
class Scale(Layer):
    factor: float


@dataclass(frozen=True)
class Distances(Layer):
    """Each half's table of attention biases, [buckets, heads]."""

    encoder: Parameter
    decoder: Parameter


class Encoder(NamedTuple):
    """It takes the model's first layers."""

    layers: int
    block: Block
    norm: Norm  # after the last


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    config: ModelConfig
    is_causal: bool = True  # each token sees only those before it
    objectives: tuple[str, ...] = ("next_token", "chat")  # that train.objective may name; the first is the default
    embedding: Table
    positions: Table | None = None
    distances: Distances | None = None  # with neither, positions are rotary
    segments: Table | None = None  # of which only the first is in use
    embedding_norm: Norm | None = None
    encoder: Encoder | None = None
    block: Block  # all are alike, but for an encoder's
    final_norm: Norm | None = None
    head: WordHead | LabelHead | Scale | None = None
    output: Table | None = None  # None means the embedding, if that is tied

    def ends(self, first: bool, last: bool) -> dict[str, Parameter]:
        """Return what a rank holds besides blocks, if it has the first stage, the last or both."""
        names = ["embedding", "positions", "distances", "segments", "embedding_norm"] if first else []
        if last:
            names += ["final_norm", "head", "embedding" if self.embedding.weight.tied else "output"]
        layers: dict[str, Layer | None] = {name: getattr(self, name) for name in names}
        return {f"{path}.{name}": part for path, layer in layers.items() if layer for name, part in layer.parameters()}

    @property
    def encoder_layers(self) -> range:
        return range(self.encoder.layers if self.encoder else 0)

    def block_at(self, index: int) -> Block:
        return self.encoder.block if self.encoder and index in self.encoder_layers else self.block

    def cached(self, length: int) -> list[int]:
        """Count the keys that each layer keeps of a sequence in generation."""
        windows = (window_at(self.config, index) or length for index in range(self.config.layers))
        return [0 if index in self.encoder_layers else min(length, window) for index, window in enumerate(windows)]

    def between_ends(self, layers: range) -> list[tuple[Layer, int]]:
        """Return the kinds of part between the ends, and how many of each a stage with these layers holds."""
        if not self.encoder:
            return [(self.block, len(layers))]
        encoding, ends_it = sum(index in layers for index in self.encoder_layers), self.encoder.layers - 1 in layers
        return [(self.block, len(layers) - encoding), (self.encoder.block, encoding), (self.encoder.norm, ends_it)]

    @functools.cached_property
    def by_name(self) -> dict[str, Parameter]:
        """Every parameter, under the name that it has in the modules and in a checkpoint."""
        parameters = self.ends(True, False)
        for index in range(self.config.layers):
            number = index if index in self.encoder_layers else index - len(self.encoder_layers)  # they count anew
            for name, part in self.block_at(index).parameters():
                hf = part.hf._replace(name=part.hf.name.format(number))
                parameters[f"blocks.{index}.{name}"] = dataclasses.replace(part, hf=hf)
        if self.encoder:
            parameters |= {f"encoder_norm.{name}": part for name, part in self.encoder.norm.parameters()}
        return parameters | self.ends(False, True)

    @functools.cached_property
    def parameters(self) -> int:
        between = sum(part.size * count for part, count in self.between_ends(range(self.config.layers)))
        return between + sum(part.size for part in self.ends(True, True).values())

    @property
    def active_parameters(self) -> int:
        """Without the experts that a token does not meet."""
        config = self.config
        return self.parameters - config.layers * max(config.experts - config.top_k, 0) * self.block.one_mlp.size

    @functools.cached_property
    def block_weights(self) -> int:
        """The weights of one block that each token is multiplied by."""
        parts = [part for _, part in self.block.parameters() if part.role != "vector"]
        experts = sum(part.size for part in parts if part.expert) * self.config.top_k // max(self.config.experts, 1)
        return experts + sum(part.size for part in parts if not part.expert)


def _member(module: HFWeight, name: str) -> HFWeight:
    return HFWeight(f"{module.name}.{name}", module.transposed and name == "weight", module.fused)
