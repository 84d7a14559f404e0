"""The special tokens that an objective puts among the text, such as [MASK]. Needs no torch."""

import functools
import json
import unicodedata
from collections.abc import Sequence

import numpy as np
import tokenizers
from numpy.typing import NDArray

from webtext.core.errors import WebtextError
from webtext.corpus.tokenizer import byte_letters
from webtext.train.objectives.sample import Ids

# By their names in transformers. Any other is named by its spelling.
SPELLINGS = {"cls_token": ("[CLS]", "<s>"), "mask_token": ("[MASK]", "<mask>"), "pad_token": ("[PAD]", "<pad>")}


class SpecialTokens:
    """A tokenizer with the wanted special tokens. Those that it lacked have been added after its last token."""

    def __init__(self, definition: bytes, end_of_text: int, wanted: Sequence[str]) -> None:
        try:
            self._library = library = tokenizers.Tokenizer.from_str(definition.decode())
        except Exception as error:  # tokenizers raises the bare class
            raise WebtextError(f"The tokenizer.json is damaged: {error}.") from error
        present = {token.content for token in library.get_added_tokens_decoder().values()}
        choices = {special: SPELLINGS.get(special, (special,)) for special in wanted}
        self.spellings = {
            special: next((s for s in usual if s in present), usual[0]) for special, usual in choices.items()
        }
        self._stored = json.loads(definition)
        if missing := [spelling for spelling in self.spellings.values() if spelling not in present]:
            library.add_special_tokens(missing)
            added = json.loads(library.to_str())["added_tokens"]  # the rest stays as it was, to the last digit
            definition = json.dumps(self._stored | {"added_tokens": added}, ensure_ascii=False).encode()
        self.definition, self.end, self._vocabulary = definition, end_of_text, library.get_vocab()
        self.size: int = max(self._vocabulary.values()) + 1

    def __getitem__(self, special: str) -> int:
        return int(self._vocabulary[self.spellings[special]])

    @functools.cached_property
    def is_text(self) -> NDArray[np.bool_]:
        """For each token."""
        mask = np.zeros(self.size, bool)
        mask[list(self._vocabulary.values())] = True
        mask[[self.end, *(at for at, token in self._library.get_added_tokens_decoder().items() if token.special)]] = 0
        return mask

    @functools.cached_property
    def text_tokens(self) -> Ids:
        return np.flatnonzero(self.is_text)

    def word_starts(self, tokens: Ids) -> Ids:
        """Return the places where a word begins. A punctuation mark is a word, and so is a special token."""
        goes_on, is_open = self._joints
        return np.flatnonzero(~np.concatenate([[False], goes_on[tokens[1:]] & is_open[tokens[:-1]]]))

    @functools.cached_property
    def _joints(self) -> NDArray[np.bool_]:
        """Tell for each token whether it can go on with a word, and whether a word can go on after it."""
        prefix = self._stored["model"].get("continuing_subword_prefix")
        is_bytes = "ByteLevel" in json.dumps(self._stored.get("pre_tokenizer"))
        bytes_of_words = {letter for byte, letter in enumerate(byte_letters()) if byte > 127 or chr(byte).isalnum()}

        def is_of_word(letter: str) -> bool:
            return letter in bytes_of_words if is_bytes else unicodedata.category(letter)[0] in "LMN"

        joints = np.zeros((2, self.size), bool)
        for text, token in self._vocabulary.items():
            if prefix:
                joints[:, token] = text.startswith(prefix), True
            elif text:  # a blank belongs to the word after it, even as a token of its own
                joints[:, token] = is_of_word(text[0]), is_of_word(text[-1]) or text in ("▁", "Ġ")
        return joints & self.is_text
