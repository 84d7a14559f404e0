"""Expands the [NAME=]INPUT arguments into files."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from webtext.core.errors import UsageError, WebtextError, require, suggestion
from webtext.core.hub_access import is_on_hub
from webtext.core.storage import Entry, Location, stat_each
from webtext.corpus.manifest import MANIFEST, Manifest
from webtext.curate.settings import CurationSettings, InputSettings
from webtext.curate.sources.hub import hub_files, without_commit
from webtext.curate.sources.listing import STORE_TICK, Listed, files_matching, files_under, listed
from webtext.curate.sources.paths import is_path_list, listed_files
from webtext.curate.sources.side_files import is_data_file, suffix_of

Path = str | os.PathLike[str]
Inputs = Path | Iterable[Path] | Mapping[str, Path | Iterable[Path]]

DEFAULT_SOURCE = "main"
_NAMED = re.compile(r"(\w[\w.-]*)=(.+)", re.DOTALL)
_PAGE_SUFFIXES = ("", ".html", ".htm", ".php", ".asp", ".aspx", ".jsp")
_WILDCARD = re.compile(r"[*?\[]")


@dataclass(frozen=True, slots=True)
class InputFile:
    source: str
    location: Location
    size: int
    stamp: int  # changes whenever the file does
    relative_path: str  # inside the folder that was given
    in_folder: bool
    beside_data: bool = False  # the search also found files such as JSON Lines or Parquet
    in_corpus: bool = False
    in_list: bool = False  # of paths; on a web server, its size is then that of the list's first file
    in_dataset: bool = False  # on the Hub, whose listing has told its size and content

    @property
    def stated_size(self) -> int | None:
        """None if its server has not told us."""
        is_untold = self.location.is_web and (self.in_list or not (self.size or self.in_dataset))
        return None if is_untold else self.size

    @property
    def limited_server(self) -> str | None:
        """The web server to which input.connections applies. The Hub limits requests, and not connections."""
        if not self.location.is_web or is_on_hub(str(self.location)):
            return None
        return self.location.path.partition("/")[0].lower()

    def identity(self) -> "InputFile":
        """Leave out what other files decide: the commit of a dataset, and the size that a list's first file lends."""
        if self.in_dataset:
            return replace(self, location=replace(self.location, path=without_commit(self.location.path)))
        return replace(self, size=0) if self.stated_size is None else self

    def refuse_if_changed(self) -> None:
        if self.has_changed():
            raise _changed(self)

    def has_changed(self) -> bool:
        """Tell whether the file is no longer as it was listed. A transfer from the web checks that for itself."""
        return not self.location.is_web and self.differs_from(self.location.stat())

    def differs_from(self, entry: Entry | None) -> bool:
        """A file that is gone has not changed."""
        if entry is None:
            return False
        tick = 1 if self.location.is_local else STORE_TICK
        return entry.size != self.size or listed(entry).stamp // tick != self.stamp // tick


def refuse_changed(files: Sequence[InputFile]) -> None:
    in_stores = []
    for file in files:
        if file.location.is_local:
            file.refuse_if_changed()
        elif not file.location.is_web:
            in_stores.append(file)
    for file, entry in zip(in_stores, stat_each([file.location for file in in_stores]), strict=True):
        if file.differs_from(entry):
            raise _changed(file)


def _changed(file: InputFile) -> WebtextError:
    return WebtextError(f"{file.location} changed during the run. When it is complete, run the same command again.")


def input_arguments(inputs: Inputs) -> list[str]:
    """Turn the inputs of a Python call into those of the command."""
    arguments: list[str] = []
    for name, paths in inputs.items() if isinstance(inputs, Mapping) else [(None, inputs)]:
        require(
            name is None or bool(_NAMED.fullmatch(f"{name}=.")), f"{name!r} cannot name a source. Use a plain word."
        )
        for path in paths if isinstance(paths, Iterable) and not isinstance(paths, str | bytes) else [paths]:
            require(isinstance(path, str | os.PathLike), f"An input is the path of a file or folder, not {path!r:.60}.")
            arguments.append(os.fsdecode(path) if name is None else f"{name}={os.fsdecode(path)}")
    require(bool(arguments), "The list of inputs is empty.")
    return arguments


def name_and_path(argument: str) -> tuple[str | None, str]:
    """Read [NAME=]PATH."""
    named = None if os.path.lexists(argument) else _NAMED.fullmatch(argument)
    return (named[1], named[2]) if named else (None, argument)


