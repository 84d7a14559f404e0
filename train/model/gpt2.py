"""GPT-2: learned positions, layer norms, tanh GELU, biases throughout, and a tied output layer. Needs no torch."""

import math

from webtext.train.model import window
from webtext.train.model.hf_config import Fields, HFConfig
from webtext.train.model.spec import MLP, Attention, Block, Experts, HFWeight, Linear, ModelSpec, Norm, Parameter, Table
from webtext.train.settings import ModelConfig

TITLE = "GPT-2"
NATURE = "continues a text"
MODEL_TYPES = ("gpt2",)
PREFIX = "transformer."
OPTIONS = ("init_std", "experts", *window.OPTIONS)

_FIELDS: Fields = {
    "layers": ("n_layer", 12),
    "hidden": ("n_embd", 768),
    "heads": ("n_head", 12),
    "context": ("n_positions", 1024),
    "mlp_hidden": ("n_inner", 0),
    "vocab_size": ("vocab_size", 50_257),
    "norm_epsilon": ("layer_norm_epsilon", 1e-5),
    "init_std": ("initializer_range", 0.02),
    "dropout": ("resid_pdrop", 0.1),
    "embedding_dropout": ("embd_pdrop", 0.1),
    "attention_dropout": ("attn_pdrop", 0.1),
}
_ALIASES = {
    "num_hidden_layers": "n_layer",
    "hidden_size": "n_embd",
    "num_attention_heads": "n_head",
    "max_position_embeddings": "n_positions",
}
_FIXED: dict[str, tuple[object, ...]] = {
    "activation_function": ("gelu_new", "gelu_pytorch_tanh", "gelu_fast"),
    "scale_attn_weights": (True,),
    "scale_attn_by_inverse_layer_idx": (False,),
    "add_cross_attention": (False,),
    "tie_word_embeddings": (True,),
}


def describe(config: ModelConfig) -> ModelSpec:
    hidden, wide, std = config.hidden, config.mlp_width, config.init_std
    # The layers that write to the residual stream are shrunk by the root of their number.
    residual_std, layer = std / math.sqrt(2 * config.layers), "transformer.h.{}"
    # They store every linear layer as [inputs, outputs], as we do only the row-parallel ones.
    attention = Attention(
        qkv=Linear.column(hidden, 3 * hidden, "heads", std, True, HFWeight(f"{layer}.attn.c_attn", True, fused=3)),
        out=Linear.row(hidden, hidden, "heads", residual_std, True, HFWeight(f"{layer}.attn.c_proj")),
    )
    mlp = MLP(
        up=Linear.column(hidden, wide, "mlp", std, True, HFWeight(f"{layer}.mlp.c_fc", transposed=True)),
        down=Linear.row(wide, hidden, "mlp", residual_std, True, HFWeight(f"{layer}.mlp.c_proj")),
        activation="gelu_tanh",
    )
    first_norm, second_norm = (Norm.layer(hidden, f"{layer}.ln_{number}") for number in (1, 2))
    tokens, positions = HFWeight("transformer.wte.weight"), HFWeight("transformer.wpe.weight")
    return ModelSpec(
        config=config,
        embedding=Table(Parameter((config.vocab_size, hidden), "embedding", tokens, "vocabulary", tied=True, std=std)),
        positions=Table(Parameter((config.context, hidden), "positions", positions, std=std)),
        block=Block(first_norm, attention, second_norm, Experts.replacing(mlp, config)),
        final_norm=Norm.layer(hidden, "transformer.ln_f"),
    )


def read_config(hf: HFConfig, name: str) -> ModelConfig:
    hf = HFConfig({_ALIASES.get(key, key): value for key, value in hf.stored.items()}, hf.file)
    hf.hold_to(_FIXED)
    values = hf.take(_FIELDS)
    alike = [site for site in ("embedding_dropout", "attention_dropout") if values[site] == values["dropout"]]
    return ModelConfig(name, **values | dict.fromkeys(alike))  # type: ignore[arg-type]


def write_config(config: ModelConfig) -> dict[str, object]:
    return {
        "architectures": ["GPT2LMHeadModel"],
        "model_type": "gpt2",
        **{key: allowed[0] for key, allowed in _FIXED.items()},
        **{hf: getattr(config, ours) for ours, (hf, _) in _FIELDS.items()},
        "n_inner": config.mlp_width,
        "n_ctx": config.context,  # transformers has dropped it, and converters such as llama.cpp's still read it
        "embd_pdrop": config.dropout_at("embedding"),
        "attn_pdrop": config.dropout_at("attention"),
    }
