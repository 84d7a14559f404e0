"""A GGUF file for llama.cpp. Tensors are written one at a time, under the names that `gguf` has for Hugging Face's."""

import contextlib
from collections.abc import Callable
from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type
from torch import Tensor

from webtext.core.errors import require
from webtext.train.export.gguf_tokenizer import add_tokenizer
from webtext.train.export.source import Source
from webtext.train.model import rope_scaling
from webtext.train.model.families import spec_of
from webtext.train.model.spec import Parameter
from webtext.train.settings import ModelConfig

FILE = "model.gguf"
_TYPES = {
    "fp32": (Type.F32, gguf.LlamaFileType.ALL_F32),
    "fp16": (Type.F16, gguf.LlamaFileType.MOSTLY_F16),
    "bf16": (Type.BF16, gguf.LlamaFileType.MOSTLY_BF16),
    "int8": (Type.Q8_0, gguf.LlamaFileType.MOSTLY_Q8_0),
}


def write_gguf(source: Source, model_type: str, precision: str, folder: Path, say: Callable[[str], None]) -> None:
    """`model_type` is that of Hugging Face's config.json, and llama.cpp's name for the architecture too."""
    config = source.config
    _check(config, model_type)
    architecture = next(key for key, name in gguf.MODEL_ARCH_NAMES.items() if name == model_type)
    names = gguf.get_tensor_name_map(architecture, config.layers)
    types = {name: _type_of(parameter, precision) for name, parameter in source.parameters.items()}
    with contextlib.closing(gguf.GGUFWriter(folder / FILE, model_type)) as writer:
        writer.add_name(source.name.encode(errors="replace").decode())
        writer.add_file_type(_TYPES[precision][1])
        writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
        _add_shape(writer, config)
        add_tokenizer(writer, source)
        if config.rope_scaling == "dynamic":
            context = rope_scaling.static_context(config)
            say(f"llama.cpp has no dynamic scaling, so the file's context is {context:,} tokens.")

        slowdowns = np.array(rope_scaling.slowdowns(config), np.float32) if config.rope_scaling == "llama3" else None
        if slowdowns is not None:
            writer.add_tensor_info("rope_freqs.weight", slowdowns.shape, slowdowns.dtype, slowdowns.nbytes)
        for name, parameter in source.parameters.items():
            hf = names.get_name(parameter.hf.name, try_suffixes=(".weight", ".bias"))
            assert hf, name
            block, block_bytes = gguf.GGML_QUANT_SIZES[types[name]]
            size = parameter.size // block * block_bytes
            writer.add_tensor_info(hf, _shape(parameter), np.dtype(np.float32), size, types[name])
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()

        if slowdowns is not None:
            writer.write_tensor_data(slowdowns)
        for name, kind in types.items():
            values = _values(
                source, name, "fp16" if kind == Type.F16 else "fp32", pairs_neighbours=model_type == "llama"
            )
            writer.write_tensor_data(gguf.quantize(values.float().contiguous().numpy(), kind))


def _check(config: ModelConfig, model_type: str) -> None:
    lacking = {
        "model.biases": model_type == "qwen3" and config.biases not in (None, "none"),
        "model.head_size": model_type == "qwen2" and config.heads * config.head_width != config.hidden,
        "model.rope_scaling=llama3": model_type != "llama" and config.rope_scaling == "llama3",
        "settings of YaRN besides its factor and its original context": config.rope_scaling == "yarn"
        and not rope_scaling.is_plain_yarn(config),
    }
    for what, is_lacking in lacking.items():
        require(not is_lacking, f"llama.cpp's {model_type} takes no {what}, so this model cannot be written as GGUF.")


def _add_shape(writer: gguf.GGUFWriter, config: ModelConfig) -> None:
    spec = spec_of(config)
    writer.add_vocab_size(config.vocab_size)
    writer.add_block_count(config.layers)
    writer.add_context_length(rope_scaling.static_context(config))
    writer.add_embedding_length(config.hidden)
    writer.add_feed_forward_length(config.mlp_width)
    writer.add_head_count(config.heads)
    writer.add_head_count_kv(config.kv_count)
    writer.add_key_length(config.head_width)
    writer.add_value_length(config.head_width)
    (writer.add_layer_norm_eps if spec.block.mlp_norm.bias else writer.add_layer_norm_rms_eps)(config.norm_epsilon)
    if spec.positions is None:
        writer.add_rope_dimension_count(config.head_width)
        writer.add_rope_freq_base(config.rope_theta)
    if config.rope_scaling in ("linear", "yarn"):
        writer.add_rope_scaling_type(gguf.RopeScalingType(config.rope_scaling))
        writer.add_rope_scaling_factor(config.rope_factor)
    if config.rope_scaling == "yarn":
        writer.add_rope_scaling_orig_ctx_len(rope_scaling.original_context(config))


def _shape(parameter: Parameter) -> tuple[int, ...]:
    return parameter.shape[::-1] if parameter.by_input else parameter.shape


def _type_of(parameter: Parameter, precision: str) -> Type:
    if parameter.role in ("vector", "positions"):  # llama.cpp adds and multiplies these in 32 bits only
        return Type.F32
    wanted = _TYPES[precision][0]
    return Type.F16 if _shape(parameter)[1] % gguf.GGML_QUANT_SIZES[wanted][0] else wanted


def _values(source: Source, name: str, precision: str, pairs_neighbours: bool) -> Tensor:
    """Return a matrix as [outputs, inputs]. Its llama rotates neighbouring features, and we a head's two halves."""
    parameter, config = source.parameters[name], source.config
    values = source.read_as_theirs(name, precision)[1]
    values = values.t() if parameter.by_input != parameter.hf.transposed else values
    if pairs_neighbours and parameter.rotated:
        values = values.unflatten(0, (-1, 2, config.head_width // 2)).transpose(1, 2).flatten(0, 2)
    return values
