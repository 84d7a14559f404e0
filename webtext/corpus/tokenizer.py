"""The corpus's tokenizer: a tokenizer.json from the hub, from a file, or made here for plain bytes."""

import contextlib
import functools
import itertools
import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tiktoken
import tokenizers
from numpy.typing import NDArray

from webtext.core.errors import UsageError, WebtextError
from webtext.corpus.shards import token_type

END_OF_TEXT = "<|endoftext|>"
_CONFIGURATION = "tokenizer_config.json"
_SPELLINGS = (END_OF_TEXT, "<|end_of_text|>", "</s>", "<eos>", "[SEP]")
# How a ByteLevel pre-tokenizer cuts text into pieces. GPT-2's own pattern also looks ahead, to leave the last
# blank of a run to the next word. That triples the time, so we cut the text at those blanks ourselves.
_PIECES = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+"
# GPT-2's pattern cuts at every mark, and so at every Hindi vowel. A tokenizer trained here keeps words whole, by the
# pattern of Qwen 3.5: llama.cpp takes none from a file, and of those that it has built in, this one does so.
TRAINED_PIECES = (
    r"(?:'[sS]|'[tT]|'[rR][eE]|'[vV][eE]|'[mM]|'[lL][lL]|'[dD])|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}"
    r"| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+"
)
FIRST_PIECES = r" ?[\p{L}\p{M}\x{200c}\x{200d}]{1,32}| ?\p{N}{1,3}| ?[^\s\p{L}\p{M}\p{N}]{1,32}|\s+"  # of stored ones
_BLANK = "[\t-\r \x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]"  # Unicode's \s; Python's is wider
_BLANK_RUN = re.compile(f"{_BLANK}{_BLANK}+")


def with_lookahead(pieces: str) -> str:
    """Return a pattern as a tokenizer.json has it."""
    return pieces.removesuffix(r"\s+") + r"\s+(?!\S)|\s+"


def load_tokenizer(name: str, end_of_text: str = "") -> "Tokenizer":
    """Unless it is given, the token that ends a text is the one that the tokenizer's own configuration names."""
    return Tokenizer(find_tokenizer(name), end_of_text, functools.partial(_configured_end, name))


def find_tokenizer(name: str) -> bytes:
    """Return the tokenizer.json that `tokenizer.name` stands for."""
    if name == "bytes":
        return _bytes_tokenizer()
    if path := _local(name):
        try:
            return path.read_bytes()
        except OSError as error:
            raise UsageError(f"tokenizer.name: cannot read {error.filename}: {error.strerror}.") from error
    try:
        return _from_hub(name, "tokenizer.json")
    except Exception as error:  # the hub's client raises errors of several libraries
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise WebtextError(
            f"Cannot download the tokenizer {name} ({cause})\n"
            "Give the path of a tokenizer.json, or use --set tokenizer.name=bytes, which needs no download."
        ) from error


def _local(name: str) -> Path | None:
    path = Path(name).expanduser()
    is_local = path.exists() or name.endswith(".json") or name.startswith((".", "/"))
    return (path / "tokenizer.json" if path.is_dir() else path) if is_local else None


def _from_hub(name: str, file: str) -> bytes:
    """A copy at hand is used without asking the hub, so that a rerun needs no network and sees no new version."""
    import huggingface_hub

    cached = huggingface_hub.try_to_load_from_cache(name, file)
    if cached is not None and not isinstance(cached, str):  # the hub has said before that there is none
        raise FileNotFoundError(f"it has no {file}")
    return Path(os.fspath(cached or huggingface_hub.hf_hub_download(name, file))).read_bytes()


def _configured_end(name: str) -> str:
    """Many tokenizers have no configuration, or one that leaves this to their class in transformers."""
    with contextlib.suppress(Exception):
        path = _local(name)
        stored = json.loads(path.with_name(_CONFIGURATION).read_bytes() if path else _from_hub(name, _CONFIGURATION))
        return str(token["content"] if isinstance(token := stored["eos_token"], dict) else token)
    return ""


