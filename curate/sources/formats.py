"""Tells what a file is, on positive evidence: its magic bytes, then its syntax, then its name."""

import re

from webtext.curate.settings import Format, InputSettings
from webtext.curate.sources.dialect import Dialect, by_header, by_values, most, split_each_way
from webtext.curate.sources.json_records import PADDING, objects_in
from webtext.curate.sources.markup import TAG, is_whole_page
from webtext.curate.sources.rows import FULL_LINK, is_comment, is_link, whole_line
from webtext.curate.sources.streams import Unreadable
from webtext.curate.text.source_code import declares_its_language, is_named_as_source

_MAGIC: dict[bytes, Format] = {
    rb"PAR1[^ -~]": "parquet",
    rb"ARROW1\0|\xff{4}..[\0-\x0f]\0": "arrow",
    rb"\s*WARC/\d+\.\d+\r?\n": "warc",
    rb"PK\x03\x04|PK\x05\x06": "zip",
    rb".{257}ustar(?:\0|  \0)": "tar",
    rb"(?:\xef\xbb\xbf)?\s*%PDF-\d": "pdf",
}
_PICKLE = "it is a pickle, which is never loaded. Save its records as JSON Lines"
_REFUSED = {
    rb"version https://git-lfs\S+\s+oid ": "it is a Git LFS pointer, not the file itself. Run `git lfs pull`",
    rb"\x80[\x02-\x05]|\([dl]p[01]\n": _PICKLE,
    rb"\xd0\xcf\x11\xe0": "it is an Office file. Save it as CSV or plain text",
    rb"\{\\rtf": "it is rich text. Save it as plain text",
    rb"filedesc://": "it is an ARC file. Convert it with `warcio recompress`",
    rb"FEA1\0": "it is a Feather file of version 1. Save it again with today's pyarrow",
    rb"Obj\x01|SQLite format 3\0": "it is an Avro or SQLite file. Save its records as Parquet",
    rb"7z\xbc\xaf|Rar!\x1a": "it is a 7z or RAR archive. Unpack it",
}
BY_SUFFIX: dict[str, Format] = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "json", ".csv": "csv", ".tsv": "csv"}
BY_SUFFIX |= {".html": "html", ".htm": "html", ".xhtml": "html", ".xml": "xml", ".rss": "xml", ".atom": "xml"}
BY_SUFFIX |= {".parquet": "parquet", ".arrow": "arrow", ".feather": "arrow", ".warc": "warc", ".zip": "zip"}
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19\x1c\x1d]")
_PRIVATE_USE = re.compile(r"[\ue000-\uf8ff]")  # binary data read as UTF-16 has more of these than spaces
_ROOT = re.compile(
    r"\s*(<\?xml)?(?:(?(1)[^>]*>)\s*)(?:<[?!](?!doctype html)(?:--.*?--|[^>]*)>\s*)*+<!?([\w:]+)", re.I | re.S
)
_LATE_PAGE = re.compile(
    r"(?>.{0,1000}?(?:<!doctype html|<html)[\s>])(?:.*</html>\s*$|(?!.*</html>).{30000})", re.I | re.S
)
_JSON = re.compile(r'\s*(?:\[\s*(?:\{\s*"[^"\n]*"\s*:|"(?:[^"\\\n]|\\.)*"\s*(?:,\s*"|\]\s*$))|\{\s*"[^"\n]*"\s*:)')
_SENTENCE = re.compile(r"(?:\S+ +){11}\S|(?:\S+ +){3}\S.*[.!?…\"”]$|.*[^\x00-\u2e7f]{20}")
_PROSE_CHARACTERS = 200


def by_magic(head: bytes) -> Format | None:
    for magic, remedy in _REFUSED.items():
        if re.match(magic, head):
            raise Unreadable(remedy)
    return next((name for magic, name in _MAGIC.items() if re.match(magic, head, re.DOTALL)), None)


def refuse_binary(start: str) -> None:
    """Zero bytes may lie between the records of a Reddit dump."""
    start = re.sub(r"(?m)^\0+(?=\{|$)", "", start)
    odd = len(_CONTROL.findall(start)) + max(len(_PRIVATE_USE.findall(start)) - start.count(" "), 0)
    if odd > len(start) / 50 + 2 or start.count("\0") > 1:
        raise Unreadable("it is binary data, and of no format that webtext reads")


