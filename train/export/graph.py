"""The model's own forward pass, traced into an ONNX graph. Its inputs and outputs have Optimum's names."""

import contextlib
import functools
import logging
import warnings
from collections.abc import Iterator
from pathlib import Path

import onnx
import onnx_ir
import torch
import torch.nn.functional as F
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from torch import Tensor, nn

from webtext.train.export.source import Source
from webtext.train.infer.frozen import freeze
from webtext.train.infer.int8 import DOMAIN, OPERATOR, quantize
from webtext.train.infer.runtime import IR_VERSION, OPSET
from webtext.train.model.attention import Attend
from webtext.train.parallel.mesh import Mesh

GRAPH = "model.onnx"
_INLINE_BYTES = 1800 << 20  # protobuf holds 2 GB at most, so a larger model's weights go in a file beside it


def write_graph(source: Source, precision: str, folder: Path) -> None:
    config, dtype = source.config, torch.float16 if precision == "fp16" else torch.float32
    caches = [f"{layer}.{part}" for layer in range(config.layers) for part in ("key", "value")]
    # Any sizes will do that differ from each other, and from 0 and 1, which the tracer would take for constants.
    ids, mask, positions = (torch.ones(2, length, dtype=torch.long) for length in (3, 8, 3))
    past = [torch.zeros(2, config.kv_count, 5, config.head_width, dtype=dtype) for _ in caches]
    free = torch.export.Dim.DYNAMIC
    with _quietly():
        program = torch.onnx.export(
            _Step(source, dtype, precision == "int8").eval(),
            (ids, mask, positions, past),
            input_names=[
                "input_ids",
                "attention_mask",
                "position_ids",
                *(f"past_key_values.{name}" for name in caches),
            ],
            output_names=["logits", *(f"present.{name}" for name in caches)],
            dynamic_shapes=(*[{0: free, 1: free}] * 3, [{0: free, 2: free}] * len(past)),
            opset_version=OPSET,
            optimize=False,  # ONNX Runtime does that as it loads
            verbose=False,
        )
    assert program
    _tidy(program.model)
    constants = [value.const_value for value in program.model.graph.initializers.values()]
    is_large = sum(constant.nbytes for constant in constants if constant is not None) > _INLINE_BYTES
    onnx_ir.save(program.model, folder / GRAPH, external_data=f"{GRAPH}_data" if is_large else None)
    onnx.checker.check_model(folder / GRAPH)


def _tidy(model: onnx_ir.Model) -> None:
    """Name the free dimensions, and drop the tracer's notes, which hold paths of this machine."""
    graph, model.ir_version, model.producer_name = model.graph, IR_VERSION, "webtext"
    ClearMetadataAndDocStringPass()(model)
    for value in (value for node in graph for value in node.outputs if not value.is_graph_output()):
        value.shape = None
    lengths = ["length", "total_length", "length"] + ["past_length"] * (len(graph.inputs) - 3)
    lengths += ["length"] + ["total_length"] * (len(graph.outputs) - 1)
    for value, length in zip((*graph.inputs, *graph.outputs), lengths, strict=True):
        assert value.shape
        names = iter(("batch", length))
        value.shape = onnx_ir.Shape([size if isinstance(size, int) else next(names) for size in value.shape])


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """The exporter warns of libraries that it could use, and of its own deprecations."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)


class _Step(nn.Module):
    def __init__(self, source: Source, dtype: torch.dtype, is_int8: bool) -> None:
        super().__init__()
        linear = _Int8Linear if is_int8 else _Linear
        self.model, self.output = freeze(source.config, source.weights, Mesh(), dtype, linear, is_int8)
        table = self.model.embedding.weight
        self.model.set_submodule("embedding", _Lookup(table.half() if is_int8 else table, dtype))

    def forward(self, ids: Tensor, mask: Tensor, positions: Tensor, past: list[Tensor]) -> list[Tensor]:
        packing = _PaddedRows(mask, positions, past)
        logits = self.output(self.model(ids.flatten(), packing)[0]).float()
        return [logits.view(*ids.shape, logits.shape[1]), *packing.present]


class _PaddedRows:
    """The Packing of a graph: a padded batch, whose cache comes in and goes out as tensors."""

    def __init__(self, mask: Tensor, positions: Tensor, past: list[Tensor]) -> None:
        self.positions, self._past, self.present = positions.flatten(), past, list[Tensor]()
        self._batch, self.length = positions.shape
        places = torch.arange(mask.shape[1])
        own_places = torch.arange(self.length) + (mask.shape[1] - self.length)
        self._back = own_places[:, None] - places
        self._seen = (self._back >= 0) & mask.bool()[:, None, None, None]  # of the scores

    def sequence_lengths(self) -> Tensor:
        rows = self.positions.view(self._batch, self.length)
        return (rows.amax(1, keepdim=True) + 1).expand_as(rows).flatten()

    def attention(self, layer: int, window: int) -> Attend:
        seen = self._seen & (self._back < window) if window else self._seen
        return functools.partial(self._attend, self._past[2 * layer : 2 * layer + 2], seen)

    def _attend(
        self, past: list[Tensor], seen: Tensor, query: Tensor, key: Tensor, value: Tensor, dropout: float
    ) -> Tensor:
        query, *new = (part.unflatten(0, (self._batch, self.length)).transpose(1, 2) for part in (query, key, value))
        key, value = (torch.cat(pair, 2) for pair in zip(past, new, strict=True))
        self.present += [key, value]
        query = query.unflatten(1, (key.shape[1], -1))  # [batch, key-value heads, group, length, head_size]
        scores = (query * query.shape[4] ** -0.5) @ key.transpose(2, 3).unsqueeze(2)
        # Not minus infinity, which would give a padding token that sees nothing NaN for weights.
        weights = torch.where(seen, scores, torch.finfo(scores.dtype).min).softmax(4)
        return (weights @ value.unsqueeze(2)).flatten(1, 2).transpose(1, 2).flatten(2).flatten(0, 1)


class _Lookup(nn.Module):
    def __init__(self, table: Tensor, dtype: torch.dtype) -> None:
        super().__init__()
        self.weight, self._dtype = _parameter(table), dtype

    def forward(self, ids: Tensor) -> Tensor:
        return F.embedding(ids, self.weight).to(self._dtype)


class _Linear(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.weight, self.bias = _parameter(weight), None if bias is None else _parameter(bias)

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x, self.weight, self.bias)


class _Int8Linear(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        rounded, scales, self._attributes = quantize(weight)
        self.int8, self.scales = _parameter(rounded), _parameter(scales)
        self.bias = None if bias is None else _parameter(bias)

    def forward(self, x: Tensor) -> Tensor:
        inputs, shape = (x, self.int8, self.scales), (x.shape[0], len(self.int8))
        y = torch.onnx.ops.symbolic(
            f"{DOMAIN}::{OPERATOR}", inputs, self._attributes, dtype=x.dtype, shape=shape, version=1
        )
        return y if self.bias is None else y + self.bias


def _parameter(values: Tensor) -> nn.Parameter:
    """One that is a parameter already stays the same object, so that a tied weight is stored once."""
    return values if isinstance(values, nn.Parameter) else nn.Parameter(values.contiguous(), requires_grad=False)
