"""Claims the output folder and the work folder: they must be ours or empty, and free."""

import contextlib
import json
import os
from collections.abc import Iterator
from dataclasses import replace
from enum import Enum, auto
from typing import Any, get_args

from webtext.core.errors import UsageError, WebtextError, check_version, require
from webtext.core.folders import file_lock, read_marker, require_empty
from webtext.core.storage import DRAFT_SUFFIX, Location
from webtext.corpus.manifest import FORMAT_VERSION as CORPUS_VERSION
from webtext.corpus.manifest import MANIFEST
from webtext.curate.fetch.store import PageStore
from webtext.curate.settings import CurationSettings, Engine
from webtext.pipelines.engine.state import REMOVING, RUNS
from webtext.pipelines.leases import lease

FORMAT_VERSION = 1
MARKER = "webtext.json"
_LOCKS = ("lock", "claims")
_MARKER_START = b'{\n  "format_version"'


class Need(Enum):
    """What a command wants of the work folder that a corpus remembers."""

    PAGES = auto()
    TO_CLEAR = auto()  # of removed text
    NOTHING = auto()


@contextlib.contextmanager
def claim_folders(out: Location, work_dir: Location | None, need: Need = Need.PAGES) -> Iterator[Location]:
    """Hold both folders for one run, and yield the work folder. A --work-dir is remembered for later runs."""
    inner_work = out / "work"
    marker = _marker(inner_work)
    # A corpus whose work/ was deleted is still ours.
    if not read_marker(out / MANIFEST, CORPUS_VERSION, "format_version", "corpus_id") and marker is None:
        require_empty(out, but=["work"])
    if marker is None:
        require_empty(inner_work, but=_LOCKS)
    if marker == {} and not work_dir and (out / MANIFEST).exists() and not (inner_work / "blobs").exists():
        lost = f"{inner_work / MARKER} is incomplete, so it no longer names the work folder."
        raise UsageError(f"{lost} Give --work-dir again, or delete that file to start without the old work.")
    remembered = work_folder(out)
    work = work_dir or (remembered if remembered == inner_work else _remembered_if_ours(out, remembered, need))
    if work != inner_work:
        require(work != out and not f"{out}/".startswith(f"{work}/"), "--work-dir cannot be --out, or hold it.")
        if _marker(work) is None:
            require_empty(work, but=_LOCKS)
    is_new = work_dir and work != remembered and not _original_of(out, remembered)
    if is_new and need is Need.TO_CLEAR and (remembered / "blobs").exists():
        raise UsageError(f"The work folder of {out} is {remembered}, and it is still there. Leave out --work-dir.")
    if is_new and (remembered / "pages").entries() and not (work / "pages").entries():
        raise UsageError(f"The pages of {out} are in {remembered}. Move its pages/ to {work}, or leave out --work-dir.")

    with lock(inner_work), lock(work) if work != inner_work else contextlib.nullcontext():
        if work != inner_work and (work_dir or "corpora" in (_marker(work) or {})):  # else `out` may be a copy
            users = [vars(user) for user in dict.fromkeys([*_users(work), _real(out)])]
            (work / MARKER).write_json({"format_version": FORMAT_VERSION, "corpora": users})
            (inner_work / MARKER).write_json({"format_version": FORMAT_VERSION, "work_dir": vars(work)})
        elif work == inner_work and (work_dir or remembered == inner_work):
            (work / MARKER).write_json({"format_version": FORMAT_VERSION})
        _clear_leftovers(work)
        if not work.is_local:
            _delete_empty_files(work / "pages")
        yield work


def _remembered_if_ours(out: Location, work: Location, need: Need) -> Location:
    """A copy of a corpus remembers the work folder of its original, and must leave that alone."""
    if (marker := _marker(work)) is None:
        remedy = "Bring it back, or give --work-dir: its new place, or an empty folder."
        require(need is Need.NOTHING, f"The work folder of {out} is missing from {work}. {remedy}")
        return out / "work"
    if original := _original_of(out, work):
        remedy = "Give --work-dir: that folder to share it, or another one."
        require(need is not Need.PAGES, f"{out} is a copy of {original}, whose work folder is {work}. {remedy}")
        return out / "work"
    # An earlier release did not note whose it is.
    return work if need is Need.PAGES or "corpora" in marker else out / "work"


def _original_of(out: Location, work: Location) -> Location | None:
    """Return the corpus that uses this work folder, if `out` never has. One that was moved has no original."""
    users = _users(work)
    return None if _real(out) in users else next(iter(users), None)


def _users(work: Location) -> list[Location]:
    noted = (Location(**user) for user in (_marker(work) or {}).get("corpora", ()))
    return [user for user in noted if work_folder(user) == work]


def _real(folder: Location) -> Location:
    return Location(os.path.realpath(folder.path)) if folder.is_local else folder


def work_folder(out: Location) -> Location:
    marker = _marker(out / "work")
    return Location(**marker["work_dir"]) if marker and marker.get("work_dir") else out / "work"


def keeping_engine(settings: CurationSettings, work: Location) -> CurationSettings:
    """Of discarded pages, only one engine's text is left. Unless the user names another, that engine stays."""
    stored = (engine for segment in PageStore(work / "pages").segments() for engine in segment.engines)
    engine: Any = None if settings.names_engine else next(filter(get_args(Engine).__contains__, stored), None)
    return replace(settings, extract=replace(settings.extract, engine=engine)) if engine else settings


def lock(folder: Location) -> contextlib.AbstractContextManager[None]:
    return file_lock(folder / "lock") if folder.is_local else lease(folder)


def _marker(work: Location) -> dict[str, Any] | None:
    """One that an earlier release left incomplete in a store, on Ctrl-C, has no fields but still marks the folder."""
    if not (work / MARKER).exists():
        return None
    data = (work / MARKER).read_bytes()
    try:
        marker = dict(json.loads(data))
    except (ValueError, TypeError) as error:
        if not work.is_local and _MARKER_START.startswith(data[: len(_MARKER_START)]):
            return {}
        raise WebtextError(f"{work / MARKER} is damaged: {error}.") from error
    check_version(marker.get("format_version"), FORMAT_VERSION, str(work))
    return marker


def _delete_empty_files(folder: Location) -> None:
    """An earlier release could leave them in a store on Ctrl-C. None that we finish is empty."""
    for entry in folder.entries(recursive=True):
        if not entry.is_folder and not entry.size:
            entry.location.delete()


def _clear_leftovers(work: Location) -> None:
    """Remove what a killed run was writing. Its workers on a cluster stop when their job's folder goes."""
    for name in (RUNS, REMOVING, "bulletins"):  # the last is the first release's
        (work / name).delete_folder()
    if work.is_local:
        for folder in (work, work / "pages"):
            for entry in folder.entries():
                if entry.location.name.endswith(DRAFT_SUFFIX):
                    entry.location.delete()
