"""WikiText as Megatron-LM scores it. Its rules are kept with their flaws, so that perplexities can be compared."""

import re
from pathlib import Path
from typing import NamedTuple

from webtext.core.errors import WebtextError
from webtext.corpus.tasks.files import as_prose, is_json, parquet_rows, read_text

# Each table maps what WikiText's tokenizer wrote to what it is changed to. The order matters.
_BEFORE_BRACKETS = {
    "s '": "s'",
    **{f" @{mark}@ ": mark for mark in "-,."},
    **{f" {mark} ": f"{mark} " for mark in ":;.!?,"},
}
_BRACKETS = ("()", "[]", "{}", '""', "''")
_AFTER_BRACKETS = {
    **{" ".join("=" * depth): "=" * depth for depth in (4, 3, 2)},
    " ° ": "°",
    " \n": "\n",
    "\n ": "\n",
    " N ": " 1 ",
    " 's": "'s",
}


class WikiText(NamedTuple):
    text: str  # detokenized
    words: int  # of the file as published, where each line's end counts as one


def read_wikitext(path: Path) -> WikiText:
    rows = parquet_rows(path)
    published = read_text(path) if rows is None else as_prose(rows)
    if published is None:
        raise WebtextError(
            f"{path} is not WikiText, whose Parquet files have one column, text, with a line in each row."
        )
    if is_json(published):
        raise WebtextError(f"{path} holds JSON, and WikiText is plain text such as wiki.test.tokens.")
    return WikiText(detokenize(published), len(published.strip().split(" ")))


def detokenize(text: str) -> str:
    """Undo the spaces that WikiText has around punctuation.

    >>> detokenize("It 's a ( well @-@ made ) toy , at 1 @,@ 000 yen . ")
    "It's a (well-made) toy, at 1,000 yen. "
    """
    for spaced, plain in _BEFORE_BRACKETS.items():
        text = text.replace(spaced, plain)
    for brackets in _BRACKETS:
        left, right = map(re.escape, brackets)
        pair = f"{left}[^{right}]*{right}"
        text = re.sub(pair, lambda match: match[0][0] + match[0][1:-1].strip() + match[0][-1], text)
    for spaced, plain in _AFTER_BRACKETS.items():
        text = text.replace(spaced, plain)
    return text
