"""One rank's part of a model, set up for inference.

Only rank 0 decides what to compute. It repeats each call to the other ranks, which do nothing but follow, so the code
that scores, generates and serves is the same on one rank and on many.
"""

from collections.abc import Iterator, Sequence
from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from webtext.train.infer.attention import PackedSpans, Span, takes_all_at_once, without_cudnn
from webtext.train.infer.decoding import FixedSteps
from webtext.train.infer.frozen import freeze
from webtext.train.infer.pairs import PackedPairs
from webtext.train.matmul import inference_linear
from webtext.train.model.families import spec_of
from webtext.train.parallel.layout import split_among
from webtext.train.parallel.mesh import Mesh
from webtext.train.parallel.modules import WeightSource
from webtext.train.settings import ModelConfig
from webtext.train.step import DTYPES

LOGIT_ROWS = 256  # the most to ask for at a time: each is as wide as the vocabulary
_MICRO_BATCH_TOKENS = 512  # fewer would leave a device waiting for its weights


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
        self._hidden = self._nothing = torch.empty(0, dtype=self._dtype)
        self._cache = [self._nothing] * config.layers
        self._fixed_steps: FixedSteps | None = None

    @torch.inference_mode()
    def reserve(self, slots: int, length: int) -> None:
        """Make the key-value cache. All its memory is taken now, so that no later load can exhaust it."""
        self._share("reserve", slots, length)
        self._fixed_steps = None  # it holds on to the old cache
        self._cache, lengths = [self._nothing] * self.config.layers, spec_of(self.config).cached(length)
        for layer in self._model.stage.layers(self.config):
            self._cache[layer] = self._empty(slots, 2, self._heads, lengths[layer], self.config.head_width).zero_()
        has_fixed_step = self._mesh.world.size == 1 and not self.config.experts and not spec_of(self.config).encoder
        if has_fixed_step and takes_all_at_once(self._mesh.device):
            self._fixed_steps = FixedSteps(self._model, self._cache)
        for module in (*self._model.modules(), *self._output.modules()):
            if isinstance(module, self._linear):
                cast(Linear, module).is_batched = slots > 1

    @torch.inference_mode()
    @without_cudnn()
    def forward(self, spans: Sequence[Span]) -> None:
        """Take the spans through the model, and keep the result for `logits`."""
        self._share("forward", spans)
        if self._fixed_steps and all(span.start for span in spans):
            self._hidden = self._fixed_steps(spans)
        elif self._mesh.pipeline.size == 1:
            self._hidden = self._through_stage(spans)
        else:  # a stage starts on the next few spans while the one after it works on these
            self._hidden = torch.cat([self._through_stage(some) for some in _micro_batches(spans)])

    def _through_stage(self, spans: Sequence[Span]) -> Tensor:
        """Return the last stage's result. The others pass theirs on."""
        model, pipeline, device, spec = self._model, self._mesh.pipeline, self._mesh.device, spec_of(self.config)
        tokens = [token for span in spans for token in span.tokens]
        tokens += [token for span in spans for token in span.decoded]
        packing = (
            PackedPairs(spans, self._cache) if spec.encoder else PackedSpans(spans, self._cache, device, spec.is_causal)
        )
        if model.stage.is_first:
            x = torch.tensor(tokens, device=device)
        else:
            x = pipeline.receive(self._empty(model.stream_rows(len(tokens)), self.config.hidden), pipeline.rank - 1)
        x, _ = model(x, packing)
        if model.stage.is_last:
            return x
        pipeline.send(x, pipeline.rank + 1)
        return self._nothing

    @torch.inference_mode()
    def logits(self, rows: list[int]) -> Tensor:
        """Return [rows, vocabulary or labels] in fp32, for some of the last pass's tokens, counted across its spans."""
        self._share("logits", rows)
        mesh, logits = self._mesh, self._nothing
        if self._model.stage.is_last:
            logits = self._joined(self._output(self._hidden[rows]))
            if mesh.pipeline.rank and mesh.tensor.rank == 0:
                mesh.pipeline.send(logits, 0)
        elif mesh.world.rank == 0:
            width = len(self.config.labels) or self.config.vocab_size
            logits = mesh.pipeline.receive(self._empty(len(rows), width), mesh.pipeline.size - 1)
        return logits.float()

    def _joined(self, local_logits: Tensor) -> Tensor:
        """Put the tensor ranks' parts of the vocabulary side by side."""
        group = self._mesh.tensor
        if group.size == 1 or self.config.labels:
            return local_logits
        widths = list(map(len, split_among(self.config, "vocabulary", group.size)))
        parts = group.all_gather(F.pad(local_logits, (0, widths[0] - local_logits.shape[1]))).split(len(local_logits))
        return torch.cat([part[:, :width] for part, width in zip(parts, widths, strict=True)], 1)

    def keep_alive(self) -> None:
        """An idle rank 0 must call this now and then, since the others' wait for it has a time limit."""
        self._share("keep_alive")

    def follow(self) -> None:
        """Repeat rank 0's calls, until it calls `dismiss`."""
        while call := self._mesh.world.gather_values(cast(Any, None))[0]:
            getattr(self, call[0])(*call[1:])

    def dismiss(self) -> None:
        self._share()

    def _share(self, *call: object) -> None:
        if self._mesh.world.rank == 0:
            self._mesh.world.gather_values(call)

    def _empty(self, *shape: int) -> Tensor:
        return torch.empty(shape, dtype=self._dtype, device=self._mesh.device)


def _micro_batches(spans: Sequence[Span]) -> Iterator[Sequence[Span]]:
    first = tokens = 0
    for end, span in enumerate(spans, 1):
        tokens += len(span.tokens)
        if tokens >= _MICRO_BATCH_TOKENS or end == len(spans):
            yield spans[first:end]
            first, tokens = end, 0
