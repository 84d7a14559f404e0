"""ReadDocuments: files to links, pages and texts."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.metrics import Metrics

from webtext.beam.transform import Decided, DocumentTransform, with_note
from webtext.curate.document import Document, Dropped
from webtext.curate.metadata import parse
from webtext.curate.records import Kind, Skipped
from webtext.curate.settings import CurationSettings
from webtext.curate.sources.inputs import InputFile, Inputs, by_priority, find_inputs, input_arguments
from webtext.curate.sources.reader import Reader


class ReadDocuments(DocumentTransform):
    """Reads what `webtext dataset` reads. A link has only its `url`, and a page its `body`, until it is extracted."""

    def __init__(self, inputs: Inputs, **options: Any) -> None:
        super().__init__(**options)
        self._files = by_priority(find_inputs(input_arguments(inputs), self.settings), self.settings.dedup.priority)

    def decide(self, begin: Any) -> beam.PCollection[Decided]:
        return (
            begin
            | "Files" >> beam.Create(_lanes(self._files, self.settings)).with_output_types(Any)
            | "Read" >> beam.FlatMap(_read_lane, self.settings).with_output_types(Any)
            | "Spread" >> beam.Reshuffle()  # or all of a file would stay on the worker that read it
        )


def _lanes(files: list[InputFile], settings: CurationSettings) -> list[list[tuple[int, InputFile]]]:
    """A lane's files are read one after another. A web server gets input.connections lanes, and any other file one."""
    lanes: dict[object, list[tuple[int, InputFile]]] = defaultdict(list)
    most = {source: settings.input_of(source).connections for source in {file.source for file in files}}
    dealt = Counter[str]()
    for place, file in enumerate(files):
        if server := file.limited_server:
            lanes[server, dealt[server] % most[file.source]].append((place, file))
            dealt[server] += 1
        else:
            lanes[place].append((place, file))
    return list(lanes.values())


def _read_lane(lane: Any, settings: CurationSettings) -> Iterator[Any]:
    for place, file in lane:
        yield from _read(place, file, settings)


def _read(place: int, file: InputFile, settings: CurationSettings) -> Iterator[Any]:
    reader = Reader.of(settings, file.source)
    for number, record in enumerate(reader.read(file)):
        if isinstance(record, Skipped):
            Metrics.counter("webtext.ReadDocuments", f"skipped_{record}").inc()
            continue
        is_text = record.kind is Kind.TEXT
        document = Document(
            text=record.body.decode(errors="replace") if is_text else "",
            body=b"" if is_text else record.body,
            id=record.id(),
            metadata=parse(record.metadata),
            source=file.source,
            input=file.location.name,
            order=(place, number),
            **{name: getattr(record, name) for name in ("url", "source_id", "kind", "content_type", "http_status")},
            posted=record.posted,
        )
        yield Dropped.of(document, record.drop) if record.drop else with_note(document, record.note)
    if reader.damage:
        Metrics.counter("webtext.ReadDocuments", "damaged_inputs").inc()
