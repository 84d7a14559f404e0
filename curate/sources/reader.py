"""Reads the records of a file, whatever its format."""

import fnmatch
import functools
import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from webtext.core.errors import WebtextError
from webtext.core.storage import Location
from webtext.core.web_file import Slot
from webtext.curate.extract import media
from webtext.curate.metadata import CAPTURED
from webtext.curate.records import Kind, Record, Skipped, bad_record, valid_unicode
from webtext.curate.settings import CurationSettings, Format, InputSettings
from webtext.curate.sources import archives, formats, remote
from webtext.curate.sources.columns import read_arrow_streams, read_feather, read_parquet
from webtext.curate.sources.dialect import Dialect, by_header, split_each_way
from webtext.curate.sources.feeds import read_feed
from webtext.curate.sources.fields import FieldReader
from webtext.curate.sources.inputs import InputFile
from webtext.curate.sources.json_records import first_objects, objects_in, read_json, read_json_lines
from webtext.curate.sources.side_files import is_side_file, suffix_of
from webtext.curate.sources.slots import slot
from webtext.curate.sources.streams import (
    HEAD_BYTES,
    Damaged,
    Stream,
    Unreadable,
    first_text,
    open_stream,
    open_text,
    read_lines,
    too_long,
)
from webtext.curate.sources.tables import read_list, read_table
from webtext.curate.sources.warc import read_warc
from webtext.curate.text.source_code import SOURCE_CODE

MAX_HELD_BYTES = 512 << 20  # of a file that must be read out of order, and is compressed or in an archive
_SAMPLE_LINES = 200

Records = Iterator[Record | Skipped]


@dataclass(frozen=True)
class _Part:
    """A file, or a member of an archive."""

    path: str  # its document's id, if it is one document
    stream: Stream
    in_folder: bool
    whole: Any = None  # the file, if it can be read out of order as it lies
    allowance: archives.Allowance | None = None
    depth: int = 0
    in_corpus: bool = False


