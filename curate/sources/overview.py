"""What a run tells of its inputs as a whole."""

import contextlib
import itertools
from collections.abc import Collection, Iterator, Sequence

from webtext.core.errors import UsageError, WebtextError
from webtext.core.inert import one_line
from webtext.curate.records import Kind, Record, Skipped
from webtext.curate.settings import CurationSettings
from webtext.curate.sources.inputs import InputFile
from webtext.curate.sources.reader import Reader
from webtext.curate.sources.side_files import is_side_file, suffix_of

_MOST_KINDS = 10
_MOST_RECORDS = 1000
_NAMES = {"jsonl": "JSON Lines", "csv": "a table", "links": "a list", "text": "plain text", "xml": "a sitemap or feed"}
_NAMES |= {"parquet": "Parquet", "arrow": "Arrow", "zip": "a ZIP archive", "tar": "a tar archive"}
_HOLDS = {Kind.LINK: "links to download", Kind.PAGE: "pages to extract", Kind.TEXT: "ready text"}


def describe_inputs(files: Sequence[InputFile], settings: CurationSettings) -> Iterator[str]:
    """Look into the first file of each source and suffix."""
    kinds: dict[tuple[str, str, bool], list[InputFile]] = {}
    passed, empty = [], []
    for file in files:
        if file.in_folder and is_side_file(file.relative_path, file.beside_data, settings.extract.pdf):
            passed.append(file.relative_path)
        elif file.stated_size == 0:
            empty.append(file.relative_path)
        else:
            kinds.setdefault((file.source, suffix_of(file.relative_path), file.in_corpus), []).append(file)
    for first, *others in itertools.islice(kinds.values(), _MOST_KINDS):
        # A file that cannot be read is for the workers to report. What they have read before may still serve.
        with contextlib.suppress(WebtextError, OSError):
            like_it = f", the first of {len(others) + 1:,} like it," if others else ""
            yield f"{one_line(first.relative_path)}{like_it} is read as {_reading(first, settings)}."
    if len(kinds) > _MOST_KINDS:
        yield f"{len(kinds) - _MOST_KINDS:,} more kinds of file are read by their content too."
    if empty:
        yield f"Warning: {some_of(empty)} {'is' if len(empty) == 1 else 'are'} empty."
    if passed:
        noun = "file" if len(passed) == 1 else "files"
        yield f"Passed over as no data: {len(passed):,} {noun} ({some_of(passed)})."


def _reading(file: InputFile, settings: CurationSettings) -> str:
    reader, holds = Reader.of(settings, file.source), ""
    for record in itertools.islice(reader.read(file), _MOST_RECORDS):
        if isinstance(record, Record) and not record.is_bad:
            holds = f": {_HOLDS[record.kind]}"
        elif isinstance(record, Skipped) and record is not Skipped.SIDE_FILE:
            holds = f": {_HOLDS[Kind.LINK]}"
        if holds:
            break
    return (
        "part of a corpus"
        if file.in_corpus
        else " with ".join(_NAMES.get(name, name.upper()) for name in reader.formats)
    ) + holds


def some_of(names: Sequence[str]) -> str:
    return ", ".join(map(one_line, names[:3])) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")


def refuse_unmatched_fields(settings: CurationSettings, matched: Collection[tuple[str, str]]) -> None:
    """`matched` has each source with the settings that named a field of its records."""
    for source, keys in settings.sources.items():
        for name, value in settings.input_of(source).named_fields().items():
            if f"input.{name}" in keys and (source, name) not in matched:
                raise UsageError(
                    f'sources.{source}.input.{name} is "{value}", but no record of {source} has that field.'
                )
    for name, value in settings.input.named_fields().items():
        sources = [source for source, setting in matched if setting == name]
        if all(f"input.{name}" in settings.sources.get(source, ()) for source in sources):
            raise UsageError(f'input.{name} is "{value}", but no record of the inputs has that field.')
