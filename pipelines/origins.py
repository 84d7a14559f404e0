"""Finds the page or text that a row of the ledger came from: among the downloads, or in the inputs of the last run."""

import contextlib
import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from webtext.core.errors import WebtextError
from webtext.core.settings import build_section
from webtext.core.storage import Location
from webtext.corpus.manifest import MANIFEST, Manifest
from webtext.curate.fetch.archive import Archive
from webtext.curate.fetch.store import PageStore
from webtext.curate.filters.mask import Mask
from webtext.curate.links.secrets import public_form
from webtext.curate.records import Record
from webtext.curate.settings import CurationSettings, InputSettings
from webtext.curate.sources.inputs import InputFile, input_file
from webtext.curate.sources.listing import files_under
from webtext.curate.sources.reader import Reader
from webtext.pipelines.folders import work_folder

Row = Mapping[str, Any]  # of the ledger

_INPUTS = "inputs.json"


def note_inputs(out: Location, inputs: Iterable[InputFile], beside_earlier: bool) -> None:
    """A folder is noted in the place of its files, which can be millions. Options of a store can hold secrets."""
    at_hand = (file for file in inputs if not file.location.is_web)
    places = (str(file.location).removesuffix(file.relative_path if file.in_folder else "") for file in at_hand)
    earlier = map(str, noted_places(out)) if beside_earlier else ()
    (out / "work" / _INPUTS).write_json([*dict.fromkeys([*earlier, *places])])


def noted_places(out: Location) -> list[Location]:
    noted = out / "work" / _INPUTS
    return list(map(Location.parse, noted.read_json())) if noted.exists() else []


def recorded_settings(out: Location) -> CurationSettings:
    """Return those that decide how a record was read and extracted."""
    saved = _saved_settings(out)
    names = ("input", "fetch", "extract", "repair")
    values = {f"{name}.{key}": value for name in names for key, value in saved.get(name, {}).items()}
    sources = {
        name: {key: value for key, value in changes.items() if key.startswith("input.")}
        for name, changes in saved.get("sources", {}).items()
    }
    return CurationSettings(sources=sources).with_values(values)


def recorded_mask(out: Location, source: str) -> Callable[[str], str]:
    """Return what masks a text of this source, as its run did. The user's own masks are not stored."""
    saved = _saved_settings(out)
    if names := saved.get("custom_masks"):
        raise WebtextError(f"The text is not shown, since only a run can apply your mask {', '.join(names)}.")
    values = {f"mask.{key}": value for key, value in saved.get("mask", {}).items()}
    return Mask(build_section(Mask.Settings, "mask", values | saved.get("sources", {}).get(source, {}))).masked


def _saved_settings(out: Location) -> dict[str, Any]:
    return dict(
        Manifest.read(out).settings if (out / MANIFEST).exists() else (out / "work" / "settings.json").read_json()
    )


def find_origin(out: Location, row: Row, settings: CurationSettings) -> Record:
    for _, record in find_origins(out, [row], settings):
        return record
    if row["final_url"]:
        raise WebtextError(f"No page of {row['url']} is stored: it was not downloaded, or it was discarded.")
    raise WebtextError(
        f"The page is not at hand: {row['input']} has moved or changed, is on the web, or has only its link."
    )


def find_origins(out: Location, rows: Iterable[Row], settings: CurationSettings) -> Iterator[tuple[Row, Record]]:
    """Yield those that are at hand. Each file is read once."""
    links, inputs = defaultdict(list), defaultdict(list)
    for row in rows:
        if row["final_url"]:
            links[public_form(row["url"])].append(row)
        else:
            inputs[row["input"], row["source"]].append(row)
    if links:
        yield from _downloaded(out, links, settings)
    for (name, source), of_input in inputs.items():
        yield from _read(out, name, of_input, settings.input_of(source))


def _downloaded(
    out: Location, links: dict[str | None, list[Row]], settings: CurationSettings
) -> Iterator[tuple[Row, Record]]:
    store, archive = PageStore(work_folder(out) / "pages"), Archive(settings.fetch.archive)
    for segment in (segment for segment in store.segments() if segment.warc_bytes and links):
        wanted = defaultdict[bytes | None, list[Row]](list)
        for one in (one for one in store.downloads(segment) if one.page):
            for form in map(public_form, (one.url, archive.original(one.url))):
                wanted[one.page] += links.pop(form, [])
        if any(wanted.values()):
            with contextlib.closing(store.pages(segment)) as pages:
                yield from ((row, record) for key, record in pages for row in wanted.pop(key, ()))


def _read(out: Location, name: str, rows: list[Row], settings: InputSettings) -> Iterator[tuple[Row, Record]]:
    wanted = defaultdict(list)
    for row in rows:
        wanted[row["id"].partition("-")[0]].append(row)  # a repeated record has a number after its id
    for file in _files_named(out, name):
        for record in Reader(settings, 0, 1 << 30, pdf=True).read(file):
            if isinstance(record, Record) and record.has_body:
                yield from ((row, record) for row in wanted.pop(record.id(), ()))
            if not wanted:
                return


def _files_named(out: Location, name: str) -> Iterator[InputFile]:
    for location in noted_places(out):
        if (entry := location.stat()) and entry.is_folder:
            for file in (file for file, *_ in files_under(location) if file.name == name):
                yield dataclasses.replace(input_file(file), relative_path=file.relative_to(location), in_folder=True)
        elif entry and location.name == name:
            yield input_file(location)
