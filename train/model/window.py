"""Which layers attend in a sliding window, what that costs, and how Hugging Face's configs say so. Needs no torch."""

import functools

from webtext.core.errors import require
from webtext.train.model.hf_config import HFConfig
from webtext.train.settings import ModelConfig

OPTIONS = ("window", "window_layers")
CHUNKS = 3  # of keys, that a chunk of queries meets: its own and the two before it
_TYPES = ("full_attention", "sliding_attention")


def window_at(config: ModelConfig, layer: int) -> int:
    """Count the tokens that a token sees there, with itself. 0 means all."""
    return config.window if config.window_layers == "all" or layer % 2 else 0


def suits_flash(value_bytes: int, head_size: int) -> bool:
    return value_bytes == 2 and head_size % 8 == 0 and head_size <= 256


def chunk_for(window: int) -> int:
    """Half of the window, rounded up to a size that the kernels like."""
    return -(-window // 32) * 16


@functools.lru_cache(maxsize=256)
def banded(config: ModelConfig, length: int) -> tuple[float, int]:
    """Return the share of the layers whose window is under a length, and the keys that a chunk meets there."""
    layers = sum(0 < window_at(config, layer) < length for layer in range(config.layers))
    return layers / config.layers, CHUNKS * chunk_for(config.window)


def read_config(hf: HFConfig, layers: int) -> dict[str, object]:
    is_qwen = hf.stored["model_type"].startswith("qwen")
    is_on = hf.get("use_sliding_window", False) if is_qwen else hf.stored["model_type"] != "llama"
    window = hf.get("sliding_window", 0) if is_on else 0
    first = hf.get("max_window_layers", 28) if is_qwen else 0
    types = hf.get("layer_types", [_TYPES[window > 0 and layer >= first] for layer in range(layers)])
    if all(each == _TYPES[0] for each in types):
        return {}
    patterns = {"all": [_TYPES[1]] * layers, "alternate": [_TYPES[layer % 2] for layer in range(layers)]}
    matching = [name for name, pattern in patterns.items() if pattern == types and window]
    require(
        bool(matching),
        f"{hf.file} has layer_types or max_window_layers that are not supported. A sliding_window must be in all "
        "layers, or in every second one after a full one.",
    )
    return {"window": window, "window_layers": matching[0]}


def write_config(config: ModelConfig, kind: str) -> dict[str, object]:
    if not config.window:
        return {}
    types = [_TYPES[window_at(config, layer) > 0] for layer in range(config.layers)]
    return {
        "sliding_window": config.window,
        **({} if kind == "mistral" else {"layer_types": types}),
        **({"use_sliding_window": True, "max_window_layers": 0} if kind.startswith("qwen") else {}),
    }
