"""From the [NAME=]DATA arguments of --data to one corpus."""

import dataclasses
import glob
import hashlib
import json
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from webtext.core.errors import UsageError, WebtextError, require
from webtext.corpus.manifest import MANIFEST, TokenizerInfo
from webtext.corpus.tokenizer import Tokenizer, find_tokenizer
from webtext.train.call import Call
from webtext.train.data.corpus import TokenizedCorpus, TokenShard, token_meanings
from webtext.train.data.foreign import examine, split_by_name

_NAMED = re.compile(r"(\w[\w.-]*)=(.+)", re.DOTALL)
_UNNAMED = "main"  # as in `webtext dataset`
_HELD_OUT = 100  # one token in so many, of a source that has no validation file


def open_data(call: Call, say: Callable[[str], None], download: bool = True) -> TokenizedCorpus:
    """The result depends neither on the order of the arguments nor on where their files lie."""
    inputs = [(name, path, _token_files(path, say)) for name, path in map(_parse, dict.fromkeys(call.data))]
    given = given_tokenizer(call.tokenizer, call.end_of_text) if call.tokenizer else None
    parts = [(name or "", path, TokenizedCorpus.open(path, download)) for name, path, files in inputs if not files]
    for name in dict.fromkeys(name or _UNNAMED for name, _, files in inputs if files):
        files = [file for own, _, files in inputs if (own or _UNNAMED) == name for file in files]
        if given is None:
            raise UsageError(f"{files[0]} does not say which tokenizer made it. Name that with --tokenizer.")
        parts += [(name, str(file), part) for file, part in zip(files, _foreign(files, given, say), strict=True)]
    parts.sort(key=lambda part: (part[0], part[2].corpus_id))

    seen: dict[str, str] = {}
    first_path, first = (f"--tokenizer {call.tokenizer}", given) if given else parts[0][1:]
    for _, path, part in parts:
        require(part.corpus_id not in seen, f"--data has the same tokens twice: {seen.get(part.corpus_id)} and {path}.")
        seen[part.corpus_id] = path
        require(
            part.definition is first.definition or _meanings(part) == _meanings(first),
            f"{path} and {first_path} differ in their tokenizer or its end-of-text token, so no model can read both.",
        )
    if len(parts) == 1 and not parts[0][0]:
        return parts[0][2]
    shards = [shard._replace(source=name or shard.source) for name, _, part in parts for shard in part.shards]
    return dataclasses.replace(first, corpus_id=_id([(name, part.corpus_id) for name, _, part in parts]), shards=shards)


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
    found = path.glob("*.bin") if path.is_dir() else map(Path, glob.glob(str(path)))
    files = sorted(file.absolute() for file in found if file.suffix == ".bin")
    for file in (tests := [file for file in files if split_by_name(file) == "test"]):
        say(f"{file} is left out, since its name says that it is for testing.")
    return [file for file in files if file not in tests]


def given_tokenizer(name: str, end_of_text: str | None = None) -> TokenizedCorpus:
    """Return the one that --tokenizer names, as a corpus with no tokens."""
    try:
        definition = find_tokenizer(name)
        tokenizer = Tokenizer(definition, end_of_text or "")
    except WebtextError as error:  # these name the settings of `webtext dataset`
        message = re.sub(r"(--set )?tokenizer\.name=?", "--tokenizer ", str(error)).replace("  ", " ")
        raise type(error)(message.replace("tokenizer.end_of_text", "--end-of-text").replace(" :", ":")) from error
    return TokenizedCorpus("", TokenizerInfo(name, tokenizer.vocab_size, tokenizer.end_of_text), definition, [])


def _foreign(files: Sequence[Path], given: TokenizedCorpus, say: Callable[[str], None]) -> list[TokenizedCorpus]:
    """Return each of one source's files as a corpus."""
    splits = ["validation" if split_by_name(file) == "validation" else "train" for file in files]
    examined, parts = [examine(file, given.tokenizer) for file in files], []
    if not any(found.has_end_of_text for found in examined):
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
        shards += [TokenShard("validation", _UNNAMED, file, tokens - kept, digest, rest)] * (kept < tokens)
        meaning = hashlib.sha256(given.definition).hexdigest(), given.tokenizer.end_of_text
        parts.append(dataclasses.replace(given, corpus_id=_id([digest, split, kept, *meaning]), shards=shards))
    return parts


def _meanings(corpus: TokenizedCorpus) -> object:
    return token_meanings(corpus.definition, corpus.tokenizer.name), corpus.tokenizer.end_of_text


def _id(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()
