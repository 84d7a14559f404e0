"""One rank's part of a model, set up for inference.

Only rank 0 decides what to compute. It repeats each call to the other ranks, which do nothing but follow, so the code
that scores, generates and serves is the same on one rank and on many.
"""

from collections.abc import Sequence
from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from webtext.train.infer.attention import PackedSpans, Span, without_cudnn
from webtext.train.infer.frozen import freeze
from webtext.train.infer.pairs import PackedPairs
from webtext.train.matmul import inference_linear
from webtext.train.model.families import spec_of
from webtext.train.model.spec import split_among
from webtext.train.parallel.mesh import Mesh
from webtext.train.parallel.modules import WeightSource
from webtext.train.settings import ModelConfig
from webtext.train.step import DTYPES

LOGIT_ROWS = 256  # the most to ask for at a time: each is as wide as the vocabulary


class Linear(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self._weight, self._bias = weight.contiguous(), bias
        self.is_batched = True

    def forward(self, x: Tensor) -> Tensor:
        return inference_linear(x, self._weight, self._bias, self.is_batched)


class Network:
    def __init__(self, config: ModelConfig, weights: WeightSource, mesh: Mesh, precision: str = "fp32") -> None:
        self.config, self._mesh = config, mesh
        self._dtype = DTYPES.get(precision, torch.float32)  # around the int8 products, all is fp32
        self._linear: type[nn.Module] = Linear
        if precision == "int8":
            from webtext.train.infer.int8 import Int8Linear

            self._linear = Int8Linear
        self._model, self._output = freeze(config, weights, mesh, self._dtype, self._linear, precision == "int8")
        self._heads = len(split_among(config, "kv_heads", mesh.tensor.size)[mesh.tensor.rank])
        self._hidden = torch.empty(0)
        self._cache = [self._hidden] * config.layers

    @torch.inference_mode()
    def reserve(self, slots: int, length: int) -> None:
        """Make the key-value cache. All its memory is taken now, so that no later load can exhaust it."""
        self._share("reserve", slots, length)
        self._cache = [
            torch.zeros(slots, 2, self._heads, own, self.config.head_width, dtype=self._dtype, device=self._mesh.device)
            for own in spec_of(self.config).cached(length)
        ]
        for module in (*self._model.modules(), *self._output.modules()):
            if isinstance(module, self._linear):
                cast(Linear, module).is_batched = slots > 1

    @torch.inference_mode()
    @without_cudnn()
    def forward(self, spans: Sequence[Span]) -> None:
        """Take the spans through the model, and keep the result for `logits`."""
        self._share("forward", spans)
        device, spec = self._mesh.device, spec_of(self.config)
        tokens = [token for span in spans for token in span.tokens] + [
            token for span in spans for token in span.decoded
        ]
        packing = (
            PackedPairs(spans, self._cache) if spec.encoder else PackedSpans(spans, self._cache, device, spec.is_causal)
        )
        self._hidden, _ = self._model(torch.tensor(tokens, device=device), packing)

    @torch.inference_mode()
    def logits(self, rows: list[int]) -> Tensor:
        """Return [rows, vocabulary or labels] in fp32, for some of the last pass's tokens, counted across its spans."""
        self._share("logits", rows)
        group = self._mesh.tensor
        own = self._output(self._hidden[rows])
        if group.size == 1 or self.config.labels:
            return own.float()
        widths = list(map(len, split_among(self.config, "vocabulary", group.size)))
        parts = group.all_gather(F.pad(own, (0, widths[0] - own.shape[1]))).split(len(rows))
        return torch.cat([part[:, :width] for part, width in zip(parts, widths, strict=True)], 1).float()

    def keep_alive(self) -> None:
        """An idle rank 0 must call this now and then, since the others' wait for it has a time limit."""
        self._share("keep_alive")

    def follow(self) -> None:
        """Repeat rank 0's calls, until it calls `dismiss`."""
        while call := self._mesh.tensor.gather_values(cast(Any, None))[0]:
            getattr(self, call[0])(*call[1:])

    def dismiss(self) -> None:
        self._share()

    def _share(self, *call: object) -> None:
        if self._mesh.tensor.rank == 0:
            self._mesh.tensor.gather_values(call)