def is_source_file(path: str, start: str, lines: list[str]) -> bool:
    """A suffix such as .pl or .sh also ends the names of sites, so a page, records or links may have it too."""
    if declares_its_language(start):
        return True
    rows = [line for line in lines if line.strip(PADDING) and not is_comment(line)]
    return (
        is_named_as_source(path)
        and not is_whole_page(start.encode(errors="replace"))
        and not most(FULL_LINK.match(whole_line(row)) for row in rows)
        and len(list(objects_in(rows))) <= len(rows) / 2
    )


def by_syntax(start: str, lines: list[str], suffix: str) -> Format | None:
    """`start` is the file's first text, and `lines` are its first whole lines. None leaves it to `as_records`."""
    root, rows = _ROOT.match(start), [line for line in lines if line.strip(PADDING) and not is_comment(line)]
    name = root[2].lower().rpartition(":")[2] if root else ""
    if name in ("doctype", "html", "head", "body"):
        return "html"
    if name in ("urlset", "sitemapindex", "rss", "rdf", "feed"):
        return "xml"
    objects = len(list(objects_in(rows)))
    is_json, is_one_line = _JSON.match(start := start.strip(PADDING)), "\n" not in start
    if is_json and (start[0] == "[" or start[1] == "\n" or (is_one_line and BY_SUFFIX.get(suffix) != "jsonl")):
        return "json"
    has_prose = any(_SENTENCE.match(row) and not re.search(r'"\s*:', row) for row in rows)
    if objects and (objects >= len(rows) / 2 or (any(objects_in(rows[:1])) and not has_prose)):
        return "jsonl"
    if suffix in BY_SUFFIX:
        return BY_SUFFIX[suffix]
    if suffix in (".pkl", ".pickle"):  # the oldest protocol has no magic bytes
        raise Unreadable(_PICKLE)
    tags = TAG.findall(start) if suffix not in (".md", ".markdown") else []  # Markdown may hold HTML
    if (root and len(tags) > 1) or (len(tags) > 9 and len("".join(tags)) > len(start) / 4):
        return "html"
    if tags and _LATE_PAGE.match(start):  # after HTTP headers, or a warning of the server's
        return "html"
    return "xml" if root and (root[1] or f"</{root[2]}>" in start or start.count("</") > 9) else None


def as_records(lines: list[str], settings: InputSettings, is_table: bool, in_folder: bool) -> Dialect | None:
    """Return how a list or table is laid out, or None for prose. `is_table`: its name or a setting says so."""
    tables = split_each_way(lines, settings)
    header = by_header(tables, settings)
    if not is_table:
        rows = [cells for number, cells in tables[header.separator] if number >= header.first_line] if header else []
        is_steady = (
            header and len(header.names) > 1 and sum(len(r) == len(header.names) for r in rows) >= 0.8 * len(rows)
        )
        # Prose has a space after its commas.
        if header and is_steady and (header.url_column is not None or ", " not in lines[header.first_line - 2]):
            loose, linked = lines[: header.first_line - 2], lines[header.first_line - 2 :]
        else:
            header = header if header and header.url_column is not None else None
            lines = [line for line in lines if line.strip(PADDING) and not is_comment(line)]
            loose, linked = ([line for line in lines if _has_link(line) == wanted] for wanted in (False, True))
        prose = sum(len(line) for line in loose if _SENTENCE.match(line.strip()))
        if in_folder and (len(linked) + bool(header) <= len(loose) or not linked or prose > len("".join(linked)) / 4):
            return None
        if prose >= _PROSE_CHARACTERS or (prose and not linked):
            if in_folder or len(linked) <= len(loose):
                return None
            raise Unreadable("it could be a list of links with notes, or prose. Set input.format=links or =text")
    if dialect := header or by_values(tables, settings) or (None if tables[None] else Dialect()):
        return dialect
    raise Unreadable(
        f'it has no link and no column "{settings.document_fields[0]}" in its first lines. If it is a table, set '
        "input.text_field, or input.url_field and input.separator. If it is one document, set input.format=text"
    )


def _has_link(line: str) -> bool:
    """Tell a line of a list or table from a sentence that cites a link."""
    cells = [whole_line(cell) for cell in re.split(r"[\t,;|]", whole_line(line))]
    if not any(is_link(cell.partition(" ")[0] if "//" in cell else cell) for cell in cells):
        return False
    return "\t" in line.strip() or not _SENTENCE.match(whole_line(line)) or not most(map(str.islower, line.split()))
