"""Loading: each rank reads the runs that it needs, from whichever files hold them."""

from collections import defaultdict
from collections.abc import Callable, Container
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors import safe_open
from torch import Tensor

from webtext.train.checkpoint.description import (
    DESCRIPTION,
    Checkpoint,
    CorruptCheckpoint,
    checkpoint_folder,
    none_intact,
    saved_steps,
)
from webtext.train.checkpoint.huggingface import HuggingFaceModel
from webtext.train.checkpoint.huggingface_weights import HuggingFaceWeights
from webtext.train.checkpoint.retention import set_aside
from webtext.train.parallel.group import Group
from webtext.train.parallel.modules import WeightSource
from webtext.train.settings import ModelConfig


class StoredTensors:
    """A WeightSource for one kind of state in a checkpoint of any layout."""

    def __init__(self, checkpoint: Checkpoint, kind: str) -> None:
        self._folder = checkpoint.folder
        self._runs: dict[str, list[tuple[int, int, str]]] = defaultdict(list)
        for file, stored in checkpoint.files.items():
            if stored.kind == kind:
                for name, (start, stop) in stored.runs.items():
                    self._runs[name].append((start, stop, file))

    def read(self, name: str, elements: range) -> Tensor:
        parts = []
        for start, stop, file in sorted(self._runs[name]):
            low, high = max(start, elements.start), min(stop, elements.stop)
            if low < high:
                with safe_open(self._folder / file, "pt") as tensors:
                    parts.append(tensors.get_slice(name)[low - start : high - start])
        if sum(map(len, parts)) != len(elements):
            raise CorruptCheckpoint(self._folder / DESCRIPTION, f"does not list all of {name}")
        return torch.cat(parts)


class WithNewHead(NamedTuple):
    """A WeightSource for a model that is to tell other labels than the stored one."""

    stored: WeightSource
    initial: WeightSource

    def read(self, name: str, elements: range) -> Tensor:
        return (self.initial if name.startswith("head.") else self.stored).read(name, elements)


class WithNewTokens(NamedTuple):
    """A WeightSource for a model in which some tokens start from the rows of others. They may be beyond its last."""

    stored: WeightSource
    config: ModelConfig  # of the stored model
    origins: dict[int, int]

    def read(self, name: str, elements: range) -> Tensor:
        if name not in ("embedding.weight", "output.weight"):
            return self.stored.read(name, elements)
        width, values = self.config.hidden, torch.zeros(len(elements), dtype=torch.float64)
        if old := range(elements.start, min(elements.stop, self.config.vocab_size * width)):
            values[: len(old)] = self.stored.read(name, old)
        for token, origin in self.origins.items():
            low, high = max(token * width, elements.start), min((token + 1) * width, elements.stop)
            if low < high:
                shift = (origin - token) * width
                copied = self.stored.read(name, range(low + shift, high + shift))
                values[low - elements.start : high - elements.start] = copied
        return values


def open_weights(model: Checkpoint | HuggingFaceModel, world: Group) -> WeightSource:
    """Every rank must call this."""
    if isinstance(model, HuggingFaceModel):
        return HuggingFaceWeights(model)
    check_files(model, world, kinds=["weights"])
    return StoredTensors(model, "weights")


def check_files(checkpoint: Checkpoint, world: Group, kinds: Container[str] | None = None) -> None:
    """Share the hashing among the ranks. If any file is damaged, all of them raise CorruptCheckpoint."""
    names = [name for name, stored in checkpoint.files.items() if kinds is None or stored.kind in kinds]
    checks = (
        (name, checkpoint.files[name].damage(checkpoint.folder / name)) for name in names[world.rank :: world.size]
    )
    for damaged in world.gather_values(next(((name, cause) for name, cause in checks if cause), None)):
        if damaged:
            raise CorruptCheckpoint(checkpoint.folder / damaged[0], damaged[1])


def newest_intact(run: Path, world: Group, say: Callable[[str], None]) -> Checkpoint | None:
    """Return the checkpoint to resume from, if the run has any. Every rank must call this."""
    damage: dict[Path, str] = {}
    for step in world.gather_values(saved_steps(run))[0]:
        folder = checkpoint_folder(run, step)
        try:
            checkpoint = Checkpoint.read(folder)
            check_files(checkpoint, world)
        except CorruptCheckpoint as error:
            damage[folder] = str(error)
            continue
        if world.rank == 0:
            for damaged, message in damage.items():
                say(f"{message} It is now {set_aside(damaged).name}, and {folder.name} is used in its place.")
        return checkpoint
    if damage:
        raise none_intact(damage.values())
    return None
