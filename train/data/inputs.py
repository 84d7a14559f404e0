"""From the [NAME=]DATA arguments of --data to one corpus."""

import dataclasses
import glob
import hashlib
import json
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from webtext.core.errors import UsageError, WebtextError, require
from webtext.corpus.manifest import MANIFEST
from webtext.corpus.tokenizer import Tokenizer, find_tokenizer
from webtext.train.arguments import OWN, RunArguments
from webtext.train.data.corpus import TokenizedCorpus, TokenShard, token_meanings, training_tokens
from webtext.train.data.foreign import examine, split_by_name
from webtext.train.data.retokenize import described_in

_NAMED = re.compile(r"(\w[\w.-]*)=(.+)", re.DOTALL)
_UNNAMED = "main"  # as in `webtext dataset`
_HELD_OUT = 100  # one token in so many, of a source that has no validation file


class Part(NamedTuple):
    name: str  # of its source, or empty if it keeps its own sources
    path: str
    corpus: TokenizedCorpus  # whose token files may still lie in an object store
    is_foreign: bool = False  # a token file, which has no text


@dataclasses.dataclass(frozen=True)
class Inputs:
    parts: list[Part]
    given: TokenizedCorpus | None  # the tokenizer that --tokenizer names
    is_fixed: bool  # there is a --tokenizer, so that no model gets a vocabulary of its own

    @property
    def tokenizer(self) -> TokenizedCorpus:
        """Return the one that is given, or else that of the largest corpus."""
        if self.given:
            return self.given
        largest = max((part.corpus for part in self.parts), key=lambda corpus: sum(training_tokens(corpus).values()))
        return next(part.corpus for part in self.parts if _agree(part.corpus, largest))

    @property
    def counted(self) -> TokenizedCorpus:
        """Return all the shards, each still in its own tokenizer."""
        return dataclasses.replace(self.tokenizer, shards=_shards(self.parts))

    def joined(self, target: TokenizedCorpus, download: bool = True) -> TokenizedCorpus:
        """Return them as one corpus in the tokenizer of `target`. The shards of any that has another are pending."""
        parts = [part._replace(corpus=_in_tokenizer(part, target, download)) for part in self.parts]
        if len(parts) == 1 and not parts[0].name:
            corpus = parts[0].corpus
        else:
            corpus_id = _id([(part.name, part.corpus.corpus_id) for part in parts])
            corpus = dataclasses.replace(target, corpus_id=corpus_id, shards=_shards(parts))
        if not corpus.is_pending:
            return corpus
        return dataclasses.replace(corpus, corpus_id=_id([corpus.corpus_id, _meanings(target)]))


def open_inputs(arguments: RunArguments, say: Callable[[str], None]) -> Inputs:
    """The result depends neither on the order of the arguments nor on where their files lie."""
    inputs = [(name, path, _token_files(path, say)) for name, path in map(_parse, dict.fromkeys(arguments.data))]
    given = (
        given_tokenizer(arguments.tokenizer, arguments.end_of_text)
        if arguments.tokenizer and arguments.tokenizer != OWN
        else None
    )
    parts = [Part(name or "", path, TokenizedCorpus.open(path, False)) for name, path, files in inputs if not files]
    for name in dict.fromkeys(name or _UNNAMED for name, _, files in inputs if files):
        files = [file for source, _, files in inputs if (source or _UNNAMED) == name for file in files]
        if given is None:
            raise UsageError(f"{files[0]} does not say which tokenizer made it. Name that with --tokenizer.")
        parts += [
            Part(name, str(file), opened, True) for file, opened in zip(files, _foreign(files, given, say), strict=True)
        ]
    parts.sort(key=lambda part: (part.name, part.corpus.corpus_id))

    seen: dict[str, str] = {}
    for _, path, corpus, _ in parts:
        earlier = seen.get(corpus.corpus_id)
        require(earlier is None, f"--data has the same tokens twice: {earlier} and {path}.")
        seen[corpus.corpus_id] = path
    return Inputs(parts, given, is_fixed=bool(arguments.tokenizer))


def _in_tokenizer(part: Part, target: TokenizedCorpus, download: bool) -> TokenizedCorpus:
    if _agree(part.corpus, target):
        return TokenizedCorpus.open(part.path) if download and "://" in part.path else part.corpus
    require(not part.is_foreign, f"{part.path} has another tokenizer than the model, and no text to tokenize again.")
    return described_in(part.corpus, target)


