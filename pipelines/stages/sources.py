"""Sources: one serial pass over each input cuts it into pieces that the later stages share out."""

import heapq
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, Protocol

import psutil

from webtext.core.machine import host_memory
from webtext.curate.records import ID_BYTES, Kind, Reason, Record, Skipped
from webtext.curate.settings import CurationSettings, InputSettings
from webtext.curate.sources.inputs import InputFile, refuse_changed
from webtext.curate.sources.overview import refuse_unmatched_fields, some_of
from webtext.curate.sources.reader import Reader
from webtext.curate.sources.remote import could_be_a_notice
from webtext.curate.sources.streams import window_bytes
from webtext.pipelines.engine.blobs import Blob
from webtext.pipelines.engine.exchange import ROWS_PER_UNIT
from webtext.pipelines.engine.schemas import BODIES, READ
from webtext.pipelines.engine.shared_removals import load_removals
from webtext.pipelines.engine.stage import Stage, Steps
from webtext.pipelines.engine.state import State
from webtext.pipelines.engine.step import Step
from webtext.pipelines.engine.summaries import InputNames, Inputs, Read, WarcFiles
from webtext.pipelines.engine.tables import from_rows, write_records
from webtext.pipelines.engine.units import OUTSIDE_FINGERPRINT, Conditions, Output, Result, Unit

_PAGES_PER_PIECE = 128
_TEXTS_PER_PIECE = 20_000
_BYTES_PER_PIECE = 16_000_000
_SMALL_FILE_BYTES = 100_000
_SMALL_FILES_PER_UNIT = 500
_COPIED_FILE_BYTES = 64_000_000
_BIG_WINDOW_BYTES = 128 << 20
_PROBED_FILES = 3


class Extractor(Protocol):
    def __call__(self, out: Output, pages: Iterable[tuple[bytes, Record]]) -> None: ...
    def holds_for(self, result: Result[Any]) -> bool: ...


@dataclass(frozen=True)
class _Options:
    """They are no part of a fingerprint, since few units depend on them."""

    common: InputSettings = field(repr=OUTSIDE_FINGERPRINT)  # for its keep_damaged and connections
    by_source: dict[str, InputSettings] = field(repr=OUTSIDE_FINGERPRINT)
    extract: Extractor = field(repr=OUTSIDE_FINGERPRINT)


@dataclass(frozen=True)
class _Files:
    """Those of one unit. Its fingerprint must not change when only other files do."""

    files: tuple[InputFile, ...]

    def __repr__(self) -> str:
        return repr([file.identity() for file in self.files])


class _Counted(NamedTuple):
    counts: dict[str, int]  # by Kind and by Skipped
    damaged: list[dict[str, str]]
    damaged_sources: list[str]
    matched: list[tuple[str, str]]  # each source with the field settings that have named a field
    unvoted: list[str]  # Reddit dumps in which nearly all posts have too low a score
    in_place: InputFile | None  # a WARC file whose pages were not copied
    passed_over: list[str]  # the side files in archives
    is_in_doubt: bool  # what a web server sent could be a notice that it is down


class ReadSources(Stage):
    """Inputs -> records, bodies; and "as read", the text of pages that are neither copied nor read again"""

    name = "sources"

    def __init__(
        self, settings: CurationSettings, on_one_machine: bool, extract: Extractor, removals: Blob | None
    ) -> None:
        self._removals = removals
        self._settings, self._on_one_machine, self._extract = settings, on_one_machine, extract

    def steps(self) -> Steps:
        settings = self._settings
        conditions = Conditions(
            {
                "min_score": settings.links.min_score,
                "max_bytes": settings.fetch.max_bytes,
                "pdf": settings.extract.pdf,
                "removals": self._removals,
            }
        )
        plan = partial(_plan, settings=settings, on_one_machine=self._on_one_machine)
        finish, extract = partial(_sum_up, settings=settings), self._extract

        def reusable(result: Result[_Counted]) -> bool:
            allows_damage = all(settings.input_of(source).keep_damaged for source in result.value.damaged_sources)
            is_sound = allows_damage and not result.value.is_in_doubt
            return is_sound and conditions.hold_for(result) and extract.holds_for(result)

        by_source = {name: settings.input_of(name) for name in settings.sources}
        shared = conditions, _Options(settings.input, by_source, extract)
        yield Step("read", "bytes", plan, _read, shared, finish=finish, reusable=reusable)


class CheckInputs(Stage):
    """A corpus must not pass for one of inputs that have changed since they were read."""

    name = "sources"

    def steps(self) -> Steps:
        yield _check_inputs


def _check_inputs(state: State) -> None:
    refuse_changed(state.get(Inputs).files)


