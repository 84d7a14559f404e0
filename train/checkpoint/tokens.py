"""A model's special tokens and chat template, and how a run inherits them. Needs no torch."""

import dataclasses
import json
from pathlib import Path

import tokenizers

from webtext.core.errors import UsageError, WebtextError, require
from webtext.corpus.tokenizer import Tokenizer
from webtext.train.checkpoint.description import TOKENIZER, Checkpoint
from webtext.train.checkpoint.huggingface import (
    CHAT_TEMPLATE,
    SPECIAL_TOKENS,
    TOKENIZER_CONFIG,
    HuggingFaceModel,
)
from webtext.train.checkpoint.locate import StoredModel, config_of, tokenizer_of, with_special_tokens
from webtext.train.data.corpus import TokenizedCorpus
from webtext.train.model.families import spec_of
from webtext.train.settings import ModelConfig
from webtext.train.tokenizer_config import TokenizerConfig


def parse_tokenizer(definition: bytes, origin: object) -> tokenizers.Tokenizer:
    try:
        library = tokenizers.Tokenizer.from_str(definition.decode())
    except Exception as error:  # tokenizers raises the bare class
        raise WebtextError(f"{origin} is damaged: {error}.") from error
    library.no_truncation()
    library.no_padding()
    return library


def published_config(model: HuggingFaceModel, library: tokenizers.Tokenizer) -> TokenizerConfig:
    size = max(library.get_vocab().values()) + 1
    ends = [token for token in model.end_tokens() if token in range(size)]
    framed = library.encode("a")
    bos = framed.ids[0] if framed.special_tokens_mask[:1] == [1] and len(framed.ids) > 1 else None
    stored = model.side_file(SPECIAL_TOKENS) | model.side_file(TOKENIZER_CONFIG)
    named = {key: each.get("content") if isinstance(each, dict) else each for key, each in stored.items()}
    roles = {key: text or "" for key, text in named.items() if key.endswith("_token") and isinstance(text, str | None)}
    ends = ends or [Tokenizer(library.to_str().encode(), "", lambda: roles.get("eos_token", "")).end_of_text]
    return TokenizerConfig(_published_template(model), roles, list(dict.fromkeys(ends)), bos)


def _published_template(model: HuggingFaceModel) -> str | None:
    if (model.folder / CHAT_TEMPLATE).is_file():
        return read_template(model.folder / CHAT_TEMPLATE)
    template = model.side_file(TOKENIZER_CONFIG).get("chat_template")
    if isinstance(template, list):  # of named ones
        named = (each for each in template if isinstance(each, dict) and each.get("name") == "default")
        template = next(named, {}).get("template")
    return template if isinstance(template, str) else None


def read_template(file: Path) -> str:
    try:
        return file.read_text("utf-8-sig")
    except OSError as error:
        raise UsageError(f"Cannot read the chat template {file}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise UsageError(f"{file} is no chat template: it is not UTF-8 (byte {error.start}).") from error


def model_tokenizer(model: StoredModel) -> TokenizedCorpus:
    """Return the tokenizer that a corpus with another one is to be encoded in, as a corpus with no tokens."""
    file, rows = model.folder / TOKENIZER, config_of(model).vocab_size
    if (definition := tokenizer_of(model)) is None:
        raise UsageError(
            f"The corpus's tokenizer has more tokens than the {rows:,} of {model.folder}, and that has no {TOKENIZER} "
            "to tokenize it again with. Put the model's there."
        )
    library = parse_tokenizer(definition, file)
    end_of_text = model.end_of_text if isinstance(model, Checkpoint) else published_config(model, library).ends[0]
    tokenizer = Tokenizer(definition, end_of_text)
    size = tokenizer.vocab_size
    require(size <= rows, f"{file} has {size:,} tokens and the model only {rows:,}, so it is not its tokenizer.")
    return TokenizedCorpus.empty(str(file), tokenizer)


def with_model_tokens(corpus: TokenizedCorpus, config: ModelConfig, start: StoredModel | None) -> TokenizedCorpus:
    """Give the corpus the tokenizer that a model is to have: that of its weights, with the special tokens."""
    if not spec_of(config).is_causal:
        return with_special_tokens(corpus, config, start)
    end_of_text = corpus.tokenizer.end_of_text
    if not (start and (definition := tokenizer_of(start))):
        return corpus
    if isinstance(start, Checkpoint):
        if not start.tokenizer_config and (definition, start.end_of_text) == (corpus.definition, end_of_text):
            return corpus
        inherited = start.tokenizer_config or TokenizerConfig(None, {}, [start.end_of_text], None)
    else:
        inherited = published_config(start, parse_tokenizer(definition, start.folder / TOKENIZER))
    # The model now learns to end a document with the corpus's token, so that ends a completion too.
    ends = list(dict.fromkeys([*inherited.ends, end_of_text]))
    inherited = dataclasses.replace(inherited, ends=ends)
    return dataclasses.replace(corpus, definition=_joined(definition, corpus.definition), tokenizer_config=inherited)


def _joined(of_model: bytes, of_corpus: bytes) -> bytes:
    """Return the model's tokenizer, with any tokens that the corpus's has added in the model's spare rows."""
    stored = json.loads(of_model)
    added = stored.get("added_tokens") or []
    taken = {token["id"] for token in added}
    more = [token for token in json.loads(of_corpus).get("added_tokens") or [] if token["id"] not in taken]
    if not more:
        return of_model
    added = sorted(added + more, key=lambda token: token["id"])
    return json.dumps(stored | {"added_tokens": added}, ensure_ascii=False).encode()
