"""An export's tokenizer against the model's own, on texts that tell one way of cutting from another."""

import functools
import importlib.util
import random
import unicodedata
from collections.abc import Callable, Iterable
from pathlib import Path

from webtext.core.errors import WebtextError
from webtext.train.checkpoint.description import TOKENIZER
from webtext.train.checkpoint.tokens import parse_tokenizer
from webtext.train.export.source import Source

_HARD_TEXTS = (
    "In 1987 they'd sold 1,234,567.89 tonnes (up 12%); IT'S O'Toole's e-mail: a_b@example.org!",
    "def f(x):\n\n\treturn  x**2   # twice\r\n \n    pass.\n\n",
    "Caf\u00e9 and cafe\u0301, \ufb01ne\u00a0\u00bd \u2026 \U0001f642\U0001f44d\U0001f3fd",
    "नदी के किनारे ४२ गाँव हैं। แม่น้ำไหลผ่านเมือง 河流经过城市。 Река течёт. می\u200cرود",
)
_DRAWN_TEXTS, _DRAWN_TOKENS = 100, 20


def probes(source: Source) -> list[str]:
    """Texts that are drawn from the vocabulary reach its merges, whatever its language."""
    draw, vocabulary, tokens = random.Random(0), source.vocabulary, range(source.config.vocab_size)
    drawn = (vocabulary.decode(draw.choices(tokens, k=_DRAWN_TOKENS)) for _ in range(_DRAWN_TEXTS))
    # An export makes a token special if it has a role, so a text that spells one is meant to differ.
    special = [*map(vocabulary.spelling, vocabulary.ends), *filter(None, vocabulary.special_tokens.values())]
    return [text for text in (*_HARD_TEXTS, *drawn) if not any(spelling in text for spelling in special)]


def composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def check_tokens(source: Source, texts: Iterable[str], encode: Callable[[str], list[int]], reader: str) -> None:
    for text in texts:
        if encode(text) != source.vocabulary.encode_marked(text):
            raise WebtextError(
                f"{reader} would give the model other tokens than its own tokenizer does, so the export was not kept. "
                f"One such text is {text[:80]!r}."
            )


def check_folder(source: Source, folder: Path) -> str:
    """transformers has rules of its own for some types of model, so ask it where we can. Return the finding."""
    texts = probes(source)
    written = parse_tokenizer((folder / TOKENIZER).read_bytes(), folder / TOKENIZER)
    check_tokens(source, texts, lambda text: written.encode(text, add_special_tokens=False).ids, TOKENIZER)
    if not importlib.util.find_spec("transformers"):
        return f"Checked the tokens of {len(texts)} texts with {TOKENIZER}."

    from transformers import AutoTokenizer

    reloaded = AutoTokenizer.from_pretrained(folder, local_files_only=True)
    if source.is_published_qwen2:  # whose text transformers normalized before the export too
        texts = list(map(composed, texts))
    encode = functools.partial(reloaded.encode, add_special_tokens=False, verbose=False)
    check_tokens(source, texts, encode, "transformers")
    return f"Checked the tokens of {len(texts)} texts with transformers."