class Tokenizer:
    """Encodes text as text: a page that spells out the end-of-text token does not get that token."""

    def __init__(self, definition: bytes, end_of_text: str | int = "", configured: Callable[[], str] = str) -> None:
        """`end_of_text` is that token's spelling or id. By default it is the `configured` one, or a usual one."""
        self.definition = definition
        try:
            self._parts = json.loads(definition)
            self._added = self._parts.get("added_tokens") or []
            if self.pieces:
                vocabulary = self._parts["model"]["vocab"] | {token["content"]: token["id"] for token in self._added}
            else:
                vocabulary = self._library.get_vocab()
        except Exception as error:  # tokenizers raises the bare class
            raise UsageError(f"tokenizer.name is not a valid tokenizer.json: {error!r}") from error
        if isinstance(end_of_text, int):
            end_of_text = next((spelling for spelling, token in vocabulary.items() if token == end_of_text), "\0")
        # RoBERTa has <|endoftext|> as an ordinary token, so a special one comes first.
        special = [token["content"] for token in self._added if token.get("special")]
        if not end_of_text and len(special) > 1 and (named := configured()) in special:
            end_of_text = named
        spellings = [end_of_text] if end_of_text else sorted(_SPELLINGS, key=lambda spelling: spelling not in special)
        if not (found := [spelling for spelling in spellings if spelling in vocabulary]):
            raise UsageError(f"The tokenizer has no {' or '.join(spellings)}. Set tokenizer.end_of_text to its token.")
        self._end_spelling = found[0]
        self.end_of_text: int = vocabulary[found[0]]
        self.vocab_size: int = max(vocabulary.values()) + 1
        self.dtype = token_type(self.vocab_size)

    def encode(self, text: str) -> NDArray[Any]:
        """Return the tokens of a text, with no end-of-text token."""
        tokens = self._encode(text)
        # Where that token is also a piece of the model, as T5's </s> is, it is spelt out letter by letter.
        if len(ends := np.flatnonzero(tokens == self.end_of_text)):
            letters = [token.id for letter in self._end_spelling for token in self._library.model.tokenize(letter)]
            parts = (part[bool(number) :] for number, part in enumerate(np.split(tokens, ends)))
            return np.concatenate([piece for part in parts for piece in (np.array(letters, self.dtype), part)][1:])
        return tokens

    def _encode(self, text: str) -> NDArray[Any]:
        if self._tiktoken is None:
            return np.array(self._library.encode(text, add_special_tokens=False).ids, self.dtype)
        cuts = [run.end() - 1 for run in _BLANK_RUN.finditer(text) if run.end() < len(text)]
        if self.pieces == TRAINED_PIECES:  # which leaves no line break to the next word
            cuts = [cut for cut in cuts if text[cut] not in "\r\n"]
        tokens: list[int] = []
        for start, end in itertools.pairwise([0, *cuts, len(text)]):
            tokens += self._tiktoken.encode_ordinary(text[start:end])
        return np.array(tokens, self.dtype)

    @functools.cached_property
    def _library(self) -> tokenizers.Tokenizer:
        library = tokenizers.Tokenizer.from_str(self.definition.decode())
        library.no_truncation()
        library.no_padding()
        library.encode_special_tokens = True
        return library

    @functools.cached_property
    def pieces(self) -> str | None:
        """Return how the text is cut, if this is plain byte-level BPE of GPT-2's kind or of ours."""
        model, splitter = self._parts["model"], self._parts.get("pre_tokenizer") or {}
        options = ("dropout", "continuing_subword_prefix", "end_of_word_suffix", "byte_fallback")
        is_plain = "merges" in model and not any(map(model.get, options)) and not self._parts.get("normalizer")
        if not (is_plain and all(token["special"] for token in self._added)):
            return None
        match splitter:
            case {"type": "ByteLevel", "add_prefix_space": False} if splitter.get("use_regex", True):
                return _PIECES
            case {
                "pretokenizers": [
                    {"pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False},
                    {"type": "ByteLevel", "add_prefix_space": False, "use_regex": False},
                ]
            }:
                return next((own for own in (TRAINED_PIECES, FIRST_PIECES) if pattern == with_lookahead(own)), None)
        return None

    @functools.cached_property
    def _tiktoken(self) -> tiktoken.Encoding | None:
        """Build the same vocabulary in tiktoken, which is many times as fast, if it is of a kind that we know."""
        if not self.pieces:
            return None
        model = self._parts["model"]
        # tiktoken merges in the order of the ids, and knows no token but the bytes and what merges make.
        letters, vocabulary = byte_letters(), model["vocab"]
        merged = ["".join(pair.split(" ") if isinstance(pair, str) else pair) for pair in model["merges"]]
        ids = [vocabulary[token] for token in merged]
        if ids != sorted(set(ids)) or not all(letter in vocabulary for letter in letters):
            return None
        to_bytes = {ord(letter): byte for byte, letter in enumerate(letters)}
        ranks = {token.translate(to_bytes).encode("latin-1"): vocabulary[token] for token in (*letters, *merged)}
        return tiktoken.Encoding("corpus", pat_str=self.pieces, mergeable_ranks=ranks, special_tokens={})


def byte_letters() -> list[str]:
    """Return the visible letter that stands for each byte in a byte-level vocabulary."""
    spare = iter(range(256, 512))
    return [chr(byte if chr(byte).isprintable() and byte != 32 else next(spare)) for byte in range(256)]


def _bytes_tokenizer() -> bytes:
    """Token n is byte n, and 256 ends a text. Written out here so that no library version changes the file."""
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": True}
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    vocabulary = {token: number for number, token in enumerate([*byte_letters(), END_OF_TEXT])}
    definition = {
        "version": "1.0",
        "added_tokens": [{"id": 256, "content": END_OF_TEXT, "special": True, **flags}],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": vocabulary, "merges": []},
    }
    return json.dumps(definition).encode()
