"""Opens an input as a stream of bytes or lines, whatever its compression and encoding."""

import bz2
import codecs
import functools
import io
import lzma
import re
import sys
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO, Protocol, TextIO

import ftfy.bad_codecs  # noqa: F401  (registers the sloppy-* codecs)
from zlib_ng import zlib_ng

from webtext.core.decoding import encoding_of
from webtext.curate.settings import InputSettings

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

UNDECODED = re.compile("[\udc80-\udcff]")  # how `read_lines` gives a byte that is not of the encoding
JOINED = "it is several files that were joined, as by `cat`, which its format does not allow. Give them apart"
HEAD_BYTES = 1 << 16
_BLOCK_BYTES = 1 << 16
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_ZSTD_DICTIONARY = b"\x5d\x2a\x4d\x18"  # the skippable frame in which a .warc.zst has it
_MAX_DICTIONARY_BYTES = 1 << 25
_ZSTD_WINDOW_LOG = 31  # Reddit dumps are made with --long=31


class Damaged(Exception):
    """The file is cut or corrupt, so the rest of it cannot be read. The message says where."""


class Unreadable(Exception):
    """The file is of no kind that we read, or could be read in two ways. The message gives the remedy."""


class _Decompressor(Protocol):
    @property
    def eof(self) -> bool: ...
    @property
    def needs_input(self) -> bool: ...
    @property
    def unused_data(self) -> bytes: ...
    def decompress(self, data: bytes, max_length: int) -> bytes: ...


class _Gzip:
    """zlib-ng behind the interface that the other decompressors share.

    isal would misread a header with several optional fields if that is cut between two blocks.
    """

    def __init__(self) -> None:
        self._zlib = zlib_ng.decompressobj(wbits=31)
        self.eof, self.needs_input, self.unused_data = False, True, b""

    def decompress(self, data: bytes, max_length: int) -> bytes:
        block = self._zlib.decompress(self._zlib.unconsumed_tail + data, max_length)
        self.eof, self.unused_data = self._zlib.eof, self._zlib.unused_data
        self.needs_input = len(block) < max_length and not self._zlib.unconsumed_tail
        return block


def _zstd(dictionary: Any = None) -> _Decompressor:
    return zstd.ZstdDecompressor(dictionary, {zstd.DecompressionParameter.window_log_max: _ZSTD_WINDOW_LOG})


def _compression(head: bytes) -> tuple[str, Callable[[], _Decompressor]] | None:
    if head.startswith(b"\x1f\x8b"):
        return "gzip", _Gzip
    if head.startswith(b"BZh") and head[4:10] in (b"1AY&SY", b"\x17rE8P\x90"):
        return "bzip2", bz2.BZ2Decompressor
    if head.startswith(b"\xfd7zXZ\0"):
        return "xz", lzma.LZMADecompressor
    if head.startswith(_ZSTD_MAGIC) or (head[1:4] == b"\x2a\x4d\x18" and head[0] >> 4 == 5):  # a skippable frame
        return "zstd", _zstd
    return None


