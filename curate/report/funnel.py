"""The funnel, from links in to tokens out."""

from typing import Any, NamedTuple

from curate.corpus.manifest import SPLITS
from curate.records import Reason, Skipped


class Row(NamedTuple):
    label: str
    removed: int | None
    left: int


def funnel_rows(counts: dict[str, Any]) -> list[Row]:
    left = counts["read"]
    rows = [Row("read", None, left)]
    removed = counts["skipped"] | counts["reasons"]
    for name in (*Skipped, *Reason):
        if removed.get(name):
            left -= removed[name]
            rows.append(Row(name, removed[name], left))
    return rows


def funnel_table(counts: dict[str, Any]) -> str:
    read, outcomes = max(counts["read"], 1), counts["outcomes"]
    lines = [f"{'':<20}{'removed':>12}{'left':>12}{'share':>9}"]
    for label, removed, left in funnel_rows(counts):
        name, minus = (label, "") if removed is None else (f"  {label}", f"{removed:,}")
        lines.append(f"{name:<20}{minus:>12}{left:>12,}{left / read:>9.1%}")
    if outcomes["pending"]:
        lines.append(f"{'pending':<32}{outcomes['pending']:>12,}{outcomes['pending'] / read:>9.1%}")
    elif any(outcomes[split] for split in SPLITS):
        for split in SPLITS:
            share = f"{outcomes[split] / read:>9.1%}"
            lines.append(f"{split:<32}{outcomes[split]:>12,}{share}{counts['tokens'][split]:>16,} tokens")
    return "\n".join(lines)
