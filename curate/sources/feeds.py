"""Sitemaps, and RSS and Atom feeds, as lists of links."""

from collections.abc import Iterator
from typing import Any, BinaryIO
from urllib.parse import urljoin

from lxml import etree

from webtext.curate.records import Kind, Record, bad_record
from webtext.curate.sources.streams import Damaged, Unreadable

MAX_BYTES = 100_000_000  # twice what the sitemap protocol allows
_ENTRIES = {"urlset": "url", "rss": "item", "RDF": "item", "feed": "entry"}  # by the root's name


def read_feed(stream: BinaryIO) -> Iterator[Record]:
    entry, number = "", 0
    for event, element in _events(stream):
        entry = entry or _entry_name(element)
        if event == "end" and _name(element) == entry and len(list(element.iterancestors())) in (1, 2):
            number += 1
            link = _link(element)
            yield Record(Kind.LINK, link) if link else bad_record(f"{entry} {number}", "it has no link")
            element.clear()


def _events(stream: BinaryIO) -> Iterator[tuple[str, Any]]:
    """libxml2 itself refuses more than 256 levels of nesting, and a text of more than 10 MB."""
    parser = etree.XMLPullParser(("start", "end"), resolve_entities=False, no_network=True, load_dtd=False)
    block, size = stream.read(1 << 16).lstrip(), 0  # many feeds start with an empty line, which XML forbids
    try:
        while block:
            if (size := size + len(block)) > MAX_BYTES:
                raise Unreadable(f"it is XML of more than {MAX_BYTES:,} bytes. Split it")
            parser.feed(block)
            yield from parser.read_events()
            block = stream.read(1 << 16)
        parser.close()
    except etree.XMLSyntaxError as error:
        yield from parser.read_events()
        raise Damaged(f"its XML is cut or not well-formed ({error.msg})") from error


def _entry_name(root: Any) -> str:
    definitions = root.getroottree().docinfo.internalDTD
    if definitions is not None and definitions.entities():
        raise Unreadable("its XML defines entities, which are never expanded. Remove them")
    if _name(root) == "sitemapindex":
        raise Unreadable("it is an index of other sitemaps. Give those as inputs, as files or by their addresses")
    if _name(root) not in _ENTRIES:
        raise Unreadable(
            f"it is XML, but no sitemap or feed: its root is <{_name(root)[:50]}>. Convert it to JSON Lines, "
            "or set input.format=html to extract its text"
        )
    return _ENTRIES[_name(root)]


def _name(element: Any) -> str:
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""


def _link(entry: Any) -> str | None:
    """Only the entry's own children count: a sitemap's pictures have a <loc> too."""
    space = entry.tag.removesuffix(_name(entry))
    for child in (child for name in ("loc", "link", "guid") for child in entry if child.tag == space + name):
        link = "" if len(child) else (child.get("href") or child.text or "").strip()  # a child would be an entity
        is_other = child.get("rel", "alternate") != "alternate" or child.get("isPermaLink") == "false"
        if link and not is_other and (_name(child) != "guid" or link.startswith("http")):
            try:
                return urljoin(child.base, link) if "://" in (child.base or "") else link
            except ValueError:
                return link
    return None