def _plan(state: State, settings: CurationSettings, on_one_machine: bool) -> Iterable[Unit]:
    groups = list(_groups(state.get(Inputs).files))
    chains = _chains(groups) if on_one_machine else {}
    sources = {files[0].source for files in groups}
    by_source = {
        source: replace(settings.input_of(source), keep_damaged=False, base="", connections=1) for source in sources
    }
    return [
        Unit(
            (_Files(files), by_source[files[0].source]),
            sum(file.size for file in files),
            str(number),
            chains.get(files),
            about=str(files[0].location),
        )
        for number, files in enumerate(groups)
    ]


def _sum_up(state: State, values: list[_Counted], settings: CurationSettings) -> None:
    refuse_unmatched_fields(settings, {pair for value in values for pair in value.matched})
    counts = sum((Counter(value.counts) for value in values), Counter[str]())
    damaged = [note for value in values for note in value.damaged]
    for note in damaged:
        state.say(f"Warning: {note['input']} is damaged, and only its readable part is used: {note['damage']}.")
    if passed := [name for value in values for name in value.passed_over]:
        state.say(f"Passed over in archives as no data: {some_of(passed)}.")
    if unvoted := [name for value in values for name in value.unvoted]:
        state.say(
            f"Warning: nearly all posts of {some_of(unvoted)} score under links.min_score. "
            "Some dumps were taken before the votes came in. For those, set links.min_score=1."
        )
    state.put(Read(state.table("records").rows, {str(kind): counts[kind] for kind in Skipped if counts[kind]}, damaged))
    groups = enumerate(_groups(state.get(Inputs).files))
    state.put(InputNames({str(number): str(files[0].location) for number, files in groups}))
    state.put(WarcFiles({str(number): value.in_place for number, value in enumerate(values) if value.in_place}))


def _groups(inputs: Sequence[InputFile]) -> Iterator[tuple[InputFile, ...]]:
    """Put a folder's small files together. Their names decide where a group ends, so a new file changes one group."""
    group: list[InputFile] = []
    for file in inputs:
        # On the Hub a request is too dear to repeat for the sake of a neighbour.
        is_small = file.in_folder and file.size < _SMALL_FILE_BYTES and not file.in_dataset
        is_boundary = zlib.crc32(file.relative_path.encode()) % _SMALL_FILES_PER_UNIT == 0
        if group and (not is_small or is_boundary or file.source != group[0].source):
            yield tuple(group)
            group = []
        if is_small:
            group.append(file)
        else:
            yield (file,)
    if group:
        yield tuple(group)


