"""The one forward pass, as one tensor rank of one pipeline stage. The default mesh and stage give the whole model."""

import functools
from collections.abc import Callable
from typing import NamedTuple, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from webtext.train.model import spec
from webtext.train.model.attention import Attend
from webtext.train.model.families import spec_of
from webtext.train.model.heads import LabelHead, head_for
from webtext.train.model.layers import MLP, Attention, Builder, MixtureOfExperts, Norm
from webtext.train.model.packing import Packing, PairPacking
from webtext.train.model.randomness import seed_dropout
from webtext.train.model.rope import Rotation, Rotations
from webtext.train.model.window import window_at
from webtext.train.parallel.layout import Stage
from webtext.train.parallel.loss import cross_entropy
from webtext.train.parallel.mesh import Mesh
from webtext.train.parallel.modules import PlacedModule, StageModule
from webtext.train.parallel.tensor import VocabParallelEmbedding, f, g, own_tokens
from webtext.train.settings import ModelConfig

WHOLE = Stage()
_INPUT: tuple[str, ...] = ("embedding.", "positions.", "segments.", "distances.", "embedding_norm.")


class Memory(NamedTuple):
    """An encoder's result, inside a split region, and how the decoder's tokens attend to it."""

    states: Tensor
    attend: Attend


class Dropout(nn.Dropout):
    """Dropout outside the split regions, and the seeding of the dropout inside them."""

    def __init__(self, config: ModelConfig, mesh: Mesh, site: int | str) -> None:
        super().__init__(config.dropout_at("embedding" if site == "embedding" else "residual"))
        self.mesh, self.site, self._inside = mesh, site, config.dropout_at("attention")

    def forward(self, x: Tensor) -> Tensor:
        return F.dropout(x, self.p) if self.training and self.p else x

    def seed(self, key: int, inside: bool) -> None:
        """Ranks that hold the same values must drop the same ones. All others must draw their own masks."""
        if self.training and (self._inside if inside else self.p):
            alike = not inside and not self.mesh.layout.sequence
            seed_dropout(self.mesh.device, key, self.site, inside, "all" if alike else self.mesh.tensor.rank)


class Block(nn.Module):
    def __init__(self, layer: spec.Block, build: Builder, index: int) -> None:
        super().__init__()
        self.mesh, self.is_post_norm, mlp = build.mesh, layer.is_post_norm, layer.mlp
        self.dropout = Dropout(build.config, build.mesh, index)
        self.attention_norm = Norm(layer.attention_norm, build)
        self.attention = Attention(layer.attention, build)
        if layer.cross_norm and layer.cross_attention:
            self.cross_norm = Norm(layer.cross_norm, build)
            self.cross_attention = Attention(layer.cross_attention, build)
        self.mlp_norm = Norm(layer.mlp_norm, build)
        self.mlp = MixtureOfExperts(mlp, build) if isinstance(mlp, spec.Experts) else MLP(mlp, build)
        self._attend, self._mix = Block.attend, Block.mix  # unbound, or the block would keep itself in memory

    def forward(
        self, x: Tensor, attend: Attend, rotation: Rotation | None, length: int, key: int, memory: Memory | None = None
    ) -> tuple[Tensor, Tensor | float]:
        self.dropout.seed(key, inside=True)
        attended = self._attend(self, x, attend, rotation)
        self.dropout.seed(key, inside=False)
        if memory:
            x = x + self.dropout(attended)
            self.dropout.seed(key + 1, inside=True)
            inputs = f(self.cross_norm(x), self.mesh)
            attended = g(self.cross_attention(inputs, memory.attend, None, memory.states), self.mesh)
            self.dropout.seed(key + 1, inside=False)
        return self._mix(self, x, attended, length)

    def attend(self, x: Tensor, attend: Attend, rotation: Rotation | None) -> Tensor:
        inputs = x if self.is_post_norm else self.attention_norm(x)
        return g(self.attention(f(inputs, self.mesh), attend, rotation), self.mesh)

    def mix(self, x: Tensor, attended: Tensor, length: int) -> tuple[Tensor, Tensor | float]:
        x = x + self.dropout(attended)
        x = self.attention_norm(x) if self.is_post_norm else x
        inputs = f(x if self.is_post_norm else self.mlp_norm(x), self.mesh)
        partial, balance = (self.mlp(inputs), 0.0) if isinstance(self.mlp, MLP) else self.mlp(inputs, length)
        x = x + self.dropout(g(partial, self.mesh))
        return self.mlp_norm(x) if self.is_post_norm else x, balance

    def compile_halves(self) -> None:
        """Compile all but the seeding, which cannot be traced. The blocks share the compiled code."""
        self._attend, self._mix = torch.compile(Block.attend), torch.compile(Block.mix)


