"""Tell what became of one link or document, and show its text."""

import argparse
import contextlib
import textwrap
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from webtext.core.errors import WebtextError, require
from webtext.core.inert import cut, visible
from webtext.core.progress import say
from webtext.curate.records import BEFORE_EXTRACTION, valid_unicode

if TYPE_CHECKING:
    from webtext.core.storage import Location
    from webtext.curate.extract.extracted import Extracted
    from webtext.curate.settings import CurationSettings

_MOST_ROWS = 20
_OPENING_CHARACTERS = 400  # of each text, when several rows match


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="the output of `webtext dataset`")
    parser.add_argument("query", metavar="URL_OR_ID", help="a URL in any spelling, an id, or the input's own id")
    parser.add_argument("--page", metavar="OUT.html", help="also write a view of the page's kept and dropped blocks")


def run(args: argparse.Namespace) -> int:
    from webtext.core.storage import Location
    from webtext.corpus.manifest import MANIFEST, Manifest
    from webtext.curate.report.explain import describe, find_rows

    folder = Location.parse(args.folder)
    if (folder / MANIFEST).exists():
        Manifest.read(folder)  # refuses a newer format
    # The second is left by a run that made no corpus, in a folder that already had one.
    ledgers = [ledger for ledger in (folder / "ledger", folder / "work" / "ledger") if ledger.files(".parquet")]
    require(bool(ledgers), f"{folder} has no ledger. Give the --out folder of `webtext dataset`.")
    by_ledger = {ledger: rows for ledger in ledgers if (rows := find_rows(ledger, valid_unicode(args.query).strip()))}
    if not by_ledger:
        raise WebtextError(
            f"{args.query} is not in the ledger of {folder}. Self posts, posts over 18 or with a low score, "
            "and links outside a --sample are only counted."
        )
    for ledger, rows in by_ledger.items():
        if len(ledgers) > 1:
            print(f"In {ledger}:")
        print(describe(ledger, rows[:_MOST_ROWS], _texts(args.folder, rows[:_MOST_ROWS])))
        if len(rows) > _MOST_ROWS:
            say(f"{len(rows) - _MOST_ROWS:,} more rows match.")
    if args.page:
        _write_view(folder, next(iter(by_ledger.values())), args.page)
    return 0


def _texts(path: str, rows: list[dict[str, Any]]) -> dict[str, str]:
    """Return what to show under each row, by its id. A dropped text is not stored, so it is extracted again."""
    from webtext.core.storage import Location
    from webtext.corpus.manifest import SPLITS
    from webtext.curate.corpus import Corpus
    from webtext.curate.document import Document
    from webtext.pipelines.origins import recorded_mask

    kept, texts = [row["id"] for row in rows if row["outcome"] in SPLITS], {}
    if kept:
        texts = {row["id"]: ("text", row["text"]) for row in Corpus(path).look_up(SPLITS, ["text"], kept)}
    elif len(rows) == 1 and rows[0]["reason"] not in (None, *BEFORE_EXTRACTION):
        with contextlib.suppress(WebtextError):  # the ledger's rows are worth showing without it
            extracted, settings = _extract_again(Location.parse(path), rows[0])
            text = extracted.as_document(Document(), settings.writing).text
            try:
                masked = recorded_mask(Location.parse(path), rows[0]["source"])
                texts[rows[0]["id"]] = "text, before any filter", masked(text)
            except WebtextError as refusal:
                say(str(refusal))
    return {
        name: f"{label}\n" + textwrap.indent(visible(cut(text, _OPENING_CHARACTERS) if len(texts) > 1 else text), "  ")
        for name, (label, text) in texts.items()
        if text
    }


def _extract_again(folder: "Location", row: dict[str, Any]) -> tuple["Extracted", "CurationSettings"]:
    from webtext.curate.extract.sandbox import Sandbox
    from webtext.pipelines.origins import find_origin, recorded_settings

    settings = recorded_settings(folder)
    with contextlib.closing(Sandbox()) as sandbox:
        return sandbox.extract(find_origin(folder, row, settings), settings.extract, with_blocks=True), settings


def _write_view(folder: "Location", rows: list[dict[str, Any]], path: str) -> None:
    from webtext.core.storage import Location
    from webtext.curate.report.blocks import Shown, blocks_page
    from webtext.pipelines.origins import recorded_mask

    row = min(rows, key=lambda row: (row["reason"] in BEFORE_EXTRACTION, row["reason"] is not None))
    name = row["url"] or row["source_id"] or row["id"]
    require(row["reason"] != "removed", f"{name} was removed, so its page is not shown.")
    extracted, settings = _extract_again(folder, row)
    extracted.require_text(name)
    masked = recorded_mask(folder, row["source"])
    extracted = replace(
        extracted,
        title=masked(extracted.title),
        blocks=[replace(block, text=masked(block.text)) for block in extracted.blocks],
    )
    Location.parse(path).write_bytes(blocks_page([Shown(name, extracted)], settings.extract.engine).encode())
    say(f"The blocks are shown in {path}.")
