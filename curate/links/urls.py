"""Parsing a link, and the normal form under which two spellings count as one page."""

import functools
import ipaddress
import re
import socket
from typing import NamedTuple
from urllib.parse import quote, unquote

import idna

_MAX_LENGTH = 8192  # what the usual servers accept
_DEFAULT_PORTS = {"http": 80, "https": 443}
_PARTS = re.compile(
    r"(?:(?P<scheme>[a-zA-Z][a-zA-Z0-9+.-]*)://|//)?(?P<user>[^/?#\\]*@)?(?P<host>\[[^\]/]*\]|[^/?#:\\]*)"
    r"(?::(?P<port>[0-9]{0,5}))?(?P<path>[/\\][^?#]*)?(?:\?(?P<query>[^#]*))?(?:#.*)?"
)
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_HOST_NAME = re.compile(r"(?:[a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}")
_NUMBER = re.compile(r"[0-9]+|0x[0-9a-f]*")
# An escape, or characters that need one.
_ESCAPE = re.compile(r"%([0-9a-fA-F]{2})|%|[^A-Za-z0-9%._~!$&'()*+,;=:@/?-]+")
_UNRESERVED = re.compile(r"[A-Za-z0-9._~-]")
_TRACKING = re.compile(
    r"(?:utm_\w*|(?:fb|g|d|ms|tw|tt|y|msc)clid|msclkid|[gw]braid|gclsrc|igshid|mc_[ce]id|_ga|_gl|_hs(?:enc|mi)"
    r"|mkt_tok|ref_src|ref_url|ocid|ncid|cmpid|smid|smtyp|wt\.mc_id|(?:pk|mtm)_(?:campaign|source|medium|kwd))(?:=|$)",
    re.IGNORECASE,
)


class MalformedUrl(ValueError):
    """Its message is the cause."""


class Url(NamedTuple):
    """A link in canonical spelling. `str(url)` is what to request: ASCII, with no user name or fragment."""

    scheme: str
    host: str
    port: int
    path: str
    query: str

    def __str__(self) -> str:
        return f"{self.origin}{self.path}?{self.query}" if self.query else f"{self.origin}{self.path}"

    @property
    def origin(self) -> str:
        return f"{self.scheme}://{self._with_port(self.host)}"

    @property
    def site(self) -> str:
        """The host without `www`. Pauses are kept per site."""
        site = self.host
        while site.startswith("www.") and site.count(".") > 1:
            site = site[4:]
        return site

    @property
    def page_query(self) -> str:
        """The query without its tracking parameters."""
        return "&".join(part for part in self.query.split("&") if part and not _TRACKING.match(part))

    @property
    def normal_form(self) -> str:
        query = self.query and self.page_query
        return f"{self._with_port(self.site)}{self.path}{'?' if query else ''}{query}"

    def _with_port(self, host: str) -> str:
        host = f"[{host}]" if ":" in host else host
        return host if self.port == _DEFAULT_PORTS[self.scheme] else f"{host}:{self.port}"


def parse_url(text: str) -> Url:
    """Parse a link as people write it; one without a scheme is taken as http.

    >>> parse_url("HTTPS://WWW.Example.com:443/a/../b%7e?utm_source=x&p=1#top").normal_form
    'example.com/b~?p=1'
    """
    text = text.strip()
    if len(text) > _MAX_LENGTH:
        raise MalformedUrl(f"longer than {_MAX_LENGTH:,} characters")
    if _CONTROL.search(text):
        raise MalformedUrl("holds a control character")
    parts = _PARTS.fullmatch(text)
    if not parts:
        raise MalformedUrl("not a web address")
    scheme, user, host, port, path, query = parts.groups("")
    if not scheme and (user or not ("." in host.strip(".") or port) or host.isdigit()):
        raise MalformedUrl("not a web address")
    scheme = scheme.lower() or "http"
    if scheme not in _DEFAULT_PORTS:
        raise MalformedUrl(f"the scheme is {scheme[:20]}, not http or https")
    if port and not 0 < int(port) < 65536:
        raise MalformedUrl(f"there is no port {port}")
    while "&amp;" in query:  # copied from HTML, sometimes more than once
        query = query.replace("&amp;", "&")
    path = _without_dot_segments(_ESCAPE.sub(_respell, path.replace("\\", "/")))
    url = Url(scheme, _host(host), int(port or _DEFAULT_PORTS[scheme]), path, _ESCAPE.sub(_respell, query))
    if len(text) > _MAX_LENGTH // 16 and len(str(url)) > _MAX_LENGTH:  # an emoji takes 12 characters
        raise MalformedUrl(f"longer than {_MAX_LENGTH:,} characters once escaped")
    return url


def normal_form(text: str) -> str | None:
    try:
        return parse_url(text).normal_form
    except MalformedUrl:
        return None


@functools.lru_cache(maxsize=1 << 14)
def _host(text: str) -> str:
    """Return a lower-case ASCII name, or an address in its one standard spelling."""
    try:
        if text.startswith("["):
            return str(ipaddress.IPv6Address(text[1:-1].partition("%")[0]))
        name = unquote(text)
        if not name.isascii():
            labels = idna.uts46_remap(name, std3_rules=False).split(".")
            name = ".".join(label if label.isascii() else idna.alabel(label).decode() for label in labels)
        name = name.lower().removesuffix(".")
        if len(name) <= 253 and _HOST_NAME.fullmatch(name):
            is_address = _NUMBER.fullmatch(name.rpartition(".")[2])  # 127.1, 0x7f.0.0.1 and 2130706433 too
            return socket.inet_ntoa(socket.inet_aton(name)) if is_address else name
    except (ValueError, OSError):
        pass
    raise MalformedUrl("the host is not a valid name or address" if text else "it has no host")


def _respell(match: re.Match[str]) -> str:
    if not match[1]:
        return quote(match[0], safe="", errors="replace")
    character = chr(int(match[1], 16))
    return character if _UNRESERVED.match(character) else match[0].upper()


def _without_dot_segments(path: str) -> str:
    if "/." not in path:
        return path or "/"
    kept: list[str] = []
    segments = path.split("/")[1:]
    for segment in segments:
        if segment == "..":
            del kept[-1:]
        elif segment != ".":
            kept.append(segment)
    if segments[-1] in (".", ".."):
        kept.append("")
    return "/" + "/".join(kept)
