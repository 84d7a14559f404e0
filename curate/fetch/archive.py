"""Asks a Wayback server for the pages of links that are gone.

The request for a copy is a link like any other, SERVER/TIMESTAMPid_/URL, so it is paced and stored as they are.
"id_" asks for the page as it was sent, without the archive's own banner.
"""

import email.utils
import re
import time
from collections.abc import Mapping

from webtext.core.errors import UsageError
from webtext.curate.links.urls import MalformedUrl, Url, parse_url
from webtext.curate.records import Reason

_OLDEST = "19960101000000"  # without a date, the first copy is the least likely to show a parked domain
ANY_COPY = re.compile(r"^.*?/\d{14}id_/")
_GONE = (404, 410)


class Archive:
    def __init__(self, setting: str) -> None:
        try:
            self._server = None if setting == "off" else parse_url(setting)
        except MalformedUrl as error:
            raise UsageError(f"fetch.archive is no valid address: {error}.") from error
        self._prefix = f"{str(self._server).rstrip('/')}/"
        self._copy = re.compile(rf"{re.escape(self._prefix)}\d{{14}}id_/(.+)")

    def __bool__(self) -> bool:
        return self._server is not None

    def request_for(self, link: str, posted: int | None) -> str | None:
        """The server answers with the copy that is nearest in time. None if the address would be too long."""
        timestamp = time.strftime("%Y%m%d%H%M%S", time.gmtime(posted)) if posted else _OLDEST
        try:
            return str(parse_url(f"{self._prefix}{timestamp}id_/{parse_url(link)}"))
        except MalformedUrl:
            return None

    def original(self, url: str) -> str:
        """Return the link that `url` is a copy of, or else `url`."""
        return copy[1] if self and (copy := self._copy.fullmatch(url)) else url

    def serves(self, url: Url) -> bool:
        if self._server is None or url.origin != self._server.origin:
            return False
        return url.path == "/robots.txt" or bool(self._copy.fullmatch(str(url)))


def is_gone(reason: str | None, http_status: int | None) -> bool:
    """A refusal is never that: not one by robots.txt, an opt-out, a status such as 403, or our own rules."""
    if reason in (Reason.UNREACHABLE, Reason.TIMEOUT):
        return http_status is None
    return reason == Reason.DEAD_PAGE or (reason == Reason.HTTP_ERROR and http_status in _GONE)


def day_of_copy(headers: Mapping[str, str]) -> str | None:
    """Return it for a page that an archive sent (RFC 7089)."""
    try:
        return f"{email.utils.parsedate_to_datetime(headers.get('memento-datetime', '')):%Y-%m-%d}"
    except (ValueError, OverflowError):
        return None
