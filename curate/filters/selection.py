"""From the settings to the filters that are on, for each source, with the files that they need."""

import hashlib
import importlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from webtext.core.errors import UsageError, require, suggestion
from webtext.core.settings import build_section, idle_settings, setting_types, without_folders
from webtext.core.storage import Location
from webtext.curate.filters import FILTERS, SECTIONS
from webtext.curate.filters.base import Filter
from webtext.curate.filters.custom import Custom, CustomFilter
from webtext.curate.filters.language import check_languages
from webtext.curate.settings import INPUT_OF_SOURCE, CurationSettings, FilterSettings, Writing

# Beside the filters' own. The other keys of these sections also act on links, or across sources.
_FOR_ONE_SOURCE = ("filter.languages", "filter.min_tokens", "filter.custom", "boilerplate.enabled", "repair.enabled")
_SCORER = re.compile(r"score\.\w+\.model")


def built_in() -> dict[str, type[Filter]]:
    """By the section of their settings."""
    entries = (entry.split(".") for entry in FILTERS if entry != "custom")
    return {name: getattr(importlib.import_module(f"{__package__}.{name}"), kind) for name, kind in entries}


def filter_setting_types() -> dict[str, Any]:
    return {key: hint for name, kind in built_in().items() for key, hint in setting_types(kind.Settings, name).items()}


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

    def __init__(self, settings: CurationSettings, objects: Iterable[Custom] = ()) -> None:
        """`objects` are more of the user's filters, which follow those of filter.custom."""
        require(
            isinstance(objects, Iterable) and not isinstance(objects, str), "filters must be a list of your filters."
        )
        self._values, self._objects, self._classes = settings.filters, list(objects), built_in()
        self.filters: list[tuple[str, Filter]] = []  # each once, with its name
        self._numbers: dict[object, int] = {}
        self._sections: dict[str | None, dict[str, Any]] = {}
        self.idle: dict[str, str] = {}  # each changed setting that does nothing, and the setting that it waits for
        self.files = Files()
        self.default = self._rules_for(settings, None, {})
        self.by_source = {
            name: self._rules_for(settings, name, values) for name, values in _by_source(settings.filters).items()
        }
        self._inputs = {name: settings.input_of(name) for name in settings.input_changes()}
        names = [own.name for _, own in self.filters if isinstance(own, CustomFilter)]
        names += [str(value).rpartition(":")[2] for key, value in settings.filters.items() if _SCORER.fullmatch(key)]
        for key in (key for key in settings.filters if key.startswith("custom.")):
            name = key.split(".")[1]
            require(name in names, f"{key} is for {name}, which filter.custom does not name.{suggestion(name, names)}")

    def of(self, source: str) -> SourceRules:
        return self.by_source.get(source, self.default)

    @property
    def removes_boilerplate(self) -> bool:
        return any(each.removes_boilerplate for each in (self.default, *self.by_source.values()))

    @property
    def has_masks(self) -> bool:
        """Known once it is prepared."""
        return any(own.is_mask for _, own in self.filters)

    @property
    def needs_origin(self) -> bool:
        """Likewise."""
        return bool(self.by_source) or self.removes_boilerplate or any(own.needs_origin for _, own in self.filters)

    @property
    def benchmarks(self) -> dict[str, dict[str, int]]:
        """Likewise."""
        return {name: sizes for _, own in self.filters for name, sizes in getattr(own, "benchmarks", {}).items()}

    def check_sources(self, sources: Sequence[str]) -> None:
        for name in (*self.by_source, *self._inputs):
            known = f"The sources are {', '.join(sources)}.{suggestion(name, sources)}"
            require(name in sources, f"There are settings for sources.{name}, which no input has. {known}")

    def prepare(self) -> list[dict[str, bytes]]:
        """Return the files of each filter."""
        return [own.prepare(self.files) for _, own in self.filters]

    def for_manifest(self, settings: CurationSettings) -> dict[str, Any]:
        """Return all settings, without what describes the machine."""
        saved: dict[str, Any] = {}
        for name, section in settings.for_manifest().items():
            saved[name] = section
            if name == "boilerplate":
                saved |= {name: without_folders(section) for name, section in self._sections[None].items()}
        saved["filter"]["custom"] += tuple(CustomFilter(own, {}).name for own in self._objects)
        custom = {own.name: own.recorded for _, own in self.filters if isinstance(own, CustomFilter) and own.recorded}
        sources = {name: dict(self._changes(name)) for name in self.by_source}
        for name, changes in settings.input_changes().items():
            keys = (key for key in changes if key != "input.base")
            sources.setdefault(name, {}).update({key: vars(self._inputs[name])[key.partition(".")[2]] for key in keys})
        masks = {own.name: True for _, own in self.filters if isinstance(own, CustomFilter) and own.is_mask}
        extra = {"custom": custom, "custom_masks": masks, "sources": sources, "sha256": self.files.sha256}
        return saved | {name: section for name, section in extra.items() if section}

    def _changes(self, source: str) -> Iterator[tuple[str, Any]]:
        own = self.by_source[source]
        sections = {name: without_folders(section) for name, section in self._sections[source].items()}
        sections |= {"filter": without_folders(own.settings), "boilerplate": {"enabled": own.removes_boilerplate}}
        sections["repair"] = {"enabled": own.writing.repair}
        for key in _by_source(self._values)[source]:
            section, _, name = key.partition(".")
            yield key, sections[section][name]

    def _rules_for(self, settings: CurationSettings, source: str | None, changes: dict[str, Any]) -> SourceRules:
        prefix = "" if source is None else f"sources.{source}."
        allowed = [*_FOR_ONE_SOURCE, *filter_setting_types()]
        for key in changes:
            remedy = suggestion(key, allowed)
            require(key in allowed, f"{prefix}{key} is not a setting that one source can have.{remedy}")

        def section(kind: type, name: str, defaults: Mapping[str, Any]) -> Any:
            return build_section(kind, name, {**defaults, **changes}, shown_as=prefix)

        common, boilerplate, repair = (
            section(type(own), name, {f"{name}.{key}": value for key, value in vars(own).items()})
            for name, own in ((name, getattr(settings, name)) for name in ("filter", "boilerplate", "repair"))
        )
        check_languages(common.languages)
        self._sections[source], numbers = {}, []
        for name in SECTIONS:
            if name == "custom":
                for given in (*common.custom, *self._objects):
                    custom = CustomFilter(given, settings.filters)
                    identity = given if isinstance(given, str) else id(given)
                    numbers.append(self._number(identity, f"custom.{custom.name}", custom))
                continue
            own = self._classes[name](section(self._classes[name].Settings, name, settings.filters))
            self._sections[source][name] = own.settings
            for key, switch in idle_settings(own.settings, name, own.is_on).items():
                if source is None or key in changes:
                    self.idle[prefix + key] = prefix + switch
            if own.is_on:
                numbers.append(self._number(own.settings, name, own))
                self.idle = {key: switch for key, switch in self.idle.items() if not self._serves(key, own, name)}
        return SourceRules(
            common, Writing(settings.extract.format, repair.enabled), boilerplate.enabled, tuple(numbers)
        )

    @staticmethod
    def _serves(key: str, own: Filter, name: str) -> bool:
        """A setting for all sources has an effect if one source turns its filter on."""
        return key.startswith(f"{name}.") and key not in idle_settings(own.settings, name, is_on=True)

    def _number(self, key: object, name: str, own: Filter) -> int:
        if key not in self._numbers:
            self._numbers[key] = len(self.filters)
            self.filters.append((name, own))
        return self._numbers[key]


def _by_source(values: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """A source's name can hold dots, so a key is read from its end."""
    found: dict[str, dict[str, Any]] = {}
    for key, value in values.items():
        if key.startswith("sources.") and not INPUT_OF_SOURCE.fullmatch(key):
            if found_custom := re.search(r"\.(custom\.\w+\.\w+)$", key):
                raise UsageError(f"A custom filter has the same settings for all sources. Set {found_custom[1]}.")
            parts = key.removeprefix("sources.").rsplit(".", 2)
            require(len(parts) == 3, f"{key} must be sources.NAME.SECTION.KEY, as in sources.code.gopher.enabled.")
            found.setdefault(parts[0], {})[".".join(parts[1:])] = value
    return found
