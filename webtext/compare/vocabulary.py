"""The tokenizer that an experiment's models share, and how many of its tokens each corpus has."""

import contextlib
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from webtext.compare.folds import Circle, Member
from webtext.compare.results import Results
from webtext.core.progress import say
from webtext.core.storage import Location
from webtext.corpus.bpe import train_tokenizer
from webtext.corpus.tokenizer import Tokenizer
from webtext.curate.corpus import Corpus
from webtext.curate.records import hash_key
from webtext.train.arguments import OWN
from webtext.train.data.corpus import TokenizedCorpus, TokenShard
from webtext.train.data.inputs import given_tokenizer

_SURVEYED_TOKENS = 1_000_000  # of each corpus, or 100 documents if that is more
_PIECE = 1000  # characters
_TOLERANCE = 1.03  # an earlier tokenizer serves if it needs at most this many times the tokens of a new one


def tokenized(
    corpora: Mapping[str, Corpus], name: str | None, vocab_size: int, results: Results
) -> dict[str, TokenizedCorpus]:
    """Describe each corpus as it would be in the tokenizer `name`, or in one that is trained on them all.

    No token file is read or made here, and the counts are scaled from a sample.
    """
    if name == OWN:
        return {label: TokenizedCorpus.open(corpus.path, download=False) for label, corpus in corpora.items()}
    surveys = {corpus.manifest.corpus_id: _survey(corpus) for corpus in corpora.values()}
    shared = given_tokenizer(name) if name else _trained(surveys, vocab_size, results)
    tokenizer, described = Tokenizer(shared.definition, shared.tokenizer.end_of_text), {}
    for label, corpus in corpora.items():
        manifest, survey = corpus.manifest, surveys[corpus.manifest.corpus_id]
        ratio = _count(survey, tokenizer) / sum(member.tokens + 1 for member in survey) if survey else 1
        shards = [TokenShard(one.split, one.source, Path(), round(one.tokens * ratio), "") for one in manifest.shards]
        described[label] = TokenizedCorpus(manifest.corpus_id, shared.tokenizer, shared.definition, shards)
    return described


def _survey(corpus: Corpus) -> list[Member]:
    tokens, documents = corpus.counts["tokens"]["train"], corpus.counts["outcomes"]["train"]
    return list(Circle(corpus).arc(0, max(_SURVEYED_TOKENS / max(tokens, 1), 100 / max(documents, 1))))


def _count(survey: Sequence[Member], tokenizer: Tokenizer) -> int:
    return sum(len(tokenizer.encode(member.text)) + 1 for member in survey)


def _trained(surveys: Mapping[str, list[Member]], vocab_size: int, results: Results) -> TokenizedCorpus:
    """The same corpora always get the same one from a folder, so that their runs are found again."""
    folder = Location.parse(results.out / "tokenizers" / str(vocab_size))
    question, kept = ["tokenizer", vocab_size, sorted(surveys)], _kept(folder)
    if (name := results.get(question)) not in kept:
        definition = train_tokenizer(_equal_parts([surveys[key] for key in sorted(surveys)]), vocab_size)
        new, name = Tokenizer(definition), _name(definition)
        most = {key: _TOLERANCE * _count(survey, new) for key, survey in surveys.items()}
        for other in kept:
            earlier = Tokenizer(kept[other])
            if all(_count(survey, earlier) <= most[key] for key, survey in surveys.items()):
                say(f"The tokenizer of an earlier comparison in {results.out} suits these corpora, so it is kept.")
                name = other
                break
        else:
            (folder / name).write_bytes(kept.setdefault(name, definition))
        results.put(question, name)
    return TokenizedCorpus.empty(name, Tokenizer(kept[name]))


def _kept(folder: Location) -> dict[str, bytes]:
    """Return the intact tokenizers by name, the oldest first."""
    definitions = {}
    with contextlib.suppress(FileNotFoundError):
        files = sorted(Path(folder.path).iterdir(), key=lambda file: file.stat().st_mtime_ns)
        definitions = {file.name: file.read_bytes() for file in files}
    return {name: definition for name, definition in definitions.items() if name == _name(definition)}


def _name(definition: bytes) -> str:
    return f"{hashlib.sha256(definition).hexdigest()[:16]}.json"


def _equal_parts(surveys: Sequence[list[Member]]) -> Iterator[str]:
    """Yield as much text of each corpus, so that a large one has no more say than a small one."""
    pieces = [
        [member.text[at : at + _PIECE] for member in survey for at in range(0, len(member.text), _PIECE)]
        for survey in surveys
    ]
    room = min(sum(map(len, of_corpus)) for of_corpus in pieces)
    for of_corpus in pieces:
        used = 0
        for piece in sorted(of_corpus, key=hash_key):
            if (used := used + len(piece)) > room + _PIECE:
                break
            yield piece
