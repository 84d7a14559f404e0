"""Llama, Mistral and Qwen: rotary positions, RMSNorm, SwiGLU and grouped-query attention. Needs no torch."""

import math
from typing import Any

from webtext.core.errors import require
from webtext.train.model import rope_scaling, window
from webtext.train.model.hf_config import Fields, HFConfig
from webtext.train.model.spec import MLP, Attention, Block, Experts, HFWeight, Linear, ModelSpec, Norm, Parameter, Table
from webtext.train.settings import ROTARY, ModelConfig

TITLE = "Llama"
NATURE = "continues a text"
MODEL_TYPES = ("llama", "mistral", "ministral", "qwen2", "qwen3")
PREFIX = "model."
OPTIONS = (
    *("init_std", "experts", "kv_heads", "head_size", "qk_norm", "biases", "tied_output", "zero_init"),
    *ROTARY,
    *window.OPTIONS,
)

_FIELDS: Fields = {
    "layers": ("num_hidden_layers", 32),
    "hidden": ("hidden_size", 4096),
    "heads": ("num_attention_heads", 32),
    "kv_heads": ("num_key_value_heads", 0),
    "head_size": ("head_dim", 0),
    "context": ("max_position_embeddings", 2048),
    "mlp_hidden": ("intermediate_size", 11_008),
    "vocab_size": ("vocab_size", 32_000),
    "norm_epsilon": ("rms_norm_eps", 1e-6),
    "init_std": ("initializer_range", 0.02),
    "attention_dropout": ("attention_dropout", 0.0),
    "tied_output": ("tie_word_embeddings", False),
}
_QWEN = {
    "vocab_size": 151_936,
    "intermediate_size": 22_016,
    "num_key_value_heads": 32,
    "max_position_embeddings": 32_768,
    "sliding_window": 4096,
}
_MISTRAL = {
    "intermediate_size": 14_336,
    "num_key_value_heads": 8,
    "max_position_embeddings": 131_072,
    "sliding_window": 4096,
}
_OTHER_DEFAULTS: dict[str, dict[str, int]] = {
    "llama": {},
    "mistral": _MISTRAL,
    "ministral": _MISTRAL,
    "qwen2": _QWEN,
    "qwen3": _QWEN | {"head_dim": 128},
}
_FIXED: dict[str, tuple[object, ...]] = {
    "hidden_act": ("silu", "swish"),
    "rope_interleaved": (False,),
}
# model.biases: whether the query, key and value have one, attention's output, and the MLP
_BIASES = {
    "none": (False, False, False),
    "qkv": (True, False, False),
    "attention": (True, True, False),
    "mlp": (False, False, True),
    "all": (True, True, True),
}


def describe(config: ModelConfig) -> ModelSpec:
    hidden, wide, std, head = config.hidden, config.mlp_width, config.init_std, config.head_width
    rope_scaling.check(config)
    queries, keys, layer = config.heads * head, config.kv_count * head, "model.layers.{}"
    qkv_bias, out_bias, mlp_bias = _BIASES[config.biases or "none"]
    residual_std = 0.0 if config.zero_init else std / math.sqrt(2 * config.layers)

    def hf(module: str, transposed: bool = False) -> HFWeight:
        return HFWeight(f"{layer}.{module}_proj", transposed)

    attention = Attention(
        query=Linear.column(hidden, queries, "heads", std, qkv_bias, hf("self_attn.q")).marked(rotated=True),
        key=Linear.column(hidden, keys, "kv_heads", std, qkv_bias, hf("self_attn.k")).marked(rotated=True),
        value=Linear.column(hidden, keys, "kv_heads", std, qkv_bias, hf("self_attn.v")),
        query_norm=Norm.rms(head, f"{layer}.self_attn.q_norm", inside=True) if config.qk_norm else None,
        key_norm=Norm.rms(head, f"{layer}.self_attn.k_norm", inside=True) if config.qk_norm else None,
        out=Linear.row(queries, hidden, "heads", residual_std, out_bias, hf("self_attn.o", transposed=True)),
    )
    mlp = MLP(
        gate=Linear.column(hidden, wide, "mlp", std, mlp_bias, hf("mlp.gate")),
        up=Linear.column(hidden, wide, "mlp", std, mlp_bias, hf("mlp.up")),
        down=Linear.row(wide, hidden, "mlp", residual_std, mlp_bias, hf("mlp.down", transposed=True)),
        activation="silu",
    )
    norms = [Norm.rms(hidden, f"{layer}.{name}_layernorm") for name in ("input", "post_attention")]
    table, tied = (config.vocab_size, hidden), config.tied_output
    first_std, last_std = (1.0, 0.0) if config.zero_init and not tied else (std, std)
    tokens = Parameter(
        table, "embedding", HFWeight("model.embed_tokens.weight"), "vocabulary", tied=tied, std=first_std
    )
    return ModelSpec(
        config=config,
        embedding=Table(tokens),
        block=Block(norms[0], attention, norms[1], Experts.replacing(mlp, config)),
        final_norm=Norm.rms(hidden, "model.norm"),
        output=None
        if tied
        else Table(Parameter(table, "output", HFWeight("lm_head.weight"), "vocabulary", std=last_std)),
    )


def read_config(hf: HFConfig, name: str) -> ModelConfig:
    kind = hf.stored["model_type"]
    hf = HFConfig(_OTHER_DEFAULTS[kind] | hf.stored, hf.file)
    hf.hold_to(_FIXED)
    attention = kind in ("llama", "qwen3") and hf.get("attention_bias", False)
    mlp = kind == "llama" and hf.get("mlp_bias", False)
    wanted = (True, False, False) if kind == "qwen2" else (attention, attention, mlp)
    values: dict[str, Any] = {"biases": next(name for name, has_bias in _BIASES.items() if has_bias == wanted)}
    values |= hf.take(_FIELDS) | rope_scaling.read_config(hf)
    values |= window.read_config(hf, values["layers"])
    values["attention_dropout"] = values["attention_dropout"] or None
    return ModelConfig(name, family="llama", qk_norm=kind == "qwen3", **values)


def write_config(config: ModelConfig) -> dict[str, object]:
    biases = config.biases or "none"
    kind = "qwen3" if config.qk_norm else "qwen2" if biases == "qkv" else "llama"
    if kind == "llama" and config.window and biases == "none":
        kind = "mistral" if config.window_layers == "all" else "ministral"
    require(
        kind != "qwen3" or biases in ("none", "attention"),
        f"No model of transformers has both model.qk_norm and model.biases={biases}, so it cannot be exported.",
    )
    require(
        kind != "llama" or config.hidden % config.heads == 0,
        "In transformers' Llama the heads must divide the hidden size, so this model cannot be exported.",
    )
    _, out_bias, mlp_bias = _BIASES[biases]
    return {
        "architectures": [f"{kind.title()}ForCausalLM"],
        "model_type": kind,
        "hidden_act": "silu",
        **{hf: getattr(config, ours) for ours, (hf, _) in _FIELDS.items()},
        "num_key_value_heads": config.kv_count,
        "head_dim": config.head_width,
        "intermediate_size": config.mlp_width,
        "attention_dropout": config.dropout_at("attention"),
        **({"attention_bias": out_bias} if kind in ("llama", "qwen3") else {}),
        **({"mlp_bias": mlp_bias} if kind == "llama" else {}),
        **rope_scaling.write_config(config),
        **({} if kind == "llama" else window.write_config(config, kind)),
    }