@dataclass
class Reader:
    settings: InputSettings
    min_score: int
    max_page_bytes: int
    pdf: bool
    advance: Callable[[int], None] = lambda _: None  # hears of the bytes read
    slots: Location | None = None  # a folder through which all workers share input.connections
    damage: list[str] = field(default_factory=list)  # that input.keep_damaged let pass
    formats: list[Format] = field(default_factory=list)  # of the last file: its own, then that of its latest member
    passed_over: list[str] = field(default_factory=list)  # the side files in archives
    matched: set[str] = field(default_factory=set)  # the field settings that have named a field

    @classmethod
    def of(cls, settings: CurationSettings, source: str, **more: Any) -> "Reader":
        limits = settings.links.min_score, settings.fetch.max_bytes, settings.extract.pdf
        return cls(settings.input_of(source), *limits, **more)

    def read(self, file: InputFile) -> Records:
        """Yield what a file holds, or say why it cannot be read. With input.keep_damaged, damage is only noted."""
        try:
            yield from self.records(file)
        except (Unreadable, Damaged) as error:
            file.refuse_if_changed()  # which would be the real cause
            if isinstance(error, Unreadable):
                raise WebtextError(valid_unicode(f"Cannot read {file.location}: {error}.")) from error
            if not self.settings.keep_damaged:
                remedy = "Replace it, or keep its readable part with --set input.keep_damaged=true."
                raise WebtextError(valid_unicode(f"{file.location} is damaged: {error}. {remedy}")) from error
            self.damage.append(valid_unicode(str(error)))
        file.refuse_if_changed()

    def records(self, file: InputFile) -> Records:
        """Raises Damaged or Unreadable."""
        self.formats.clear()
        if file.in_folder and is_side_file(file.relative_path, file.beside_data, self.pdf):
            yield Skipped.SIDE_FILE
            return
        with file.location.open(buffered=True, slot=self._slot_for(file)) as raw:

            def read(size: int) -> bytes:
                block = bytes(raw.read(size))
                self.advance(len(block))
                return block

            stream = open_stream(read)
            if file.location.is_web:
                remote.check_start(file, stream, self.settings)
                if len(stream.head) < HEAD_BYTES and not stream.is_compressed:
                    remote.check_size(file, len(stream.head))
            part = _Part(file.relative_path, stream, file.in_folder, None if stream.is_compressed else raw)
            reader = replace(self, settings=self.settings.for_corpus(), matched=set()) if file.in_corpus else self
            yield from reader._part(replace(part, allowance=archives.Allowance(file.size), in_corpus=file.in_corpus))

    def _slot_for(self, file: InputFile) -> Slot | None:
        if self.slots is None or (server := file.limited_server) is None:
            return None
        return functools.partial(slot, self.slots / re.sub(r"\W", "-", server), self.settings.connections)

    def _part(self, part: _Part) -> Records:
        settings, stream, limit = self.settings, part.stream, self.settings.max_record_bytes
        file_format = formats.by_magic(stream.head)
        stated = settings.stated_format
        if file_format and stated not in ("", file_format) and file_format not in ("zip", "tar"):
            raise Unreadable(f"its first bytes show that it is {file_format}, though input.format is {stated}")
        if not file_format:
            start = first_text(stream, settings)
            lines = re.split(r"\n", start, maxsplit=_SAMPLE_LINES)
            if len(lines) > 1 and (len(stream.head) == HEAD_BYTES or len(lines) > _SAMPLE_LINES):
                del lines[-1]  # not a whole line
            named = stated if stated not in ("zip", "tar") or not part.depth else ""
            is_source = named in ("", "text") and formats.is_source_file(part.path, start, lines)
            if is_source:
                file_format = "text"
            else:
                file_format = named or formats.by_syntax(start, lines, suffix_of(part.path)) or "links"
            if file_format not in ("parquet", "arrow", "warc", "zip", "tar", "pdf", "html"):
                formats.refuse_binary(start)
        self.formats[part.depth :] = [file_format]
        fields = FieldReader(settings, self.min_score, self.matched, part.in_corpus)

        match file_format:
            case "zip" | "tar":
                yield from self._members(part, file_format)
            case "warc":
                records = read_warc(stream, limit, self.max_page_bytes, settings.keep_truncated)
                keeps_time = not any(fnmatch.fnmatchcase(CAPTURED, glob) for glob in settings.drop_fields)
                for record in records:
                    record.offset = None if part.depth else record.offset
                    record.metadata = record.metadata if keeps_time else None
                    yield record
            case "parquet":
                yield from fields.checked(read_parquet(_out_of_order(part), fields))
            case "arrow" if stream.head.startswith(b"ARROW1"):
                yield from fields.checked(read_feather(_out_of_order(part), fields))
            case "arrow":
                yield from fields.checked(read_arrow_streams(stream.file, fields))
            case "pdf" if not self.pdf:
                raise Unreadable("it is a PDF. Read it with --set extract.pdf=true")
            case "pdf" | "html":
                stated_charset = f"; charset={settings.encoding}" if settings.encoding else ""
                content_type = media.MAY_BE_PDF[0] if file_format == "pdf" else f"text/html{stated_charset}"
                yield _one_record(Record(Kind.PAGE, None, part.path, stream.file.read(limit + 1), content_type), limit)
            case "xml":
                yield from read_feed(stream.file)
            case "json":
                fields.holds_text = any(map(fields.has_text, first_objects(start)))
                yield from fields.checked(read_json(open_text(stream, settings), fields, limit))
            case "jsonl":
                fields.holds_text = any(map(fields.has_text, objects_in(lines)))
                yield from fields.checked(read_json_lines(read_lines(stream, settings), fields, limit))
            case "text" if is_source:
                source = _whole_file(read_lines(stream, settings, or_windows=True), part.path, limit)
                yield source if source.drop else replace(source, content_type=SOURCE_CODE)
            case _:
                yield from self._lines(part, file_format, lines, fields)

    def _lines(self, part: _Part, file_format: Format, sample: list[str], fields: FieldReader) -> Records:
        settings, limit = self.settings, self.settings.max_record_bytes
        dialect: Dialect | None
        if settings.format == "links":
            dialect = by_header(split_each_way(sample, replace(settings, separator="none")), settings) or Dialect()
        else:
            is_table = file_format == "csv" or (bool(settings.separator) and not part.in_folder)
            dialect = None if file_format == "text" else formats.as_records(sample, settings, is_table, part.in_folder)
        self.formats[part.depth :] = ["text" if dialect is None else "csv" if dialect.separator else "links"]
        lines = read_lines(part.stream, settings, or_windows=True)
        if dialect is None:
            yield _whole_file(lines, part.path, limit)
        elif dialect.separator is None:
            yield from read_list(lines, dialect, limit)
        else:
            yield from fields.checked(read_table(lines, dialect, fields, limit))

    def _members(self, archive: _Part, kind: Format) -> Records:
        if archive.depth >= archives.MAX_NESTING:
            raise Unreadable(f"archives are nested more than {archives.MAX_NESTING} deep. Unpack it")
        assert archive.allowance
        is_zip = kind == "zip"
        members = archives.zip_members(_out_of_order(archive)) if is_zip else archives.tar_members(archive.stream.file)
        for path, read, _ in archives.without_side_files(members, self.pdf):
            archive.allowance.spend()
            if read is None:
                self.passed_over.append(f"{archive.path}/{path}")
                yield Skipped.SIDE_FILE
                continue
            try:
                stream = open_stream(read, archive.allowance.spend)
                member = _Part(f"{archive.path}/{path}", stream, True, None, archive.allowance, archive.depth + 1)
                for record in self._part(member):
                    if isinstance(record, Record) and record.is_bad and record.drop:
                        record.drop = record.drop._replace(detail=f"{path}, {record.drop.detail}")
                    yield record
            except (Unreadable, Damaged) as error:
                raise type(error)(f"in {path}: {error}") from error


def _out_of_order(part: _Part) -> Any:
    if part.whole is not None:
        part.whole.seek(0)
        return part.whole
    blocks = itertools.islice(iter(lambda: part.stream.file.read(1 << 20), b""), (MAX_HELD_BYTES >> 20) + 1)
    if len(data := b"".join(blocks)) > MAX_HELD_BYTES:
        raise Unreadable(f"it must be held in memory, and is larger than {MAX_HELD_BYTES >> 20} MiB. Unpack it")
    return pa.BufferReader(data)


def _one_record(record: Record, limit: int) -> Record:
    return record if len(record.body) <= limit else bad_record("the file", too_long(limit), record.source_id)


def _whole_file(lines: Iterator[tuple[int, str | None]], name: str, limit: int) -> Record:
    body = bytearray()
    for _, line in lines:
        body += bytes(limit + 1) if line is None else line.encode()
        if len(body) > limit:
            break
    return _one_record(Record(Kind.TEXT, None, name, bytes(body)), limit)
