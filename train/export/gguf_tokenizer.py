"""A byte-level BPE tokenizer in a GGUF file."""

import json
from typing import Any

import gguf

from webtext.core.errors import require
from webtext.train.checkpoint.tokens import parse_tokenizer
from webtext.train.export.source import Source
from webtext.train.export.splitting import is_byte_level, normalizer_of, rule_of
from webtext.train.export.tokens import check_tokens, composed, probes


def add_tokenizer(writer: gguf.GGUFWriter, source: Source) -> None:
    vocabulary, definition = source.vocabulary, json.loads(source.vocabulary.definition)
    require(
        is_byte_level(definition),
        f"The tokenizer of {source.name} is not byte-level BPE, the only kind that --format gguf writes. "
        "Export it with --format hf, and try llama.cpp's own converter.",
    )
    merges = [pair if isinstance(pair, str) else " ".join(pair) for pair in definition["model"]["merges"]]
    rule = rule_of(definition) or ("" if merges else "gpt-2")  # with nothing to merge, the pieces do not matter
    require(
        bool(rule),
        f"llama.cpp has no rule that cuts text into pieces as the tokenizer of {source.name} does, so it would give "
        "the model other tokens. Take --format hf or --format onnx.",
    )
    _check(source, definition, rule)
    kinds = {
        token["id"]: gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED
        for token in definition.get("added_tokens") or []
    }
    spellings = list(map(vocabulary.spelling, range(source.config.vocab_size)))
    usual = (gguf.TokenType.NORMAL if spelling else gguf.TokenType.UNUSED for spelling in spellings)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(rule)
    writer.add_token_list([spelling or f"[PAD{token}]" for token, spelling in enumerate(spellings)])
    writer.add_token_types([kinds.get(token, kind) for token, kind in enumerate(usual)])
    writer.add_token_merges(merges or ["never merged"])  # it wants at least one
    writer.add_bos_token_id(vocabulary.published_start)
    writer.add_add_bos_token(vocabulary.bos is not None)
    adders = (writer.add_eos_token_id, writer.add_eot_token_id, writer.add_eom_token_id)
    named = vocabulary.token_for("eos_token")  # goes first, since a template gets the first under that name
    ends = vocabulary.ends if named is None else dict.fromkeys([named, *vocabulary.ends])
    for add, token in zip(adders, ends, strict=False):
        add(token)
    if vocabulary.chat_template:
        writer.add_chat_template(vocabulary.chat_template)


def _check(source: Source, definition: dict[str, Any], rule: str) -> None:
    """Encode with only what llama.cpp gets of the tokenizer: its tokens, its merges and its rule."""
    model = {key: definition["model"][key] for key in ("vocab", "merges")}
    plain = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    kept = {
        "model": {"type": "BPE", "ignore_merges": rule == "llama-bpe", **model},
        "pre_tokenizer": definition["pre_tokenizer"],
        "added_tokens": [token | plain for token in definition.get("added_tokens") or []],
    }
    exported, texts = parse_tokenizer(json.dumps(kept).encode(), source.name), probes(source)
    if normalizer_of(definition) == "NFC":  # as Qwen's is; llama.cpp expects such text
        texts = list(map(composed, texts))
    check_tokens(source, texts, lambda text: exported.encode(text).ids, "llama.cpp")
