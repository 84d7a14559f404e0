"""The dataset card. It holds no text or URL from the web."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from webtext.core.inert import one_line
from webtext.corpus.manifest import SPLITS, Manifest
from webtext.corpus.texts import text_schema
from webtext.curate.report.findings import finding_lines
from webtext.curate.report.funnel import funnel_rows

_RULE_SETS = {
    "gopher_repetition": "Gopher (repetition)",
    "gopher": "Gopher (quality)",
    "c4": "C4",
    "fineweb": "FineWeb",
}
_OWN_PIPELINE = "By a Beam pipeline of its owner. The ledger has only the drops that it passed on."
_ALWAYS = "The text belongs to its publishers. Nothing was checked for truth."
_MASKS = {"emails": "e-mail addresses", "ip_addresses": "public IP addresses", "phone_numbers": "phone numbers"}


def dataset_card(manifest: Manifest) -> str:
    counts = manifest.counts
    has_recipe = "filter" in manifest.settings  # WriteCorpus does not know what came before it
    present = [split for split in SPLITS if counts["outcomes"][split]]
    suffix = manifest.shards[0].text.rpartition(".")[2]
    lines = [
        "---",
        "configs:",
        "- config_name: default",
        "  data_files:",
        *(f"  - split: {split}\n    path: {split}/*.{suffix}" for split in present),
        *(_features(manifest) if suffix == "jsonl" else ()),
        "---",
        "",
        "# A webtext corpus",
        "",
        f"Corpus id: `{manifest.corpus_id}`",
        "",
        "| Source | Split | Documents | Tokens |",
        "|---|---|--:|--:|",
        *(
            f"| {_code(source)} | {split} | {own['outcomes'][split]:,} | {own['tokens'][split]:,} |"
            for source, own in counts["sources"].items()
            for split in present
        ),
        "",
        "## How it was made",
        "",
        *(f"- {fact}" for fact in (_recipe(manifest) if has_recipe else [_OWN_PIPELINE] * (not manifest.lineage))),
        *(f"- {fact}" for fact in _lineage(manifest)),
        *(f"- {fact}" for fact in _writing(manifest)),
        "",
        "| Step | Removed | Left |",
        "|---|--:|--:|",
        *(
            f"| {label} | {f'{removed:,}' if removed else ''} | {left:,} |"
            for label, removed, left in funnel_rows(counts)
        ),
        "",
        *_findings(counts),
        "## Files",
        "",
        f"- `train/`, `validation/`: the text, as {'JSON Lines' if suffix == 'jsonl' else 'Parquet'}.",
        *["- `tokens/`: the same documents in the same order, in Megatron-LM's indexed format."] * manifest.has_tokens,
        "- `ledger/`: what became of every link and document, and why.",
        *["- `report.html`: charts, and samples of what was kept and dropped."]
        * (has_recipe or bool(manifest.lineage)),
        "- `manifest.json`: all settings, totals and file hashes. `webtext verify` checks them.",
        "",
        "## Limits",
        "",
        _limits(manifest.settings) if has_recipe else _ALWAYS,
        "",
    ]
    return "\n".join(lines)


def _features(manifest: Manifest) -> Iterator[str]:
    """`datasets` would guess the types from the first lines, in which a column can be all null."""
    yield "dataset_info:\n  features:"
    for column in text_schema(manifest.scores):
        yield f'  - name: "{column.name}"\n    dtype: {"float64" if column.name in manifest.scores else column.type}'


def _lineage(manifest: Manifest) -> Iterator[str]:
    for parent in manifest.lineage:
        named = f"corpus `{parent['corpus_id'][:12]}`, which has {parent['documents']:,} documents"
        condition = " The manifest has the condition." * bool(parent.get("where"))
        yield (
            f"Selected from {named}.{condition}" if parent["relation"] == "selected" else f"Without what is in {named}."
        )


def _recipe(manifest: Manifest) -> Iterator[str]:
    settings = manifest.settings
    filters, classifier, offensive = settings["filter"], settings["classifier"], settings["offensive"]
    extract, repair = settings["extract"], "repaired with ftfy" if settings["repair"]["enabled"] else "not repaired"
    yield f"Main text by {extract['engine']}{', as Markdown' * (extract['format'] == 'markdown')}, {repair}."
    length = f" At least {filters['min_tokens']} tokens." if filters["min_tokens"] else ""
    yield f"Languages: {', '.join(filters['languages']) or 'any'}.{length}"
    yield f"Wikipedia and its copies: {'dropped' if filters['wikipedia'] else 'kept'}."
    if settings["boilerplate"]["enabled"]:
        yield f"Lines that stand on {settings['boilerplate']['min_pages']} or more pages of one site: removed."
    if rule_sets := [name for section, name in _RULE_SETS.items() if settings[section]["enabled"]]:
        yield f"The rules of {', '.join(rule_sets)}. The manifest has their thresholds."
    if lists := [*offensive["words"], *offensive["domains"]]:
        yield f"Offensive text: {'dropped' if offensive['drop'] else 'measured, but kept,'} by {_codes(lists)}."
    if classifier["model"]:
        by_rule = {
            "threshold": f"from a score of {classifier['threshold']}",
            "pareto": f"by a Pareto rule of shape {classifier['shape']}",
        }
        yield f"Quality classifier {_code(classifier['model'])}: documents are kept {by_rule[classifier['keep']]}."
    if filters["custom"]:
        yield f"Custom filters: {_codes(filters['custom'])}."
    if masked := [name for key, name in _MASKS.items() if settings["mask"][key]]:
        yield f"Masked: {', '.join(masked)}."
    if benchmarks := settings["decontaminate"]["files"]:
        yield f"Runs of {settings['decontaminate']['run_words']} words shared with {_codes(benchmarks)}: removed."
    yield f"Near-duplicates: dropped at a Jaccard similarity of {settings['dedup']['threshold']} over word 5-grams."
    if settings["dedup"]["paragraphs"]:
        yield f"Paragraphs that stand in {settings['dedup']['paragraph_documents']} or more documents: kept once."
    for name, own in settings.get("score", {}).items():
        limits = "".join(
            f", {word} {own[end]}" for end, word in (("min", "at least"), ("max", "at most")) if own[end] is not None
        )
        yield f"Score {_code(name)}: by {_code(own['model'])}{limits}."
    for source, changes in settings.get("sources", {}).items():
        yield f"The source {_code(source)} has other values for {_codes(changes)}. The manifest has them."


def _writing(manifest: Manifest) -> Iterator[str]:
    settings = manifest.settings
    yield f"Validation: {settings['split']['validation'] * 100:g}% of the documents, by a hash of their text."
    tokenizer = (
        "byte-level BPE, trained on the train split"
        if settings["tokenizer"]["train"]
        else _code(manifest.tokenizer.name)
    )
    yield f"Tokenizer: {tokenizer}, with {manifest.tokenizer.vocab_size:,} tokens."
    for note in manifest.counts["damaged_inputs"]:
        yield f"Only the readable part of {_code(note['input'])}, which is damaged."


def _findings(counts: dict[str, Any]) -> list[str]:
    """They hold the names of files, so they are indented as code, in which nothing is markup."""
    lines = [f"    {one_line(line)}" for line in finding_lines(counts)]
    return ["## What the filters found", "", *lines, ""] if lines else []


def _limits(settings: dict[str, Any]) -> str:
    offence = "Offence was filtered only by lists, which miss much and also remove harmless text."
    personal = "Masks go by patterns: they miss some, and leave names, postal addresses and URLs as they are."
    return " ".join(
        [
            _ALWAYS,
            offence if settings["offensive"]["drop"] else "Nothing was filtered for offence.",
            personal if any(settings["mask"].values()) else "Personal data was left in.",
        ]
    )


def _codes(names: Iterable[str]) -> str:
    return ", ".join(map(_code, names))


def _code(name: str) -> str:
    return f"`{re.sub(r'[^A-Za-z0-9 ._/:-]', '_', name)}`"
