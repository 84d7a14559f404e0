"""Rotary positions (Su et al., 2021), with the two halves of a head as the pairs, as in Hugging Face's files."""

from typing import NamedTuple

import torch
from torch import Tensor

from webtext.train.model import rope_scaling
from webtext.train.model.packing import Packing
from webtext.train.settings import ModelConfig


class Rotation(NamedTuple):
    """Both are [tokens, 1, head_size]."""

    cosines: Tensor
    sines: Tensor  # negative in the first half

    def turn(self, x: Tensor) -> Tensor:
        half = x.shape[2] // 2
        return torch.addcmul(x * self.cosines, torch.cat([x[..., half:], x[..., :half]], 2), self.sines)


class Rotations:
    """Angles are fp32 in any precision, as they were when the published models were trained."""

    def __init__(self, config: ModelConfig, device: torch.device) -> None:
        exponents = torch.arange(0, config.head_width, 2).float() / config.head_width
        plain = 1.0 / config.rope_theta**exponents
        self._frequencies = (plain / torch.tensor(rope_scaling.slowdowns(config))).to(device)
        self._config, self._exponents, self._magnitude = config, exponents.to(device), rope_scaling.magnitude(config)

    def at(self, packing: Packing, dtype: torch.dtype) -> Rotation:
        is_dynamic = self._config.rope_scaling == "dynamic"
        frequencies = self._dynamic(packing.sequence_lengths()) if is_dynamic else self._frequencies
        angles = packing.positions.float()[:, None, None] * frequencies
        cosines, sines = ((part * self._magnitude).to(dtype) for part in (angles.cos(), angles.sin()))
        return Rotation(torch.cat([cosines, cosines], 2), torch.cat([-sines, sines], 2))

    def _dynamic(self, lengths: Tensor) -> Tensor:
        """Return [tokens, 1, pairs]. As in transformers, a cached key keeps the rotation that it was given."""
        config, original = self._config, rope_scaling.original_context(self._config)
        stretch = 1 + config.rope_factor * (lengths.float() - original).clamp(min=0) / original
        base = config.rope_theta * stretch ** (config.head_width / (config.head_width - 2))
        return 1.0 / base[:, None, None] ** self._exponents
