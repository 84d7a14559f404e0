"""Which of llama.cpp's rules cuts a text into the pieces that a byte-level BPE tokenizer merges within."""

from typing import Any

from webtext.corpus.tokenizer import TRAINED_PIECES, with_lookahead

_GPT2 = "GPT-2's pattern"
_CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?"
_BLANKS = r"[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
_RULES = {
    (_GPT2,): "gpt-2",
    ("single digits", _GPT2): "smollm",
    (_CONTRACTIONS + r"\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+" + _BLANKS,): "llama-bpe",
    (_CONTRACTIONS + r"\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+" + _BLANKS,): "qwen2",
    (_CONTRACTIONS + r"[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+" + _BLANKS,): "qwen35",
    (with_lookahead(TRAINED_PIECES),): "qwen35",
}


def is_byte_level(definition: dict[str, Any]) -> bool:
    return "merges" in definition["model"] and any(step.get("type") == "ByteLevel" for step in _steps(definition))


def rule_of(definition: dict[str, Any]) -> str | None:
    return _RULES.get(tuple(filter(None, map(_cut, _steps(definition)))))


def normalizer_of(definition: dict[str, Any]) -> str | None:
    kind: str | None = (definition.get("normalizer") or {}).get("type")
    return kind


def _steps(definition: dict[str, Any]) -> list[dict[str, Any]]:
    splitter = definition.get("pre_tokenizer") or {}
    return list(splitter.get("pretokenizers", [splitter]))


def _cut(step: dict[str, Any]) -> str | None:
    """Tell how one step of a pre-tokenizer cuts a text, if it does."""
    match step:
        case {"type": "ByteLevel", "add_prefix_space": False}:
            return _GPT2 if step.get("use_regex", True) else None
        case {"type": "Digits", "individual_digits": True}:
            return "single digits"
        case {"type": "Split", "pattern": {"Regex": str(pattern)}, "behavior": "Isolated", "invert": False}:
            return pattern
    return "unknown"
