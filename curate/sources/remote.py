"""Tells a file on a web server from what the server sends in its place, with status 200, while it is down."""

from webtext.core.errors import WebtextError
from webtext.curate.settings import Format, InputSettings
from webtext.curate.sources import formats
from webtext.curate.sources.inputs import InputFile
from webtext.curate.sources.side_files import is_named_as_compressed, suffix_of
from webtext.curate.sources.streams import HEAD_BYTES, Stream, first_text
from webtext.curate.text.source_code import is_named_as_source

_BINARY = ("warc", "parquet", "arrow", "zip", "tar", "pdf")
_BY_SUFFIX = formats.BY_SUFFIX | {".wet": "warc", ".wacz": "zip", ".tar": "tar", ".tgz": "tar", ".pdf": "pdf"}
_OF_PAGES = (".html", ".htm", ".xhtml", ".shtml", ".php", ".asp", ".aspx", ".jsp")
_NOTICE_LINES = 20


def check_start(file: InputFile, stream: Stream, settings: InputSettings) -> None:
    """The file's first bytes must fit its name."""
    name, suffix = file.location.name, suffix_of(file.location.name)
    if (stream.is_compressed and is_named_as_compressed(name)) or formats.by_magic(stream.head):
        return
    start = first_text(stream, settings)
    if not start.strip():
        if not file.in_dataset:  # whose listing says which files are empty
            raise _in_its_place(file, "an empty answer")
        return
    by_syntax = formats.by_syntax(start, start.split("\n"), "")
    expected = settings.stated_format or _BY_SUFFIX.get(suffix)
    if by_syntax == "html":
        if not (expected == "html" or suffix in _OF_PAGES or is_named_as_source(name)):
            raise _in_its_place(file, "a web page", start)
        return
    is_short = len(stream.head) < HEAD_BYTES and start.count("\n") <= _NOTICE_LINES
    lacks_compression = is_named_as_compressed(name) and by_syntax != "jsonl"  # which some servers take off
    lacks_records = expected in ("jsonl", "json") and by_syntax in (None, "xml") and start.strip()[0] != "["
    if expected in _BINARY or (is_short and (lacks_compression or lacks_records)):
        raise _in_its_place(file, "other data", start)


def check_size(file: InputFile, size: int) -> None:
    if file.stated_size not in (None, size):
        raise _in_its_place(file, f"{size:,} bytes, though it had stated {file.size:,},")


def could_be_a_notice(file: InputFile, read_as: list[Format], records: int) -> bool:
    """Tell whether nothing shows that what was read is the file. Then it must not be cached."""
    has_magic = bool(read_as) and read_as[0] in _BINARY
    return file.stated_size is None and not has_magic and (records <= 1 or read_as == ["links"])


def _in_its_place(file: InputFile, what: str, start: str = "") -> WebtextError:
    opening = f" (it starts {start.strip()[:60]!r})" if start else ""
    remedy = " or set input.format" if start else ""
    return WebtextError(
        f"The server sent {what} in place of {file.location}{opening}. It may be down for maintenance, or want a "
        f"login. Run the same command when it is back. If the file really is so, leave it out{remedy}."
    )
