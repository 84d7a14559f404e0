"""Looking into a finished corpus, and publishing it."""

import heapq
import json
import re
from collections.abc import Mapping
from typing import Any

from webtext.api.curation import Path, require_named
from webtext.core.errors import WebtextError, plain_errors, require, suggestion
from webtext.core.progress import Progress, say
from webtext.core.storage import Location
from webtext.curate.browsing import Row, Sample, dropped_records, kept_documents, phrase_pattern
from webtext.curate.corpus import Corpus
from webtext.curate.lineage import ancestors
from webtext.curate.publication import write_publication
from webtext.curate.records import valid_unicode
from webtext.curate.settings import CardSettings
from webtext.pipelines.dropped_texts import dropped_texts
from webtext.settings import Config, curation_settings

_MOST_SEARCHED = 10_000  # dropped records. Each is extracted again.


@plain_errors()
def show(
    corpus: Path, *, where: str | None = None, search: str | None = None, dropped: bool = False, sample: int = 10
) -> list[dict[str, Any]]:
    """Return some of the kept or dropped documents that meet a condition or have a phrase, as `webtext show` does."""
    return sample_of(corpus, where, search, dropped, sample).rows


def sample_of(path: Path, where: str | None, search: str | None, dropped: bool, size: int) -> Sample:
    require_named("The corpus", path)
    require(type(size) is int and size > 0, f"--sample must be a whole number from 1 up, not {size!r}.")
    require(search is None or (isinstance(search, str) and bool(search.strip())), "--search must be a phrase.")
    corpus, search = Corpus(path), search and valid_unicode(search)
    if not dropped:
        rows, matches = kept_documents(corpus, where, search, size)
        return Sample([row | {"metadata": json.loads(row["metadata"])} for row in rows], matches)
    rows, matches = dropped_records(corpus, where, max(size, _MOST_SEARCHED) if search else size)
    if not search:
        texts = _texts_of(corpus, rows, size)[0]
        return Sample([row | {"text": texts.get(row["id"])} for row in rows], matches)
    texts, hits, searched = _texts_of(corpus, rows, size, phrase_pattern(search))
    if searched < matches:
        cause = "--where narrows them down" if len(rows) < matches else "the others have none at hand"
        say(f"The texts of {searched:,} of the {matches:,} dropped records were searched: {cause}.")
    return Sample([row | {"text": texts[row["id"]]} for row in rows if row["id"] in texts], hits)


def _texts_of(corpus: Corpus, rows: list[Row], size: int, pattern: str = "") -> tuple[dict[str, str], int, int]:
    """Return the matching texts with the lowest ids, how many match, and how many were at hand."""
    held, hits, seen = dict[str, str](), 0, set[str]()
    try:
        for name, text in dropped_texts(corpus, rows):
            if name not in seen and re.search(pattern, text):
                hits += 1
                held = dict(heapq.nsmallest(size, [*held.items(), (name, text)]))
            seen.add(name)
    except WebtextError as error:  # the ledger's rows are worth showing without them
        say(f"Warning: {error}")
    return held, hits, len(seen)


@plain_errors()
def publish(
    corpus: Path, out: Path, *, config: Config = None, settings: Mapping[str, Any] | None = None, replace: bool = False
) -> None:
    """Write the documents and a card into a folder for the Hugging Face Hub, as `webtext publish` does."""
    require_named("The corpus", corpus)
    require_named("--out", out)
    keys = [f"card.{name}" for name in vars(CardSettings())]
    for key in settings or ():
        require(
            key in (*keys, "card"), f"`publish` takes only {', '.join(keys)}, and not {key}.{suggestion(key, keys)}"
        )
    opened, given = Corpus(corpus), vars(curation_settings(config, settings).card)
    manifest = opened.manifest
    stored = manifest.settings.get("card", {})
    card = CardSettings(**{name: value or stored.get(name, "") for name, value in given.items()})
    with Progress("publish", sum(shard.documents for shard in manifest.shards), "documents") as progress:
        write_publication(opened, Location.parse(out), card, replace, progress.advance)
    for name in ("license", "contact"):
        if not getattr(card, name):
            say(f"Warning: the card states no {name}. Run this again with --set card.{name}=...")
    history = [manifest.settings, *(parent.get("settings", {}) for parent in ancestors(manifest.lineage))]
    if any("input" in each and "keep_fields" not in each["input"] for each in history):
        say("Warning: an earlier release read these documents, so their metadata can name users. See `webtext show`.")