class Transformer(StageModule):
    """Built on the meta device. Its parameters have the same names on every layout."""

    def __init__(self, config: ModelConfig, mesh: Mesh, stage: Stage = WHOLE, recompute: str = "none") -> None:
        super().__init__()
        self.config, self.mesh, self.stage, self.recompute_blocks = config, mesh, stage, recompute == "full"
        self.is_compiled = False
        model, build = spec_of(config), Builder(config, mesh, recompute == "selective")
        embedding = VocabParallelEmbedding(build.place(model.embedding.weight))
        if stage.is_first:
            self.embedding = embedding
            self.positions, self.segments = (
                PlacedModule(weight=build.place(table.weight)) if table else None
                for table in (model.positions, model.segments)
            )
            if model.distances:
                self.distances = PlacedModule(
                    **{name: build.place(part) for name, part in model.distances.parameters()}
                )
            self.embedding_norm = Norm(model.embedding_norm, build) if model.embedding_norm else nn.Identity()
            self.dropout = Dropout(config, mesh, "embedding")
        layers = stage.layers(config)
        self.blocks = nn.ModuleDict({str(index): Block(model.block_at(index), build, index) for index in layers})
        if model.encoder and model.encoder.layers - 1 in layers:
            self.encoder_norm = Norm(model.encoder.norm, build)
        if stage.is_last:
            self.final_norm = Norm(model.final_norm, build) if model.final_norm else nn.Identity()
            self.head = head_for(model.head, build)
            if model.output:
                self.output = VocabParallelEmbedding(build.place(model.output.weight))
            elif model.embedding.weight.tied:
                self.embedding = embedding
        self._is_tied = not model.output
        self._rotations = None if model.positions or model.distances else Rotations(config, mesh.device)

    @property
    def output_layer(self) -> VocabParallelEmbedding:
        return self.embedding if self._is_tied else self.output

    def units(self) -> dict[str, list[str]]:
        modules = {"input": _INPUT} if self.stage.is_first else {}
        for index in self.blocks:
            modules[index] = (f"blocks.{index}.",)
        if (encoder := spec_of(self.config).encoder) and (last := str(encoder.layers - 1)) in modules:
            modules[last] += ("encoder_norm.",)
        if self.stage.is_last:
            modules["output"] = ("final_norm.", "head.", "embedding." if self._is_tied else "output.")
        names = self.placements()
        return {unit: [name for name in names if name.startswith(prefixes)] for unit, prefixes in modules.items()}

    def stream_rows(self, tokens: int) -> int:
        """Count this rank's rows of what passes between stages."""
        return len(own_tokens(tokens, self.mesh))

    def compile_kernels(self) -> None:
        """Send the blocks and the loss through torch.compile."""
        self.is_compiled = True
        for block in self.blocks.values():
            cast(Block, block).compile_halves()

    def forward(self, x: Tensor, packing: Packing | PairPacking, key: int = 0) -> tuple[Tensor, Tensor | float]:
        """Take token ids [tokens] on the first stage, and [tokens, hidden] on the others.

        Return [tokens, hidden], and this rank's part of the balancing loss. `key` chooses the dropout masks.
        """
        packing = cast(Packing, packing)
        if self.stage.is_first:
            x = self.compute("input", self._embed, x, key, packing.positions)
        rotation = self._rotations.at(packing, x.dtype) if self._rotations else None
        balance: Tensor | float = 0.0
        for index in map(int, self.blocks):
            attend = packing.attention(index, window_at(self.config, index))
            x, added = self._run(index, x, attend, rotation, packing.length, key)
            balance = balance + added
        return (self._finish(x) if self.stage.is_last else x), balance

    def _finish(self, x: Tensor) -> Tensor:
        """With ZeRO-3, the output layer is whole from here until the next pass."""
        if self.gathering:
            self.gathering.before_forward("output")
        return f(self.final_norm(x), self.mesh)

    def _run(self, index: int, *arguments: object) -> tuple[Tensor, Tensor | float]:
        block: Callable[..., tuple[Tensor, Tensor | float]] = self.blocks[str(index)]
        if self.recompute_blocks and self.training:
            block = functools.partial(checkpoint, block, use_reentrant=False, preserve_rng_state=False)
        return self.compute(str(index), block, *arguments)

    def _embed(self, tokens: Tensor, key: int, positions: Tensor | None = None) -> Tensor:
        x = g(self.embedding(tokens), self.mesh)
        if self.positions and positions is not None:
            if self.mesh.layout.sequence:
                local_tokens = own_tokens(len(tokens), self.mesh)
                positions = positions[local_tokens.start : local_tokens.stop]
            x = x + F.embedding(positions, self.positions.weight)
        if self.segments:
            x = x + self.segments.weight[0]
        self.dropout.seed(key, inside=False)
        return self.dropout(self.embedding_norm(x))

    def loss(self, x: Tensor, targets: Tensor, scale: float = 1.0) -> Tensor:
        """Return scale * the summed loss of the last stage's output. A negative target is padding."""
        return self.compute("output", self._loss, x, targets, scale)

    def _loss(self, x: Tensor, targets: Tensor, scale: float) -> Tensor:
        if isinstance(self.head, LabelHead):
            return self.head.loss(x, targets) * scale
        output, group = self.output_layer, self.mesh.tensor
        x, bias = self.head(x), getattr(self.head, "bias", None)
        return cross_entropy(x, output.weight, targets - output.first_row, group, scale, self.is_compiled, bias)
