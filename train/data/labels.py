"""A corpus as documents with a label each, for a classifier or a regressor. Needs no torch."""

import dataclasses
import itertools
import json
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from webtext.core.errors import UsageError, WebtextError, require
from webtext.core.storage import Location
from webtext.corpus.ledger import DERIVED
from webtext.corpus.shards import Shard
from webtext.corpus.texts import read_groups
from webtext.train.data.corpus import Sequences, TokenizedCorpus, TokenShard
from webtext.train.data.token_file import REBUILD
from webtext.train.objectives.sample import PADDING, Ids

_MOST_CLASSES = 1000
_LARGEST = float(np.finfo(np.float32).max)


def with_labels(
    corpus: TokenizedCorpus, field: str, say: Callable[[str], None], known: Sequence[str] = ()
) -> TokenizedCorpus:
    """Numbers make a regressor, and all else classes. `known` are the labels of a model that is only to be scored."""
    values = [_read(shard, field) for shard in corpus.shards]
    present = [value for value in itertools.chain(*values) if value is not None]
    require(bool(present), f"No document has a label {field}. Name source, a score's column or a key of the metadata.")
    if unlabelled := sum(map(len, values)) - len(present):
        say(f"{unlabelled:,} documents have no {field}, and are left out.")
    numbers = [value for value in present if type(value) in (int, float)]
    if len(known) == 1 or (numbers and not known):
        if odd := [value for value in present if type(value) not in (int, float) or not abs(value) <= _LARGEST]:
            raise UsageError(f"A regressor needs a finite number as each {field}, and one is {odd[0]!r:.60}.")
        labels, encode = tuple(known) or (field,), lambda value: int(np.float32(value).view(np.uint32))
    else:
        labels = _classes(set(map(_name, present)), field, known)
        places = {label: index for index, label in enumerate(labels)}
        encode = lambda value: places[_name(value)]  # noqa: E731
    shards = [
        shard._replace(labels=np.array([PADDING if value is None else encode(value) for value in column], np.int64))
        for shard, column in zip(corpus.shards, values, strict=True)
    ]
    return dataclasses.replace(corpus, shards=shards, labels=labels)


def _name(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _classes(names: set[str], field: str, known: Sequence[str]) -> tuple[str, ...]:
    if known:
        if unknown := names - set(known):
            raise UsageError(f"A document's {field} is {min(unknown)!r:.60}, and the model knows {', '.join(known)}.")
        return tuple(known)
    require(len(names) > 1, f"Every document's {field} is {min(names)!r:.60}, so there is nothing to tell apart.")
    require(
        len(names) <= _MOST_CLASSES, f"{field} has {len(names):,} values, and a classifier takes {_MOST_CLASSES:,}."
    )
    return tuple(sorted(names))


def _read(shard: TokenShard, field: str) -> list[Any]:
    """Take a column or, where that is empty, a key of the metadata."""
    if shard.text is None:
        raise UsageError(f"{shard.path} has tokens alone, and no labels. Make a corpus with `webtext dataset`.")
    file, values = Location.parse(shard.text[0]), []
    for _, group in read_groups(file, [*dict.fromkeys([field, "metadata"])]):
        for cell, metadata in zip(group[field].to_pylist(), group["metadata"].to_pylist(), strict=True):
            # The inputs' own fields of these names were labels before there were such columns.
            stated = json.loads(metadata).get(field) if cell is None or field in DERIVED.names else None
            values.append(cell if stated is None else stated)
    if file.sha256() != shard.text[1]:
        raise WebtextError(f"{file} is damaged: it does not match its hash in the manifest. {REBUILD}")
    if field == "source":  # which --data can rename
        return [shard.source] * len(values)
    if nested := [value for value in values if isinstance(value, list | dict)]:
        raise UsageError(f"A label is one name or number, and a document's {field} is {nested[0]!r:.60}.")
    return [None if value == "" else value for value in values]


class Documents(Sequences):
    """Sequence i is the beginning of the i-th labelled document, and then its label."""

    def __init__(self, corpus: TokenizedCorpus, split: str, length: int, source: str | None) -> None:
        shards = corpus.shards_of(split, source)
        super().__init__([shard.open() for shard in shards], length, corpus.tokenizer.vocab_size)
        none = np.empty(0, np.int64)
        sizes = np.concatenate([none, *(Shard(shard.path.with_suffix("")).lengths for shard in shards)])
        labels = np.concatenate([none, *(shard.labels for shard in shards if shard.labels is not None)])
        # Its first token, how many to take without its end-of-text token, and its label.
        self._documents = np.stack([sizes.cumsum() - sizes, (sizes - 1).clip(0, length), labels], 1)[labels != PADDING]
        self.whole = len(self._documents)
        require(
            self.whole > 0 or split != "train", f"No document for training in {source or 'the corpus'} has a label."
        )

    def __len__(self) -> int:
        return self.whole

    def read(self, indices: list[int]) -> Ids:
        rows = np.full((len(indices), self.length + 1), PADDING, np.int64)
        for row, (start, size, label) in zip(rows, self._documents[indices].tolist(), strict=True):
            self._fill(row[:size], start)
            row[-1] = label
        return rows
