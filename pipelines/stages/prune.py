"""Prune: delete the cached results of other settings and inputs. Downloads are never among them."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from webtext.core.storage import DRAFT_SUFFIX, Location
from webtext.pipelines.engine.stage import Stage, Steps
from webtext.pipelines.engine.state import State, Used
from webtext.pipelines.engine.summaries import Shards

_HASH = re.compile("[0-9a-f]{64}")


class PruneCache(Stage):
    name = "prune"

    @staticmethod
    def is_needed(state: State) -> bool:
        return state.has(Shards)

    def steps(self) -> Steps:
        yield _prune


def _prune(state: State) -> None:
    """A name is known by its first 64 bits, since there can be a hundred million."""
    lists = (state.space.scratch.read_value(blob, Used) for blob in state.used)
    used = np.fromiter((int(name[:16], 16) for each in lists for name in (*each.results, *each.blobs)), np.uint64)
    used.sort()

    def is_unused(file: Location) -> bool:
        if not _HASH.fullmatch(name := file.name):
            return name.startswith(".") and name.endswith(DRAFT_SUFFIX)
        if file.parent.name != name[:2]:  # no look-up would find it there
            return True
        start = np.uint64(int(name[:16], 16))
        return bool(used.searchsorted(start) == used.searchsorted(start, "right"))

    def prune(folder: Location) -> list[Location]:
        """Return the folders in it. If another run has taken over, the files that we do not know may be its own."""
        entries = folder.entries()
        unused = [entry.location for entry in entries if not entry.is_folder and is_unused(entry.location)]
        for file in unused if unused and state.job.is_open() else ():
            file.delete()
        return [entry.location for entry in entries if entry.is_folder]

    folders = [state.space.store.folder, state.space.results]
    with ThreadPoolExecutor(16) as pool:
        while folders:
            folders = [inner for listed in pool.map(prune, folders) for inner in listed]
