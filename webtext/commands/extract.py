"""Print the main text of pages, as `webtext dataset` extracts and repairs it."""

import argparse
import contextlib
import json
import sys

from webtext.core.errors import UsageError, WebtextError, require
from webtext.core.inert import one_line, visible
from webtext.core.progress import say
from webtext.settings import add_settings_arguments, assignments, curation_settings

_LINKS = ("http://", "https://")
_PLAIN_SUFFIXES = (".txt", ".md")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="a saved page or a PDF; - reads standard input")
    parser.add_argument("--engine", metavar="NAME", help="blocks (the default), trafilatura or resiliparse")
    parser.add_argument(
        "--json",
        action="store_true",
        help="print a line of JSON for each, with file, engine, language, title, date, text, and url if it states one",
    )
    parser.add_argument("--page", metavar="OUT.html", help="also write a view of the kept and the dropped blocks")
    add_settings_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from webtext.core.storage import Location
    from webtext.curate.document import Document
    from webtext.curate.extract.sandbox import Sandbox
    from webtext.curate.filters.language import detect_language
    from webtext.curate.records import Kind, Record
    from webtext.curate.report.blocks import Shown, blocks_page

    engine = {"extract.engine": args.engine} if args.engine else {}
    settings = curation_settings(args.config, {"extract.pdf": True} | assignments(args) | engine)
    view = Location.parse(args.page) if args.page else None
    files = (Location.parse(name) for name in args.files if not name.startswith(_LINKS))
    require(view is None or view not in files, f"--page {args.page} would overwrite a page. Name a new file.")
    shown, status = [], 0
    with contextlib.closing(Sandbox()) as sandbox:
        for name in args.files:
            try:
                content_type = "text/plain" if name.lower().endswith(_PLAIN_SUFFIXES) else "text/html"
                page = Record(Kind.PAGE, body=_read(name, settings.input.max_record_bytes), content_type=content_type)
                extracted = sandbox.extract(page, settings.extract, with_blocks=bool(view))
                extracted.require_text(name)
            except WebtextError as error:
                if len(args.files) == 1:
                    raise
                say(f"webtext: {error}")
                status = max(status, error.exit_status)
                continue
            document = extracted.as_document(Document(), settings.writing)
            shown.append(Shown(name, extracted))
            if drop := extracted.check(settings.filter, document.text):
                say(f"Note: `webtext dataset` would drop {name} as {drop.reason}: {one_line(drop.detail)}.")
            if args.json:
                stated = {key: document.metadata.get(key) for key in ("title", "date")}
                fields = {"file": name, "engine": settings.extract.engine, "language": detect_language(document.text)}
                if extracted.address:
                    stated["url"] = extracted.address
                print(json.dumps(fields | stated | {"text": document.text}))
            else:
                heading = f"==> {one_line(name)} <==\n" if len(args.files) > 1 else ""
                print(heading + (visible(document.text) if sys.stdout.isatty() else document.text))
    if view and shown:
        view.write_bytes(blocks_page(shown, settings.extract.engine).encode())
        say(f"The blocks are shown in {args.page}.")
    return status


def _read(name: str, limit: int) -> bytes:
    from webtext.core.storage import Location

    if name == "-":
        body = sys.stdin.buffer.read(limit + 1)
    else:
        require(not name.startswith(_LINKS), f"{name} is a link. Save the page, and give its file.")
        file = Location.parse(name)
        if (entry := file.stat()) is None or entry.is_folder:
            raise UsageError(f"{name} {'is a folder' if entry else 'does not exist'}. Name the file of a page.")
        with file.open() as opened:
            body = opened.read(min(limit + 1, entry.size))
    if len(body) > limit:
        raise WebtextError(f"{name} is larger than input.max_record_bytes ({limit:,}).")
    if body.startswith((b"WARC/", b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ")):
        raise WebtextError(f"{name} is an archive, not one page. Unpack it, or give it to `webtext dataset`.")
    return body
