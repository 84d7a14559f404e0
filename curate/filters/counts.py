"""What the filters did to one document, as the ledger says it and as counts that add up over a corpus."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from webtext.curate.document import Document
from webtext.curate.records import Drop, Reason

MAX_DETAIL = 300  # characters of a filter's reason
FilterCounts = Counter[str]  # by path in the manifest's counts, with NUL between its parts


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
    notes = document.notes
    counts = Counter({f"switched_off\0{rule}\0{document.language}": 1 for rule in sorted(notes.switched_off)})
    for name in notes.benchmarks:
        counts[f"benchmarks\0{name}\0documents"] = 1
        counts[f"benchmarks\0{name}\0dropped"] = int(drop is not None)
    if drop and drop.rule:
        counts[f"rules\0{drop.rule}"] = 1
        if drop.rule.startswith("custom.") and len(drop.detail) >= MAX_DETAIL:
            counts[f"long_reasons\0{drop.rule}"] = 1
    for (rule, unit), amount in () if drop else notes.findings.items():
        counts[f"findings\0{rule}\0documents"] = 1
        counts[f"findings\0{rule}\0amount\0{unit}"] = amount
    return counts


def for_manifest(counts: FilterCounts, benchmarks: Mapping[str, Mapping[str, int]]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for name, passages in benchmarks.items():
        nested.setdefault("benchmarks", {})[name] = {**passages, "documents": 0, "dropped": 0}
    for path in sorted(counts):
        *parents, last = path.split("\0")
        table = nested
        for part in parents:
            table = table.setdefault(part, {})
        table[last] = counts[path]
    for finding in nested.get("findings", {}).values():
        finding["unit"], finding["amount"] = " or ".join(finding["amount"]), sum(finding["amount"].values())
    return nested