def _shards(parts: Sequence[Part]) -> list[TokenShard]:
    return [shard._replace(source=part.name or shard.source) for part in parts for shard in part.corpus.shards]


def _agree(one: TokenizedCorpus, other: TokenizedCorpus) -> bool:
    if one.tokenizer.end_of_text != other.tokenizer.end_of_text:
        return False
    return one.definition == other.definition or _meanings(one) == _meanings(other)


def _parse(argument: str) -> tuple[str | None, str]:
    named = None if os.path.lexists(argument) else _NAMED.fullmatch(argument)
    return (named[1], named[2]) if named else (None, argument)


def _token_files(data: str, say: Callable[[str], None]) -> list[Path]:
    """Return the .bin files that an argument stands for, or none if it can only be a corpus of ours."""
    if "://" in data:
        require(not data.endswith((".bin", ".idx")), f"Token files are read from a file system. Copy {data} to one.")
        return []
    path = Path(data).expanduser()
    if path.is_file():
        require(path.suffix in (".bin", ".idx"), f"{data} is no corpus and no .bin. Run `webtext dataset` on it first.")
        require(path.with_suffix(".bin").is_file(), f"{data} has no {path.stem}.bin beside it.")
        return [path.with_suffix(".bin").absolute()]
    if Path(f"{path}.bin").is_file() and not path.exists():  # Megatron-LM names a pair by its prefix
        return [Path(f"{path}.bin").absolute()]
    if not data or (path / MANIFEST).exists():
        return []
    candidates = path.glob("*.bin") if path.is_dir() else map(Path, glob.glob(str(path)))
    files = sorted(file.absolute() for file in candidates if file.suffix == ".bin")
    for file in (tests := [file for file in files if split_by_name(file) == "test"]):
        say(f"{file} is left out, since its name says that it is for testing.")
    return [file for file in files if file not in tests]


def given_tokenizer(name: str, end_of_text: str | None = None) -> TokenizedCorpus:
    """Return the one that --tokenizer names, as a corpus with no tokens."""
    try:
        tokenizer = Tokenizer(find_tokenizer(name), end_of_text or "")
    except WebtextError as error:  # these name the settings of `webtext dataset`
        message = re.sub(r"(--set )?tokenizer\.name=?", "--tokenizer ", str(error)).replace("  ", " ")
        raise type(error)(message.replace("tokenizer.end_of_text", "--end-of-text").replace(" :", ":")) from error
    return TokenizedCorpus.empty(name, tokenizer)


def _foreign(files: Sequence[Path], given: TokenizedCorpus, say: Callable[[str], None]) -> list[TokenizedCorpus]:
    """Return each of one source's files as a corpus."""
    splits = ["validation" if split_by_name(file) == "validation" else "train" for file in files]
    examined, parts = [examine(file, given.tokenizer) for file in files], []
    if not any(token_file.has_end_of_text for token_file in examined):
        say(
            f"No end-of-text token ({given.tokenizer.end_of_text}) was found in samples of {files[0]}. Unless it is "
            "one long text, check --tokenizer and --end-of-text."
        )
    if holds_out := "validation" not in splits:
        say(f"No validation file came with {files[0]}, so the last {1 / _HELD_OUT:.0%} of each file is held out.")
    for file, split, (encoding, tokens, digest, _) in zip(files, splits, examined, strict=True):
        kept = tokens - holds_out * (tokens // _HELD_OUT)
        rest = encoding._replace(offset=encoding.offset + kept * np.dtype(encoding.dtype).itemsize)
        shards = [TokenShard(split, _UNNAMED, file, kept, digest, encoding)]
        if kept < tokens:
            shards.append(TokenShard("validation", _UNNAMED, file, tokens - kept, digest, rest))
        meaning = hashlib.sha256(given.definition).hexdigest(), given.tokenizer.end_of_text
        parts.append(dataclasses.replace(given, corpus_id=_id([digest, split, kept, *meaning]), shards=shards))
    return parts


def _meanings(corpus: TokenizedCorpus) -> object:
    return token_meanings(corpus.definition, corpus.tokenizer.name), corpus.tokenizer.end_of_text


def _id(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
