"""Prune: delete the cached results of other settings and inputs. Downloads are never among them."""

import re
from collections.abc import Container, Iterator
from concurrent.futures import ThreadPoolExecutor

from webtext.core.storage import DRAFT_SUFFIX, Location
from webtext.pipelines.engine.stage import Stage, Update
from webtext.pipelines.engine.state import State, Used
from webtext.pipelines.engine.summaries import Shards

_OURS = re.compile(rf"[0-9a-f]{{64}}|\..*{re.escape(DRAFT_SUFFIX)}")


class PruneCache(Stage):
    name = "prune"

    @staticmethod
    def is_needed(state: State) -> bool:
        return state.has(Shards)

    def steps(self) -> Iterator[Update]:
        yield _prune


def _prune(state: State) -> None:
    used: set[str] = set()
    for step in (state.space.scratch.read_value(blob, Used) for blob in state.used):
        used.update(step.results, step.blobs)

    def delete(files: list[Location], but: Container[str] = ()) -> None:
        """If another run has taken over, the files that we do not know may be its own."""
        unused = [file for file in files if _OURS.fullmatch(file.name) and file.name not in but]
        for file in unused if unused and state.job.is_open() else ():
            file.delete()

    blobs, results = state.space.store.folder, state.space.results.entries()
    delete(blobs.files() + [entry.location for entry in results if not entry.is_folder])  # the first release's
    folders = [blobs / f"{byte:02x}" for byte in range(256)] + [entry.location for entry in results if entry.is_folder]
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda folder: delete([entry.location for entry in folder.entries()], but=used), folders))
