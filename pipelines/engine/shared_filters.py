"""How the filters reach the workers, and what tells the cache that one of them has changed."""

import functools
import hashlib
import inspect
import io
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import FunctionType, ModuleType

from apache_beam.internal import pickler
from apache_beam.internal.cloudpickle import cloudpickle

from webtext.core.errors import UsageError
from webtext.core.settings import without_folders
from webtext.corpus.tokenizer import Tokenizer
from webtext.curate.filters.base import Filter
from webtext.curate.filters.chain import Chain
from webtext.curate.filters.custom import CustomFilter, module_file
from webtext.curate.filters.selection import Selection
from webtext.pipelines.engine.blobs import Blob, Blobs
from webtext.pipelines.engine.state import State
from webtext.pipelines.engine.versions import code_version


@dataclass(frozen=True)
class SharedFilters:
    """The filters as the workers get them. Two are equal if they give the same verdicts."""

    selection: Selection = field(repr=False, compare=False)
    identity: str
    files: tuple[tuple[tuple[str, Blob], ...], ...]  # of each filter
    tokenizer: Blob
    end_of_text: int

    @classmethod
    def share(cls, state: State, selection: Selection, tokenizer: Blob, end_of_text: int) -> "SharedFilters":
        files = tuple(tuple((name, state.share(data)) for name, data in own.items()) for own in selection.prepare())
        rules = [
            (source, replace(own, settings=replace(own.settings, custom=())))
            for source, own in [(None, selection.default), *selection.by_source.items()]
        ]
        identity = repr([rules, [(name, _identify(own)) for name, own in selection.filters]])
        return cls(selection, identity, files, tokenizer, end_of_text)


@functools.lru_cache(maxsize=1)
def load_chain(store: Blobs, filters: SharedFilters) -> Chain:
    files = [{name: store.read_bytes(blob) for name, blob in own} for own in filters.files]
    return Chain(filters.selection, files, Tokenizer(store.read_bytes(filters.tokenizer), filters.end_of_text))


def _identify(own: Filter) -> object:
    """Where a filter's files lie makes no difference. A user's source file is among them."""
    if not isinstance(own, CustomFilter):
        return own.version, code_version(type(own).__module__), without_folders(own.settings)
    if isinstance(own.given, str):
        return own.recorded
    # An object from a script or notebook is pickled with its code, and one from a module by its name alone.
    try:
        digest = hashlib.sha256(pickler.dumps(own.given))
        (finder := _ModuleFinder()).dump(own.given)
    except Exception as error:
        remedy = "Open files and connections in its setup, which runs there."
        raise UsageError(f"The filter {own.name} cannot be sent to the workers ({error}). {remedy}") from error
    for _, file in sorted(finder.files.items()):
        digest.update(Path(file).read_bytes())
    return own.recorded, digest.hexdigest()


class _ModuleFinder(cloudpickle.Pickler):
    """Notes the source file of each module that a pickle names, such as that of a function in a `partial`."""

    def __init__(self) -> None:
        super().__init__(io.BytesIO())
        self.files: dict[str, str] = {}

    def persistent_id(self, part: object) -> None:
        if isinstance(part, ModuleType | FunctionType | type) and (module := inspect.getmodule(part)):
            file = module_file(module)
            if module.__name__ != "__main__" and file.endswith(".py") and os.path.isfile(file):
                self.files[module.__name__] = file
