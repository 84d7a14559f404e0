"""The forward pass of a model with an encoder.

What passes from stage to stage is one tensor: the encoder's tokens, the decoder's, and then the two small tables of
distance biases. So the first stage alone embeds and holds the tables, and a pipeline may be cut after any layer.
"""

from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor

from webtext.train.model.distances import DistanceBias
from webtext.train.model.families import spec_of
from webtext.train.model.packing import Packing, PairPacking
from webtext.train.model.transformer import WHOLE, Memory, Transformer
from webtext.train.parallel.layout import Stage, split_among
from webtext.train.parallel.mesh import Mesh
from webtext.train.parallel.tensor import f, own_tokens
from webtext.train.settings import ModelConfig


class EncoderDecoder(Transformer):
    def stream_rows(self, tokens: int) -> int:
        return super().stream_rows(tokens) + 2 * self.config.distance_buckets

    def forward(self, x: Tensor, packing: Packing | PairPacking, key: int = 0) -> tuple[Tensor, Tensor | float]:
        """The encoder's tokens come first. The last stage returns only the decoder's."""
        pairs, config, mesh = cast(PairPacking, packing), self.config, self.mesh
        if self.stage.is_first:
            encoded, decoded = (
                self.compute("input", self._embed, tokens, key + half)
                for half, tokens in enumerate(x.tensor_split([pairs.encoded]))
            )
            tables = F.pad(torch.cat(list(self.distances.parameters())), (0, config.hidden - config.heads))
        else:
            cuts = [len(own_tokens(pairs.encoded, mesh)), -2 * config.distance_buckets]
            encoded, decoded, tables = x.tensor_split(cuts)
        encoder_bias, decoder_bias = self._biases(tables)

        depth, layers = config.layers - config.decoder_depth, self.stage.layers(config)
        if pairs.encoded and (local_layers := range(layers.start, min(layers.stop, depth))):
            attend = pairs.encoding(encoder_bias)
            for index in local_layers:
                encoded, _ = self._run(index, encoded, attend, None, 0, key)
            if local_layers.stop == depth:
                encoded = self.compute(str(depth - 1), self.encoder_norm, encoded)
        if local_layers := range(max(layers.start, depth), layers.stop):
            states = f(encoded, mesh)
            for index in local_layers:
                memory = Memory(states, pairs.reading(index))
                decoded, _ = self._run(index, decoded, pairs.decoding(index, decoder_bias), None, 0, key, memory)
        return self._finish(decoded) if self.stage.is_last else torch.cat([encoded, decoded, tables]), 0.0

    def _biases(self, tables: Tensor) -> list[DistanceBias]:
        """Each tensor rank takes its heads' part. With sequence parallelism, the parts' gradients are summed later."""
        config, group = self.config, self.mesh.tensor
        heads = split_among(config, "heads", group.size)[group.rank]
        local = (tables if self.mesh.layout.sequence else f(tables, self.mesh))[:, heads.start : heads.stop]
        return [DistanceBias(table, config.longest_distance, half > 0) for half, table in enumerate(local.chunk(2))]


def build_stage(config: ModelConfig, mesh: Mesh, stage: Stage = WHOLE, recompute: str = "none") -> Transformer:
    """Build a stage of any family's model."""
    return (EncoderDecoder if spec_of(config).encoder else Transformer)(config, mesh, stage, recompute)
