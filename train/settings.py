"""The settings of `webtext pretrain`: plain dataclasses that import without torch."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PretrainSettings:
    """One field per section."""
