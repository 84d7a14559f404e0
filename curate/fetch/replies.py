"""What a server's reply means for a link: a page, a redirect, or a failure."""

from urllib.parse import quote, urljoin

from webtext.curate.extract import dead_page, media, opt_out
from webtext.curate.fetch.client import Failure, Reply
from webtext.curate.links.rules import LinkRules
from webtext.curate.links.urls import Url, parse_url
from webtext.curate.records import Drop, Reason
from webtext.curate.settings import CurationSettings

MAX_REDIRECTS = 10
THROTTLED = (429, 503)
_TRANSIENT = (408, 425, 429, *range(500, 600))
_REDIRECTS = (301, 302, 303, 307, 308)


def check_head(reply: Reply, max_bytes: int, pdf: bool) -> Failure | None:
    """Check a reply before its body is downloaded."""
    if reply.status not in (200, 203):
        return Failure(Drop(Reason.HTTP_ERROR, f"HTTP {reply.status}"), reply.status in _TRANSIENT, status=reply.status)
    drop = opt_out.check_headers(reply.headers) or media.check_type(reply.headers.get("content-type", ""), pdf)
    length = reply.headers.get("content-length", "")
    if not drop and length.isdecimal() and float(length) > max_bytes and "content-encoding" not in reply.headers:
        drop = media.too_large(max_bytes)
    return Failure(drop, status=reply.status) if drop else None


def check_reply(reply: Reply, max_bytes: int, pdf: bool) -> Failure | None:
    if failure := check_head(reply, max_bytes, pdf):
        return failure
    drop = media.check_body(reply.body, reply.headers.get("content-type", ""), pdf)
    drop = drop or (None if reply.is_whole else media.too_large(max_bytes))
    return Failure(drop, status=reply.status) if drop else None


def redirect_target(url: Url, reply: Reply) -> Url | Failure | None:
    # Headers arrive as Latin-1. Escaped, their bytes go back as they came, whatever their encoding.
    location = quote(reply.headers.get("location", ""), safe=bytes(range(128)), encoding="latin-1").strip()
    if reply.status not in _REDIRECTS or not location:
        return None
    try:
        target = urljoin(str(url), location)
        if not target.lower().startswith(("http://", "https://")):
            raise ValueError("not a web address")
        return parse_url(target)
    except ValueError as error:
        return Failure(Drop(Reason.MALFORMED_URL, f"redirects to {location[:200]!r}: {error}"), status=reply.status)


class RedirectRules:
    """The link rules, applied to where a redirect leads."""

    def __init__(self, settings: CurationSettings) -> None:
        self._links = LinkRules(settings.link_rules, settings.filter.wikipedia)
        self._dead_pages = settings.filter.dead_pages

    def check(self, first: Url, target: Url) -> Drop | None:
        if drop := self._links.check_link(target):
            return Drop(drop.reason, f"{drop.detail}, after a redirect")
        return dead_page.check_redirect(first, target) if self._dead_pages else None
