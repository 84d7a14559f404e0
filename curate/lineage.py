"""What a manifest tells of the corpora behind it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

Entry = dict[str, Any]  # of a lineage. It has `settings` and a `lineage`, unless its relation is "against".


def ancestors(lineage: list[Entry]) -> Iterator[Entry]:
    """Yield the corpora that a corpus was made from or built against, and theirs."""
    for parent in lineage:
        yield parent
        yield from ancestors(parent.get("lineage", []))


def selected_from(lineage: list[Entry]) -> list[Entry]:
    return [parent for parent in lineage if parent["relation"] == "selected"]


def generation(lineage: list[Entry]) -> int:
    """Return the length of the longest chain of selections that ends in the corpus with this lineage."""
    return max((1 + generation(parent["lineage"]) for parent in selected_from(lineage)), default=0)


class Scorer(NamedTuple):
    """What a manifest knows of the scorer behind a column."""

    model: str
    label: str
    sha256: str | None  # of its files and settings. Earlier releases noted only the next.
    file_sha256: str | None

    def is_same_as(self, other: "Scorer") -> bool:
        if self.label != other.label:
            return False
        if self.sha256 and other.sha256:
            return self.sha256 == other.sha256
        return (self.model, self.file_sha256) == (other.model, other.file_sha256)


def scorers_of(column: str, settings: dict[str, Any], lineage: list[Entry]) -> Iterator[Scorer]:
    """Yield one for each run that has computed the column."""
    parents = selected_from(lineage)
    if parents and column not in parents[0].get("added_scores", ()):
        for parent in parents:
            yield from scorers_of(column, parent["settings"], parent["lineage"])
    elif score := settings.get("score", {}).get(column):
        hashes = settings.get("sha256", {})
        file = hashes.get(score["model"].partition(":")[0]) or hashes.get("model.safetensors")
        yield Scorer(score["model"], score["label"], score.get("sha256"), file)
