"""The corpus's tokenizer: a tokenizer.json from the hub, from a file, or made here for plain bytes."""

import contextlib
import functools
import json
import os
import re
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import tokenizers
from numpy.typing import NDArray

from webtext.core.errors import UsageError, WebtextError
from webtext.corpus.shards import token_type

if TYPE_CHECKING:
    import gigatoken

END_OF_TEXT = "<|endoftext|>"
_CONFIGURATION = "tokenizer_config.json"
_SPELLINGS = (END_OF_TEXT, "<|end_of_text|>", "</s>", "<eos>", "[SEP]")
# How a ByteLevel pre-tokenizer cuts text into pieces.
_PIECES = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+"
# GPT-2's pattern cuts at every mark, and so at every Hindi vowel. A tokenizer trained here keeps words whole, by the
# pattern of Qwen 3.5: llama.cpp takes none from a file, and of those that it has built in, this one does so.
TRAINED_PIECES = (
    r"(?:'[sS]|'[tT]|'[rR][eE]|'[vV][eE]|'[mM]|'[lL][lL]|'[dD])|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}"
    r"| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+"
)
FIRST_PIECES = r" ?[\p{L}\p{M}\x{200c}\x{200d}]{1,32}| ?\p{N}{1,3}| ?[^\s\p{L}\p{M}\p{N}]{1,32}|\s+"  # of stored ones
# gigatoken knows the trained pattern only as Qwen spells it, which also takes the long s for an s.
_QWEN_PIECES = "(?i:'s|'t|'re|'ve|'m|'ll|'d)" + TRAINED_PIECES.partition(")")[2]
# What gigatoken would cut in another way than tokenizers does: the long s, the letters that are new in Unicode 17, and
# surrogates. The ranges are wider than that where the script is rare.
_DISPUTED = re.compile(
    "[ſ\u088f\u0c5c\u0cdc\u1acf-\u1aeb\ua7ce-\ua7f1\ud800-\udfff"
    "\U00010940-\U00018dff\U0001e6c0-\U0001e6ff\U0002b73a-\U00033479]"
)
_FAST_PATH = threading.Lock()  # gigatoken fails if two threads use one tokenizer at once
_TOKENS_PER_CACHE = 8_000_000  # gigatoken remembers every piece that it has seen, so it is built anew after this many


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
        self.definition, self._tokens_cached = definition, 0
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
        if not (present := [spelling for spelling in spellings if spelling in vocabulary]):
            raise UsageError(f"The tokenizer has no {' or '.join(spellings)}. Set tokenizer.end_of_text to its token.")
        self._end_spelling = present[0]
        self.end_of_text: int = vocabulary[present[0]]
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
        fast = self._gigatoken
        if fast is not None and (text.isascii() or not _DISPUTED.search(text)):
            with _FAST_PATH:
                tokens = fast.encode(text)
            self._tokens_cached += len(tokens)
            if self._tokens_cached > _TOKENS_PER_CACHE:
                self._tokens_cached = 0
                vars(self).pop("_gigatoken", None)
            return tokens.astype(self.dtype)
        if self.pieces:  # a lone surrogate becomes U+FFFD
            text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return np.array(self._library.encode(text, add_special_tokens=False).ids, self.dtype)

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
                return next(
                    (regex for regex in (TRAINED_PIECES, FIRST_PIECES) if pattern == with_lookahead(regex)), None
                )
        return None

    @functools.cached_property
    def _gigatoken(self) -> "gigatoken.Tokenizer | None":
        """Build the same tokenizer in gigatoken, which is many times as fast, if the tests prove its kind exact."""
        model, splitter = self._parts["model"], self._parts.get("pre_tokenizer")
        if self.pieces not in (_PIECES, TRAINED_PIECES) or not all(one in model["vocab"] for one in byte_letters()):
            return None
        import gigatoken

        if self.pieces == TRAINED_PIECES:
            words, as_bytes = splitter["pretokenizers"]
            words = words | {"pattern": {"Regex": with_lookahead(_QWEN_PIECES)}}
            splitter = splitter | {"pretokenizers": [words, as_bytes]}
        # Without its added tokens, it takes their spellings for text.
        return gigatoken.Tokenizer.from_json(json.dumps({"model": model, "pre_tokenizer": splitter}))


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
