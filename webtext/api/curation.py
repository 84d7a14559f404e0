"""Building a corpus."""

import contextlib
import gc
import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from webtext.core.display import Display
from webtext.core.errors import WebtextError, plain_errors, require
from webtext.core.progress import Progress, say
from webtext.core.storage import Location
from webtext.corpus.manifest import Manifest
from webtext.curate.corpus import Corpus
from webtext.curate.filters.custom import Custom
from webtext.curate.filters.selection import Selection
from webtext.curate.removals import Removals
from webtext.curate.scores.choice import scorers
from webtext.curate.settings import CurationSettings
from webtext.curate.sources.inputs import DEFAULT_SOURCE, Inputs, by_priority, find_inputs, input_arguments
from webtext.curate.sources.overview import describe_inputs
from webtext.settings import curation_settings

if TYPE_CHECKING:
    from webtext.pipelines.driver import Outcome

Path = str | os.PathLike[str]


@plain_errors()
def dataset(
    inputs: Inputs | None,
    out: Path,
    *,
    config: Path | None = None,
    settings: Mapping[str, Any] | None = None,
    filters: Iterable[Custom] = (),
    workers: int | None = None,
    work_dir: Path | None = None,
    retry_failed: bool = False,
    beam_flags: Sequence[str] = (),
    against: Path | Iterable[Path] = (),
    exclude: Path | None = None,
    replace: bool = False,
) -> Corpus:
    """Build a corpus in `out`, as `webtext dataset` does. The same call carries on after any failure.

    `inputs` is a file, folder or glob, a list of them, or a dictionary of them by the name of their source. None runs
    the demo. `settings` has the dotted keys of --set. `filters` are your own, and follow those of filter.custom.
    It stops if it would leave out inputs of a finished corpus in `out`, unless `replace` is set.
    """
    outcome = build_corpus(
        [] if inputs is None else input_arguments(inputs),
        out,
        curation_settings(config, settings),
        filters,
        workers=workers,
        work_dir=work_dir,
        retry_failed=retry_failed,
        beam_flags=beam_flags,
        against=[against] if isinstance(against, str | os.PathLike) else list(against),
        exclude=[exclude] if exclude else [],
        replace=replace,
    )
    conclude(outcome, os.fspath(out))
    return Corpus(out)


def build_corpus(
    inputs: Sequence[str],
    out: Path,
    settings: CurationSettings,
    filters: Iterable[Custom] = (),
    *,
    workers: int | None,
    work_dir: Path | None,
    retry_failed: bool,
    beam_flags: Sequence[str],
    against: Sequence[Path] = (),
    exclude: Sequence[Path] = (),
    until: str | None = None,
    sample: int | None = None,
    replace: bool = False,
) -> "Outcome":
    require_workers(workers, beam_flags)
    require(sample is None or sample > 0, "--sample must be 1 or more.")
    require(isinstance(out, str | os.PathLike) and bool(os.fspath(out)), "--out must name a folder.")
    require_named("An input", *inputs)
    require_named("--against", *against)
    selection = Selection(settings, filters)
    folder, work = Location.parse(out), Location.parse(work_dir) if work_dir else None
    files = by_priority(find_inputs(inputs, settings, [folder, work or folder]), settings.dedup.priority)
    selection.check_sources([*dict.fromkeys(file.source for file in files)] or [DEFAULT_SOURCE])
    earlier = [(corpus, Manifest.read(corpus)) for corpus in dict.fromkeys(map(Location.parse, against))]
    require(folder not in dict(earlier), "--against names the corpus in --out, which this run would replace.")
    removals, chosen = Removals(), scorers(settings)
    for path in exclude:
        removals |= Removals.from_list(os.fspath(path), "--exclude")
    corpora = dict.fromkeys(file.location.parent.parent for file in files if file.in_corpus)
    for corpus in (*dict(earlier), *corpora):
        removals |= Removals.of_corpus(corpus)
    for key, switch in (settings.without_effect() | selection.idle).items():
        say(f"Warning: {key} has no effect without {switch}.")
    for line in describe_inputs(files, settings):
        say(line)
    with importing_beam():
        from webtext.corpus.bpe import pieces_for
        from webtext.pipelines.driver import curate_into
        from webtext.pipelines.recipe import Plan
    parents = [(corpus, Manifest.read(corpus)) for corpus in corpora]
    pieces = pieces_for(folder)
    plan = Plan(settings, selection, until, sample, retry_failed, chosen, earlier, removals, parents, replace, pieces)
    return curate_into(folder, work, files, plan, workers, beam_flags, Display(say, Progress))


def require_named(what: str, *paths: Path) -> None:
    """An empty path would mean the current folder."""
    require(all(map(os.fspath, paths)), f"{what} is an empty string. Is a variable of the shell not set?")


def require_workers(workers: int | None, beam_flags: Sequence[str]) -> None:
    require(workers is None or (isinstance(workers, int) and workers > 0), "--workers must be 1 or more.")
    require(not isinstance(beam_flags, str), 'beam_flags must be a list, such as ["--runner=DaskRunner"].')


def conclude(outcome: "Outcome", out: str, until: str | None = None) -> None:
    """Say what the user should know of the result, and raise if a corpus was wanted and none was made."""
    counts = outcome.product.counts
    earlier = " The finished corpus there is as it was." if outcome.ledger != Location.parse(out) / "ledger" else ""
    if transient := outcome.product.transient + counts["reasons"].get("extract_failed", 0):
        say(f"{transient:,} of the failures may pass: --retry-failed tries those again.")
    for rule, count in counts.get("long_reasons", {}).items():
        say(
            f"Warning: {rule} returned a long str for {count:,} documents, which drops them. "
            "To edit a document, return dataclasses.replace(document, text=...)."
        )
    if outcome.product.manifest:
        for split in ("train", "validation"):
            if not counts["outcomes"][split]:
                say(f"Warning: the {split} split is empty. Add documents, or change split.validation.")
        sample = f"The sample's ledger and report are in {outcome.ledger.parent}.{earlier}"
        say(sample if earlier else f"The corpus is in {out}.")
        return
    if until:
        say(f"Stopped after {until}. The ledger is in {outcome.ledger}.{earlier}")
    elif counts["read"]:
        reasons = ", ".join(f"{count:,} {name}" for name, count in (counts["skipped"] | counts["reasons"]).items())
        raise WebtextError(f"No document is left ({reasons}). {outcome.ledger} has each case.{earlier}")
    else:
        raise WebtextError("The inputs hold no link and no document.")


@contextlib.contextmanager
def importing_beam() -> Iterator[None]:
    """Collecting garbage meanwhile is slow, and finds nothing. And Beam would warn of BigQuery, which we do not use."""
    was_collecting, silence = gc.isenabled(), logging.NullHandler()
    gc.disable()
    logging.root.addHandler(silence)  # without a handler, the warning would install one for good
    try:
        yield
    finally:
        logging.root.removeHandler(silence)
        if not gc.get_freeze_count():
            gc.freeze()
            gc.unfreeze()  # all is in the oldest generation now, which is seldom searched
        if was_collecting:
            gc.enable()
