"""How the filters reach the workers, and what tells the cache that one of them has changed."""

import copy
import functools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Self, TypeVar, cast

from webtext.core.errors import UsageError
from webtext.core.settings import without_folders
from webtext.corpus.tokenizer import Tokenizer
from webtext.curate.filters.base import Filter
from webtext.curate.filters.chain import Chain, prepare_chain
from webtext.curate.filters.custom import CustomFilter
from webtext.curate.filters.selection import Selection
from webtext.pipelines.engine.blobs import Blob, Blobs
from webtext.pipelines.engine.state import State
from webtext.pipelines.engine.summaries import TokenizerFile
from webtext.pipelines.engine.units import OUTSIDE_FINGERPRINT
from webtext.pipelines.engine.versions import code_version

Kind = TypeVar("Kind", bound=Filter, covariant=True)


@dataclass(frozen=True)
class SharedFilter(Generic[Kind]):
    """A filter, scorer or corpus stage as the workers get it. Two are equal if they give the same verdicts."""

    holds_user_objects = True

    name: str
    filter: Kind = field(repr=OUTSIDE_FINGERPRINT, compare=False)
    identity: str
    files: tuple[tuple[str, Blob], ...] = ()

    @classmethod
    def of(cls, name: str, prepared: Any) -> Self:
        return cls(name, prepared, repr(_identify(prepared)))

    @classmethod
    def share(cls, state: State, name: str, prepared: Any, files: Mapping[str, bytes]) -> Self:
        """`files` is what its `prepare` returned."""
        return replace(cls.of(name, prepared), files=tuple((path, state.share(data)) for path, data in files.items()))

    def read_files(self, store: Blobs) -> dict[str, bytes]:
        return {name: store.read_bytes(blob) for name, blob in self.files}

    def load(self, store: Blobs) -> Kind:
        return cast(Kind, _set_up(store, self))


@functools.lru_cache(maxsize=1)
def _set_up(store: Blobs, shared: SharedFilter[Any]) -> Filter:
    ready: Filter = copy.copy(shared.filter)
    ready.setup(shared.read_files(store))
    return ready


@dataclass(frozen=True)
class SharedFilters:
    """The chain of filters, with the rules of each source."""

    holds_user_objects = True

    selection: Selection = field(repr=OUTSIDE_FINGERPRINT, compare=False)
    rules: str
    filters: tuple[SharedFilter[Filter], ...]
    tokenizer: TokenizerFile

    @classmethod
    def share(cls, state: State, selection: Selection, tokenizer: TokenizerFile) -> Self:
        prepared = zip(selection.filters, prepare_chain(selection), strict=True)
        filters = tuple(SharedFilter[Filter].share(state, name, each, files) for (name, each), files in prepared)
        rules = [
            (source, replace(rules, settings=replace(rules.settings, custom=(), stages=())))
            for source, rules in [(None, selection.default), *selection.by_source.items()]
        ]
        return cls(selection, repr(rules), filters, tokenizer)


@functools.lru_cache(maxsize=1)
def load_chain(store: Blobs, shared: SharedFilters) -> Chain:
    files = [each.read_files(store) for each in shared.filters]
    return Chain(shared.selection, files, load_tokenizer(store, shared.tokenizer))


@functools.lru_cache(maxsize=1)
def load_tokenizer(store: Blobs, shared: TokenizerFile) -> Tokenizer:
    return Tokenizer(store.read_bytes(shared.definition), shared.end_of_text)


def _identify(prepared: Filter) -> object:
    """Where a filter's files lie makes no difference. A user's source file is among them."""
    if not isinstance(prepared, CustomFilter):
        return (
            prepared.version,
            code_version(type(prepared).__module__),
            without_folders(prepared.settings),
            getattr(prepared, "recorded", None),
        )
    if isinstance(prepared.given, str):
        return prepared.recorded
    from webtext.pipelines.engine.pickling import code_hash  # which imports Beam

    try:
        return prepared.recorded, code_hash(prepared.given)
    except Exception as error:
        remedy = "Open files and connections in its setup, which runs there."
        raise UsageError(f"The filter {prepared.name} cannot be sent to the workers ({error}). {remedy}") from error