def window_bytes(head: bytes) -> int:
    """Return the memory that a zstd file's first frame asks for (RFC 8878, 3.1.1.1), or 0."""
    if not head.startswith(_ZSTD_MAGIC) or len(head) < 18:
        return 0
    if head[4] & 0x20:  # a single segment: the window is the content
        return int(zstd.get_frame_info(head).decompressed_size or 0) if not head[4] & 0x08 else 0
    base = 1 << (10 + (head[5] >> 3))
    return min(base + base // 8 * (head[5] & 7), 1 << _ZSTD_WINDOW_LOG)


@dataclass(frozen=True)
class Stream:
    """A file's content, decompressed."""

    head: bytes  # its first bytes
    file: BinaryIO  # all of it
    is_compressed: bool = False
    frames: deque[tuple[int, int]] | None = None  # where each starts in `file` and as stored, if any can be read alone

    def stored_offset(self, offset: int) -> int | None:
        """Return where to open the stored file so that its content starts at `offset`. Ask in ascending order."""
        while self.frames and self.frames[0][0] < offset:
            self.frames.popleft()
        if self.frames and self.frames[0][0] == offset:
            return self.frames[0][1]
        return None if self.is_compressed else offset


def open_stream(read: Callable[[int], bytes], spend: Callable[[int], None] = lambda _: None) -> Stream:
    """`spend` hears of the bytes of content."""
    head, blocks = _peek(iter(lambda: read(_BLOCK_BYTES), b""))
    layers, frames = 0, deque[tuple[int, int]](maxlen=1 << 16)
    while layers < 3 and (compression := _compression(head)):  # a browser or a store sometimes compresses once more
        layers += 1
        if head.startswith(_ZSTD_DICTIONARY):
            compression, blocks = _with_dictionary(io.BufferedReader(_BlockStream(blocks)))
            layers += 1
        head, blocks = _peek(_decompress(blocks, *compression, frames))
    file = io.BufferedReader(_BlockStream(blocks, spend), _BLOCK_BYTES)
    return Stream(head, file, layers > 0, frames if layers == 1 else None)


def _with_dictionary(file: BinaryIO) -> tuple[tuple[str, Callable[[], _Decompressor]], Iterator[bytes]]:
    data = file.read(min(int.from_bytes(file.read(8)[4:], "little"), _MAX_DICTIONARY_BYTES))
    try:
        if data.startswith(_ZSTD_MAGIC):
            data = _zstd().decompress(data, _MAX_DICTIONARY_BYTES)
        start = functools.partial(_zstd, zstd.ZstdDict(data))
        start()
    except (ValueError, zstd.ZstdError) as error:
        raise Damaged(f"its zstd dictionary is cut or corrupt ({error})") from error
    return ("zstd", start), iter(lambda: file.read(_BLOCK_BYTES), b"")


def _decompress(
    blocks: Iterator[bytes], name: str, start: Callable[[], _Decompressor], frames: deque[tuple[int, int]]
) -> Iterator[bytes]:
    """Read every frame. The libraries' own readers can end quietly at a cut or at a corrupt frame."""
    frame, offset, made = None, 0, 0
    for data in blocks:
        offset += len(data)
        while data or (frame and not frame.needs_input):
            if frame is None:
                if not (data := data.lstrip(b"\0")):  # padding between frames
                    break
                frame = start()
                frames.append((made, offset - len(data)))
            try:
                block = frame.decompress(data, _BLOCK_BYTES)
            except (zlib_ng.error, lzma.LZMAError, zstd.ZstdError, OSError) as error:  # type: ignore[misc]
                raise Damaged(f"its {name} data is corrupt before byte {offset:,} ({error})") from error
            data, frame = (frame.unused_data, None) if frame.eof else (b"", frame)
            made += len(block)
            if block:
                yield block
    if frame is not None:
        raise Damaged(f"its {name} data is cut off at byte {offset:,}")


def _peek(blocks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """Look ahead. Damage met on the way is raised only once the readable part has been used."""
    head, damage = b"", None
    try:
        while len(head) < HEAD_BYTES and (block := next(blocks, b"")):
            head += block
    except Damaged as error:
        if not head:
            raise
        damage = error

    def again() -> Iterator[bytes]:
        if head:
            yield head
        if damage:
            raise damage
        yield from blocks

    return head[:HEAD_BYTES], again()


class _BlockStream(io.RawIOBase):
    def __init__(self, blocks: Iterator[bytes], spend: Callable[[int], None] = lambda _: None) -> None:
        self._blocks, self._spend, self._rest, self._position = blocks, spend, memoryview(b""), 0

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._blocks, b""))
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        self._position += count
        self._spend(count)
        return count


def _encoding(stream: Stream, settings: InputSettings) -> str:
    if settings.encoding:
        return codecs.lookup(settings.encoding).name
    # A Reddit dump can start with a run of zero bytes, which says nothing of its encoding.
    return "utf-8" if stream.head.startswith(bytes(4)) else encoding_of(stream.head)


def open_text(stream: Stream, settings: InputSettings) -> TextIO:
    """Any line end comes as "\\n". Bytes that do not fit come as lone surrogates, so that they spoil one line only."""
    return io.TextIOWrapper(stream.file, _encoding(stream, settings), "surrogateescape", newline=None)


def first_text(stream: Stream, settings: InputSettings) -> str:
    """Return the head as `read_lines` gives it, without a character that its end cuts in two."""
    encoding = _encoding(stream, settings)
    try:
        text = codecs.getincrementaldecoder(encoding)("surrogateescape").decode(stream.head)
    except UnicodeError as error:
        raise Unreadable(f"it is not valid {encoding} ({error}). Set input.encoding") from error
    return "".join(_or_windows(line, encoding) for line in io.StringIO(text, newline=None))


def read_lines(stream: Stream, settings: InputSettings, or_windows: bool = False) -> Iterator[tuple[int, str | None]]:
    """Yield numbered lines. One past input.max_record_bytes is None, and is never held whole.

    `or_windows` is for the formats that spreadsheets and old editors write in Windows-1252.
    """
    text, limit = open_text(stream, settings), settings.max_record_bytes
    number = 0
    try:
        while line := text.readline(limit + 1):
            too_long = len(line) > limit and not line.endswith("\n")
            end = line
            while too_long and not end.endswith("\n") and (more := text.readline(_BLOCK_BYTES)):
                end = end[-64:] + more
            if end.endswith("\0" * 64):
                raise Damaged("it ends in zero bytes, as an unfinished download does")
            number += 1
            if or_windows and UNDECODED.search(line):
                line = _or_windows(line, text.encoding)
                if UNDECODED.search(line):
                    raise Unreadable(f"line {number:,} is not valid {text.encoding}. Check input.encoding")
            yield number, None if too_long else line
    except UnicodeError as error:
        raise Damaged(f"it stops being {text.encoding} after line {number:,}") from error
    except Damaged as error:
        raise Damaged(f"{error}, after line {number:,}") from error


def _or_windows(line: str, encoding: str) -> str:
    """Each line decides for itself: a Windows-1252 file can be plain ASCII until its last one."""
    if encoding.startswith("utf-8") and UNDECODED.search(line):
        return line.encode(errors="surrogateescape").decode("sloppy-cp1252")
    return line


def too_long(limit: int) -> str:
    return f"longer than input.max_record_bytes ({limit:,})"
