"""A model with its weights loaded for good, and its linear layers on the kernel that the caller chooses."""

from collections.abc import Callable
from typing import cast

import torch
from torch import Tensor, nn

from webtext.core.errors import WebtextError
from webtext.train.model.encoder_decoder import build_stage
from webtext.train.model.heads import WordHead
from webtext.train.model.transformer import Transformer
from webtext.train.parallel.layout import Stage
from webtext.train.parallel.mesh import Mesh
from webtext.train.parallel.modules import PlacedModule, WeightSource
from webtext.train.parallel.tensor import ParallelLinear
from webtext.train.settings import ModelConfig

# Takes a weight of [outputs, inputs], and a bias.
MakeLinear = Callable[[Tensor, Tensor | None], nn.Module]


def freeze(
    config: ModelConfig, weights: WeightSource, mesh: Mesh, dtype: torch.dtype, linear: MakeLinear, is_rounded: bool
) -> tuple[Transformer, nn.Module]:
    """Return this rank's part of the model, and the layer that turns the last stage's result into its logits."""
    model = build_stage(config, mesh, Stage(mesh.pipeline.rank, mesh.pipeline.size)).eval()
    for path in [path for path, module in model.named_modules() if isinstance(module, PlacedModule)]:
        module = cast(PlacedModule, model.get_submodule(path))
        for name, placement in module.placements.items():
            values = weights.read(f"{path}.{name}", placement.elements).view(placement.local_shape)
            values = values.to(mesh.device, dtype, copy=True)  # not a view of a file, which can change
            if not torch.stack(values.aminmax()).isfinite().all():
                raise WebtextError(f"{path}.{name} of {config.name} holds values that are not finite in {dtype}.")
            setattr(module, name, nn.Parameter(values, requires_grad=False))
        if isinstance(module, ParallelLinear):
            model.set_submodule(path, linear(*module.factors()))
    if not model.stage.is_last:
        return model, nn.Identity()
    if config.labels:
        return model, model.head
    table, bias, norm = model.output_layer.weight, None, model.final_norm
    if isinstance(model.head, WordHead):
        bias, norm = model.head.bias, model.head.norm
    output = _FoldedOutput(cast(PlacedModule, norm), table, bias, linear) if is_rounded else linear(table, bias)
    return model, nn.Sequential(model.head, output)


class _FoldedOutput(nn.Module):
    """An output layer that takes over the final norm's gain and bias, and keeps what its rows have in common apart.

    Rounding the plain output layer ruins GPT-2: the final norm's gain makes a few features hundreds of times as large
    as the rest, and all rows have a large part in common. Here the gain is in the weights, and that part stays exact.
    """

    mean: Tensor

    def __init__(self, norm: PlacedModule, table: Tensor, bias: Tensor | None, linear: MakeLinear) -> None:
        super().__init__()
        weight = table * norm.weight
        self.register_buffer("mean", weight.mean(0))
        norm.weight.fill_(1)
        if norm.bias is not None:
            bias = table @ norm.bias + (0 if bias is None else bias)
            norm.bias.zero_()
        self.rest = linear(weight.sub_(self.mean), bias)

    def forward(self, x: Tensor) -> Tensor:
        return self.rest(x).add_((x * self.mean).sum(1, keepdim=True))
