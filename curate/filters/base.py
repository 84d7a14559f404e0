"""What a filter is. It is public, as webtext.Filter: ours and the user's are the same kind of thing."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

from webtext.curate.document import Document
from webtext.curate.records import Drop

# None keeps a document as it is, a Document takes its place, and a short str or a Drop says why it must go.
Verdict = Document | Drop | str | None


class UserFiles(Protocol):
    def read(self, setting: str, path: str) -> bytes:
        """Read a file, and put its hash into the manifest. `setting` names it in an error."""

    def name_of(self, path: str) -> str:
        """Return its name in the manifest."""


class Filter:
    """Override `apply`, or `apply_batch` where many documents at once are faster.

    A verdict must follow from the document alone: not from the others in its batch, the clock or chance.
    """

    version: ClassVar[int | str] = 1  # raise it to redo the work, when something that the filter imports has changed
    files: Sequence[str] = ()  # data files, which travel to the workers; a change to one redoes the work
    needs_origin: bool = True  # False if it looks at the text alone: then a page is filtered once for all its links
    is_mask: ClassVar[bool] = False  # True also applies it to the excerpts of dropped texts in the report
    compares_documents: ClassVar[bool] = False  # as only a CorpusStage does

    @dataclass(frozen=True)
    class Settings:
        """Each field is a setting. Give it a type and a default."""

    settings: Any = Settings()  # for a subclass that does not call this __init__

    def __init__(self, settings: Any = None) -> None:
        self.settings = self.Settings() if settings is None else settings

    @property
    def is_on(self) -> bool:
        return getattr(self.settings, "enabled", True)

    def prepare(self, files: UserFiles) -> dict[str, bytes]:
        """Return what `setup` needs. This runs once, on the machine that has the user's files, before any work."""
        return {path: files.read(f"{type(self).__name__}.files", path) for path in self.files}

    def setup(self, files: Mapping[str, bytes]) -> None:
        """Get ready, once in each worker. `files` has the content of each of `self.files`."""

    def apply(self, document: Document) -> Verdict:
        return None

    def apply_batch(self, documents: list[Document]) -> Iterable[Verdict]:
        """Return one verdict for each document, in their order."""
        return map(self.apply, documents)
