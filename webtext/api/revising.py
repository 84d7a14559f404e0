"""Cutting, merging, mixing and removing from finished corpora."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from webtext.api.curation import Path, importing_beam, require_named, require_workers
from webtext.core.display import Display
from webtext.core.errors import WebtextError, plain_errors, require, suggestion
from webtext.core.progress import Progress, say
from webtext.core.storage import Location
from webtext.corpus.manifest import MANIFEST, TOKENIZER_FILE, Manifest
from webtext.curate.condition import check_condition
from webtext.curate.corpus import Corpus
from webtext.curate.filters.selection import Selection
from webtext.curate.lineage import scorers_of
from webtext.curate.mixture import Mixture
from webtext.curate.removals import Removals
from webtext.curate.settings import CurationSettings
from webtext.curate.sources.inputs import input_arguments, name_and_path
from webtext.settings import curation_settings

if TYPE_CHECKING:
    from webtext.pipelines.revise import Takedown

_INHERITED = ("output.format", "output.tokens", "output.shard_bytes", "dedup.threshold")
_OF_THE_CARD = ("card.title", "card.license", "card.contact")
_OWN = (*_INHERITED, "dedup.priority", *_OF_THE_CARD)


@plain_errors()
def select(
    corpora: Path | Iterable[Path] | Mapping[str, Path | Iterable[Path]],
    out: Path,
    *,
    where: str | None = None,
    tokens: int | None = None,
    weights: Mapping[str, float] | None = None,
    order_by: str | None = None,
    copies: str | float | None = None,
    settings: Mapping[str, Any] | None = None,
    workers: int | None = None,
    beam_flags: Sequence[str] = (),
    replace: bool = False,
) -> Corpus:
    """Cut, merge, score or mix finished corpora, as `webtext select` does. A dictionary names them as sources."""
    require_workers(workers, beam_flags)
    mixture = Mixture(tokens, weights, order_by, None if copies is None else str(copies))
    given = _named_corpora(corpora)
    require_named("--out", out)
    target = Location.parse(out)
    require(target not in given, f"--out {os.fspath(out)} is one of the corpora. Name a new folder.")
    opened = [(folder, Manifest.read(folder)) for folder in given]
    for key in settings or ():
        is_known = key in _OWN or key.startswith(("score.", "custom."))
        require(is_known, f"`select` takes only {', '.join(_OWN)} and scores, and not {key}.{suggestion(key, _OWN)}")
        require(len(opened) > 1 or not key.startswith("dedup."), f"{key} is for a merge, and there is only one corpus.")
    chosen = _inherited([manifest for _, manifest in opened], settings or {})
    with importing_beam():
        from webtext.pipelines.revise import Revision, select_into
    revision = Revision(opened, chosen, where, {folder: name for folder, name in given.items() if name}, mixture)
    _require_mergeable(opened, chosen, revision.sources)
    _require_new_scores(opened, chosen)
    mixture.check(revision.sources, revision.scores)
    if where is not None:
        check_condition(where, revision.scores)
    product, ledger = select_into(target, revision, replace, workers, beam_flags, Display(say, Progress))
    if product.manifest is None:
        raise WebtextError(f"No document is left. {ledger} has each case.")
    for split in ("train", "validation"):
        if not product.counts["outcomes"][split]:
            say(f"Warning: the {split} split is empty.")
    return Corpus(out)


@plain_errors()
def remove(
    corpus: Path,
    listed: Path,
    *,
    dry_run: bool = False,
    workers: int | None = None,
    beam_flags: Sequence[str] = (),
    work_dir: Path | None = None,
) -> list[dict[str, Any]]:
    """Take what the file `listed` names out of a corpus, as `webtext remove` does.

    Return the `id`, `url`, `source_id` and `detail` of each record that goes, and whether it `was_kept`.
    """
    takedown = take_down(corpus, listed, dry_run, workers, beam_flags, work_dir)
    say_out_of_reach(takedown)
    return list(removed_rows(takedown))


def take_down(
    corpus: Path, listed: Path, dry_run: bool, workers: int | None, beam_flags: Sequence[str], work_dir: Path | None
) -> "Takedown":
    require_workers(workers, beam_flags)
    require_named("The corpus", corpus)
    folder, removals = Location.parse(corpus), Removals.from_list(os.fspath(listed), "--list")
    require(bool(removals), f"--list {os.fspath(listed)} names nothing.")
    if not (folder / "work" / "staged" / MANIFEST).exists():  # as a kill can leave it
        Manifest.read(folder)
    with importing_beam():
        from webtext.pipelines.revise import Revision, remove_from

    def plan(manifest: Manifest) -> Revision:
        return Revision([(folder, manifest)], _inherited([manifest], {}))

    work = Location.parse(work_dir) if work_dir else None
    return remove_from(folder, work, removals, plan, dry_run, workers, beam_flags, Display(say, Progress))


def removed_rows(takedown: "Takedown") -> Iterator[dict[str, Any]]:
    for batch in takedown.rows.sort_by("id").to_batches(10_000):
        for row in batch.to_pylist():
            yield {name: row[name] for name in ("id", "url", "source_id", "detail")} | {"was_kept": not row["reason"]}


def say_out_of_reach(takedown: "Takedown") -> None:
    say("The text may remain where this command cannot reach:")
    for place in (
        *takedown.out_of_reach,
        "copies of this corpus, published ones too, and what was already made from it",
    ):
        say(f"  - {place}")


def _named_corpora(corpora: Path | Iterable[Path] | Mapping[str, Path | Iterable[Path]]) -> dict[Location, str | None]:
    listed = corpora if isinstance(corpora, str | os.PathLike | Mapping) else list(corpora)
    require(listed not in ([], {}), "The list of corpora is empty.")
    names: dict[Location, str | None] = {}
    for name, path in map(name_and_path, input_arguments(listed)):
        require_named("A corpus", path)
        require(names.setdefault(Location.parse(path), name) == name, f"{path} is given under two names. Keep one.")
    return names


def _inherited(manifests: list[Manifest], given: Mapping[str, Any]) -> CurationSettings:
    """The first corpus decides, but a licence and the like pass on only if all have the same."""
    first, *others = (
        {f"{name}.{key}": value for name, section in manifest.settings.items() for key, value in section.items()}
        for manifest in manifests
    )
    shared = [key for key in _OF_THE_CARD if all(other.get(key) == first.get(key) for other in others)]
    return curation_settings(None, {key: first[key] for key in (*_INHERITED, *shared) if key in first} | dict(given))


def _require_new_scores(opened: list[tuple[Location, Manifest]], settings: CurationSettings) -> None:
    Selection(settings)  # which checks that each custom.* setting has its scorer
    for (folder, manifest), name in itertools.product(opened, settings.scores):
        require(name not in manifest.scores, f"{folder} has a score {name} already. Give the new one another name.")


def _require_mergeable(opened: list[tuple[Location, Manifest]], settings: CurationSettings, sources: list[str]) -> None:
    remedy = "Set output.tokens=false, or give the corpora to `webtext dataset`, which tokenizes them."
    first_folder, first = opened[0]
    for folder, manifest in opened if settings.output.tokens else ():
        require(manifest.has_tokens, f"{folder} has no tokens. {remedy}")
        tokenizer, others = ((each.files[TOKENIZER_FILE], each.tokenizer.end_of_text) for each in (manifest, first))
        require(tokenizer == others, f"{folder} has another tokenizer than {first_folder}. {remedy}")
    for column in dict.fromkeys(column for _, manifest in opened for column in manifest.scores):
        _require_one_scorer(opened, column)
    for name in settings.dedup.priority:
        require(name in sources, f"dedup.priority names {name!r}, which no corpus has.{suggestion(name, sources)}")


def _require_one_scorer(opened: list[tuple[Location, Manifest]], column: str) -> None:
    scorers = [
        (folder, scorer) for folder, each in opened for scorer in scorers_of(column, each.settings, each.lineage)
    ]
    for (folder, scorer), (other_folder, other) in itertools.pairwise(scorers):
        require(
            scorer.is_same_as(other),
            f"The score {column} is by {scorer.model} in {folder}, and by a different scorer, {other.model}, in "
            f"{other_folder}. Build one of them again: with the other's scorer, or with another name for its score.",
        )
