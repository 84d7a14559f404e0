"""The dataset card. It holds no text or URL from the web."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from webtext.core.inert import one_line
from webtext.corpus.manifest import SPLITS, Manifest
from webtext.corpus.texts import text_schema
from webtext.curate.filters.selection import with_later_settings
from webtext.curate.lineage import Entry, selected_from
from webtext.curate.report.findings import finding_lines
from webtext.curate.report.funnel import funnel_rows
from webtext.curate.settings import CardSettings

CARD = "README.md"

_RULE_SETS = {
    "gopher_repetition": "Gopher (repetition)",
    "gopher": "Gopher (quality)",
    "c4": "C4",
    "fineweb": "FineWeb",
}
_USER_PIPELINE = "By a Beam pipeline of its owner. The ledger has only the drops that it passed on."
_HAS_CONDITION = " The manifest has the condition."
_OTHER_FILES = re.compile(r" The (?:manifest|ledger) has [a-z ]+\.$", re.MULTILINE)
_ALWAYS = "The text belongs to its publishers. Nothing was checked for truth."
_SEAL = "\n[//]: # (Once you edit this card, webtext leaves it alone. "  # which Markdown does not show
_MASKS = {"emails": "e-mail addresses", "ip_addresses": "public IP addresses", "phone_numbers": "phone numbers"}


def dataset_card(manifest: Manifest) -> str:
    return _sealed(_card(manifest, _files(manifest)))


def published_card(manifest: Manifest) -> str:
    """For a folder that has only the texts, so the card must not point to the other files."""
    columns = ", ".join(map(_code, text_schema(manifest.scores, manifest.derived).names))
    files = [
        f"- {_texts(manifest)} The columns are {columns}.",
        "- The tokens above include an end-of-text token for each document, and `token_count` does not.",
    ]
    card = _card(manifest, files).replace(_HAS_CONDITION, " Only those that meet a condition were taken.")
    return _sealed(_OTHER_FILES.sub("", card))


def _card(manifest: Manifest, files: Iterable[str]) -> str:
    counts, card = manifest.counts, CardSettings(**manifest.settings.get("card", {}))
    present = [split for split in SPLITS if counts["outcomes"][split]]
    suffix = manifest.shards[0].text.rpartition(".")[2]
    lines = [
        "---",
        *_for_the_hub(card),
        "configs:",
        "- config_name: default",
        "  data_files:",
        *(f"  - split: {split}\n    path: {split}/*.{suffix}" for split in present),
        *(_features(manifest) if suffix == "jsonl" else ()),
        "---",
        "",
        f"# {card.title or 'A webtext corpus'}",
        "",
        f"Corpus id: `{manifest.corpus_id}`",
        "",
        "| Source | Split | Documents | Tokens |",
        "|---|---|--:|--:|",
        *(
            f"| {_code(source)} | {split} | {totals['outcomes'][split]:,} | {totals['tokens'][split]:,} |"
            for source, totals in counts["sources"].items()
            for split in present
        ),
        "",
        "## How it was made",
        "",
        *_history(manifest.settings, manifest.lineage),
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
        *files,
        "",
        *_terms(card),
        "## Limits",
        "",
        _limits(manifest),
        "",
    ]
    return "\n".join(lines)


def _for_the_hub(card: CardSettings) -> Iterator[str]:
    """The Hub knows a licence by its id, in lower case. A string of JSON is one of YAML too."""
    if card.title:
        yield f"pretty_name: {json.dumps(card.title, ensure_ascii=False)}"
    if card.license:
        is_id = re.fullmatch(r"[A-Za-z][A-Za-z0-9.+-]*", card.license)
        yield f"license: {card.license.lower() if is_id else 'other'}"


def _terms(card: CardSettings) -> list[str]:
    licence = [f"The owner of this corpus offers it under this licence: {card.license}", ""] if card.license else []
    contact = [f"For questions, or to have a text removed: {card.contact}", ""] if card.contact else []
    return ["## Licence and contact", "", *licence, *contact] if licence or contact else []


def _texts(manifest: Manifest) -> str:
    kind = "JSON Lines" if manifest.shards[0].text.endswith(".jsonl") else "Parquet"
    return f"`train/`, `validation/`: the text, as {kind}."


def _files(manifest: Manifest) -> Iterator[str]:
    yield f"- {_texts(manifest)}"
    if manifest.has_tokens:
        yield "- `tokens/`: the same documents in the same order, in Megatron-LM's indexed format."
    yield "- `ledger/`: what became of every link and document, and why."
    if "filter" in manifest.settings or manifest.lineage:  # WriteCorpus does not know what came before it
        yield "- `report.html`: charts, and samples of what was kept and dropped."
    yield "- `manifest.json`: all settings, totals and file hashes. `webtext verify` checks them."


def is_edited(card: str, manifest: Manifest | None) -> bool:
    """A card ends with a hash of the rest. One from an earlier release has none, and is compared with ours."""
    card = card.replace("\r\n", "\n")
    if _SEAL in card:
        return card != _sealed(card.rpartition(_SEAL)[0])
    return not (manifest and _sealed(card) == dataset_card(manifest))


def _sealed(card: str) -> str:
    return f"{card}{_SEAL}{hashlib.sha256(card.encode()).hexdigest()[:16]})\n"


def _features(manifest: Manifest) -> Iterator[str]:
    """`datasets` would guess the types from the first lines, in which a column can be all null."""
    yield "dataset_info:\n  features:"
    for column in text_schema(manifest.scores, manifest.derived):
        yield f'  - name: "{column.name}"\n    dtype: {"float64" if column.name in manifest.scores else column.type}'


def _history(settings: dict[str, Any], lineage: list[Entry]) -> Iterator[str]:
    """Yield a list of what was done. Under each corpus that gave documents, a list tells how that was made."""
    selected = selected_from(lineage)
    for parent in lineage:
        named = f"corpus `{parent['corpus_id'][:12]}`, which has {parent['documents']:,} documents"
        if parent["relation"] != "against":
            named += f", as the source {_code(parent['name'])}" if "name" in parent else ""
            condition = _HAS_CONDITION if parent.get("where") else ""
            yield f"- {'Selected' if selected else 'Built'} from {named}.{condition} That was made so:"
            yield from (f"  {line}" for line in _history(parent["settings"], parent["lineage"]))
            if not selected_from(parent["lineage"]):
                yield f"  - {_validation(parent['settings'])}"
    if len(selected) > 1:
        yield f"- Merged. {_near_duplicates(settings)}"
    elif not selected:  # the settings of a selection repeat those of its parent
        yield from (f"- {fact}" for fact in (_recipe(settings) if "filter" in settings else [_USER_PIPELINE]))
    for first in selected[:1]:  # all have these two alike
        yield from (f"- {_score(name, settings['score'][name])}" for name in first.get("added_scores", ()))
        yield from (f"- {fact}" for fact in _mixture(first.get("mixture", {})))
    for parent in (parent for parent in lineage if parent["relation"] == "against"):
        yield f"- Without what is in corpus `{parent['corpus_id'][:12]}`, which has {parent['documents']:,} documents."


def _mixture(mixture: dict[str, Any]) -> Iterator[str]:
    """Like a condition, its SQL can hold an address, so the card does not quote it."""
    if mixture.get("copies"):
        yield "Each document got a number of copies, by a rule. The manifest has the rule."
    if weights := mixture.get("weights"):
        yield f"Mixed by tokens, with the weights {', '.join(f'{_code(name)} {weights[name]:g}' for name in weights)}."
    if mixture.get("tokens"):
        yield f"A budget of {mixture['tokens']:,} tokens for the train split."
    if weights or mixture.get("tokens"):
        order = "in a chosen order. The manifest has the order." if mixture["order_by"] else "by a hash of their id."
        yield f"Documents were taken {order}"


def _score(name: str, score: dict[str, Any]) -> str:
    ends = (("min", "at least"), ("max", "at most"))
    limits = "".join(f", {word} {score[end]}" for end, word in ends if score[end] is not None)
    limits += " for the documents that have one" if limits and score.get("keep_unscored") else ""
    return f"Score {_code(name)}: by {_code(score['model'])}{limits}."


def _near_duplicates(settings: dict[str, Any]) -> str:
    return f"Near-duplicates: dropped at a Jaccard similarity of {settings['dedup']['threshold']} over word 5-grams."


def _validation(settings: dict[str, Any]) -> str:
    return f"Validation: {settings['split']['validation'] * 100:g}% of the documents, by a hash of their text."


def _recipe(stored: dict[str, Any]) -> Iterator[str]:
    settings = with_later_settings(stored)
    filters, classifier, offensive = settings["filter"], settings["classifier"], settings["offensive"]
    extract, repair = settings["extract"], "repaired with ftfy" if settings["repair"]["enabled"] else "not repaired"
    yield f"Main text by {extract['engine']}{', as Markdown' * (extract['format'] == 'markdown')}, {repair}."
    length = f" At least {filters['min_tokens']} tokens." if filters["min_tokens"] else ""
    detector = f", as {_code(settings['language']['model'])} tells them" if settings["language"]["model"] else ""
    yield f"Languages: {', '.join(filters['languages']) or 'any'}{detector}.{length}"
    yield f"Wikipedia and its copies: {'dropped' if filters['wikipedia'] else 'kept'}."
    if filters["adult"] != "off":
        yield f"Adult pages: dropped by their own labels{', and by their words' if filters['adult'] == 'text' else ''}."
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
    if custom := [*filters["custom"], *filters.get("stages", ())]:
        yield f"Custom filters: {_codes(custom)}."
    if masked := [name for key, name in _MASKS.items() if settings["mask"][key]]:
        yield f"Masked: {', '.join(masked)}."
    if benchmarks := settings["decontaminate"]["files"]:
        yield f"Runs of {settings['decontaminate']['run_words']} words shared with {_codes(benchmarks)}: removed."
    yield _near_duplicates(settings)
    if settings["dedup"]["paragraphs"]:
        yield f"Paragraphs that stand in {settings['dedup']['paragraph_documents']} or more documents: kept once."
    yield from (_score(name, score) for name, score in settings.get("score", {}).items())
    for source, changes in settings.get("sources", {}).items():
        yield f"The source {_code(source)} has other values for {_codes(changes)}. The manifest has them."


def _writing(manifest: Manifest) -> Iterator[str]:
    settings = manifest.settings
    yield "Each document has kept its side of the split." if selected_from(manifest.lineage) else _validation(settings)
    if repeats := manifest.counts.get("repeats"):
        yield f"{repeats:,} documents in train repeat another, on purpose. Their ids say so, and they count as read."
    tokenizer = (
        "byte-level BPE, trained on the train split"
        if settings["tokenizer"].get("train")
        else _code(manifest.tokenizer.name)
    )
    yield f"Tokenizer: {tokenizer}, with {manifest.tokenizer.vocab_size:,} tokens."
    for note in manifest.counts["damaged_inputs"]:
        yield f"Only the readable part of {_code(note['input'])}, which is damaged."


def _findings(counts: dict[str, Any]) -> list[str]:
    """They hold the names of files, so they are indented as code, in which nothing is markup."""
    lines = [f"    {one_line(line)}" for line in finding_lines(counts)]
    return ["## What the filters found", "", *lines, ""] if lines else []


def _limits(manifest: Manifest) -> str:
    def by_origin(was_done: Callable[[dict[str, Any]], bool]) -> set[bool | None]:
        return set(_for_each_origin(was_done, manifest.settings, manifest.lineage, manifest.counts["records"]))

    def tell(was_done: Callable[[dict[str, Any]], bool], always: str, partly: str, never: str) -> list[str]:
        done = by_origin(was_done)
        return [] if done == {None} else [always] if done == {True} else [partly, always] if True in done else [never]

    drops_adult = True in by_origin(lambda settings: settings["filter"]["adult"] != "off")
    offence = tell(
        lambda settings: settings["offensive"]["drop"],
        "Offence was filtered only by lists, which miss much and also remove harmless text.",
        "Only a part was filtered for offence.",
        f"{'Apart from adult pages, nothing' if drops_adult else 'Nothing'} was filtered for offence.",
    )
    personal = tell(
        lambda settings: any(settings["mask"].values()),
        "Masks go by patterns: they miss some, and leave names, postal addresses and URLs as they are.",
        "Only a part was masked.",
        "Personal data was left in.",
    )
    return " ".join([_ALWAYS, *offence, *personal])


def _for_each_origin(
    was_done: Callable[[dict[str, Any]], bool], settings: dict[str, Any], lineage: list[Entry], records: int | None
) -> Iterator[bool | None]:
    """Tell whether a thing was done to the documents of each origin. Of a user's own pipeline, that is unknown."""
    is_selection = bool(selected_from(lineage))
    parents = [parent for parent in lineage if parent["relation"] != "against"]
    if not is_selection and "filter" in settings and was_done(with_later_settings(settings)):
        yield True
        return
    for parent in parents:
        yield from _for_each_origin(was_done, parent["settings"], parent["lineage"], parent.get("records"))
    if not is_selection and records != sum(parent["documents"] for parent in parents):  # it also read other inputs
        yield False if "filter" in settings else None


def _codes(names: Iterable[str]) -> str:
    return ", ".join(map(_code, names))


def _code(name: str) -> str:
    return f"`{re.sub(r'[^A-Za-z0-9 ._/:-]', '_', name)}`"
