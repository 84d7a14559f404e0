"""What `webtext compare --train` is asked, and the proxy models that it offers. Needs no torch."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from webtext.core.errors import require
from webtext.train.settings import INCIDENTAL, SETTING_TYPES

PASSAGES, QUESTIONS = 200, 500  # sampled from each text, and from each task


class Proxy(NamedTuple):
    """A small model that stands in for the one that a corpus is meant for."""

    settings: Mapping[str, Any]
    tokens: int | None
    seeds: int
    takes_node: bool = False  # a run has all GPUs, and not one


def _llama(layers: int, hidden: int, heads: int, context: int, **train: float) -> dict[str, Any]:
    model = {"name": "llama-tiny", "layers": layers, "hidden": hidden, "heads": heads, "context": context}
    return {f"model.{key}": value for key, value in model.items()} | {f"train.{key}": train[key] for key in train}


_LONG = {"warmup_steps": 100, "save_every": 1000}
PROXIES = {
    "cpu": Proxy(_llama(2, 64, 4, 64, batch_size=32, save_every=100), 409_600, seeds=16),
    "gpu": Proxy(_llama(8, 512, 8, 1024, batch_size=128, learning_rate=0.006, **_LONG), 500_000_000, seeds=6),
    "node": Proxy(
        _llama(16, 1024, 16, 2048, batch_size=256, learning_rate=0.004, **_LONG), 5 * 10**9, seeds=4, takes_node=True
    ),
}
_IDLE = (*INCIDENTAL, "patience", "validation_sequences", "allow_other_corpus")
_SET_BY_SIZES = ("model.name", "model.family", "model.layers", "model.hidden", "model.heads", "train.steps")


@dataclass(frozen=True, kw_only=True)
class Request:
    """But for `settings`, the fields have the names of the flags. None leaves a choice to the proxy."""

    out: Path
    settings: Mapping[str, Any] = field(default_factory=dict)  # by dotted key
    vary: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    sizes: Sequence[int] = ()
    text: Sequence[str] = ()
    task: Sequence[str] = ()
    limit: int | None = None
    proxy: str | None = None
    seeds: int | None = None
    tokens: int | None = None
    tokenizer: str | None = None
    vocab_size: int | None = None
    workers: int | None = None
    dry_run: bool = False

    def __post_init__(self) -> None:
        require(self.seeds is None or self.seeds >= 2, "--seeds must be 2 or more: one run has no spread.")
        require(self.limit is None or self.limit > 0, "--limit must be 1 or more.")
        require(self.workers is None or self.workers > 0, "--workers must be 1 or more.")
        require(
            self.vocab_size is None or self.vocab_size > 256, "--vocab-size must be over 256: each byte is a token."
        )
        require(None in (self.tokenizer, self.vocab_size), "Give only one of --tokenizer and --vocab-size.")
        require(not self.sizes or len(set(self.sizes)) >= 3, "--sizes needs three sizes or more to fit a law.")
        require(
            not (self.tokens and "train.steps" in {**self.settings, **self.vary}),
            "Give only one of --tokens and train.steps.",
        )
        for key, values in self.vary.items():
            section, _, name = key.partition(".")
            is_weight = key.startswith("data.weights.")
            require(key in SETTING_TYPES or is_weight, f"--vary takes training settings. For {key}, make two corpora.")
            require(key != "train.seed", "--vary cannot take train.seed: every arm gets the same --seeds.")
            require(section != "parallel" and name not in _IDLE, f"--vary {key} would not change the model.")
            require(not (self.sizes and key in _SET_BY_SIZES), f"--sizes sets {key}, so --vary cannot.")
            require(len(values) > 1, f"--vary {key} needs two values or more, with commas between them.")
            require(all(values.count(value) == 1 for value in values), f"--vary {key} has the same value twice.")

    @property
    def variations(self) -> list[dict[str, Any]]:
        """Every combination of the varied values. With nothing varied, there is one, and it is empty."""
        return [dict(zip(self.vary, values, strict=True)) for values in itertools.product(*self.vary.values())]
