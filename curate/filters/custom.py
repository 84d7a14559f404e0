"""The user's own filters: a function or a Filter class, from a file or as an object. Either travels to the workers."""

import contextlib
import dataclasses
import functools
import hashlib
import inspect
import json
import os
import sys
import traceback
import types
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any

from webtext.core.errors import UsageError, WebtextError, require, suggestion
from webtext.core.settings import build_section
from webtext.curate.document import Document
from webtext.curate.filters.base import Filter, UserFiles, Verdict

Custom = Callable[[Document], Verdict] | type[Filter] | Filter

_SOURCE = "\0source"  # beside the data files, none of which has this name


class _Function(Filter):
    def __init__(self, function: Callable[[Document], Verdict]) -> None:
        super().__init__()
        self.files, self._function = getattr(function, "files", ()), function
        self.version = getattr(function, "version", self.version)  # type: ignore[misc]

    def apply(self, document: Document) -> Verdict:
        return self._function(document)


class CustomFilter(Filter):
    """Stands for one of the user's, and puts its failures into one line that names the place."""

    setting, noun = "filter.custom", "filter"

    def __init__(self, given: str | Custom, values: Mapping[str, Mapping[str, Any]]) -> None:
        """`given` is FILE.py:NAME or the object itself. `values` has all settings custom.NAME.KEY, by name and key."""
        super().__init__()
        self.given, self._file = given, ""
        if isinstance(given, str):
            self._file, _, self.name = given.rpartition(":")
        else:
            named = given.func if isinstance(given, functools.partial) else given
            self.name = getattr(named, "__name__", type(named).__name__)
        self._path = self._file if "://" in self._file else os.path.abspath(os.path.expanduser(self._file))
        self._values = {f"custom.{self.name}.{key}": value for key, value in values.get(self.name, {}).items()}
        self.recorded: dict[str, Any] = {}  # its version and settings, once prepared

    def prepare(self, files: UserFiles) -> dict[str, bytes]:
        source = files.read(self.setting, self._file) if self._file else b""
        loaded = self._load(source)
        require(not isinstance(loaded.files, str), f"The files of the {self.noun} {self.name} must be a list of paths.")
        self._take_after(loaded)
        with self.reporting("needs a version and settings that JSON can hold", UsageError):
            json.dumps(recorded := {"version": loaded.version, **dataclasses.asdict(loaded.settings)})
        self.recorded = recorded
        with self.reporting("could not be prepared", UsageError):
            return loaded.prepare(_Beside(files, os.path.dirname(self._file or module_file(self.given)))) | {
                _SOURCE: source
            }

    def setup(self, files: Mapping[str, bytes]) -> None:
        self.loaded = self._load(files[_SOURCE])
        with self.reporting("could not be set up"):
            self.loaded.setup({name: data for name, data in files.items() if name != _SOURCE})

    def apply_batch(self, documents: list[Document]) -> Iterable[Verdict]:
        if not self.loaded.is_on:
            return [None] * len(documents)
        if type(self.loaded).apply_batch is Filter.apply_batch:
            return super().apply_batch(documents)
        with self.reporting(f"failed on a batch that starts with {name_of(documents[0])}"):
            return list(self.loaded.apply_batch(documents))

    def apply(self, document: Document) -> Verdict:
        with self.reporting(f"failed on {name_of(document)}"):
            return self.loaded.apply(document)

    def _take_after(self, loaded: Filter) -> None:
        require(not loaded.compares_documents, f"{self.name} is a corpus stage, and no filter. Set filter.stages.")
        self.needs_origin = loaded.needs_origin
        self.is_mask = loaded.is_mask  # type: ignore[misc]

    def _load(self, source: bytes) -> Filter:
        given: Any = self._from_source(source) if self._file else self.given
        if isinstance(given, type) and issubclass(given, Filter):
            is_declared = "__dataclass_fields__" in vars(given.Settings)
            require(is_declared, f"The Settings of the {self.noun} {self.name} must be a dataclass.")
            settings = build_section(given.Settings, f"custom.{self.name}", self._values)
            with self.reporting("could not be made", UsageError):
                return given(settings)
        no_settings = (
            f"Unknown setting {next(iter(self._values), '')}: only a {self.noun} given as a class takes settings."
        )
        require(not self._values, no_settings)
        if isinstance(given, Filter):
            return given
        try:
            inspect.signature(given).bind(Document())
        except TypeError:
            where = f" in {self._file}" if self._file else ""
            raise UsageError(
                f"{self.setting}: {self.name}{where} must take one argument, a webtext.Document, "
                "or be a webtext.Filter."
            ) from None
        return _Function(given)

    def _from_source(self, source: bytes) -> object:
        module = types.ModuleType(f"webtext_filter_{hashlib.sha256(source).hexdigest()[:16]}")
        module.__file__ = self._path
        sys.modules[module.__name__] = module  # dataclasses look their module up
        try:
            exec(compile(source, self._file, "exec", dont_inherit=True), vars(module))
        except (Exception, SystemExit) as error:
            alone = " Only this file goes to the workers: it can import installed packages, and not its neighbours."
            remedy = alone if isinstance(error, ImportError) else ""
            raise UsageError(f"{self.setting}: {self._file} does not load: {self._describe(error)}.{remedy}") from error
        known = {name: value for name, value in vars(module).items() if callable(value) or isinstance(value, Filter)}
        missing = f"{self.setting}: {self._file} has no function or class {self.name}.{suggestion(self.name, known)}"
        require(self.name in known, missing)
        return known[self.name]

    @contextlib.contextmanager
    def reporting(self, what: str, kind: type[WebtextError] = WebtextError) -> Iterator[None]:
        try:
            yield
        except WebtextError:
            raise
        except (Exception, SystemExit) as error:
            raise kind(f"The {self.noun} {self.name} {what}: {self._describe(error)}.") from error

    def _describe(self, error: BaseException) -> str:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == self._file]
        return f"{type(error).__name__}: {error}" + (f" ({self._file}, line {lines[-1]})" if lines else "")


@dataclasses.dataclass(frozen=True)
class _Beside:
    """A filter's data files are found from the folder of its own file."""

    files: UserFiles
    folder: str

    def read(self, setting: str, path: str) -> bytes:
        return self.files.read(setting, self._find(path))

    def name_of(self, path: str) -> str:
        return self.files.name_of(self._find(path))

    def _find(self, path: str) -> str:
        return path if "://" in str(path) else os.path.join(self.folder, os.path.expanduser(path))


def check_names(values: Mapping[str, Mapping[str, Any]], names: Collection[str], may_be_for_others: bool) -> None:
    """Refuse a setting custom.NAME.KEY that nothing would use.

    A transform does not know what the others of its pipeline use, so it refuses only what looks like a misspelling.
    """
    for name, keys in values.items():
        hint = suggestion(name, [known for known in names if known not in values])
        require(
            name in names or (may_be_for_others and not hint),
            f"custom.{name}.{next(iter(keys))} is for {name}, but no filter, stage or scorer has that name.{hint}",
        )


def module_file(definition: object) -> str:
    """Return "" for what was defined in a notebook."""
    return getattr(inspect.getmodule(definition), "__file__", None) or ""


def name_of(document: Document) -> str:
    return repr(document.url or document.text[:60])
