"""Trains a byte-level BPE tokenizer."""

import contextlib
from collections.abc import Iterable

import tokenizers
from tokenizers import decoders, models, pre_tokenizers, trainers

from webtext.core.errors import WebtextError
from webtext.core.storage import Location
from webtext.corpus.manifest import TOKENIZER_FILE
from webtext.corpus.tokenizer import END_OF_TEXT, FIRST_PIECES, TRAINED_PIECES, Tokenizer, with_lookahead

_LONGEST = r"[\s\S]{1,32}"  # piece that is learnt from, since the time grows with the square of its length


def pieces_for(corpus: Location) -> str:
    """A corpus that is built again keeps the pattern of its trained tokenizer, so that its runs still resume."""
    file = corpus / TOKENIZER_FILE
    with contextlib.suppress(WebtextError):  # a damaged one is replaced
        if file.exists() and Tokenizer(file.read_bytes()).pieces == FIRST_PIECES:
            return FIRST_PIECES
    return TRAINED_PIECES


def train_tokenizer(texts: Iterable[str], vocab_size: int, pieces: str = TRAINED_PIECES) -> bytes:
    """Return a tokenizer.json. Text with few distinct words gives fewer tokens than asked for."""
    tokenizer = tokenizers.Tokenizer(models.BPE())
    words = pre_tokenizers.Split(tokenizers.Regex(with_lookahead(pieces)), "isolated")
    parts = pre_tokenizers.Split(tokenizers.Regex(_LONGEST), "isolated")
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([words, parts, as_bytes])
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=vocab_size - 1, min_frequency=2, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(texts, trainer)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([words, as_bytes])
    tokenizer.add_special_tokens([END_OF_TEXT])
    return str(tokenizer.to_str()).encode()
