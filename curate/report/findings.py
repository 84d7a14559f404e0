"""What the optional filters and a trained tokenizer did, in plain sentences."""

from collections import defaultdict
from typing import Any

from webtext.curate.filters.counts import counted


def finding_lines(counts: dict[str, Any]) -> list[str]:
    """No line holds text from the web, but a benchmark's name is the user's."""
    lines = [f"{rule} dropped {_documents(count)}." for rule, count in _most_first(counts.get("rules", {}))]
    for rule, finding in counts.get("findings", {}).items():
        lines.append(f"{rule}: {counted(finding['amount'], finding['unit'])}, in {_documents(finding['documents'])}.")
    for name, hits in counts.get("benchmarks", {}).items():
        line = f"{name} was found in {_documents(hits['documents'])}"
        if hits["documents"]:
            line += f" ({hits['documents'] - hits['dropped']:,} cut, {hits['dropped']:,} dropped)"
        if hits["too_short"]:
            line += f". {hits['too_short']:,} of its {hits['passages']:,} texts are too short to look for"
        lines.append(f"{line}.")

    rules_by_languages = defaultdict(list)
    for rule, languages in counts.get("switched_off", {}).items():
        rules_by_languages[", ".join(languages)].append(rule)
    for languages, rules in rules_by_languages.items():
        lines.append(f"Switched off for {languages}, where they do not fit: {', '.join(rules)}.")

    if tokenizer := counts.get("tokenizer"):
        trained, baseline = tokenizer["tokens_per_word"], tokenizer["baseline_tokens_per_word"]
        lines.append(
            f"The trained tokenizer needs {trained:.2f} tokens per word of the {tokenizer['measured_on']} text, "
            f"and {tokenizer['baseline']} needs {baseline:.2f}."
        )
    return lines


def _most_first(counts: dict[str, int]) -> list[tuple[str, int]]:
    return sorted(counts.items(), key=lambda item: -item[1])


def _documents(count: int) -> str:
    return counted(count, "documents")
