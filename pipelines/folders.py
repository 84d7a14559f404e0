"""Claims the output folder and the work folder: they must be ours or empty, and free."""

import contextlib
from collections.abc import Iterator
from typing import Any

from curate.corpus.manifest import FORMAT_VERSION as CORPUS_VERSION
from curate.corpus.manifest import MANIFEST
from curate.corpus.storage import DRAFT_SUFFIX, Location
from curate.errors import UsageError, WebtextError, check_version, require
from pipelines.locks import lock

FORMAT_VERSION = 1
MARKER = "webtext.json"
_HARMLESS = (".DS_Store", "lost+found", "lock", "claims")


@contextlib.contextmanager
def claim_folders(out: Location, work_dir: Location | None) -> Iterator[Location]:
    """Hold both folders for one run, and yield the work folder. A --work-dir is remembered for later runs."""
    own_work = out / "work"
    marker = _marker(own_work)
    if not _is_corpus(out) and marker is None:
        _require_empty(out, but="work")
    if marker is None:
        _require_empty(own_work)
    remembered = Location(**marker["work_dir"]) if marker and marker.get("work_dir") else own_work
    work = work_dir or remembered
    if not work_dir and work != own_work and _marker(work) is None:
        raise UsageError(f"The work folder of {out} is missing from {work}. Bring it back, or give --work-dir again.")
    if work != own_work:
        require(work != out and not f"{out}/".startswith(f"{work}/"), "--work-dir cannot be --out, or hold it.")
        if _marker(work) is None:
            _require_empty(work)
    if work != remembered and (remembered / "pages").entries() and not (work / "pages").entries():
        raise UsageError(f"The pages of {out} are in {remembered}. Move its pages/ to {work}, or leave out --work-dir.")

    with lock(own_work), lock(work) if work != own_work else contextlib.nullcontext():
        (work / MARKER).write_json({"format_version": FORMAT_VERSION})
        if work != own_work:
            (own_work / MARKER).write_json({"format_version": FORMAT_VERSION, "work_dir": vars(work)})
        _clear_leftovers(work)
        yield work


def _marker(work: Location) -> dict[str, Any] | None:
    if not (work / MARKER).exists():
        return None
    try:
        marker = dict((work / MARKER).read_json())
    except (ValueError, TypeError) as error:
        raise WebtextError(f"{work / MARKER} is damaged: {error}.") from error
    check_version(marker.get("format_version"), FORMAT_VERSION, str(work))
    return marker


def _is_corpus(out: Location) -> bool:
    """A corpus whose work/ was deleted is still ours. One from a newer release is not ours to overwrite."""
    try:
        manifest = (out / MANIFEST).read_json()
        version, _ = manifest["format_version"], manifest["corpus_id"]
    except (OSError, ValueError, KeyError, TypeError):
        return False
    check_version(version, CORPUS_VERSION, str(out / MANIFEST))
    return True


def _require_empty(folder: Location, but: str = "") -> None:
    entry = folder.stat()
    require(entry is None or entry.is_folder, f"{folder} is a file. Name a new or an empty folder.")
    names = [entry.location.name for entry in folder.entries()]
    foreign = [name for name in names if name not in (*_HARMLESS, but) and not name.endswith(DRAFT_SUFFIX)]
    require(
        not foreign, f"{folder} has files that webtext did not write ({', '.join(foreign[:3])}). Name a new folder."
    )


def _clear_leftovers(work: Location) -> None:
    """Remove what a killed run was writing. Its workers on a cluster stop when their bulletin goes."""
    (work / "bulletins").delete_folder()
    if work.is_local:
        for folder in (work, work / "blobs", work / "results", work / "pages"):
            for entry in folder.entries():
                if entry.location.name.endswith(DRAFT_SUFFIX):
                    entry.location.delete()
