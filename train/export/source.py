"""The model that is exported: whole parameters, one at a time, from any layout."""

import copy
import dataclasses
import json
from typing import NamedTuple

import torch
from torch import Tensor

from webtext.core.errors import WebtextError, require
from webtext.train.checkpoint.huggingface import CONFIG, HuggingFaceModel
from webtext.train.checkpoint.huggingface_weights import hf_tensor
from webtext.train.checkpoint.load import open_weights
from webtext.train.checkpoint.locate import StoredModel, config_of
from webtext.train.export.splitting import is_byte_level, normalizer_of, rule_of
from webtext.train.infer.vocabulary import Vocabulary
from webtext.train.model.families import spec_of
from webtext.train.parallel.mesh import Mesh
from webtext.train.parallel.modules import WeightSource
from webtext.train.step import DTYPES


class _ZeroOutputBias(NamedTuple):
    stored: WeightSource

    def read(self, name: str, elements: range) -> Tensor:
        return torch.zeros(len(elements)) if name.endswith("attention.out.bias") else self.stored.read(name, elements)


class Source:
    def __init__(self, model: StoredModel, name: str) -> None:
        self.model, self.name, self.config = model, name, config_of(model)
        require(
            not self.config.experts,
            f"{name} has {self.config.experts} experts in each layer, and cannot be exported: each format has one "
            "MLP in a layer, and no router. `webtext serve` can run it.",
        )
        self.vocabulary = Vocabulary(model)
        self.weights = open_weights(model, Mesh().world)
        self.parameters = spec_of(self.config).by_name

    @property
    def is_published_qwen2(self) -> bool:
        return isinstance(self.model, HuggingFaceModel) and self.model.side_file(CONFIG).get("model_type") == "qwen2"

    @property
    def has_qwens_tokenizer(self) -> bool:
        """Whether it cuts and normalizes text as transformers does for every Qwen2, whatever its files say."""
        definition = json.loads(self.vocabulary.definition)
        cuts_alike = is_byte_level(definition) and (rule_of(definition) == "qwen2" or not definition["model"]["merges"])
        return cuts_alike and (normalizer_of(definition) == "NFC" or self.is_published_qwen2)

    def with_output_bias(self) -> "Source":
        """Return the same model with a bias of zeros after attention, which makes a Llama of a Qwen2."""
        other = copy.copy(self)
        other.config = dataclasses.replace(self.config, biases="attention")
        other.weights, other.parameters = _ZeroOutputBias(self.weights), spec_of(other.config).by_name
        return other

    def read(self, name: str, precision: str = "fp32") -> Tensor:
        parameter = self.parameters[name]
        values = self.weights.read(name, range(parameter.size)).view(parameter.shape).to(DTYPES[precision])
        if not values.isfinite().all():
            raise WebtextError(f"{name} of {self.name} holds values that are not finite in {precision}.")
        return values

    def read_as_theirs(self, name: str, precision: str = "fp32") -> tuple[str, Tensor]:
        """Return a parameter's name and values as Hugging Face's files have them."""
        parameter = self.parameters[name]
        return parameter.hf.name, hf_tensor(parameter, self.read(name, precision), self.config)
