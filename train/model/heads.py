"""What lies between a model's last block and its output layer. Every tensor rank holds all of a head's matrices."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from webtext.train.model import spec
from webtext.train.model.layers import Builder, Norm
from webtext.train.parallel.loss import sum_type
from webtext.train.parallel.modules import PlacedModule


class WordHead(PlacedModule):
    """[tokens, hidden] -> [tokens, hidden], for the output layer, whose bias it holds."""

    def __init__(self, layer: spec.WordHead, build: Builder) -> None:
        super().__init__(bias=build.place(layer.bias))
        self.dense, self.norm = build.linear(layer.dense), Norm(layer.norm, build)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(F.gelu(self.dense(x)))


class LabelHead(nn.Module):
    """The first token of each document, [documents, hidden] -> [documents, labels]"""

    def __init__(self, layer: spec.LabelHead, build: Builder) -> None:
        super().__init__()
        self.pool, self.labels = build.linear(layer.pool), build.linear(layer.labels)
        self._ranks = build.mesh.tensor.size

    def forward(self, x: Tensor) -> Tensor:
        return self.labels(self.pool(x).tanh())

    def loss(self, x: Tensor, targets: Tensor) -> Tensor:
        total = label_losses(self(x), targets).sum()
        # Each tensor rank gets the whole loss, and their gradients will be added up.
        return total.detach() + (total - total.detach()) / self._ranks


class Scale(nn.Module):
    def __init__(self, layer: spec.Scale) -> None:
        super().__init__()
        self._factor = layer.factor

    def forward(self, x: Tensor) -> Tensor:
        return x * self._factor


def head_for(layer: spec.WordHead | spec.LabelHead | spec.Scale | None, build: Builder) -> nn.Module:
    if isinstance(layer, spec.Scale):
        return Scale(layer)
    if isinstance(layer, spec.LabelHead):
        return LabelHead(layer, build)
    return WordHead(layer, build) if layer else nn.Identity()


def label_losses(outputs: Tensor, targets: Tensor) -> Tensor:
    """Return each document's cross-entropy or, with a single output, its squared error. Padding has none."""
    outputs, wanted = outputs.to(sum_type(outputs.dtype)), targets.clamp(min=0)
    if outputs.shape[1] > 1:
        return F.cross_entropy(outputs, wanted, reduction="none") * (targets >= 0)
    return (outputs[:, 0] - label_values(wanted)).square() * (targets >= 0)


def label_values(targets: Tensor) -> Tensor:
    """A regressor's target travels among token ids, as the bits of a float32."""
    return targets.int().view(torch.float32)
