"""What `webtext pretrain` is told besides its settings. Needs no torch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from webtext.core.errors import require

OWN = "own"  # as --tokenizer: a corpus keeps the one that it was made with


@dataclass(frozen=True, kw_only=True)
class RunArguments:
    """The fields have the names of the flags."""

    data: Sequence[str] = ()  # each is [NAME=]DATA
    tokenizer: str | None = None
    end_of_text: str | None = None
    out: str | None = None
    tokens: int | None = None
    epochs: float | None = None
    hours: float | None = None
    stop_after: int | None = None
    init_from: str | None = None
    branch_from: str | None = None
    task: Sequence[str] = ()
    lambada: str | None = None
    auto: bool = False
    chat_template: str | None = None

    def __post_init__(self) -> None:
        for flag, count in (("--stop-after", self.stop_after), ("--tokens", self.tokens)):
            require(count is None or count > 0, f"{flag} must be at least 1, not {count}.")
        for flag, size in (("--epochs", self.epochs), ("--hours", self.hours)):
            require(size is None or 0 < size < math.inf, f"{flag} must be finite and more than 0, not {size}.")
        require(self.tokenizer not in (None, "", OWN) or not self.end_of_text, "--end-of-text goes with --tokenizer.")
        require(bool(self.data or not self.tokenizer), "--tokenizer goes with --data.")
        require(None in (self.init_from, self.branch_from), "Give only one of --init-from and --branch-from.")
