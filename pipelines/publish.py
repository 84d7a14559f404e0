"""Moves a run's product into the output folder. Until this moment, an earlier corpus there is untouched."""

import contextlib
import os
import re
import signal
import threading
from collections.abc import Callable, Container, Iterator, Mapping

from webtext.core.errors import WebtextError
from webtext.core.html.frame import PAGE
from webtext.core.storage import Location
from webtext.corpus.manifest import HASHED_FOLDERS, MANIFEST, Manifest
from webtext.curate.report.card import CARD, dataset_card, is_edited
from webtext.pipelines.engine.blobs import Blob, Blobs

_NEW_CARD = "README.new.md"
_OUR_FILE = re.compile(r"(?:train|validation|ledger)-\d{5,}\.(?:parquet|jsonl|bin|idx)|tokenizer\.json")


def publish_corpus(
    out: Location,
    store: Blobs,
    files: dict[str, Blob],
    manifest: Manifest,
    report: str,
    say: Callable[[str], None],
    in_place: Mapping[str, Location] | None = None,
) -> None:
    """The manifest goes first and comes back last, so that a mix of old and new files never passes as a corpus.

    `in_place` has those files that are in the corpus already, and not in the store.
    """
    staging, card = out / "work" / "staged", _NEW_CARD if _has_edited_card(out) else CARD
    staged = _stage(out, staging, store, files, in_place or {})
    (staging / card).write_bytes(dataset_card(manifest).encode())
    (staging / PAGE).write_bytes(report.encode())
    manifest.write(staging)
    with _uninterrupted():
        if staged or _stale(out, files):
            (out / MANIFEST).delete()
        (out / _NEW_CARD).delete()  # of an earlier corpus
        _swap(out, staged | {name: staging / name for name in (card, PAGE, MANIFEST)}, files)
    staging.delete_folder()
    delete_trial(out)
    if card == _NEW_CARD:
        say(f"{out / CARD} may have been edited, so it stays as it is. The card with today's counts is {out / card}.")


def _has_edited_card(out: Location) -> bool:
    if not (out / CARD).exists():
        return False
    manifest = None
    with contextlib.suppress(WebtextError):
        manifest = Manifest.read(out)
    return is_edited((out / CARD).read_bytes().decode(errors="replace"), manifest)


def finish_publishing(out: Location) -> None:
    """End a swap that a kill cut short. `remove` needs this, since the corpus that it replaces is its input."""
    staging = out / "work" / "staged"
    if not (out / MANIFEST).exists() and (staging / MANIFEST).exists():
        files = Manifest.read(staging).files
        left = (path for path in (*files, CARD, _NEW_CARD, PAGE, MANIFEST) if (staging / path).exists())
        _swap(out, {path: staging / path for path in left}, files)
        staging.delete_folder()


def publish_ledger(out: Location, store: Blobs, files: dict[str, Blob], report: str | None = None) -> Location:
    """Publish the ledger of a run that leaves no corpus, and return its folder. A finished corpus keeps its own."""
    top, staging = out / "work" if (out / MANIFEST).exists() else out, out / "work" / "staged"
    files = {path: blob for path, blob in files.items() if path.startswith("ledger/")}
    _swap(top, _stage(top, staging, store, files, {}), files)
    staging.delete_folder()
    (top / PAGE).delete()
    if report:
        (top / PAGE).write_bytes(report.encode())
    return top / "ledger"


def delete_trial(out: Location) -> None:
    """Delete what --until or --sample has left beside a finished corpus."""
    (out / "work" / "ledger").delete_folder()
    (out / "work" / PAGE).delete()


def _stage(
    out: Location, staging: Location, store: Blobs, files: dict[str, Blob], in_place: Mapping[str, Location]
) -> dict[str, Location]:
    """Bring each file that has changed to the output's own disk or bucket. Only this can run out of space."""
    staging.delete_folder()
    staged = {}
    for path, blob in files.items():
        present = (out / path).stat()
        if not (present and present.size == blob.size and present.location.sha256() == blob.name):
            staged[path] = staging / path
            in_place.get(blob.name, store.location(blob.name)).copy_to(staged[path])
    return staged


def _stale(out: Location, files: Container[str]) -> list[Location]:
    present = (file for folder in HASHED_FOLDERS for file in (out / folder).files())
    return [file for file in present if _OUR_FILE.fullmatch(file.name) and file.relative_to(out) not in files]


def _swap(out: Location, staged: dict[str, Location], files: Container[str]) -> None:
    for file in _stale(out, files):
        file.delete()
    for path, file in staged.items():
        if out.is_local:
            os.makedirs((out / path).parent.path, exist_ok=True)
            os.replace(file.path, (out / path).path)
        else:
            file.copy_to(out / path)


@contextlib.contextmanager
def _uninterrupted() -> Iterator[None]:
    """Let Ctrl-C and SIGTERM pass: the run is a few renames from its end."""
    signals = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    handlers = {number: signal.signal(number, signal.SIG_IGN) for number in signals}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
