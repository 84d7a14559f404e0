"""Lists of data files, such as Common Crawl's warc.paths.gz: each line is a path below a base address."""

import contextlib
import itertools
import re
from collections.abc import Iterator

from webtext.core.errors import UsageError, WebtextError, require
from webtext.core.storage import Location, stat_each
from webtext.curate.settings import InputSettings
from webtext.curate.sources.listing import STORE_TICK, Listed, listed
from webtext.curate.sources.streams import Damaged, open_stream, read_lines

_NAME = re.compile(r".*\.paths(?:\.txt)?(?:\.gz)?")
_CRAWLS = "/crawl-data/"


def is_path_list(location: Location, settings: InputSettings, in_folder: bool) -> bool:
    if settings.format:
        return settings.format == "paths"
    return bool(_NAME.fullmatch(location.name)) and (bool(settings.base) or not in_folder)


def listed_files(location: Location, settings: InputSettings) -> Iterator[Listed]:
    """A web server is asked about the first file alone, whose size stands for all. There can be 100,000."""
    if not settings.base and (location.is_local or _CRAWLS not in location.path):
        raise UsageError(
            f"{location} lists files. Say where they are, as in --set input.base=https://data.commoncrawl.org/."
        )
    beside = Location(location.path.partition(_CRAWLS)[0], location.store)
    base = Location.of_input(settings.base) if settings.base else beside
    numbers, files = [], []
    for number, path in _paths(location, settings):
        is_below = not re.search(r"://|\s|(?:^|/)\.\.(?:/|$)", path)
        is_page = number < 10 and path.startswith("<")
        require(not is_page, f"{location} is a web page, and no list of paths. Its server may be down for maintenance.")
        require(is_below, f"Line {number:,} of {location} is no path below input.base: {path[:100]!r}.")
        numbers.append(number)
        files.append(base / path.lstrip("/"))
    entries = itertools.repeat(files[0].stat()) if files and base.is_web else stat_each(files)
    for number, file, entry in zip(numbers, files, entries, strict=False):
        if entry is None or entry.is_folder:
            raise UsageError(f"{file} does not exist, though line {number:,} of {location} names it. Check input.base.")
        if base.is_local:
            yield listed(entry)
        else:
            yield Listed(file, entry.size, 0 if base.is_web else entry.modified_ns // STORE_TICK * STORE_TICK)


def _paths(location: Location, settings: InputSettings) -> Iterator[tuple[int, str]]:
    try:
        with contextlib.closing(location.open(buffered=True)) as raw:
            for number, line in read_lines(open_stream(raw.read), settings):
                if (path := "too long" if line is None else line.strip()) and not path.startswith("#"):
                    yield number, path
    except Damaged as error:
        raise WebtextError(f"{location} is damaged: {error}. Get it again.") from error
