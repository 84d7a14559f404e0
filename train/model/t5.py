"""T5: an encoder and a decoder with RMSNorm, no biases, and attention that is biased by distance. Needs no torch."""

import dataclasses
from typing import Any

from webtext.core.errors import require
from webtext.train.model.hf_config import Fields, HFConfig
from webtext.train.model.spec import (
    MLP,
    Attention,
    Block,
    Distances,
    Encoder,
    HFWeight,
    Linear,
    ModelSpec,
    Norm,
    Parameter,
    Scale,
    Table,
)
from webtext.train.settings import ModelConfig

TITLE = "T5"
NATURE = "reads one text and answers with another"
MODEL_TYPES = ("t5",)
PREFIX = ""
OPTIONS = ("decoder_layers", "gated_mlp", "distance_buckets", "longest_distance", "head_size", "tied_output")

_FIELDS: Fields = {
    "hidden": ("d_model", 512),
    "heads": ("num_heads", 8),
    "head_size": ("d_kv", 64),
    "context": ("n_positions", 512),
    "mlp_hidden": ("d_ff", 2048),
    "vocab_size": ("vocab_size", 32_128),
    "norm_epsilon": ("layer_norm_epsilon", 1e-6),
    "dropout": ("dropout_rate", 0.1),
    "distance_buckets": ("relative_attention_num_buckets", 32),
    "longest_distance": ("relative_attention_max_distance", 128),
}
_MLPS = ("relu", "gated-gelu")


def describe(config: ModelConfig) -> ModelSpec:
    require(0 < config.decoder_depth < config.layers, "T5 needs model.layers for both its encoder and its decoder.")
    require(config.heads <= config.hidden, "T5 cannot have more model.heads than model.hidden.")
    require(
        4 <= config.distance_buckets < 2 * config.longest_distance,
        "model.distance_buckets must be at least 4, and under twice model.longest_distance.",
    )
    hidden, table, tied = config.hidden, (config.vocab_size, config.hidden), config.tied_output
    biases = (
        Parameter((config.distance_buckets, config.heads), "positions", HFWeight(name), std=hidden**-0.5)
        for name in (
            f"{half}.block.0.layer.0.SelfAttention.relative_attention_bias.weight" for half in ("encoder", "decoder")
        )
    )
    decoder = dataclasses.replace(
        _block(config, "decoder.block.{}.layer", mlp_number=2),
        cross_norm=Norm.rms(hidden, "decoder.block.{}.layer.1.layer_norm"),
        cross_attention=_attention(config, "decoder.block.{}.layer.1.EncDecAttention"),
    )
    output = Parameter(table, "output", HFWeight("lm_head.weight"), "vocabulary", std=hidden**-0.5)
    return ModelSpec(
        config=config,
        is_causal=False,
        objectives=("spans",),
        embedding=Table(Parameter(table, "embedding", HFWeight("shared.weight"), "vocabulary", tied=tied, std=1.0)),
        distances=Distances(*biases),
        encoder=Encoder(
            config.layers - config.decoder_depth,
            _block(config, "encoder.block.{}.layer", mlp_number=1),
            Norm.rms(hidden, "encoder.final_layer_norm"),
        ),
        block=decoder,
        final_norm=Norm.rms(hidden, "decoder.final_layer_norm"),
        head=Scale(hidden**-0.5) if tied else None,
        output=None if tied else Table(output),
    )


def _attention(config: ModelConfig, module: str) -> Attention:
    """It does not divide its scores by the root of the head size. The query starts that much smaller instead."""
    hidden, width = config.hidden, config.heads * config.head_width
    deviations = {"q": (hidden * config.head_width) ** -0.5, "k": hidden**-0.5, "v": hidden**-0.5}
    query, key, value = (
        Linear.column(hidden, width, "heads", std, False, HFWeight(f"{module}.{name}"))
        for name, std in deviations.items()
    )
    out = Linear.row(width, hidden, "heads", width**-0.5, False, HFWeight(f"{module}.o", transposed=True))
    return Attention(query=query, key=key, value=value, out=out, is_scaled=False)


def _block(config: ModelConfig, layer: str, mlp_number: int) -> Block:
    hidden, wide, module = config.hidden, config.mlp_width, f"{layer}.{mlp_number}.DenseReluDense"

    def widening(name: str) -> Linear:
        return Linear.column(hidden, wide, "mlp", hidden**-0.5, False, HFWeight(f"{module}.{name}"))

    down = Linear.row(wide, hidden, "mlp", wide**-0.5, False, HFWeight(f"{module}.wo", transposed=True))
    gated = MLP(gate=widening("wi_0"), up=widening("wi_1"), down=down, activation="gelu_tanh")
    return Block(
        Norm.rms(hidden, f"{layer}.0.layer_norm"),
        _attention(config, f"{layer}.0.SelfAttention"),
        Norm.rms(hidden, f"{layer}.{mlp_number}.layer_norm"),
        gated if config.gated_mlp else MLP(up=widening("wi"), down=down, activation="relu"),
    )


def read_config(hf: HFConfig, name: str) -> ModelConfig:
    start = hf.get("pad_token_id", 0)
    hf.hold_to({"feed_forward_proj": _MLPS, "decoder_start_token_id": (start, None)})
    encoder, is_gated = hf.get("num_layers", 6), hf.get("feed_forward_proj", _MLPS[0]) == _MLPS[1]
    hf.hold_to({"dense_act_fn": ("gelu_new" if is_gated else "relu",), "is_gated_act": (is_gated,)})
    values: dict[str, Any] = hf.take(_FIELDS) | {"decoder_layers": hf.get("num_decoder_layers", encoder)}
    # transformers 5 calls every T5 tied, and tells the others by the second key.
    tied = hf.get("tie_word_embeddings", True) and hf.get("scale_decoder_outputs", True)
    layers = encoder + values["decoder_layers"]
    return ModelConfig(name, layers, family="t5", gated_mlp=is_gated, tied_output=tied, **values)


def write_config(config: ModelConfig) -> dict[str, object]:
    return {
        "architectures": ["T5ForConditionalGeneration"],
        "model_type": "t5",
        "is_encoder_decoder": True,
        **{hf: getattr(config, ours) for ours, (hf, _) in _FIELDS.items()},
        "num_layers": config.layers - config.decoder_depth,
        "num_decoder_layers": config.decoder_depth,
        "d_kv": config.head_width,
        "d_ff": config.mlp_width,
        "feed_forward_proj": _MLPS[config.gated_mlp],
        "tie_word_embeddings": config.tied_output,
    }
