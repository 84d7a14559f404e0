"""The weights of a Hugging Face GPT-2, under our names and in our order of dimensions."""

from pathlib import Path

from safetensors import SafetensorError, safe_open
from torch import Tensor

from curate.errors import WebtextError
from train.checkpoint.huggingface import HuggingFaceModel

_MODULES = {
    "embedding": "wte",
    "positions": "wpe",
    "final_norm": "ln_f",
    "attention_norm": "ln_1",
    "attention.qkv": "attn.c_attn",
    "attention.out": "attn.c_proj",
    "mlp_norm": "ln_2",
    "mlp.up": "mlp.c_fc",
    "mlp.down": "mlp.c_proj",
}


def their_name(name: str) -> str:
    module, _, parameter = name.rpartition(".")
    if not module.startswith("blocks."):
        return f"{_MODULES[module]}.{parameter}"
    _, index, module = module.split(".", 2)
    return f"h.{index}.{_MODULES[module]}.{parameter}"


class HuggingFaceWeights:
    """A WeightSource. It converts one parameter at a time."""

    def __init__(self, model: HuggingFaceModel) -> None:
        self._model = model
        self._homes: dict[str, tuple[Path, str]] = {}
        for file in model.weight_files:
            try:
                with safe_open(file, "pt") as tensors:
                    keys = tensors.keys()
            except (SafetensorError, OSError) as error:
                raise WebtextError(f"Cannot read {file}: {error}. Get it again.") from error
            self._homes |= {key.removeprefix("transformer."): (file, key) for key in keys}

    def read(self, name: str, elements: range) -> Tensor:
        theirs, config = their_name(name), self._model.config
        if theirs not in self._homes:
            raise WebtextError(f"{config.name} has no weight {theirs}, so it is not the GPT-2 that its config says.")
        file, key = self._homes[theirs]
        with safe_open(file, "pt") as tensors:
            tensor = tensors.get_tensor(key)
        if tensor.shape != (expected := self._their_shape(name)):
            raise WebtextError(f"{key} in {file} has shape {tuple(tensor.shape)}, but its config implies {expected}.")

        # They store every linear layer as [inputs, outputs], as we do only the row-parallel ones.
        if ".qkv." in name or ".up." in name:
            tensor = tensor.t()
        if ".qkv." in name:  # [3, heads, head_size] -> [heads, 3, head_size]
            tensor = tensor.unflatten(0, (3, config.heads, -1)).transpose(0, 1)
        return tensor.flatten()[elements.start : elements.stop]

    def _their_shape(self, name: str) -> tuple[int, ...]:
        config = self._model.config
        hidden, wide = config.hidden, config.mlp_width
        *_, module, parameter = name.split(".")
        shape = {
            "embedding": (config.vocab_size, hidden),
            "positions": (config.context, hidden),
            "qkv": (hidden, 3 * hidden),
            "out": (hidden, hidden),
            "up": (hidden, wide),
            "down": (wide, hidden),
        }.get(module, (hidden,))
        return shape[-1:] if parameter == "bias" else shape
