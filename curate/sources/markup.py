"""Tells HTML from prose in the field of a record."""

import re
from collections.abc import Iterable, Iterator

from webtext.curate.records import Kind, Record, Skipped
from webtext.curate.sources.streams import Unreadable
from webtext.curate.text.source_code import SOURCE_CODE

HTML_IN_UTF8 = "text/html; charset=utf-8"  # a field is decoded already, whatever its meta tag says
TAG = re.compile(
    r"</?(?:p|div|br|a|h[1-6]|li|td|span|meta|title|script|style|article|section|main|pre|blockquote)(?:\s[^<>]*)?/?>",
    re.I,
)
_ANY_TAG = re.compile(rb"</[a-z][a-z0-9]*\s*>|<(?:!doctype|html|body|p|div|br|img|li|h[1-6])[\s/>]", re.I)
_OPENS = re.compile(rb"(?:\xef\xbb\xbf)?\s*<")
_PAGE_START = re.compile(
    r"\ufeff?(?:\s|<\?xml[^>]*>|<!--.*?-->)*+<(?:!doctype\s+html|html|head|body|meta|title)\b[^>]*>", re.I | re.S
)
_LOOKED_AT = 20_000  # bytes
_FEWEST_TEXTS = 100  # of a longer file, before we conclude anything


def has_markup(body: bytes) -> bool:
    return bool(_ANY_TAG.search(body))


def is_whole_page(body: bytes) -> bool:
    """A lesson that starts with "<html> is the first tag of a page" is none."""
    start = body[:_LOOKED_AT].decode(errors="ignore") if _OPENS.match(body) else ""
    if not (root := _PAGE_START.match(start)):
        return False
    return body.rstrip().endswith(b">") or start[root.end() :].lstrip().startswith("<")


def _is_all_markup(body: bytes) -> bool:
    """Such as the body of a blog post, which starts and ends with a tag."""
    if not (_OPENS.match(body) and body.rstrip().endswith(b">")):
        return False
    return len(TAG.findall(body[:_LOOKED_AT].decode(errors="ignore"))) >= 4


def check_texts(records: Iterable[Record | Skipped], text_field: str) -> Iterator[Record | Skipped]:
    """Stop if a file's text field is one of HTML. A stray page among texts is extracted, as any page is."""
    texts = pages = parts = 0

    def conclude() -> None:
        if 10 * pages >= texts > 0 or 2 * (pages + parts) > texts:
            markup = "whole pages of HTML" if pages else "HTML"
            raise Unreadable(
                f'its field "{text_field}" holds {markup}, in {pages + parts:,} of '
                f"{texts:,} records. Set input.html_field={text_field} to extract their text, "
                "or input.html_field=none to keep the markup"
            )

    for record in records:
        if isinstance(record, Record) and record.kind is Kind.TEXT and not record.drop:
            texts += 1
            if record.content_type == SOURCE_CODE:
                pass
            elif is_whole_page(record.body):
                record.kind, record.content_type, pages = Kind.PAGE, HTML_IN_UTF8, pages + 1
            elif _is_all_markup(record.body):
                parts += 1
            if texts >= _FEWEST_TEXTS:
                conclude()
        yield record
    conclude()
