"""The funnel, from links in to tokens out."""

from typing import Any, NamedTuple

from webtext.core.figures import share
from webtext.core.inert import one_line
from webtext.core.tables import table
from webtext.corpus.manifest import SPLITS
from webtext.curate.records import Reason, Skipped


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


def selection_table(counts: dict[str, Any]) -> str:
    """Show what one `select` did, and then what each source has in the new corpus."""
    selection = counts["selection"]
    left = selection["documents"]
    rows = [("", "change", "documents"), ("read", "", f"{left:,}")]
    changes = [(name, -selection["dropped"][name]) for name in sorted(selection["dropped"], key=_place_in_select)]
    for name, change in [*changes, ("repeats", selection["repeats"])]:
        if change:
            left += change
            rows.append((f"  {name}", f"{change:+,}", f"{left:,}"))
    sources = [("source", "train", "tokens", "share", "validation", "tokens")]
    several = [("all", counts)] if len(counts["sources"]) > 1 else []
    for name, totals in [*counts["sources"].items(), *several]:
        train, validation = ((f"{totals['outcomes'][split]:,}", f"{totals['tokens'][split]:,}") for split in SPLITS)
        part = share(totals["tokens"]["train"], counts["tokens"]["train"])
        sources.append((one_line(name), *train, part, *validation))
    return f"{table(rows)}\n\n{table(sources)}"


def _place_in_select(cause: str) -> int:
    causes = ("select.where", Reason.REMOVED, Reason.DUPLICATE, "score.", "select.")
    return next(place for place, start in enumerate(causes) if cause.startswith(start))


def funnel_table(counts: dict[str, Any]) -> str:
    read, outcomes = max(counts["read"], 1), counts["outcomes"]
    rows = [("", "removed", "left", "share", "")]
    for label, removed, left in funnel_rows(counts):
        name, minus = (label, "") if removed is None else (f"  {label}", f"{removed:,}")
        rows.append((name, minus, f"{left:,}", f"{left / read:.1%}", ""))
    if outcomes["pending"]:
        rows.append(("pending", "", f"{outcomes['pending']:,}", f"{outcomes['pending'] / read:.1%}", ""))
    elif any(outcomes[split] for split in SPLITS):
        for split in SPLITS:
            tokens = f"{counts['tokens'][split]:,} tokens"
            rows.append((split, "", f"{outcomes[split]:,}", f"{outcomes[split] / read:.1%}", tokens))
    return table(rows)