def _chains(groups: list[tuple[InputFile, ...]]) -> dict[tuple[InputFile, ...], int]:
    """A Reddit dump needs a 2 GiB window while it is decoded, so decode only as many at once as memory allows."""
    windows = _windows(groups)
    big = sorted((files for files in windows if windows[files] >= _BIG_WINDOW_BYTES), key=lambda files: -files[0].size)
    if not big:
        return {}
    at_once = max(int(0.7 * memory_at_hand()) // max(windows.values()), 1)
    return {files: number % at_once for number, files in enumerate(big)}


def _windows(groups: list[tuple[InputFile, ...]]) -> dict[tuple[InputFile, ...], int]:
    """Of a source's zstd files in a store or on the web, the largest stand for all. There can be 100,000."""
    windows, remote = {}, defaultdict(list)
    for files in groups:
        first = files[0]
        if first.stated_size is not None and first.size < _SMALL_FILE_BYTES:
            continue
        if first.location.is_local:
            windows[files] = _window(first)
        elif first.location.name.endswith((".zst", ".zstd")):
            remote[first.source].append(files)
    for alike in remote.values():
        # The Hub counts each call, and the overview has already made one for the first file.
        candidates = alike[1:] if alike[0][0].in_dataset else alike
        largest = heapq.nlargest(_PROBED_FILES, (files[0] for files in candidates), key=lambda file: file.size)
        windows |= dict.fromkeys(alike, max(map(_window, largest), default=0))
    return windows


def _window(file: InputFile) -> int:
    with file.location.open() as opened:
        return window_bytes(opened.read(18))


def memory_at_hand() -> int:
    """Return the memory that is free, within the limit of a container if there is one."""
    return min(psutil.virtual_memory().available, host_memory())


def _read(out: Output, unit: _Files, settings: InputSettings, conditions: Conditions, options: _Options) -> _Counted:
    files, given, source = unit.files, conditions.values, unit.files[0].source
    chosen = options.by_source.get(source, options.common)
    settings = replace(settings, keep_damaged=chosen.keep_damaged, connections=chosen.connections)
    limits = given["min_score"], given["max_bytes"], given["pdf"]
    reader = Reader(settings, *limits, advance=out.advance, slots=out.space.folder / "slots")
    cutter, damaged, unvoted = _Cutter(out, files, conditions, options.extract), [], []
    is_in_doubt = False
    for file in files:
        before = cutter.counts.copy()
        for record in reader.read(file):
            cutter.add(record, file)
        if reader.damage:
            damaged.append({"input": file.location.name, "damage": reader.damage.pop()})
        of_file = cutter.counts - before
        is_in_doubt |= could_be_a_notice(file, reader.formats, of_file.total())
        if of_file[Skipped.LOW_SCORE] >= 19 * max(of_file[Kind.LINK], 1):
            unvoted.append(file.location.name)
    cutter.cut_records()
    cutter.cut_bodies()
    counts = cutter.counts
    posts, pages = counts[Kind.LINK] + counts[Skipped.LOW_SCORE], counts[Kind.PAGE]
    conditions.record(out, min_score=posts, max_bytes=pages, pdf=(given["pdf"] and pages) or counts[Skipped.SIDE_FILE])
    matched = [(source, name) for name in sorted(reader.matched)]
    in_place = files[0] if cutter.has_offsets else None
    return _Counted(
        counts, damaged, [source] if damaged else [], matched, unvoted, in_place, reader.passed_over, is_in_doubt
    )


class _Cutter:
    """Writes records and their bodies apart: the first are small and go through every stage, the second do not."""

    def __init__(self, out: Output, files: tuple[InputFile, ...], conditions: Conditions, extract: Extractor) -> None:
        self._extract = extract
        self._out, self._conditions, self.counts, self.has_offsets = out, conditions, Counter[str](), False
        shared = conditions.values["removals"]
        self._removed = load_removals(out.store, shared) if shared else None
        self._is_remote = files[0].location.is_web
        self._may_stay = len(files) == 1 and not self._is_remote
        self._is_large = self._is_remote or files[0].size > _COPIED_FILE_BYTES
        self._records: list[tuple[Any, ...]] = []
        self._bodies: dict[bytes, Record] = {}
        self._pages = self._body_bytes = self._record_bytes = 0

    def add(self, record: Record | Skipped, file: InputFile) -> None:
        if isinstance(record, Skipped):
            self.counts[record] += 1
            return
        self.counts[record.kind] += 1
        reason, detail = (record.drop or (None, record.note))[:2]
        body_hash = record.body_hash() if (has_body := record.has_body) else b""
        record_hash = record.own_hash(body_hash)
        record_id = record_hash[:ID_BYTES].hex()
        if self._removed and (why := self._removed.detail_of(record_id)):  # so its text never enters the cache again
            reason, detail, has_body = Reason.REMOVED, why, False
            record = replace(record, url=record.url or self._removed.url_of(record_id), http_status=None)
            self._conditions.record(self._out, removals=True)
        identity = (body_hash or record_hash, record_id, record.kind, file.source, file.location.name)
        origin = (record.source_id, record.url, record.http_status)
        self._records.append((*identity, *origin, reason, detail, record.posted, record.metadata))
        self._record_bytes += len(record.url or "") + len(record.metadata or "")
        if len(self._records) >= ROWS_PER_UNIT // 2 or self._record_bytes >= _BYTES_PER_PIECE:
            self.cut_records()
        if has_body and body_hash not in self._bodies:
            self._bodies[body_hash] = record
            self._pages += record.kind is Kind.PAGE
            self._body_bytes += len(record.body)
            is_full = self._pages >= _PAGES_PER_PIECE or len(self._bodies) >= _TEXTS_PER_PIECE
            if is_full or self._body_bytes >= _BYTES_PER_PIECE:
                self.cut_bodies()

    def cut_records(self) -> None:
        write_records(self._out, from_rows(self._records, READ), by_key=False)
        self._records, self._record_bytes = [], 0

    def cut_bodies(self) -> None:
        """A page stays in its WARC file if it can be found again there. Otherwise it is copied, or extracted now."""
        bodies, self._bodies, has_pages = self._bodies.items(), {}, self._pages > 0
        self._pages = self._body_bytes = 0
        if self._may_stay and bodies and all(record.offset is not None for _, record in bodies):
            self._out.table("bodies", from_rows([(key, None, None, None, one.offset) for key, one in bodies], BODIES))
            self.has_offsets = True
        elif self._is_remote or (self._is_large and has_pages):
            self._extract(self._out, bodies)
        else:
            rows = [(key, record.kind, record.content_type, record.body, None) for key, record in bodies]
            self._out.table("bodies", from_rows(rows, BODIES))
