"""The dataset card. It holds no text or URL from the web."""

import re

from curate.corpus.manifest import SPLITS, Manifest
from curate.report.funnel import funnel_rows


def dataset_card(manifest: Manifest) -> str:
    counts, settings = manifest.counts, manifest.settings
    present = [split for split in SPLITS if counts["outcomes"][split]]
    languages = ", ".join(settings["filter"]["languages"]) or "any"
    lines = [
        "---",
        "configs:",
        "- config_name: default",
        "  data_files:",
        *(f"  - split: {split}\n    path: {split}/*.parquet" for split in present),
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
        f"- Main text by {settings['extract']['engine']}, repaired with ftfy.",
        f"- Languages: {languages}. At least {settings['filter']['min_tokens']} tokens.",
        f"- Wikipedia and its copies: {'dropped' if settings['filter']['wikipedia'] else 'kept'}.",
        f"- Near-duplicates: dropped at a Jaccard similarity of {settings['dedup']['threshold']} over word 5-grams.",
        f"- Validation: {settings['split']['validation'] * 100:g}% of the documents, by a hash of their text.",
        f"- Tokenizer: {_code(manifest.tokenizer.name)}, with {manifest.tokenizer.vocab_size:,} tokens.",
        *(
            f"- Only the readable part of {_code(note['input'])}, which is damaged."
            for note in counts["damaged_inputs"]
        ),
        "",
        "| Step | Removed | Left |",
        "|---|--:|--:|",
        *(
            f"| {label} | {f'{removed:,}' if removed else ''} | {left:,} |"
            for label, removed, left in funnel_rows(counts)
        ),
        "",
        "## Files",
        "",
        "- `train/`, `validation/`: the text, as Parquet.",
        "- `tokens/`: the same documents in the same order, in Megatron-LM's indexed format.",
        "- `ledger/`: what became of every link and document, and why.",
        "- `manifest.json`: all settings, totals and file hashes. `webtext verify` checks them.",
        "",
        "## Limits",
        "",
        "The text belongs to its publishers. Nothing was filtered for truth, offence or personal data.",
        "",
    ]
    return "\n".join(lines)


def _code(name: str) -> str:
    return f"`{re.sub(r'[^A-Za-z0-9 ._/-]', '_', name)}`"
