"""Cutting, merging and removing from finished corpora."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from webtext.api.curation import Path, importing_beam, require_workers
from webtext.core.display import Display
from webtext.core.errors import WebtextError, plain_errors, require, suggestion
from webtext.core.progress import Progress, say
from webtext.core.storage import Location
from webtext.corpus.manifest import MANIFEST, TOKENIZER_FILE, Manifest
from webtext.curate.condition import check_condition
from webtext.curate.corpus import Corpus
from webtext.curate.removals import Removals
from webtext.curate.settings import CurationSettings
from webtext.settings import curation_settings

_INHERITED = ("output.format", "output.tokens", "output.shard_bytes", "dedup.threshold")
_OWN = (*_INHERITED, "dedup.priority")


@plain_errors()
def select(
    corpora: Path | Iterable[Path],
    out: Path,
    *,
    where: str | None = None,
    settings: Mapping[str, Any] | None = None,
    workers: int | None = None,
    beam_flags: Sequence[str] = (),
) -> Corpus:
    """Make a corpus of the documents that meet an SQL condition, as `webtext select` does. Several are merged."""
    require_workers(workers, beam_flags)
    paths = [corpora] if isinstance(corpora, str | os.PathLike) else list(corpora)
    require(bool(paths), "The list of corpora is empty.")
    target, folders = Location.parse(out), [*dict.fromkeys(map(Location.parse, paths))]
    require(target not in folders, f"--out {os.fspath(out)} is one of the corpora. Name a new folder.")
    opened = [(folder, Manifest.read(folder)) for folder in folders]
    for key in settings or ():
        require(key in _OWN, f"`select` takes only {', '.join(_OWN)}, and not {key}.{suggestion(key, _OWN)}")
        require(len(opened) > 1 or key.startswith("output."), f"{key} is for a merge, and there is only one corpus.")
    chosen = _inherited(opened[0][1], settings or {})
    _require_mergeable(opened, chosen)
    with importing_beam():
        from webtext.pipelines.revise import Revision, select_into
    revision = Revision(opened, chosen, where)
    if where is not None:
        check_condition(where, revision.scores)
    product, ledger = select_into(target, revision, workers, beam_flags, Display(say, Progress))
    if product.manifest is None:
        raise WebtextError(f"No document is left. {ledger} has each case.")
    for split in ("train", "validation"):
        if not product.counts["outcomes"][split]:
            say(f"Warning: the {split} split is empty.")
    return Corpus(out)


@plain_errors()
def remove(
    corpus: Path, listed: Path, *, dry_run: bool = False, workers: int | None = None, beam_flags: Sequence[str] = ()
) -> list[dict[str, Any]]:
    """Take what the file `listed` names out of a corpus, as `webtext remove` does.

    Return the `id`, `url`, `source_id` and `detail` of each record that goes, and whether it `was_kept`.
    """
    require_workers(workers, beam_flags)
    folder, removals = Location.parse(corpus), Removals.from_list(os.fspath(listed), "--list")
    require(bool(removals), f"--list {os.fspath(listed)} names nothing.")
    if not (folder / "work" / "staged" / MANIFEST).exists():  # as a kill can leave it
        Manifest.read(folder)
    with importing_beam():
        from webtext.pipelines.revise import Revision, remove_from

    def plan(manifest: Manifest) -> Revision:
        return Revision([(folder, manifest)], _inherited(manifest, {}))

    rows = remove_from(folder, removals, plan, dry_run, workers, beam_flags, Display(say, Progress))
    named = ("id", "url", "source_id", "detail")
    return [
        {name: row[name] for name in named} | {"was_kept": not row["reason"]}
        for row in sorted(rows, key=lambda row: row["id"])
    ]


def _inherited(manifest: Manifest, given: Mapping[str, Any]) -> CurationSettings:
    stored = {f"{name}.{key}": value for name, own in manifest.settings.items() for key, value in own.items()}
    return curation_settings(None, {key: stored[key] for key in _INHERITED if key in stored} | dict(given))


def _require_mergeable(opened: list[tuple[Location, Manifest]], settings: CurationSettings) -> None:
    remedy = "Set output.tokens=false, or give the corpora to `webtext dataset`, which tokenizes them."
    first_folder, first = opened[0]
    for folder, manifest in opened if settings.output.tokens else ():
        require(manifest.has_tokens, f"{folder} has no tokens. {remedy}")
        own, others = ((each.files[TOKENIZER_FILE], each.tokenizer.end_of_text) for each in (manifest, first))
        require(own == others, f"{folder} has another tokenizer than {first_folder}. {remedy}")
    sources = {source for _, manifest in opened for source in manifest.counts["sources"]}
    for name in settings.dedup.priority:
        require(name in sources, f"dedup.priority names {name!r}, which no corpus has.{suggestion(name, sources)}")
