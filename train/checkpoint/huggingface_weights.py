"""The weights of a Hugging Face model, under our names and in our order of dimensions."""

from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from webtext.core.errors import WebtextError
from webtext.train.checkpoint.huggingface import HuggingFaceModel
from webtext.train.model.families import FAMILIES, spec_of
from webtext.train.model.spec import Parameter
from webtext.train.settings import ModelConfig

_ROWS = 4096  # compared at a time
_OUTPUTS = ("lm_head.weight", "cls.predictions.decoder.weight")


def hf_tensor(parameter: Parameter, values: Tensor, config: ModelConfig) -> Tensor:
    """Turn one of our whole parameters into theirs. HuggingFaceWeights.read goes the other way."""
    if (fused := parameter.hf.fused) > 1:  # [heads, 3, head_size] -> [3, heads, head_size]
        values = values.view(config.heads, fused, -1).transpose(0, 1)
    values = values.reshape(parameter.shape)
    return (values.t() if parameter.hf.transposed else values).contiguous()


def _modern(key: str) -> str:
    """The first BERTs have TensorFlow's names for a norm's parameters."""
    return key.replace("LayerNorm.gamma", "LayerNorm.weight").replace("LayerNorm.beta", "LayerNorm.bias")


def _are_equal(first: tuple[Path, str], second: tuple[Path, str]) -> bool:
    """Compare two matrices, each given by its file and its key, without holding either whole."""
    with safe_open(first[0], "pt") as one, safe_open(second[0], "pt") as other:
        a, b = one.get_slice(first[1]), other.get_slice(second[1])
        parts = (slice(row, min(row + _ROWS, a.get_shape()[0])) for row in range(0, a.get_shape()[0], _ROWS))
        return a.get_shape() == b.get_shape() and all(torch.equal(a[rows].float(), b[rows].float()) for rows in parts)


class HuggingFaceWeights:
    """A WeightSource. It reads only the rows that are asked for."""

    def __init__(self, model: HuggingFaceModel) -> None:
        self._spec, self._prefix = spec_of(model.config), FAMILIES[model.config.family].PREFIX
        self._homes: dict[str, tuple[Path, str]] = {}
        for file in model.weight_files:
            try:
                with safe_open(file, "pt") as tensors:
                    keys = tensors.keys()
            except (SafetensorError, OSError) as error:
                raise WebtextError(f"Cannot read {file}: {error}. Get it again.") from error
            self._homes |= {_modern(key).removeprefix(self._prefix): (file, key) for key in keys}
        # A tied weight may be stored under either name or under both.
        table = self._spec.embedding.weight
        for output in (self._homes[name] for name in _OUTPUTS if table.tied and name in self._homes):
            embedding = self._homes.setdefault(table.hf.name.removeprefix(self._prefix), output)
            if embedding != output and not _are_equal(embedding, output):
                raise WebtextError(
                    f"{model.config.name} has an {output[1]} that differs from its token embedding, though its config "
                    "ties the two."
                )

    def read(self, name: str, elements: range) -> Tensor:
        parameter, config = self._spec.by_name[name], self._spec.config
        hf, transposed, fused = parameter.hf
        if not (home := self._homes.get(hf.removeprefix(self._prefix))):
            raise WebtextError(f"{config.name} has no weight {hf}, so it is not the model that its config says.")
        file, key = home
        with safe_open(file, "pt") as tensors:
            stored = tensors.get_slice(key)
            if (shape := tuple(stored.get_shape())) != (expected := parameter.shape[:: -1 if transposed else 1]):
                raise WebtextError(f"{key} in {file} has shape {shape}, but its config implies {expected}.")

            def rows(start: int, stop: int) -> Tensor:
                return stored[:, start:stop].t() if transposed else stored[start:stop]

            # Read whole units: rows or, where each head's query, key and value lie apart, heads.
            count = parameter.shape[0]
            size = parameter.size // (config.heads if fused > 1 else count)
            first, last = elements.start // size, -(-elements.stop // size)
            if fused > 1:
                head = config.head_width
                parts = [rows(at + first * head, at + last * head) for at in range(0, count, count // fused)]
                tensor = torch.stack([part.unflatten(0, (last - first, head)) for part in parts], 1)
            else:
                tensor = rows(first, last)
        return tensor.flatten()[elements.start - first * size :][: len(elements)]
