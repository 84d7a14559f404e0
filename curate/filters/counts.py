"""What the filters did to one document, as the ledger says it and as counts that add up over a corpus."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from webtext.curate.document import Document
from webtext.curate.records import Drop, Reason

MAX_DETAIL = 300  # characters of a filter's reason
FilterCounts = dict[str, Any]  # numbers, nested as in the manifest's counts


def counted(amount: int, unit: str) -> str:
    """
    >>> counted(1, "lines removed"), counted(1200, "documents")
    ('1 line removed', '1,200 documents')
    """
    noun, space, rest = unit.partition(" ")
    return f"{amount:,} {noun.removesuffix('s') if amount == 1 else noun}{space}{rest}"


def describe(document: Document, drop: Drop | None) -> str | None:
    """Return the ledger's detail. A drop's also tells of the edits before it, which can be its real cause."""
    notes = document.notes
    if drop and drop.reason is Reason.LANGUAGE:
        return drop.detail  # a bare code, which the report counts
    parts = [f"{drop.rule}: {drop.detail}" if drop.rule else drop.detail] if drop else []
    for (rule, unit), amount in notes.findings.items():
        parts.append(", ".join(filter(None, (f"{rule}: {counted(amount, unit)}", notes.remarks.get(rule)))))
    if notes.earlier_detail is not None:
        parts.append(notes.earlier_detail)
    elif not drop:
        parts += [f"benchmark: {name}" for name in notes.benchmarks]
        parts += [f"classifier: {document.metadata['classifier']}"] if "classifier" in document.metadata else []
    return "; ".join(filter(None, parts)) or None


def count(document: Document, drop: Drop | None) -> FilterCounts:
    notes, findings = document.notes, dict[str, Any]()
    for (rule, unit), amount in () if drop else notes.findings.items():
        findings.setdefault(rule, {"documents": 1, "amount": {}})["amount"][unit] = amount
    counts: FilterCounts = {
        "switched_off": {rule: {document.language: 1} for rule in sorted(notes.switched_off)},
        "benchmarks": {name: {"documents": 1, "dropped": int(drop is not None)} for name in notes.benchmarks},
        "findings": findings,
    }
    if drop and drop.rule:
        counts["rules"] = {drop.rule: 1}
        if drop.rule.startswith("custom.") and len(drop.detail) >= MAX_DETAIL:
            counts["long_reasons"] = {drop.rule: 1}
    return {name: table for name, table in counts.items() if table}


def add_up(counts: Iterable[FilterCounts]) -> FilterCounts:
    """Names come out sorted, and empty tables are left out.

    >>> add_up([{"rules": {"b": 1}, "findings": {}}, {"rules": {"a": 0, "b": 2}}])
    {'rules': {'a': 0, 'b': 3}}
    """
    parts = defaultdict(list)
    for each in counts:
        for name, part in each.items():
            if part != {}:
                parts[name].append(part)
    return {name: add_up(same) if isinstance(same[0], dict) else sum(same) for name, same in sorted(parts.items())}


def for_manifest(counts: FilterCounts, benchmarks: Mapping[str, Mapping[str, int]]) -> dict[str, Any]:
    """`benchmarks` has the passages of each, which is listed even if no document shares one."""
    counts, unhit = add_up([counts]), {"documents": 0, "dropped": 0}
    hits = counts.pop("benchmarks", {})
    tables = {name: {**passages, **unhit, **hits.get(name, {})} for name, passages in benchmarks.items()}
    for finding in counts.get("findings", {}).values():
        finding["unit"], finding["amount"] = " or ".join(finding["amount"]), sum(finding["amount"].values())
    return ({"benchmarks": tables} if tables else {}) | counts
