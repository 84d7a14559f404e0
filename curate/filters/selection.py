"""From the settings to the filters that are on, for each source, with the files that they need."""

import hashlib
import importlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from webtext.core.errors import UsageError, require, suggestion
from webtext.core.settings import idle_settings, without_folders
from webtext.core.storage import Location
from webtext.curate.filters import FILTERS, SECTIONS
from webtext.curate.filters.base import Filter
from webtext.curate.filters.custom import Custom, CustomFilter, check_names
from webtext.curate.filters.language import check_languages
from webtext.curate.settings import CurationSettings, FilterSettings, Writing


def built_in() -> dict[str, type[Filter]]:
    """By the section of their settings."""
    entries = (entry.split(".") for entry in FILTERS if entry != "custom")
    return {name: getattr(importlib.import_module(f"{__package__}.{name}"), kind) for name, kind in entries}


@dataclass(frozen=True)
class SourceRules:
    """What happens to the documents of one source."""

    settings: FilterSettings
    writing: Writing
    removes_boilerplate: bool
    filters: tuple[int, ...]  # in Selection.filters


@dataclass
class Files:
    """Reads the user's files, and remembers their hashes for the manifest."""

    sha256: dict[str, str] = field(default_factory=dict)
    _namesakes: dict[str, dict[Location, int]] = field(default_factory=dict)

    def read(self, setting: str, path: str) -> bytes:
        file = Location.parse(path)
        entry = file.stat()
        if entry is None or entry.is_folder:
            raise UsageError(f"{setting}: {path} {'is a folder' if entry else 'does not exist'}. Name a file.")
        data = file.read_bytes()
        self.sha256[self.name_of(path)] = hashlib.sha256(data).hexdigest()
        return data

    def name_of(self, path: str) -> str:
        """The manifest holds no folder, and many files are called test.jsonl. So the second gets a number."""
        file = Location.parse(path)
        namesakes = self._namesakes.setdefault(file.name, {})
        number = namesakes.setdefault(file, len(namesakes) + 1)
        return file.name if number == 1 else f"{file.name} ({number})"