def find_inputs(
    arguments: Sequence[str], settings: CurationSettings | None = None, outputs: Sequence[Location] = ()
) -> list[InputFile]:
    """List the files in the order given, each once. Folders are searched in depth, around our own `outputs`."""
    files: list[InputFile] = []
    seen: dict[str, set[Location]] = {}
    output_prefixes, is_used = tuple(f"{output}/" for output in outputs), {"": True}
    for argument in arguments:
        name, path = name_and_path(argument)
        source = name or DEFAULT_SOURCE
        of_source = settings.input_of(source) if settings else InputSettings()
        known, is_empty = seen.setdefault(source, set()), True
        for file in _files_of(path, source, of_source, output_prefixes):
            is_list = is_path_list(file.location, of_source, file.in_folder)
            is_used[of_source.base] = is_list or is_used.get(of_source.base, False)
            for each in _from_list(file, of_source) if is_list else [file]:
                is_empty = False
                if each.location not in known:
                    known.add(each.location)
                    files.append(each)
        require(not is_empty, f"The input {path} holds no file.")
    remedy = "Name it like warc.paths.gz, or set input.format=paths."
    require(all(is_used.values()), f"input.base is set, but no input is a list of paths. {remedy}")
    return files


def _files_of(path: str, source: str, settings: InputSettings, output_prefixes: tuple[str, ...]) -> Iterator[InputFile]:
    every, top, in_folder = _expand(path, settings)
    files = [file for file in every if not (in_folder and str(file.location).startswith(output_prefixes))]
    corpora = _corpora(file.location for file in files) if in_folder else {}
    texts = {text for shards in corpora.values() for text in shards}
    inside = tuple(f"{corpus.path}/" for corpus in corpora)
    if missing := texts.difference(file.location for file in files):
        raise WebtextError(f"{min(missing)} is missing from its corpus. Check the corpus with `webtext verify`.")
    beside_data = in_folder and any(is_data_file(file.location.name) for file in files)
    in_dataset = path.startswith("hf://")
    files.reverse()
    while files:  # so that there are never two lists of millions
        location, size, stamp = files.pop()
        if (in_corpus := location in texts) or not location.path.startswith(inside):
            name = location.relative_to(top)
            yield InputFile(
                source, location, size, stamp, name, in_folder, beside_data, in_corpus, in_dataset=in_dataset
            )


def _corpora(files: Iterable[Location]) -> dict[Location, list[Location]]:
    """Find the finished corpora. Of each, only the text is an input: not its ledger, tokens or work folder."""
    corpora = {}
    for file in (file for file in files if file.name == MANIFEST):
        with file.open() as opened:
            start = opened.read(200)
        if b'"format_version"' in start and b'"corpus_id"' in start:
            corpora[file.parent] = [file.parent / shard.text for shard in Manifest.parse(file).shards]
    return corpora


def _from_list(paths: InputFile, settings: InputSettings) -> Iterator[InputFile]:
    for location, size, stamp in listed_files(paths.location, settings):
        yield InputFile(paths.source, location, size, stamp, location.name, in_folder=False, in_list=True)


def by_priority(files: list[InputFile], priority: Sequence[str]) -> list[InputFile]:
    """Put the named sources first. Of two copies, the one that is read first stays."""
    sources = {file.source for file in files} or {DEFAULT_SOURCE}
    for name in priority:
        known = f"The sources are {', '.join(sorted(sources))}.{suggestion(name, sources)}"
        require(name in sources, f"dedup.priority names {name!r}, which no input has. {known}")
    return sorted(files, key=lambda file: priority.index(file.source) if file.source in priority else len(priority))


def input_file(location: Location) -> InputFile:
    entry = location.stat()
    assert entry
    return InputFile(DEFAULT_SOURCE, *listed(entry), location.name, in_folder=False)


def _expand(path: str, settings: InputSettings) -> tuple[Iterable[Listed], Location, bool]:
    """Return the files, the folder that their names are relative to, and whether a search found them."""
    if path.startswith("hf://"):
        return hub_files(path)
    if (location := Location.of_input(path)).is_web:
        is_file = is_data_file(location.name) or suffix_of(location.name) not in _PAGE_SUFFIXES
        remedy = "To download links, list them in a file. If it is a data file, set input.format."
        is_page = not (settings.format or (is_file and "/" in location.path))
        require(not is_page, f"{location} looks like a link to a page. {remedy}")
        if (entry := location.stat()) is None:
            raise UsageError(f"The input {location} does not exist.")
        return [listed(entry)], location.parent, False
    try:
        location.path.encode()
    except UnicodeEncodeError:
        raise UsageError(f"The name of the input {path!r} is not UTF-8. Rename it.") from None
    in_bucket = not location.is_local and _WILDCARD.search(location.path.partition("/")[0])
    require(not in_bucket, f"The bucket's name in {path} cannot have a wildcard.")
    if entry := location.stat():
        return (files_under(location), location, True) if entry.is_folder else ([listed(entry)], location.parent, False)
    if wildcard := _WILDCARD.search(location.path):
        top = Location(location.path[: wildcard.start()].rpartition("/")[0], location.store)
        return files_matching(location, top), top, True
    require(location.is_local or "/" in location.path, f"The bucket {path} does not exist.")
    # To learn of the folders beside it, all that is in them would have to be listed on GCS.
    beside = [entry.location for entry in location.parent.entries()] if location.is_local else location.parent.files()
    raise UsageError(f"The input {path} does not exist.{suggestion(location.name, (other.name for other in beside))}")
