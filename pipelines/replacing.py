"""Keeps a run from replacing a finished corpus by surprise: with one that lacks some of its inputs."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec

from webtext.core.errors import UsageError, WebtextError
from webtext.core.storage import Location
from webtext.corpus.manifest import MANIFEST, Manifest
from webtext.curate.corpus import read_ledger
from webtext.curate.demo.web import DEMO_INPUT
from webtext.curate.lineage import selected_from
from webtext.curate.records import Skipped
from webtext.curate.sources.inputs import InputFile
from webtext.curate.sources.listing import files_under, listed
from webtext.curate.sources.overview import some_of
from webtext.pipelines.origins import noted_places

_FILE = "made-from.json"  # in DIR/work/, since a path must not be published
_SHARD = re.compile(r"(?:train|validation)-\d{5}\.(?:parquet|jsonl)")  # of a corpus, which is one input


class Input(NamedTuple):
    """A file with its size, or a corpus with its id as the name."""

    path: str
    name: str
    size: int = 0


USER_PIPELINE = Input("a pipeline of your own", "")


def file_inputs(files: Iterable[InputFile]) -> list[Input]:
    return [Input(str(file.identity().location), file.location.name, file.size) for file in files if not file.in_corpus]


def corpus_inputs(corpora: Iterable[tuple[Location, Manifest]]) -> list[Input]:
    return [Input(str(folder), manifest.corpus_id) for folder, manifest in corpora]


def remember_inputs(out: Location, inputs: list[Input]) -> None:
    (out / "work" / _FILE).write_bytes(msgspec.json.encode(inputs))


def remembered_inputs(out: Location) -> list[Input] | None:
    with contextlib.suppress(FileNotFoundError, msgspec.DecodeError):
        return msgspec.json.decode((out / "work" / _FILE).read_bytes(), type=list[Input])
    return None


def is_finished(out: Location) -> bool:
    """What --sample has left is no finished corpus."""
    if not (out / MANIFEST).exists():
        return False
    with contextlib.suppress(WebtextError):  # a damaged one can be mended, so it counts
        manifest = Manifest.parse(out / MANIFEST)
        return bool(selected_from(manifest.lineage)) or Skipped.OUTSIDE_SAMPLE not in manifest.counts.get("skipped", ())
    return True


def refuse_to_leave_out(out: Location, inputs: list[Input], files: Iterable[InputFile] = ()) -> None:
    """`files` are all that the run reads, with the shards of any corpus."""
    if not is_finished(out):
        return
    if (before := remembered_inputs(out)) is not None:
        missing = list(_left_out(before, inputs))
    else:
        names, given = set(_names_in(out)), {*(each.name for each in inputs), *(file.location.name for file in files)}
        missing = sorted(names - given - {DEMO_INPUT}) or list(_left_out(_last_read(out, names), inputs))
    if missing:
        cause = "this run has no input, so it would be the demo" if not inputs else "this run would leave that out"
        raise UsageError(
            f"{out} holds a finished corpus made from {some_of(missing)}, and {cause}. "
            "Give those inputs too, choose another --out, or add --replace."
        )


def _left_out(before: list[Input], inputs: list[Input]) -> Iterator[str]:
    """An input may have been edited, or it may have moved."""
    paths, alike = {new.path for new in inputs}, defaultdict(list)
    for new in inputs:
        alike[new.name, new.size].append(new)
    for old in before:
        if old.path not in paths and all(_differ(old, new) for new in alike.get((old.name, old.size), ())):
            yield old.path


def _differ(first: Input, second: Input) -> bool:
    """Only files on this machine are read to find out."""
    files = [Location(each.path) for each in (first, second) if each.size and "://" not in each.path]
    return len(files) == 2 and files[0].exists() and files[0].sha256() != files[1].sha256()


def _names_in(out: Location) -> Iterator[str]:
    """A corpus from an earlier release, or without its work folder, knows its inputs by name alone."""
    with contextlib.suppress(WebtextError):
        manifest = Manifest.parse(out / MANIFEST)
        parents = [parent for parent in manifest.lineage if parent["relation"] != "against"]
        yield from (parent["corpus_id"] for parent in parents)
        if selected_from(parents):
            return
        for file in (file for file in manifest.files_in(out) if file.path.startswith("ledger/")):
            for rows in read_ledger(file.location, ["input"]):
                yield from (name or USER_PIPELINE.path for name in rows["input"].unique().to_pylist())


def _last_read(out: Location, names: set[str]) -> list[Input]:
    """An earlier release noted only where its last run read. Return the files of these names that are still there."""
    present = []
    for place in noted_places(out):
        if entry := place.stat():
            files = files_under(place) if entry.is_folder else [listed(entry)]
            present += [Input(str(file), file.name, size) for file, size, _ in files if file.name in names]
    return [file for file in present if not _SHARD.fullmatch(file.name)]
