"""The settings of `webtext pretrain`: plain dataclasses that import without torch.

The defaults below are those of `tiny`. presets.py has the other models, and resolve.py puts them together.
"""

import dataclasses
import math
import typing
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

from webtext.core.errors import require

DROPOUTS = ("dropout", "embedding_dropout", "attention_dropout")
ROTARY = (
    *("rope_theta", "rope_scaling", "rope_factor", "rope_original_context"),
    *("rope_slow_turns", "rope_fast_turns", "rope_attention_factor"),
)
Sparsity = float | Literal["2:4"]  # the share of each matrix that is pruned, or two of every four inputs


def _at_least(section: str, values: object, minimum: int, names: str) -> None:
    for name in names.split():
        value = getattr(values, name)
        require(minimum <= value < math.inf, f"{section}.{name} must be finite and at least {minimum}, not {value}.")


def _share(section: str, values: object, names: str) -> None:
    for name in names.split():
        value = getattr(values, name)
        require(0 <= value < 1, f"{section}.{name} must be at least 0 and under 1, not {value}.")


@dataclass(frozen=True)
class ModelConfig:
    name: str = "tiny"
    layers: int = 4
    hidden: int = 128
    heads: int = 4
    context: int = 128
    mlp_hidden: int = 0  # 0 means 4 * hidden, or as many weights in a gated MLP
    norm_epsilon: float = 1e-5
    init_std: float = 0.02
    dropout: float = 0.0
    embedding_dropout: float | None = None  # None means `dropout`
    attention_dropout: float | None = None
    experts: int = 0
    top_k: int = 2
    balance_weight: float = 0.01
    vocab_size: int = 50_257  # no setting: it comes from the corpus's tokenizer
    family: str = "gpt2"
    kv_heads: int = 0  # 0 means `heads`
    head_size: int = 0  # 0 means hidden / heads
    qk_norm: bool = False
    biases: Literal["none", "qkv", "attention", "mlp", "all"] | None = None  # None means the family's usual ones
    tied_output: bool = True
    zero_init: bool = False
    rope_theta: float = 10_000.0
    rope_scaling: Literal["none", "linear", "dynamic", "llama3", "yarn"] = "none"
    rope_factor: float = 1.0
    # For each of these, 0 means the usual value of the scaling.
    rope_original_context: int = 0
    rope_slow_turns: float = 0.0
    rope_fast_turns: float = 0.0
    rope_attention_factor: float = 0.0
    labels: tuple[str, ...] = ()  # no setting: a classifier's classes, or the name of a regressor's number
    decoder_layers: int = 0  # of all the layers, after an encoder; 0 means half
    gated_mlp: bool = False
    distance_buckets: int = 32
    longest_distance: int = 128
    window: int = 0  # the tokens that a token sees, with itself; 0 means all
    window_layers: Literal["all", "alternate"] = "all"
    sparsity: Sparsity = 0.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "labels", tuple(self.labels))  # JSON gives a list
        _at_least("model", self, 1, "layers hidden heads context top_k vocab_size rope_theta rope_factor")
        _at_least("model", self, 0, "mlp_hidden norm_epsilon init_std experts balance_weight kv_heads head_size")
        _at_least("model", self, 0, "rope_original_context rope_slow_turns rope_fast_turns rope_attention_factor")
        _at_least("model", self, 0, "decoder_layers window")
        _share("model", self, " ".join(name for name in DROPOUTS if getattr(self, name) is not None))
        if self.sparsity != "2:4":
            _share("model", self, "sparsity")
        require(
            self.head_size > 0 or self.hidden % self.heads == 0,
            f"model.heads ({self.heads}) must divide model.hidden ({self.hidden}).",
        )
        require(
            self.heads % self.kv_count == 0, f"model.kv_heads ({self.kv_heads}) must divide model.heads ({self.heads})."
        )
        require(
            not self.experts or self.top_k <= self.experts,
            f"model.top_k ({self.top_k}) cannot be more than model.experts ({self.experts}).",
        )

    def dropout_at(self, site: Literal["embedding", "attention", "residual"]) -> float:
        own = {"embedding": self.embedding_dropout, "attention": self.attention_dropout}.get(site)
        return self.dropout if own is None else own

    @property
    def head_width(self) -> int:
        return self.head_size or self.hidden // self.heads

    @property
    def kv_count(self) -> int:
        return self.kv_heads or self.heads

    @property
    def decoder_depth(self) -> int:
        return self.decoder_layers or self.layers // 2

    @property
    def mlp_width(self) -> int:
        gated = -(-self.hidden // 12) * 32  # 8/3 of it, rounded up to a multiple of 32
        return self.mlp_hidden or (gated if self.family == "llama" else 4 * self.hidden)

    @property
    def active_mlps(self) -> int:
        """That a token goes through in each layer."""
        return self.top_k if self.experts else 1


@dataclass(frozen=True)
class TrainConfig:
    steps: int = 120
    batch_size: int = 8
    micro_batch_size: int = 8
    sequence_length: int = 128
    seed: int = 0
    learning_rate: float = 2e-3
    final_rate_share: float = 0.1
    warmup_steps: int = 20
    weight_decay: float = 0.1
    beta1: float = 0.9
    beta2: float = 0.95
    epsilon: float = 1e-8
    clip_norm: float = 1.0
    precision: Literal["fp32", "bf16", "fp16", "fp64"] = "fp32"
    recompute: Literal["none", "selective", "full"] = "none"
    compile: bool = False
    validate_every: int = 50
    validation_sequences: int = 256
    patience: int = 5
    save_every: int = 50
    keep_checkpoints: int = 3
    tensorboard: bool = False
    mlflow: bool = False
    wandb: bool = False
    allow_other_corpus: bool = False
    optimizer: Literal["adamw", "muon", "lamb"] = "adamw"
    muon_momentum: float = 0.95
    muon_rate_factor: float = 1.0
    embedding_rate_factor: float = 1.0
    schedule: Literal["cosine", "wsd"] = "cosine"
    decay_share: float = 0.2
    document_mask: bool = False
    task_questions: int = 256
    mask_share: float = 0.15
    label: str = ""
    span_length: float = 3.0
    quantization_aware: bool = False
    objective: Literal["next_token", "chat", "masked", "labels", "spans"] | None = None  # None means the model's usual
    sample_tokens: int = 40
    hours: float = 0.0  # no setting: the --hours that its steps were counted for, if any
    text_share: float = 1.0  # no setting: of a corpus that is tokenized again, the share of documents that it takes

    def __post_init__(self) -> None:
        _at_least("train", self, 1, "steps batch_size micro_batch_size sequence_length span_length")
        _at_least("train", self, 0, "seed learning_rate final_rate_share warmup_steps weight_decay clip_norm")
        _at_least("train", self, 0, "validate_every validation_sequences patience save_every keep_checkpoints")
        _at_least("train", self, 0, "task_questions sample_tokens")
        _share("train", self, "beta1 beta2 epsilon muon_momentum decay_share mask_share")
        _at_least("train", self, 0, "muon_rate_factor embedding_rate_factor")
        for name in ("epsilon", "muon_rate_factor", "embedding_rate_factor", "mask_share"):
            require(getattr(self, name) > 0, f"train.{name} must be more than 0.")
        require(self.final_rate_share <= 1, f"train.final_rate_share must be at most 1, not {self.final_rate_share}.")


# The fields of TrainConfig that change how a run goes about its steps, and not the weights that they lead to.
INCIDENTAL = (
    *("micro_batch_size", "recompute", "compile", "validate_every", "save_every", "keep_checkpoints"),
    *("tensorboard", "mlflow", "wandb", "task_questions", "sample_tokens"),
)


@dataclass(frozen=True)
class Layout:
    """How the model and the batch are split over ranks. webtext.train.parallel.layout checks one against a model."""

    tp: int = 1
    pp: int = 1
    dp: int = 1
    ep: int = 1
    zero: Literal[0, 1, 2, 3] = 0
    sequence: bool = False
    interleave: int = 1  # pipeline stages on each rank
    bucket_bytes: int = 32 << 20

    def __post_init__(self) -> None:
        _at_least("parallel", self, 1, "tp pp dp ep interleave bucket_bytes")

    def __str__(self) -> str:
        sizes = {"tp": self.tp, "pp": self.pp, "dp": self.dp, "ep": self.ep}
        return " ".join(f"--{name} {size}" for name, size in sizes.items() if size > 1) or "--tp 1"

    @property
    def ranks(self) -> int:
        return self.tp * self.pp * self.dp

    @property
    def stages(self) -> int:
        return self.pp * self.interleave if self.pp > 1 else 1


@dataclass(frozen=True)
class DataConfig:
    # By source. With none, nothing is blended.
    weights: dict[str, float] = dataclasses.field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        for name, weight in self.weights.items():
            require(0 <= weight < math.inf, f"data.weights.{name} must be finite and at least 0, not {weight}.")
        require(not self.weights or any(self.weights.values()), "data.weights needs a weight that is more than 0.")


@dataclass(frozen=True)
class Settings:
    """Every value of a run, resolved."""

    model: ModelConfig
    train: TrainConfig
    parallel: Layout
    data: DataConfig = dataclasses.field(default_factory=DataConfig)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Settings":
        model, train, layout = ModelConfig(**stored["model"]), TrainConfig(**stored["train"]), stored["parallel"]
        return cls(model, train, Layout(**layout), DataConfig(**stored.get("data", {})))  # older runs have no data

    @property
    def micro_batches(self) -> int:
        """Passes of each rank in one step."""
        return self.train.batch_size // (self.parallel.dp * self.train.micro_batch_size)

    @property
    def micro_batch_tokens(self) -> int:
        return self.train.micro_batch_size * self.train.sequence_length

    @property
    def step_tokens(self) -> int:
        return self.train.batch_size * self.train.sequence_length


Section = TypeVar("Section", ModelConfig, TrainConfig, Layout, DataConfig)

# The type of each key of --set.
SETTING_TYPES: dict[str, Any] = {
    f"{section}.{name}": kind
    for section, fields in typing.get_type_hints(Settings).items()
    for name, kind in typing.get_type_hints(fields).items()
    if name not in ("vocab_size", "labels", "hours", "text_share")
} | {"train.batch_tokens": int}  # which becomes a train.batch_size


@dataclass(frozen=True)
class Overrides(Generic[Section]):
    """The fields of one section that the user set."""

    values: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    def __contains__(self, name: str) -> bool:
        return name in self.values

    def applied_to(self, defaults: Section) -> Section:
        return dataclasses.replace(defaults, **self.values)


@dataclass(frozen=True)
class PretrainSettings:
    """What the user gave. A default depends on the model, the machine and the checkpoint, so none is filled in yet."""

    model: Overrides[ModelConfig] = dataclasses.field(default_factory=Overrides)
    train: Overrides[TrainConfig] = dataclasses.field(default_factory=Overrides)
    parallel: Overrides[Layout] = dataclasses.field(default_factory=Overrides)
    data: Overrides[DataConfig] = dataclasses.field(default_factory=Overrides)

    @classmethod
    def from_keys(cls, values: Mapping[str, object]) -> "PretrainSettings":
        """Take checked values by their dotted keys. Those of other commands are passed over."""
        sections: dict[str, dict[str, object]] = {field.name: {} for field in dataclasses.fields(cls)}
        for key in SETTING_TYPES:
            if key in values:
                section, _, name = key.partition(".")
                sections[section][name] = values[key]
        return cls(**{section: Overrides[Any](own) for section, own in sections.items()})

    def by_key(self) -> dict[str, Any]:
        return {f"{section}.{name}": value for section, own in vars(self).items() for name, value in own.values.items()}
