"""The scalings of rotary positions, which slow some of the rotations down to reach a longer context. Needs no torch.

A pair of features that turned often within the original context is left alone, one that hardly turned is slowed by the
whole factor, and those between are blended. Llama 3 and YaRN (Peng et al., 2023) differ in the blend. Dynamic scaling
instead raises the base, by how far a sequence exceeds the original context, so rope.py applies it.
"""

import math
from typing import Any

from webtext.core.errors import require
from webtext.train.model.hf_config import HFConfig
from webtext.train.settings import ModelConfig

# Their names for the turns below which a pair is slowed in full, and above which not at all, with the usual values.
_TURNS = {"llama3": {"low_freq_factor": 1.0, "high_freq_factor": 4.0}, "yarn": {"beta_slow": 1.0, "beta_fast": 32.0}}


def check(config: ModelConfig) -> None:
    require(config.head_width % 2 == 0, f"Rotary positions need an even head size, not {config.head_width}.")
    require(config.rope_theta > 1, f"model.rope_theta must be more than 1, not {config.rope_theta}.")
    require(config.rope_scaling != "none" or config.rope_factor == 1, "model.rope_factor needs a model.rope_scaling.")
    require(config.rope_scaling != "dynamic" or config.head_width > 2, "Dynamic scaling needs a head size above 2.")
    if config.rope_scaling in _TURNS:
        slow, fast = turns(config)
        require(0 < slow < fast < math.inf, "model.rope_slow_turns must lie between 0 and model.rope_fast_turns.")


def turns(config: ModelConfig) -> tuple[float, float]:
    slow, fast = _TURNS[config.rope_scaling].values()
    return config.rope_slow_turns or slow, config.rope_fast_turns or fast


def original_context(config: ModelConfig) -> int:
    return config.rope_original_context or max(1, round(config.context / config.rope_factor))


def static_context(config: ModelConfig) -> int:
    """Return the length up to which a token's rotation does not depend on how long its sequence is."""
    return min(config.context, original_context(config)) if config.rope_scaling == "dynamic" else config.context


def slowdowns(config: ModelConfig) -> list[float]:
    """Return what the frequency of each pair of features is divided by."""
    pairs, factor = config.head_width // 2, config.rope_factor
    if config.rope_scaling not in _TURNS:
        return [factor if config.rope_scaling == "linear" else 1.0] * pairs
    (slow, fast), first_turns = turns(config), original_context(config) / (2 * math.pi)
    if config.rope_scaling == "llama3":  # linear in the turns
        slowed = [(fast - first_turns / config.rope_theta ** (pair / pairs)) / (fast - slow) for pair in range(pairs)]
    else:  # linear in the pair's index
        start, stop = (pairs * math.log(first_turns / count, config.rope_theta) for count in (fast, slow))
        start, stop = max(math.floor(start), 0), min(math.ceil(stop), 2 * pairs - 1)
        slowed = [(pair - start) / (stop - start or 0.001) for pair in range(pairs)]
    return [1 / (1 - share + share / factor) for share in (min(max(share, 0), 1) for share in slowed)]


def magnitude(config: ModelConfig) -> float:
    """Return what YaRN multiplies both the query and the key by."""
    return (config.rope_attention_factor or _sharpening(config.rope_factor)) if config.rope_scaling == "yarn" else 1.0


def is_plain_yarn(config: ModelConfig) -> bool:
    """Tell whether all follows from the factor and the original context."""
    is_usual = turns(config) == tuple(_TURNS["yarn"].values())
    return is_usual and math.isclose(magnitude(config), _sharpening(config.rope_factor))


def _sharpening(factor: float, strength: float = 1.0) -> float:
    return 1 + 0.1 * strength * math.log(factor)


def read_config(hf: HFConfig) -> dict[str, Any]:
    """transformers 5 has rope_parameters, and earlier versions rope_theta and rope_scaling."""
    outer = {key: hf.stored.get(key) for key in ("rope_theta", "partial_rotary_factor")}
    rope = HFConfig(outer | (hf.get("rope_scaling", {}) or hf.get("rope_parameters", {})), hf.file)
    rope.hold_to({"partial_rotary_factor": (1, None), "truncate": (True,), "full_attention": (None,)})
    kind = rope.get("rope_type", rope.get("type", "default"))
    values = {"rope_theta": float(rope.get("rope_theta", 10_000.0))}
    if kind == "default":
        return values
    is_known = kind in ("linear", "dynamic", *_TURNS)
    require(is_known, f"{hf.file} has rope_type = {kind!r}, and webtext lacks that scaling.")
    require("factor" in rope.stored, f"{hf.file} has rope_type = {kind!r} with no factor.")
    context, key = hf.get("max_position_embeddings", 2048), "original_max_position_embeddings"
    original = hf.get(key, rope.get(key, context))
    factor = rope.get("factor", context / max(original, 1))
    if kind in _TURNS:
        slow, fast = (rope.get(*field) for field in _TURNS[kind].items())
        values |= {"rope_original_context": original, "rope_slow_turns": slow, "rope_fast_turns": fast}
    if kind == "dynamic":  # their context is the one before the scaling
        require(1 <= factor < math.inf, f"{hf.file} has a rotary factor of {factor}, which must be at least 1.")
        values |= {"rope_original_context": context, "context": round(context * factor)}
    if kind == "yarn":
        strengths = rope.get("mscale", 0.0), rope.get("mscale_all_dim", 0.0)
        implied = _sharpening(factor, strengths[0]) / _sharpening(factor, strengths[1]) if all(strengths) else 0.0
        values["rope_attention_factor"] = rope.get("attention_factor", implied)
    return values | {"rope_scaling": kind, "rope_factor": factor}


def write_config(config: ModelConfig) -> dict[str, object]:
    """Use the earlier names, which every version reads."""
    kind, scaling = config.rope_scaling, dict[str, object]()
    if kind != "none":
        scaling |= {"rope_type": kind, "factor": float(config.rope_factor)}
    if kind in _TURNS:
        scaling |= zip(_TURNS[kind], map(float, turns(config)), strict=True)
        scaling["original_max_position_embeddings"] = original_context(config)
    if kind == "yarn" and config.rope_attention_factor:
        scaling["attention_factor"] = config.rope_attention_factor
    context = {"max_position_embeddings": original_context(config)} if kind == "dynamic" else {}
    return {"rope_theta": config.rope_theta, "rope_scaling": scaling or None, **context}
