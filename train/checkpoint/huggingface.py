"""Finding a Hugging Face model, and reading its config.json. Needs no torch."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from webtext.core.errors import UsageError, WebtextError, require
from webtext.train.checkpoint.description import TOKENIZER
from webtext.train.model.families import FAMILIES
from webtext.train.model.hf_config import HFConfig
from webtext.train.settings import ModelConfig, Sparsity

CONFIG, GENERATION_CONFIG = "config.json", "generation_config.json"
WEIGHTS, WEIGHTS_INDEX = "model.safetensors", "model.safetensors.index.json"
TOKENIZER_CONFIG, CHAT_TEMPLATE = "tokenizer_config.json", "chat_template.jinja"
SPECIAL_TOKENS = "special_tokens_map.json"
# The tokenizer of a folder that is older than tokenizer.json.
VOCABULARY, MERGES = "vocab.json", "merges.txt"
SPARSITY = "webtext_sparsity"  # our own key in config.json, so that further training keeps the zeros


def read_config(file: Path, name: str) -> ModelConfig:
    try:
        hf = HFConfig(dict(json.loads(file.read_bytes()).items()), file)
    except (ValueError, AttributeError) as error:
        raise UsageError(f"{file} is not a Hugging Face {CONFIG}: it holds no JSON object ({error}).") from error
    kind = hf.get("model_type", "gpt2" if "n_layer" in hf.stored else "")  # the oldest files have none
    require(bool(kind), f"{file} is not a model's {CONFIG}: it has no model_type.")
    families = {model_type: family for family in FAMILIES.values() for model_type in family.MODEL_TYPES}
    require(kind in families, f"{file} has model_type = {kind!r}, and webtext reads {', '.join(families)}.")
    hf.hold_to({"quantization_config": (None,)})
    sparsity: Sparsity = "2:4" if hf.stored.get(SPARSITY) == "2:4" else hf.get(SPARSITY, 0.0)
    return replace(families[kind].read_config(hf, name), sparsity=sparsity)


@dataclass(frozen=True)
class HuggingFaceModel:
    folder: Path
    config: ModelConfig
    weight_files: list[Path]

    @classmethod
    def read(cls, folder: Path, name: str) -> "HuggingFaceModel":
        config = read_config(folder / CONFIG, name)
        names = [WEIGHTS]
        if not (folder / WEIGHTS).is_file():
            require(
                (folder / WEIGHTS_INDEX).is_file(),
                f"{name} has no {WEIGHTS}. Pickled weights can run code and are never loaded: convert them first.",
            )
            try:
                names = sorted(set(json.loads((folder / WEIGHTS_INDEX).read_bytes())["weight_map"].values()))
            except (ValueError, KeyError, TypeError, AttributeError) as error:
                raise WebtextError(f"{folder / WEIGHTS_INDEX} is damaged ({error!r}). Get it again.") from error
        return cls(folder, config, [folder / file for file in names])

    def side_file(self, name: str) -> dict[str, Any]:
        """Return a JSON object that the folder need not have."""
        try:
            return dict(json.loads((self.folder / name).read_bytes()).items())
        except FileNotFoundError:
            return {}
        except (ValueError, AttributeError) as error:
            raise WebtextError(f"{self.folder / name} is damaged ({error}). Get it again.") from error

    def end_tokens(self) -> list[Any]:
        named = [self.side_file(name).get("eos_token_id") for name in (CONFIG, GENERATION_CONFIG)]
        return [token for each in named for token in (each if isinstance(each, list) else [each])]

    @classmethod
    def download(cls, name: str) -> "HuggingFaceModel":
        from huggingface_hub import hf_hub_download, snapshot_download

        try:
            file = Path(hf_hub_download(name, CONFIG))
            read_config(file, name)  # refuse another architecture before its weights are fetched
            small = [CONFIG, GENERATION_CONFIG, TOKENIZER, TOKENIZER_CONFIG, SPECIAL_TOKENS, CHAT_TEMPLATE]
            folder = snapshot_download(name, allow_patterns=[*small, VOCABULARY, MERGES, "model*.safetensors*"])
        except WebtextError:
            raise
        except Exception as error:  # the hub's client passes on the errors of whichever HTTP library it uses
            cause = str(error).strip().partition("\n")[0]
            raise UsageError(f"{name} is no folder here, and the Hugging Face hub did not serve it: {cause}") from error
        return cls.read(Path(folder), name)
