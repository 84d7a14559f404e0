"""A folder for the Hugging Face Hub: the kept documents of a corpus, and a card. Nothing else leaves the corpus."""

import re
from collections.abc import Callable
from dataclasses import replace

from webtext.core.errors import require
from webtext.core.folders import read_marker, require_empty
from webtext.core.storage import Location
from webtext.corpus.manifest import SPLITS, Manifest
from webtext.corpus.texts import text_schema, text_writer
from webtext.curate.corpus import Corpus
from webtext.curate.redaction import without_secrets
from webtext.curate.report.card import CARD, is_edited, published_card
from webtext.curate.settings import CardSettings

FORMAT_VERSION = 1
_MARKER, _MADE_BY = ".webtext-publish.json", "webtext publish"
_OF_A_REPOSITORY = (".git", ".gitattributes", ".cache")
_SHARD = re.compile(r"(?:train|validation)-\d{5,}\.(?:parquet|jsonl)")


def write_publication(
    corpus: Corpus, out: Location, card: CardSettings, may_replace: bool, advance: Callable[[int], None]
) -> None:
    """The card goes first and comes back last, so a folder that has one is whole."""
    folder, manifest = Location.parse(corpus.path), corpus.manifest
    require(not f"{out}/".startswith(f"{folder}/"), f"--out {out} is in the corpus itself. Name a new folder.")
    present = _our_shards(out, manifest, may_replace)
    texts = [file for file in manifest.files_in(folder) if file.path.startswith(SPLITS)]
    for file in texts:
        file.checked()

    (out / _MARKER).write_json({"format_version": FORMAT_VERSION, "made_by": _MADE_BY, "corpus_id": manifest.corpus_id})
    for old in (out / CARD, *present):
        old.delete()
    schema = text_schema(manifest.scores)
    for file in texts:
        with (
            (out / file.path).create() as opened,
            text_writer(opened, schema, "jsonl" if file.path.endswith(".jsonl") else "parquet") as write,
        ):
            # An older corpus gains today's columns, and loses the secrets in its links.
            for rows in map(without_secrets, corpus.read_texts(file.location, schema.names)):
                for batch in rows.combine_chunks().to_batches():
                    write(batch)
                advance(len(rows))
    settings, derived = manifest.settings | {"card": vars(card)}, [*manifest.derived, *manifest.lacking]
    (out / CARD).write_bytes(published_card(replace(manifest, settings=settings, derived=derived)).encode())


def _our_shards(out: Location, manifest: Manifest, may_replace: bool) -> list[Location]:
    """Return those of an earlier call, and refuse a folder in which anything would be lost by surprise."""
    marker = read_marker(out / _MARKER, FORMAT_VERSION, "corpus_id", made_by=_MADE_BY)
    if marker is None:
        require_empty(out, but=_OF_A_REPOSITORY)
        return []
    shards = [file for split in SPLITS for file in (out / split).files() if not file.name.startswith(".")]
    for file in shards:
        require(bool(_SHARD.fullmatch(file.name)), f"webtext did not write {file}. Move it, or name a new folder.")
    if not may_replace:
        remedy = "Choose another --out, or add --replace."
        require(marker["corpus_id"] == manifest.corpus_id, f"{out} holds another published corpus. {remedy}")
        was_edited = (out / CARD).exists() and is_edited((out / CARD).read_bytes().decode(errors="replace"), None)
        require(not was_edited, f"{out / CARD} has been edited, and would be written again. {remedy}")
    return shards
