"""ZIP and tar archives. Their members are streamed, and nothing is unpacked to a disk."""

import contextlib
import io
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any, NamedTuple

from webtext.curate.records import valid_unicode
from webtext.curate.sources.listing import is_selected
from webtext.curate.sources.side_files import is_data_file, is_side_file
from webtext.curate.sources.streams import JOINED, Damaged, Unreadable

MAX_NESTING = 2
MAX_RATIO, FREE_BYTES = 200, 1 << 30  # an archive may grow to this many times its size, plus this much
_HEADER_BYTES = 512
_MAX_WAITING_BYTES = 64 << 20


class Member(NamedTuple):
    path: str
    read: Callable[[int], bytes] | None  # None: it holds no data, as a link or the index of a WACZ does not
    size: int = 0


class Allowance:
    """What one archive, with all that is in it, may still expand to."""

    def __init__(self, archive_bytes: int) -> None:
        self._left = MAX_RATIO * archive_bytes + FREE_BYTES

    def spend(self, size: int = _HEADER_BYTES) -> None:
        self._left -= size
        if self._left < 0:
            raise Unreadable(f"it expands to more than {MAX_RATIO} times its size. If you trust it, unpack it")


def zip_members(file: IO[bytes]) -> Iterator[Member]:
    """They come in the order of their paths, as those of a folder do."""
    with _damage("ZIP"):
        archive = zipfile.ZipFile(file)
    if min((info.header_offset for info in archive.infolist()), default=archive.start_dir) > 0:
        raise Unreadable(JOINED)  # zipfile would read the last one alone
    names = set(archive.namelist())
    if "[Content_Types].xml" in names or ("mimetype" in names and any(n.startswith("META-INF/") for n in names)):
        raise Unreadable("it is an office document, a spreadsheet or an e-book. Save it as CSV or plain text")
    is_wacz = "datapackage.json" in names and any(name.startswith("archive/") for name in names)
    for info in sorted(archive.infolist(), key=lambda info: info.filename):
        if info.filename.endswith("/") or not is_selected(path := _plain(info.filename)):
            continue
        if stat.S_ISLNK(info.external_attr >> 16) or (is_wacz and not path.startswith("archive/")):
            yield Member(path, None)
            continue
        # zipfile decompresses bzip2 and LZMA without a limit on memory.
        if info.flag_bits & 1 or info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise Unreadable(f"its member {path} is encrypted, or compressed by a rare method. Unpack the archive")
        with _damage("ZIP"):
            opened = archive.open(info)
        yield Member(path, _damage("ZIP")(opened.read), info.file_size)


def tar_members(file: IO[bytes]) -> Iterator[Member]:
    with _damage("tar"):
        archive: Any = tarfile.open(fileobj=file, mode="r|", tarinfo=_CheckedHeader)  # noqa: SIM115  (it owns nothing)
    while info := _damage("tar")(archive.next)():
        archive.members.clear()  # there can be millions
        if not info.isdir() and is_selected(path := _plain(info.name)):
            yield Member(path, _damage("tar")(archive.extractfile(info).read) if info.isfile() else None, info.size)
    while rest := archive.fileobj.read(1 << 16):  # a compressor's checksum comes last
        if rest.strip(b"\0"):
            raise Damaged("more data follows the end of the archive, as it does when two were joined")


def without_side_files(members: Iterable[Member], pdf: bool) -> Iterator[Member]:
    """Take the data from those that hold none.

    A script or a "changes.txt" is a side file only beside data files. A tar has no index, so such members wait.
    """
    waiting: list[Member] = []
    beside_data, room = False, _MAX_WAITING_BYTES
    for member in members:
        beside_data = beside_data or is_data_file(member.path)
        if member.read is None or is_side_file(member.path, beside_data, pdf, in_archive=True):
            yield Member(member.path, None)
        elif is_side_file(member.path, beside_data=True, pdf=pdf) and member.size + _HEADER_BYTES <= room:
            room -= member.size + _HEADER_BYTES
            waiting.append(Member(member.path, io.BytesIO(member.read(member.size + 1)).read))
        else:
            yield member
    yield from (Member(member.path, None) if beside_data else member for member in waiting)


class _CheckedHeader(tarfile.TarInfo):
    """tarfile takes a cut or corrupt header for the end of the archive."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Any:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":
                raise
            raise Damaged(f"its tar data is cut or corrupt at byte {archive.offset:,} ({error})") from error


def _plain(name: str) -> str:
    """The path only names a document, so one that points outside does no harm."""
    return "/".join(part for part in valid_unicode(name).split("/") if part not in ("", ".", ".."))


@contextlib.contextmanager
def _damage(kind: str) -> Iterator[None]:
    broken = (ValueError, OverflowError, NotImplementedError, RecursionError, IndexError, EOFError, OSError)
    try:
        yield
    except (zipfile.BadZipFile, tarfile.TarError, zlib.error, *broken) as error:
        if getattr(error, "errno", None):  # the disk or the store failed, and the file may be sound
            raise
        raise Damaged(f"its {kind} data is cut or corrupt ({error})") from error
