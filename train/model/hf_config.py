"""A Hugging Face config.json, read with checks. Needs no torch."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from webtext.core.errors import require

# Our name for a setting: Hugging Face's, and what transformers assumes when it is absent.
Fields = Mapping[str, tuple[str, int | float]]


@dataclass(frozen=True)
class HFConfig:
    stored: dict[str, Any]
    file: Path

    def get(self, key: str, default: Any) -> Any:
        """Return a value of the default's type. A whole number does for a float."""
        value = default if self.stored.get(key) is None else self.stored[key]
        fits = type(value) is type(default) or (type(value), type(default)) == (int, float)
        require(fits, f"{self.file} has {key} = {value!r}, where {default} would fit.")
        return value

    def take(self, fields: Fields) -> dict[str, Any]:
        return {ours: self.get(*hf) for ours, hf in fields.items()}

    def hold_to(self, fixed: Mapping[str, tuple[object, ...]]) -> None:
        """Refuse what our layers cannot honour. The first allowed value is transformers' default."""
        for key, allowed in fixed.items():
            value = self.stored.get(key, allowed[0])
            require(value in allowed, f"{self.file} has {key} = {value!r}, and only {allowed[0]!r} is supported.")