class Selection:
    """Making it checks the filters' settings, and `prepare` their files."""

    def __init__(
        self, settings: CurationSettings, objects: Iterable[Custom] = (), may_be_for_others: bool = False
    ) -> None:
        """`objects` are more of the user's filters, which follow those of filter.custom. See also check_names."""
        require(
            isinstance(objects, Iterable) and not isinstance(objects, str), "filters must be a list of your filters."
        )
        self._settings, self._objects = settings, list(objects)
        self.filters: list[tuple[str, Filter]] = []  # each once, with its name
        self._numbers: dict[object, int] = {}
        self.files = Files()
        self.default = self._rules_for(settings)
        self.by_source = {
            source: self._rules_for(settings.of(source))
            for source, keys in settings.sources.items()
            if not all(map(_is_of_input, keys))
        }
        names = [custom.name for custom in self._custom_filters()]
        names += [given.rpartition(":")[2] for given in settings.filter.stages]
        names += [score.model.rpartition(":")[2] for score in settings.scores.values()]
        check_names(settings.custom, names, may_be_for_others)

    def of(self, source: str) -> SourceRules:
        return self.by_source.get(source, self.default)

    @property
    def removes_boilerplate(self) -> bool:
        return any(each.removes_boilerplate for each in (self.default, *self.by_source.values()))

    @property
    def has_masks(self) -> bool:
        """Known once it is prepared."""
        return any(each.is_mask for _, each in self.filters)

    @property
    def needs_origin(self) -> bool:
        """Likewise."""
        return bool(self.by_source) or self.removes_boilerplate or any(each.needs_origin for _, each in self.filters)

    @property
    def benchmarks(self) -> dict[str, dict[str, int]]:
        """Likewise."""
        return {name: sizes for _, each in self.filters for name, sizes in getattr(each, "benchmarks", {}).items()}

    @property
    def idle(self) -> dict[str, str]:
        """Map each changed setting of a filter that does nothing to the setting that it waits for."""
        for_all = _idle_in(self._settings)
        for_one: dict[str, str] = {}
        for source, keys in self._settings.sources.items():
            idle, prefix = _idle_in(self._settings.of(source)), f"sources.{source}."
            # A setting for all sources has an effect if it has one in any of them.
            for_all = {key: switch for key, switch in for_all.items() if key in idle or key in keys}
            for_one |= {prefix + key: prefix + switch for key, switch in idle.items() if key in keys}
        return for_all | for_one

    def check_sources(self, sources: Sequence[str]) -> None:
        for name in self._settings.sources:
            known = f"The sources are {', '.join(sources)}.{suggestion(name, sources)}"
            require(name in sources, f"There are settings for sources.{name}, which no input has. {known}")

    def prepare(self) -> list[dict[str, bytes]]:
        """Return the files of each filter."""
        return [each.prepare(self.files) for _, each in self.filters]

    def for_manifest(self, settings: CurationSettings) -> dict[str, Any]:
        """Return all settings, without what describes the machine."""
        saved: dict[str, Any] = {}
        for name, section in settings.for_manifest().items():
            saved[name] = section
            if name == "boilerplate":
                saved |= {name: without_folders(each.settings) for name, each in _configured(self._settings).items()}
        saved["filter"]["custom"] += tuple(CustomFilter(given, {}).name for given in self._objects)
        extra = {
            "custom": {custom.name: custom.recorded for custom in self._custom_filters() if custom.recorded},
            "custom_masks": {custom.name: True for custom in self._custom_filters() if custom.is_mask},
            "sources": {source: _source_values(settings, source) for source in {**self.by_source, **settings.sources}},
            "sha256": self.files.sha256,
        }
        return saved | {name: section for name, section in extra.items() if section}

    def _custom_filters(self) -> list[CustomFilter]:
        return [each for _, each in self.filters if isinstance(each, CustomFilter)]

    def _rules_for(self, settings: CurationSettings) -> SourceRules:
        check_languages(settings.filter.languages)
        configured, numbers = _configured(settings), []
        for name in SECTIONS:
            if name == "custom":
                for given in (*settings.filter.custom, *self._objects):
                    custom = CustomFilter(given, settings.custom)
                    identity = given if isinstance(given, str) else id(given)
                    numbers.append(self._number(identity, f"custom.{custom.name}", custom))
            elif configured[name].is_on:
                numbers.append(self._number(configured[name].settings, name, configured[name]))
        return SourceRules(settings.filter, settings.writing, settings.boilerplate.enabled, tuple(numbers))

    def _number(self, identity: object, name: str, new: Filter) -> int:
        """Sources that have a filter with the same settings share it."""
        if identity not in self._numbers:
            self._numbers[identity] = len(self.filters)
            self.filters.append((name, new))
        return self._numbers[identity]


def _configured(settings: CurationSettings) -> dict[str, Filter]:
    """Return every built-in filter with its settings, whether it is on or off."""
    return {name: kind(settings.filters.get(name)) for name, kind in built_in().items()}


def _idle_in(settings: CurationSettings) -> dict[str, str]:
    idle: dict[str, str] = {}
    for name, each in _configured(settings).items():
        idle |= idle_settings(each.settings, name, each.is_on)
    return idle


def _source_values(settings: CurationSettings, source: str) -> dict[str, Any]:
    """Return a source's own values as the manifest has them: converted, and those of its input last."""
    of_source, values = settings.of(source), {}
    for key in sorted(settings.sources[source], key=_is_of_input):
        section, _, name = key.partition(".")
        values[key] = without_folders(of_source.section(section))[name]
    for key in ("input.base", "input.connections"):
        values.pop(key, None)
    return values


def _is_of_input(key: str) -> bool:
    return key.startswith("input.")


def with_later_settings(stored: dict[str, Any]) -> dict[str, Any]:
    """Complete a manifest's settings with those that its release lacked, at the values that say what it did."""
    implied = Selection(CurationSettings()).for_manifest(CurationSettings())
    implied["filter"]["adult"] = "off"
    return {name: implied.get(name, {}) | stored.get(name, {}) for name in stored | implied}
