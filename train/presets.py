"""The named models, and the training defaults that suit a model's size."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from webtext.train import depth
from webtext.train.model.families import family_named, spec_of
from webtext.train.settings import ModelConfig, TrainConfig

_USUAL_LENGTH = 2048


class Preset(NamedTuple):
    layers: int
    hidden: int
    heads: int
    context: int
    learning_rate: float
    warmup_steps: int
    batch_size: int
    micro_batch_size: int
    steps: int
    model: Mapping[str, Any] = {"dropout": 0.1}  # its other settings
    train: Mapping[str, Any] = {}


def _llama(**fields: Any) -> dict[str, Any]:
    return {"family": "llama", "tied_output": False} | fields


_LLAMA_3 = _llama(kv_heads=8, vocab_size=128_256, rope_theta=500_000.0)
_LLAMA_3_TIED = _LLAMA_3 | {"mlp_hidden": 8192, "tied_output": True}
_SMOL_LM = _llama(kv_heads=3, vocab_size=49_152, rope_theta=100_000.0, tied_output=True)
_TINY = {"validate_every": 50, "save_every": 50}
_MODERN = {"optimizer": "muon", "schedule": "wsd", "final_rate_share": 0.0}
_MODERN_TINY = _MODERN | _TINY | {"decay_share": 0.6, "embedding_rate_factor": 16.0, "beta1": 0.8, "muon_momentum": 0.9}
_LLAMA_TINY = _MODERN_TINY | {"document_mask": True}
_BERT = {"family": "bert", "dropout": 0.1, "vocab_size": 30_522, "norm_epsilon": 1e-12}
_BERT_TRAINING = {"weight_decay": 0.01, "beta2": 0.999, "epsilon": 1e-6}
_T5 = {"family": "t5", "dropout": 0.1, "vocab_size": 32_128, "norm_epsilon": 1e-6}

PRESETS = {
    "tiny": Preset(4, 128, 4, 128, 2e-3, 20, 8, 8, 120, {}, _TINY),
    "gpt2": Preset(12, 768, 12, 1024, 6e-4, 700, 512, 8, 20_000),
    "megatron-345m": Preset(24, 1024, 16, 1024, 3e-4, 3000, 512, 8, 300_000),
    "megatron-775m": Preset(36, 1280, 16, 1024, 2.5e-4, 3000, 512, 4, 300_000),
    "gpt2-xl": Preset(48, 1600, 25, 1024, 2e-4, 3000, 512, 4, 300_000),
    "gpt3-xl": Preset(24, 2048, 16, 2048, 2e-4, 300, 512, 4, 300_000),
    "megatron-2.5b": Preset(54, 1920, 20, 1024, 1.5e-4, 3000, 512, 4, 300_000),
    "megatron-8.3b": Preset(72, 3072, 24, 1024, 1.5e-4, 3000, 512, 4, 300_000),
    "gpt-10b": Preset(35, 5120, 40, 1024, 1e-4, 3000, 512, 4, 300_000),
    "gpt3-175b": Preset(96, 12288, 96, 2048, 6e-5, 120, 1536, 1, 95_000),
    "mt-nlg-530b": Preset(105, 20480, 128, 2048, 5e-5, 250, 1920, 1, 69_000),
    "megatron-1t": Preset(128, 25600, 160, 2048, 5e-5, 250, 3072, 1, 72_000),
    "llama-tiny": Preset(4, 128, 4, 128, 0.012, 10, 16, 16, 150, _llama(qk_norm=True, zero_init=True), _LLAMA_TINY),
    "llama-135m": Preset(30, 576, 9, 2048, 2e-3, 500, 256, 8, 20_000, _SMOL_LM, _MODERN),
    "llama-1b": Preset(16, 2048, 32, 4096, 8e-4, 1000, 256, 2, 50_000, _LLAMA_3_TIED, _MODERN),
    "llama-3b": Preset(28, 3072, 24, 4096, 5e-4, 2000, 512, 2, 50_000, _LLAMA_3_TIED, _MODERN),
    "llama-8b": Preset(32, 4096, 32, 8192, 3e-4, 2000, 512, 1, 100_000, _LLAMA_3 | {"mlp_hidden": 14_336}, _MODERN),
    "llama-70b": Preset(80, 8192, 64, 8192, 1.5e-4, 2000, 1024, 1, 200_000, _LLAMA_3 | {"mlp_hidden": 28_672}, _MODERN),
    "bert-tiny": Preset(4, 128, 4, 64, 5e-3, 20, 32, 32, 600, _BERT | {"dropout": 0.0, "init_std": 0.06}, _MODERN_TINY),
    "bert-base": Preset(12, 768, 12, 512, 3e-4, 10_000, 256, 16, 1_000_000, _BERT, _BERT_TRAINING),
    "bert-large": Preset(24, 1024, 16, 512, 2e-4, 10_000, 256, 8, 1_000_000, _BERT, _BERT_TRAINING),
    "t5-tiny": Preset(4, 128, 4, 64, 0.012, 10, 32, 32, 600, _T5 | {"dropout": 0.0, "gated_mlp": True}, _MODERN_TINY),
    "t5-small": Preset(12, 512, 8, 512, 1e-3, 10_000, 128, 16, 524_288, _T5),
    "t5-base": Preset(24, 768, 12, 512, 5e-4, 10_000, 128, 8, 524_288, _T5),
}


def smallest_preset(family: str) -> str:
    family_named(family)
    return next(name for name in PRESETS if preset_model(name).family == family)


def is_preset(name: str) -> bool:
    return name in PRESETS or depth.depth_of(name) is not None


def preset_model(name: str) -> ModelConfig:
    if layers := depth.depth_of(name):
        return depth.model_at(layers)
    layers, hidden, heads, context = PRESETS[name][:4]
    return ModelConfig(name, layers, hidden, heads, context, **PRESETS[name].model)


def _preset_by_depth(model: ModelConfig) -> Preset:
    """A new run fits the batch and the steps to its own length."""
    tokens = depth.usual_tokens(model)
    batch = depth.batch_for(tokens, model.context)
    shape, steps = (model.layers, model.hidden, model.heads, model.context), -(-tokens // (batch * model.context))
    return Preset(*shape, depth.rate_for(model), 10, batch, 16, steps, train=_MODERN_TINY)


def default_training(model: ModelConfig, fine_tuning: bool = False) -> TrainConfig:
    """Return the defaults of the model's preset, or of its family's preset that is nearest to it in size."""

    def distance(name: str) -> float:
        return abs(math.log(PRESETS[name].layers * PRESETS[name].hidden ** 2 / (model.layers * model.hidden**2)))

    related = [name for name in PRESETS if preset_model(name).family == model.family]
    preset = PRESETS[model.name if model.name in related else min(related, key=distance)]
    if depth.depth_of(model.name):
        preset = _preset_by_depth(model)
    # Rotary positions have no table to fill, and published models claim contexts that few could train at.
    is_shortened = not is_preset(model.name) and spec_of(model).positions is None
    interval = 100 if fine_tuning else 1000
    train = TrainConfig(
        steps=preset.steps,
        batch_size=preset.batch_size,
        micro_batch_size=preset.micro_batch_size,
        sequence_length=min(model.context, _USUAL_LENGTH) if is_shortened else model.context,
        learning_rate=preset.learning_rate,
        warmup_steps=preset.warmup_steps,
        **{"validate_every": interval, "save_every": interval, **preset.train},
    )
    if spec_of(model).embedding.weight.std < 1:  # a preset's factor suits an embedding that starts as large as its own
        train = dataclasses.replace(train, embedding_rate_factor=1.0)
    if not fine_tuning:
        return train
    return dataclasses.replace(
        train,
        optimizer="adamw",  # which trained most published weights
        steps=min(train.steps, 1000),
        batch_size=min(train.batch_size, 32),
        learning_rate=train.learning_rate / 10,
    )
