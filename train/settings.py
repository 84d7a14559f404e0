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
    """The preset, `llama-dN` or `config.json` that the other values start from. `--model` sets it.
    Default: a `llama-dN` that suits the run; in `webtext plan`, `tiny`."""
    layers: int = 4
    """The number of layers."""
    hidden: int = 128
    """The width of a layer."""
    heads: int = 4
    """The attention heads. They must divide `model.hidden`, unless `model.head_size` is set."""
    context: int = 128
    """The most tokens that the model can read at once."""
    mlp_hidden: int = 0
    """The width of an MLP or expert. 0 means 4 x hidden. In `llama` it means 8/3 x hidden, rounded up to a multiple
    of 32.
    Default: `0`, or by model."""
    norm_epsilon: float = 1e-5
    """The epsilon of the norms. Default: `1e-5`; `1e-12` in `bert`; `1e-6` in `t5`."""
    init_std: float = 0.02
    """The deviation of the initial weights. In `gpt2` and `llama`, residual projections get it divided by the root
    of 2 x layers. `t5` has rules of its own."""
    dropout: float = 0.0
    """The dropout of embeddings, attention and residuals. It replaces all three rates of a `config.json`.
    Default: `0.1`; `0.0` in `llama` and the tiny presets."""
    embedding_dropout: float | None = None
    """Another rate for the embeddings. Default: `model.dropout`."""
    attention_dropout: float | None = None
    """Another rate for attention. Default: `model.dropout`."""
    experts: int = 0
    """For `gpt2` and `llama`: the experts in each layer. 0 makes a dense model."""
    top_k: int = 2
    """The experts that each token goes to."""
    balance_weight: float = 0.01
    """The weight of the loss that spreads the tokens evenly over a layer's experts."""
    vocab_size: int = 50_257  # no setting: it comes from the corpus's tokenizer
    family: str = "gpt2"
    """`gpt2`, `llama`, `bert` or `t5`. If you name no model, the run starts from the family's smallest preset.
    Default: by model."""
    kv_heads: int = 0
    """For `llama`: the key-value heads, which must divide the heads. 0 means one for each head.
    Default: `0`, or by model."""
    head_size: int = 0
    """For `llama`, where it must be even, and `t5`: the width of a head. 0 means hidden / heads."""
    qk_norm: bool = False
    """For `llama`: apply RMSNorm to each head's query and key, as Qwen3 does."""
    biases: Literal["none", "qkv", "attention", "mlp", "all"] | None = None
    """For `llama`: the layers that have a bias. `qkv` is as in Qwen2, and `attention` adds the attention's output.
    Default: the family's usual ones, which for `llama` is `none`."""
    tied_output: bool = True
    """For `llama` and `t5`: use the embedding as the output layer."""
    zero_init: bool = False
    """For `llama`: start the residual projections at zero. So does an untied output layer, and the embedding then
    starts at deviation 1."""
    rope_theta: float = 10_000.0
    """For `llama`, as are all `rope` settings: the base of the frequencies of the rotary positions.
    Default: `10000.0`, or by model."""
    rope_scaling: Literal["none", "linear", "dynamic", "llama3", "yarn"] = "none"
    """How the rotary positions are stretched to a longer context."""
    rope_factor: float = 1.0
    """How many times longer that makes the context."""
    rope_original_context: int = 0
    """The context before that scaling. 0 means context / factor."""
    rope_slow_turns: float = 0.0
    """A frequency that turns less often than this within the original context is slowed by the whole factor. 0 means
    1."""
    rope_fast_turns: float = 0.0
    """A frequency that turns more often than this is left alone. 0 means 4 for `llama3`, and 32 for `yarn`."""
    rope_attention_factor: float = 0.0
    """What `yarn` multiplies queries and keys by. 0 means 1 + 0.1 ln(factor)."""
    labels: tuple[str, ...] = ()  # no setting: a classifier's classes, or the name of a regressor's number
    decoder_layers: int = 0
    """For `t5`: how many of `model.layers` are the decoder's. 0 means half."""
    gated_mlp: bool = False
    """For `t5`: use a gated GELU in place of ReLU, as T5 1.1 and Flan-T5 do."""
    distance_buckets: int = 32
    """For `t5`: attention has a bias by the distance between two tokens, and distances fall into this many buckets."""
    longest_distance: int = 128
    """For `t5`: all longer distances share one bucket."""
    window: int = 0
    """For `gpt2` and `llama`: a token sees only this many tokens, itself and those just before it. 0 means all."""
    window_layers: Literal["all", "alternate"] = "all"
    """The layers that have the window. `alternate` starts with a full layer and gives it to every second one, as in
    GPT-3."""
    sparsity: Sparsity = 0.0
    """The share of each matrix that is pruned to zero. `2:4` prunes two of every four neighbouring weights, as sparse
    tensor cores need."""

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
        override = {"embedding": self.embedding_dropout, "attention": self.attention_dropout}.get(site)
        return self.dropout if override is None else override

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
    """The length of the run and of its schedule, in optimizer steps. `--steps` sets it."""
    batch_size: int = 8
    """The sequences in one step, over all ranks."""
    micro_batch_size: int = 8
    """The sequences that a rank computes at once. Default: by model, and less if the layout or the memory needs it."""
    sequence_length: int = 128
    """The tokens in a sequence. Fewer are quicker, but leave the later positions untrained.
    Default: `model.context`; at most 2,048 for a Hugging Face model with rotary positions."""
    seed: int = 0
    """The seed of the initial weights, the order of the data, and dropout."""
    learning_rate: float = 2e-3
    """The peak rate."""
    final_rate_share: float = 0.1
    """The last step's rate, as a share of the peak. With 0, the schedule stops half a step short, so that the last
    step still learns."""
    warmup_steps: int = 20
    """The steps in which the rate rises to its peak. Default: by model, and at most a tenth of the steps."""
    weight_decay: float = 0.1
    """It applies to matrices and embeddings, and not to biases and norms. The two rate factors do not change it."""
    beta1: float = 0.9
    """The decay of the first moment in AdamW and LAMB."""
    beta2: float = 0.95
    """The decay of their second moment."""
    epsilon: float = 1e-8
    """Their epsilon."""
    clip_norm: float = 1.0
    """The limit on the norm of the whole model's gradient. 0 turns clipping off."""
    precision: Literal["fp32", "bf16", "fp16", "fp64"] = "fp32"
    """The type of weights and activations. On a GPU, `fp32` uses TF32. A resumed run keeps its own, if the GPU has it.
    Default: `fp32` on a CPU, `bf16` on Ampere and later GPUs, `fp16` on older ones."""
    recompute: Literal["none", "selective", "full"] = "none"
    """Save memory by computing activations again in the backward pass. `selective` does so for attention and the
    MLP's activation. `full` keeps only each block's input, and costs a second forward pass. The gradients stay
    exactly the same."""
    compile: bool = False
    """Run the blocks and the loss through `torch.compile`. On a GPU that needs Triton, a C compiler and Python's
    headers, and on a CPU a C++ compiler.
    Default: on for a model without experts on an Ampere or later GPU, if those tools are installed."""
    validate_every: int = 50
    """The steps between validations. The last step has one too, and 0 turns them off. On a small corpus the default
    falls to one epoch, but not under 50 steps.
    Default: `1000`; `50` in the tiny presets; in `llama-dN`, a fifth of the run, from 50 to 1,000."""
    validation_sequences: int = 256
    """The sequences to score. They are spread evenly over the split, and are always the same. 0 takes all."""
    patience: int = 5
    """Stop after this many validations in a row that show overfitting. 0 never stops."""
    save_every: int = 50
    """The steps between checkpoints. With 0, the run saves only at the other occasions, such as its end.
    Default: `1000`; `50` in the tiny presets; in `llama-dN`, a fifth of the run, from 50 to 1,000."""
    keep_checkpoints: int = 3
    """How many of the newest checkpoints stay, besides the best and the one before the decay. 0 keeps all. One that
    holds a file of yours always stays."""
    tensorboard: bool = False
    """Write the metrics to `RUN/tensorboard/`. Install `tensorboard` first."""
    mlflow: bool = False
    """Send the metrics to `MLFLOW_TRACKING_URI` or `RUN/mlflow.db`, as the experiment `MLFLOW_EXPERIMENT_NAME` or
    `webtext`. It needs the `mlflow` extra."""
    wandb: bool = False
    """Send the metrics to the Weights & Biases project `WANDB_PROJECT` or `webtext`, or with `WANDB_MODE=offline` to
    `RUN/wandb/`. It needs the `wandb` extra."""
    allow_other_corpus: bool = False
    """Resume on other data. A new input or a renamed source counts as that, but a moved input does not."""
    optimizer: Literal["adamw", "muon", "lamb"] = "adamw"
    """`adamw`, `muon` or `lamb`. Muon takes the blocks' matrices and leaves the rest to AdamW, at the same rate. LAMB
    is for large batches: try a rate of 0.01, without `model.zero_init`."""
    muon_momentum: float = 0.95
    """Muon's Nesterov momentum."""
    muon_rate_factor: float = 1.0
    """Multiplies Muon's steps."""
    embedding_rate_factor: float = 1.0
    """Multiplies the token embedding's steps. A preset's value holds only if the embedding starts at deviation 1."""
    schedule: Literal["cosine", "wsd"] = "cosine"
    """After the warm-up, `cosine` lowers the rate along a cosine. `wsd` holds the peak, and lowers it in a straight
    line at the end."""
    decay_share: float = 0.2
    """The share of the steps in which `wsd` lowers the rate."""
    document_mask: bool = False
    """Keep attention inside each document, as if it stood alone in its sequence."""
    task_questions: int = 256
    """The questions of each `--task` that are scored. They are a random sample, the same in every run. 0 takes all."""
    mask_share: float = 0.15
    """The share of the tokens that `bert` masks, or that `t5` cuts out. For `t5` it is at most 0.5."""
    label: str = ""
    """For `bert`: what it learns to predict of a document. Give `source`, another column such as a score, or a key
    of the metadata."""
    span_length: float = 3.0
    """For `t5`: the mean length of a span that is cut out. A sequence has at most 100 spans."""
    quantization_aware: bool = False
    """Round weights and inputs during training as the int8 kernel does."""
    objective: Literal["next_token", "chat", "masked", "labels", "spans"] | None = None
    """What the model learns to do.
    Default: `next_token`; for `bert`, `masked`, or `labels` with `train.label`; for `t5`, `spans`."""
    sample_tokens: int = 40
    """At each validation, a `gpt2` or `llama` writes up to this many tokens for the run's page. 0 writes none."""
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
    """Tensor parallelism: the ranks that each layer is split over."""
    pp: int = 1
    """Pipeline parallelism: the ranks that the layers are divided among."""
    dp: int = 1
    """Data parallelism: the replicas of the model that share each batch.
    Default: `1`; with several GPUs and no size given, one on each."""
    ep: int = 1
    """Expert parallelism: the replicas that the experts are divided among."""
    zero: Literal[0, 1, 2, 3] = 0
    """What the replicas divide among them to save memory: the optimizer's state (1), the gradients too (2), and the
    weights too (3)."""
    sequence: bool = False
    """Also split the norms, dropout and the residual stream over the `tp` ranks. `tp` must divide
    `train.sequence_length`."""
    interleave: int = 1
    """The pipeline stages on each rank. For more than one, `pp` must divide the number of micro-batches."""
    bucket_bytes: int = 32 << 20
    """The most gradient that replicas exchange in one piece. A larger parameter gets a bucket of its own."""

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
    weights: dict[str, float] = dataclasses.field(default_factory=dict, hash=False)
    """A weight for each source, such as `{news=70,web=30}`. Only the ratios count. 0 leaves a source out of
    training, and still validates on it. Without weights, each source counts by its size."""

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
        return cls(**{section: Overrides[Any](given) for section, given in sections.items()})

    def by_key(self) -> dict[str, Any]:
        return {
            f"{section}.{name}": value
            for section, overrides in vars(self).items()
            for name, value in overrides.values.items()
        }
