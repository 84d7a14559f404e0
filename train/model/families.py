"""The families of models. Needs no torch."""

import functools
from typing import Protocol

from webtext.core.errors import require
from webtext.train.model import bert, gpt2, llama, t5
from webtext.train.model.hf_config import HFConfig
from webtext.train.model.spec import ModelSpec
from webtext.train.settings import ModelConfig


class Family(Protocol):
    """What a family's module states."""

    @property
    def TITLE(self) -> str: ...

    @property
    def NATURE(self) -> str:
        """What such a model does, as the end of a sentence."""

    @property
    def OPTIONS(self) -> tuple[str, ...]:
        """Which it has of the settings that only some families have."""

    @property
    def MODEL_TYPES(self) -> tuple[str, ...]:
        """The values of model_type in the config.json files that it reads."""

    @property
    def PREFIX(self) -> str:
        """What the name of a tensor starts with in their files, unless it was saved without its output layer."""

    def describe(self, config: ModelConfig) -> ModelSpec: ...

    def read_config(self, hf: HFConfig, name: str) -> ModelConfig: ...

    def write_config(self, config: ModelConfig) -> dict[str, object]: ...


FAMILIES: dict[str, Family] = {"gpt2": gpt2, "llama": llama, "bert": bert, "t5": t5}


def family_named(name: str) -> Family:
    require(name in FAMILIES, f"model.family must be one of {', '.join(FAMILIES)}, not {name!r}.")
    return FAMILIES[name]


@functools.lru_cache(maxsize=256)
def spec_of(config: ModelConfig) -> ModelSpec:
    family = family_named(config.family)
    for key, other in FAMILIES.items():
        for name in (name for name in other.OPTIONS if name not in family.OPTIONS):
            is_usual = getattr(config, name) == getattr(ModelConfig, name)
            require(is_usual, f"{family.TITLE} has no model.{name}. Take a {key} preset, or set model.family={key}.")
    return family.describe(config)


def require_causal(config: ModelConfig, use: str, or_decoder: bool = False) -> None:
    """`or_decoder` lets a decoder with an encoder pass too."""
    family, spec = FAMILIES[config.family], spec_of(config)
    require(
        spec.is_causal or (or_decoder and spec.encoder is not None),
        f"{use} is for models that continue a text. {config.name} is a {family.TITLE}, which {family.NATURE}.",
    )


def count_parameters(config: ModelConfig) -> int:
    return spec_of(config).parameters
