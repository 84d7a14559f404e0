"""From values with dotted keys to the tree of settings. It imports every filter, which the tree itself does not."""

import re
from collections.abc import Mapping
from typing import Any

from webtext.core.errors import UsageError, require, suggestion
from webtext.core.settings import build_section, convert, setting_types
from webtext.corpus.ledger import TEXT
from webtext.curate.filters.selection import built_in
from webtext.curate.languages.norms import BY_LANGUAGE
from webtext.curate.settings import SECTIONS, CurationSettings, InputSettings, ScoreSettings

# Beside input.* and the filters' sections. The other keys of these sections also act on links, or across sources.
_FOR_ONE_SOURCE = ("filter.languages", "filter.min_tokens", "filter.custom", "boilerplate.enabled", "repair.enabled")
_SCORE_NAME = re.compile(r"[a-z][a-z0-9_]*")


def filter_setting_types() -> dict[str, Any]:
    return {key: hint for name, kind in built_in().items() for key, hint in setting_types(kind.Settings, name).items()}


def build_settings(values: Mapping[str, Any]) -> CurationSettings:
    values = _with_fixed_limits(values)
    settings = CurationSettings(
        **{name: build_section(kind, name, values) for name, kind in SECTIONS.items()},
        filters={name: build_section(kind.Settings, name, values) for name, kind in built_in().items()},
        scores=_scores(values),
        custom=_custom(values),
        sources=_sources(values),
        names_engine="extract.engine" in values,
    )
    for source in settings.sources:
        settings.of(source)  # which checks its values
    return settings


def _with_fixed_limits(values: Mapping[str, Any]) -> dict[str, Any]:
    """A limit that the user has set holds in every language. Where it is English's own, only `fixed` can tell."""
    result = dict(values)
    for key in sorted(values, key=lambda key: (key.startswith("sources."), key)):
        section, _, name = (rule := ".".join(key.split(".")[-2:])).partition(".")
        is_limit = rule in BY_LANGUAGE and (key == rule or key.startswith("sources."))
        if is_limit and values[key] == getattr(built_in()[section].Settings, name):
            fixed = f"{key.removesuffix(name)}fixed"
            before = convert(fixed, result.get(fixed, result.get(f"{section}.fixed", ())), tuple[str, ...])
            result[fixed] = tuple(sorted({*before, name}))
    return result


def _scores(values: Mapping[str, Any]) -> dict[str, ScoreSettings]:
    """In the order of their names."""
    scores = {}
    for name in sorted({key.split(".")[1] for key in values if key.startswith("score.")}):
        is_free = bool(_SCORE_NAME.fullmatch(name)) and name not in (*TEXT.names, "split", "tokens")
        require(is_free, f"score.{name}: name a score in lower case, as in score.edu.model, and not as another column.")
        require(f"score.{name}" not in values, f"score.{name} is no setting. Did you mean score.{name}.model?")
        score = scores[name] = build_section(ScoreSettings, f"score.{name}", values)
        require(bool(score.model), f"score.{name} has no model. Set score.{name}.model.")
        require(None in (score.min, score.max) or score.min <= score.max, f"score.{name}.min is above its max.")
    return scores


def _custom(values: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    custom: dict[str, dict[str, Any]] = {}
    for key, value in values.items():
        if key.startswith("custom."):
            name, _, setting = key.removeprefix("custom.").partition(".")
            require(bool(setting), f"{key} must be custom.NAME.KEY, as in custom.Topic.limit.")
            custom.setdefault(name, {})[setting] = value
    return custom


def _sources(values: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """A source's name can hold dots, so a key is read from its end."""
    allowed = [*_FOR_ONE_SOURCE, *setting_types(InputSettings, "input"), *filter_setting_types()]
    sources: dict[str, dict[str, Any]] = {}
    for key, value in values.items():
        if not key.startswith("sources."):
            continue
        if of_custom := re.search(r"\.(custom\.\w+\.\w+)$", key):
            raise UsageError(f"A custom filter has the same settings for all sources. Set {of_custom[1]}.")
        parts = key.removeprefix("sources.").rsplit(".", 2)
        require(len(parts) == 3, f"{key} must be sources.NAME.SECTION.KEY, as in sources.code.gopher.enabled.")
        source, setting = parts[0], ".".join(parts[1:])
        require(setting in allowed, f"{key} is not a setting that one source can have.{suggestion(setting, allowed)}")
        sources.setdefault(source, {})[setting] = value
    return sources
