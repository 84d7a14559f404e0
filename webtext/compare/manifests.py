"""What the manifests alone tell: the settings that differ, and both funnels."""

import json
from typing import Any

from webtext.corpus.manifest import SPLITS, Manifest
from webtext.curate.filters.selection import with_later_settings
from webtext.curate.records import Reason, Skipped

Sides = dict[str, Any]  # a value for "a" and one for "b"


def different_settings(a: Manifest, b: Manifest) -> dict[str, Sides]:
    in_a, in_b = (
        _flatten(json.loads(json.dumps(with_later_settings(one.settings)))) | {"select.where": _conditions(one.lineage)}
        for one in (a, b)
    )
    return {key: {"a": in_a.get(key), "b": in_b.get(key)} for key in in_a | in_b if in_a.get(key) != in_b.get(key)}


def funnels(a: Manifest, b: Manifest) -> dict[str, Sides]:
    """Give what was read, what each step removed, and what is left, in the order of the stages."""
    in_a, in_b = _funnel(a.counts), _funnel(b.counts)
    steps = dict.fromkeys(["read", *map(str, Skipped), *map(str, Reason), *in_a, *in_b])
    return {step: {"a": in_a.get(step, 0), "b": in_b.get(step, 0)} for step in steps if step in in_a | in_b}


def _funnel(counts: dict[str, Any]) -> dict[str, int]:
    left = {split: counts["outcomes"][split] for split in SPLITS} | {"tokens": sum(counts["tokens"].values())}
    return {"read": counts["read"], **counts["skipped"], **counts["reasons"], **left}


def _conditions(lineage: list[dict[str, Any]]) -> list[str]:
    """Those of every `webtext select` that led to a corpus, the earliest first."""
    conditions = (
        where for parent in lineage for where in (*_conditions(parent.get("lineage", [])), parent.get("where"))
    )
    return list(dict.fromkeys(filter(None, conditions)))


def _flatten(settings: dict[str, Any]) -> dict[str, Any]:
    return {f"{section}.{name}": value for section, values in settings.items() for name, value in values.items()}
