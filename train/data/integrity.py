"""Holding the token files to their hashes in the manifest, in a thread, while the first steps are taken."""

import threading
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait

from webtext.train.data.token_file import TokenFile
from webtext.train.parallel.group import Group


class IntegrityCheck:
    """Every rank makes one. Ranks that see the very same files, as on a shared disk, divide the work."""

    def __init__(self, files: Iterable[TokenFile], world: Group) -> None:
        distinct = list({file.path: file for file in files}.values())
        views = world.gather_values(hash(tuple(file.version() for file in distinct)))
        alike = [rank for rank, view in enumerate(views) if view == views[world.rank]]
        self._local_files = distinct[alike.index(world.rank) :: len(alike)]
        self._verified: dict[TokenFile, object] = {}  # with the version that each had
        self._cancelled, self._thread = threading.Event(), ThreadPoolExecutor(1, "integrity")
        self._pass: Future[None] = self._thread.submit(self._verify)

    def _verify(self) -> None:
        for file in self._local_files:
            if self._verified.get(file) != (version := file.version()):
                file.verify(self._cancelled.is_set)
                self._verified[file] = version

    def poll(self) -> None:
        """Raise if damage has been found so far."""
        if self._pass.done():
            self._pass.result()

    def finish(self, seconds: float) -> bool:
        """Raise unless all is intact, with files that were written to since hashed again. False: time ran out."""
        if wait([self._pass], seconds).done:
            self._pass.result()
            self._pass = self._thread.submit(self._verify)
            wait([self._pass], seconds)
        is_done = self._pass.done()
        self.poll()
        return is_done

    def close(self) -> None:
        self._cancelled.set()
        self._thread.shutdown()
