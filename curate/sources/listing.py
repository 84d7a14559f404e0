"""Finds the files in a folder or under a glob, the same on a disk and in a store. There can be millions."""

import bisect
import fnmatch
import glob
import os
import stat
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from webtext.core.errors import UsageError, require
from webtext.core.storage import Entry, Location

# In nanoseconds. S3 gives the time in milliseconds in a listing, but in whole seconds when it is asked about one file.
STORE_TICK = 1_000_000_000
_LITTER = ("_SUCCESS", "__MACOSX", "Thumbs.db")  # what other tools leave beside their output


class Listed(NamedTuple):
    location: Location
    size: int
    stamp: int


def listed(entry: Entry) -> Listed:
    if entry.location.is_local:
        return _local_file(entry.location.path)
    return Listed(entry.location, entry.size, entry.modified_ns)


def files_under(folder: Location) -> Iterator[Listed]:
    """Search in depth, in the order of the paths. Hidden files and litter are left out."""
    return _walk(folder.path) if folder.is_local else _inside(folder.path, _objects(folder))


def files_matching(pattern: Location, top: Location) -> Iterator[Listed]:
    """Yield the files that a glob matches, and those under the folders that it matches. `top` holds them all."""
    if pattern.is_local:
        # For FILE/**, glob can give "FILE/".
        matches = glob.iglob(pattern.path, recursive=True)
        paths = sorted(path for path in matches if not path.endswith("/") or os.path.isdir(path))
        require(bool(paths), f"No file matches the input {pattern}.")
        for path in paths:
            yield from _walk(path) if os.path.isdir(path) else [_local_file(path)]
        return
    objects = _objects(top)
    files = {entry.location.path: entry for entry in objects}
    folders = {path[:end] for path in files for end in range(len(top.path), len(path)) if path[end] == "/"}
    parts, skip = pattern.path.split("/"), top.path.count("/") + 1
    # As on a disk, a ** at the end gives the folder that it starts from, with a slash.
    candidates = {*files, *folders, *(f"{folder}/" for folder in folders)}
    paths = sorted(path for path in candidates if _matches(path.split("/")[skip:], parts[skip:]))
    require(bool(paths), f"No file matches the input {pattern}.")
    for path in paths:
        if path in files:
            yield listed(files[path])
        yield from _inside(path.removesuffix("/"), objects)


def is_selected(path: str, pattern: str = "") -> bool:
    """Tell whether a search for `pattern` finds this path: it matches, or lies in a folder that does."""
    names, parts = path.split("/"), pattern.split("/") if pattern else []
    ends = range(len(names) + 1 if parts else 1)
    return any(_matches(names[:end], parts) and all(map(_is_data, names[end:])) for end in ends)


def _matches(names: Sequence[str], pattern: Sequence[str]) -> bool:
    """Match the parts of a path as `glob` does: a wildcard stops at a slash, and skips hidden names."""
    if not names or not pattern:
        return not names and not pattern
    is_hidden = names[0].startswith(".")
    if pattern[0] == "**":
        is_last = len(names) == len(pattern) == 1
        return _matches(names, pattern[1:]) or (not is_hidden and (is_last or _matches(names[1:], pattern)))
    is_seen = bool(names[0]) and (not is_hidden or pattern[0].startswith("."))
    return is_seen and fnmatch.fnmatchcase(names[0], pattern[0]) and _matches(names[1:], pattern[1:])


def _is_data(name: str) -> bool:
    return not name.startswith(".") and name not in _LITTER


def _objects(folder: Location) -> list[Entry]:
    return [entry for entry in folder.entries(recursive=True) if not entry.is_folder]


def _inside(folder: str, objects: list[Entry]) -> Iterator[Listed]:
    # "0" follows "/", so the paths inside the folder lie between these two.
    first, end = (bisect.bisect_left(objects, folder + mark, key=lambda entry: entry.location.path) for mark in "/0")
    for entry in objects[first:end]:
        if all(map(_is_data, entry.location.path[len(folder) + 1 :].split("/"))):
            yield listed(entry)


def _walk(folder: str) -> Iterator[Listed]:
    with os.scandir(folder) as entries:
        # With its slash, a folder sorts where the paths of its files do.
        paths = sorted(f"{entry.path}/" if entry.is_dir() else entry.path for entry in entries if _is_data(entry.name))
    for path in paths:
        if path.endswith("/"):
            yield from _walk(path)
        else:
            yield _local_file(path)


def _local_file(path: str) -> Listed:
    try:
        path.encode()
        status = os.stat(path)
    except UnicodeEncodeError:
        raise UsageError(f"The name of {os.fsencode(path)!r} is not UTF-8. Rename it.") from None
    except FileNotFoundError:
        # If it were skipped, a dump on a disk that is not mounted would quietly go missing.
        require(not os.path.islink(path), f"The input {path} is a link to a missing file.")
        raise
    if not stat.S_ISREG(status.st_mode):
        raise UsageError(f"The input {path} is a pipe or a device. Save it to a file, which a rerun can read again.")
    # Tools such as `cp -p` restore the time of modification, but none can restore the time of change.
    return Listed(Location(path), status.st_size, status.st_ctime_ns)
