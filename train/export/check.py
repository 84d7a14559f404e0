"""A written graph, run by ONNX Runtime, against the model that it came from."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from webtext.core.errors import WebtextError
from webtext.train.export.source import Source
from webtext.train.infer.attention import Span
from webtext.train.infer.network import Network
from webtext.train.infer.runtime import cpu_session
from webtext.train.model.rope_scaling import static_context
from webtext.train.parallel.mesh import Mesh

# The error of the logits as a share of their spread, both as root mean squares.
_TOLERANCE = {"fp32": 1e-3, "fp16": 0.02, "int8": 0.15}
_LENGTH = 24


def check_graph(file: Path, source: Source, precision: str) -> str:
    """Run two sequences, one of them padded, with an empty cache and then from the cache. Return the finding."""
    config = source.config
    length = min(_LENGTH, static_context(config))
    tokens = np.random.default_rng(0).integers(config.vocab_size, size=(2, length))
    is_real = np.arange(length) >= np.array([[0], [length // 4]])

    actual = _run(file, tokens, is_real, cuts=sorted({length // 2, length - 1} - {0}))[is_real]
    network = Network(config, source.weights, Mesh())
    network.forward([Span(row[real].tolist()) for row, real in zip(tokens, is_real, strict=True)])
    expected = network.logits(list(range(len(actual)))).numpy()

    # A shift of all of a token's logits changes no probability.
    error = float(np.sqrt((actual - expected).var(1).mean() / max(expected.var(1).mean(), 1e-12)))
    finding = f"its logits are off by {error:.1e} of their spread, and by at most {abs(actual - expected).max():.1e}"
    if not error <= _TOLERANCE[precision]:
        advice = "" if precision == "fp32" else " Export it with a higher --precision."
        raise WebtextError(f"The {precision} graph does not match the model, so it was not kept: {finding}.{advice}")
    return f"Checked against the model with ONNX Runtime: {finding}."


def _run(file: Path, tokens: NDArray[Any], is_real: NDArray[Any], cuts: list[int]) -> NDArray[Any]:
    session = cpu_session(file, torch.get_num_threads())
    cache = {}
    for past in session.get_inputs()[3:]:
        dtype = np.float16 if past.type == "tensor(float16)" else np.float32
        cache[past.name] = np.zeros((len(tokens), past.shape[1], 0, past.shape[3]), dtype)
    positions, logits = (is_real.cumsum(1) - 1).clip(0), []
    for start, end in zip([0, *cuts], [*cuts, None], strict=True):
        ids = {"input_ids": tokens[:, start:end], "position_ids": positions[:, start:end]}
        step_logits, *present = session.run(None, ids | {"attention_mask": is_real[:, :end].astype(np.int64)} | cache)
        logits.append(step_logits)
        cache = dict(zip(cache, present, strict=True))
    return np.concatenate(logits, 1)
