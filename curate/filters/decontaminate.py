"""Cuts out the passages that a text shares with a benchmark."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from webtext.core.errors import require
from webtext.core.settings import PATH
from webtext.corpus.tasks.passages import passages
from webtext.curate.document import Document
from webtext.curate.filters.base import Filter, UserFiles, Verdict
from webtext.curate.filters.contamination import RunIndex
from webtext.curate.filters.rules import check_thresholds
from webtext.curate.records import Drop, Reason


class Decontaminate(Filter):
    needs_origin = False

    @dataclass(frozen=True)
    class Settings:
        files: tuple[str, ...] = field(default=(), metadata=PATH)
        """The benchmarks whose text is cut out of the corpus. `--decontaminate` adds to them."""
        run_words: int = 13
        """A run of this many words is cut if a benchmark has it too."""
        min_characters: int = 200
        """A document is dropped as `contaminated` if the cuts leave fewer characters than this, or fewer tokens than
        `filter.min_tokens`."""

        def __post_init__(self) -> None:
            check_thresholds("decontaminate", self)
            require(self.run_words >= 3, "decontaminate.run_words must be 3 or more.")

    settings: Settings
    benchmarks: dict[str, dict[str, int]]  # their passages, once prepared

    @property
    def is_on(self) -> bool:
        return bool(self.settings.files)

    def prepare(self, files: UserFiles) -> dict[str, bytes]:
        words, paths = self.settings.run_words, {files.name_of(path): path for path in self.settings.files}
        for path in paths.values():
            require("://" not in path, f"--decontaminate takes the path of a local file, not {path}.")
            files.read("--decontaminate", path)
        index, self.benchmarks = RunIndex.build({name: passages(path) for name, path in paths.items()}, words), {}
        for name, (count, too_short) in zip(paths, index.passages.tolist(), strict=True):
            nothing = f"--decontaminate: no passage of {paths[name]} has {words} words, so none can be found."
            require(count > too_short, f"{nothing} Lower decontaminate.run_words, or leave the file out.")
            self.benchmarks[name] = {"passages": count, "too_short": too_short}
        return {"index": index.to_bytes()}

    def setup(self, files: Mapping[str, bytes]) -> None:
        self._index = RunIndex.from_bytes(files["index"])

    def apply(self, document: Document) -> Verdict:
        text, cuts, document.notes.benchmarks = self._index.cut(document.text)
        document.notes.add("decontaminate", cuts, "passages cut")
        if cuts and len(text) < max(self.settings.min_characters, 1):
            return too_little_left(f"{len(text)} characters", document)
        return replace(document, text=text) if cuts else None


def too_little_left(amount: str, document: Document) -> Drop:
    left = f"{amount} are left without {', '.join(document.notes.benchmarks)}"
    return Drop(Reason.CONTAMINATED, left, "decontaminate")
