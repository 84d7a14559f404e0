"""What a published model says of its tokens besides its tokenizer.json. A run keeps that of its model."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TokenizerConfig:
    chat_template: str | None
    special_tokens: dict[str, str]  # by their role, such as eos_token; a role that is declared unused has ""
    ends: list[int]  # any of which ends a completion
    bos: int | None  # what the tokenizer puts before every text
