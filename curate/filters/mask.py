"""Masks e-mail addresses, public IP addresses and phone numbers."""

import ipaddress
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import regex

from webtext.curate.document import Document, Notes
from webtext.curate.filters.base import Filter
from webtext.curate.text.words import LETTER

Spans = Iterator[tuple[int, int]]

_LOCAL_PART = regex.compile(rf"(?r){LETTER}[{LETTER}._%+'-]{{0,63}}", regex.V1)  # matched backwards from the @
_LABELS = rf"(?:[{LETTER}-]{{1,63}}\.){{1,8}}"
# The last label is in one script and one case if it can be, so that a word right after the address stays.
_DOMAIN = regex.compile(
    rf"{_LABELS}(?:xn--[a-z0-9-]+|[a-z]{{2,24}}|[A-Z]{{2,24}}|\p{{Cyrillic}}{{2,24}})|{_LABELS}\p{{L}}{{2,24}}",
    regex.V1,
)
# What only looks like an address: logo@2x.png, icons@main.min.css, lib@1.2.0-rc.beta, getty@tty1.service.
_FILE_TYPES = "png|jpe?g|gif|webp|avif|svg|ico|css|[mc]?js|json|wasm|woff|ttf|html?|tgz|gz|whl|jar|service"
_FILE_OR_VERSION = re.compile(rf"v?\d+\.[\dx].*|.*\.(?:{_FILE_TYPES})", re.IGNORECASE)
_REMOTE_PATH = re.compile(r":(?:[\w.~-]{0,100}/\w|[\w.-]{1,100}\.git\b)")  # as in git@example.org:team/tool.git
_REMOTE_USERS = ("git", "hg", "svn", "gitlab", "gitea", "forgejo", "gitolite", "aur")

_IPV4 = re.compile(r"\d(?<![\w.]\d)\d{0,2}(?:\.\d{1,3}){3}(?!\w|\.\d)", re.ASCII)
_IPV6 = re.compile(
    r"[23](?<!\w[23])[0-9a-f]{3}(?::[0-9a-f]{0,4}){2,7}(?:(?:\.\d{1,3}){3})?(?!\w)", re.ASCII | re.IGNORECASE
)
_NUMBERING = re.compile(
    r"""(?: (?i:\b(?:v|ver|versions?|rv|rev|release|build|firmware|driver|section|clause|chapter|table|figure))\W{0,3}
      | § \W{0,3} | (?<![\w/.-])[A-Z]\w{1,20}/ | [a-z][~<>=]=  # Chrome/120.0.1.2, numpy==1.2.3.4
    )\Z""",
    re.VERBOSE,
)
_IN_A_RELEASE = re.compile(
    r"[-.+](?:alpha|beta|rc|dev|snapshot|final|release|tar|tgz|zip|jar|exe|msi|deb)(?![a-z])", re.I
)

_DIGIT_RUN = re.compile("[+(0-9][0-9()/+ .\xa0\u2010-\u2013-]{6,}")
_OTHER_DIGIT = re.compile(r"[^\D0-9]")
_MARK = "(?:[ ]?[/\u2010-\u2013-][ ]?|[.])"
_GAP = f"(?:{_MARK}|[ \xa0])"
_PHONE = re.compile(
    rf"""(?<![\w$£€=])(?<!\d[.-])(?:
      (?P<international> \(?\+[1-9]\d{{0,2}}\)? (?:{_GAP}?(?:\(\d{{1,4}}\)|\d{{1,12}}+)){{1,7}} )
    | (?:1{_GAP}?)? (?:\([2-9]\d\d\){_GAP}?\d{{3}}{_GAP}? | [2-9]\d\d{_GAP}\d{{3}}{_MARK}) \d{{4}}  # North America
    | (?<!\d\ ) (?:1\ )? [2-9]\d\d\ [2-9]\d\d\ \d{{4}} (?!\ \d)                                # but no row of a table
    | (?P<trunk> (?:\(0\d{{1,4}}\)\ ? | 0[1-9]\d{{0,3}}{_GAP}) \d{{2,8}}
                 (?:(?P<gap>{_GAP})\d{{2,4}} (?:(?P=gap)\d{{2,4}}){{0,2}})? )
    | (?P<any> \(?\d{{1,15}}\)? (?:{_GAP}\d{{1,8}}){{0,5}} )
    )(?=(?:x|ext)\.?\d | (?!\w|\.\d))""",
    re.VERBOSE | re.ASCII,
)
_OTHER_NUMBER = re.compile(
    r"""\+?\d{1,3}\.\d{3,}[ /+-]+\d{1,3}\.\d{3,}\Z                                       # coordinates
    | \d\d?([./-])\d\d?\1\d{4}(?!\d) | (?:19|20)\d\d(?:-\d\d-\d\d|-(?:19|20)\d\d)(?!\d)  # dates and years
    | \d\d?\.\d\d\W+\d\d?\.\d\d\Z                                                         # times
    | \+\d+\.\d{1,8}\Z | \d\d?\.\d+\Z | \+?\d{1,3}(?:[ .]\d{3})*[ .]000\Z                 # decimals and round sums""",
    re.VERBOSE,
)
_PHONE_CUE = re.compile(
    r"(?:\b(?:t[eé]l(?:[eé](?:ph|f)on[eo]?)?|phone|fax|mobile?|cell|call(?: us| me)?|whatsapp|тел(?:ефон)?)"
    r"(?: (?:number|no|is|at|on))*|电话|電話|手机|전화)[\s.:：#]{0,4}\Z",
    re.IGNORECASE,
)


class Mask(Filter):
    needs_origin = False
    is_mask = True

    @dataclass(frozen=True)
    class Settings:
        emails: bool = False
        """Replace e-mail addresses with `<EMAIL>`."""
        ip_addresses: bool = False
        """Replace public IPv4 and IPv6 addresses with `<IP_ADDRESS>`."""
        phone_numbers: bool = False
        """Replace with `<PHONE>`: numbers with a country code; North American numbers; national numbers of 10 to 12
        digits that start with 0 and are written in groups, such as 020 7946 0958; and any number of 7 digits or more
        after a word such as "phone" or "fax"."""

    settings: Settings

    @property
    def is_on(self) -> bool:
        return any(vars(self.settings).values())

    def apply(self, document: Document) -> Document:
        metadata = self._masked_value(document.metadata)
        return replace(document, text=self._masked(document.text, document.notes), metadata=metadata)

    def masked(self, text: str) -> str:
        return self._masked(text, Notes())

    def _masked_value(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return list(map(self._masked_value, value))
        if not isinstance(value, dict):
            return self.masked(value) if isinstance(value, str) else value
        fields: dict[Any, Any] = {}
        for name, inner in value.items():
            if (key := self._masked_value(name)) != name and (key in fields or key in value):
                key = f"{key} {len(fields) + 1}"  # two addresses must not become one key
            fields[key] = self._masked_value(inner)
        return fields

    def _masked(self, text: str, notes: Notes) -> str:
        for name, (find, mask) in _KINDS.items():
            if getattr(self.settings, name):
                parts, done = [], 0
                for start, end in find(text):
                    if start >= done:
                        parts.append(text[done:start])
                        done = end
                text = mask.join([*parts, text[done:]])
                notes.add(f"mask.{name}", len(parts), "masked")
        return text


def _emails(text: str) -> Spans:
    done = 0
    for at in re.finditer("@", text):
        local = _LOCAL_PART.match(text, max(at.start() - 64, done), at.start())
        domain = local and _DOMAIN.match(text, at.end())
        if not (local and domain) or _FILE_OR_VERSION.fullmatch(domain[0]):
            continue
        has_path = _REMOTE_PATH.match(text, domain.end()) or text.endswith("://", 0, local.start())
        if not (has_path and local[0] in _REMOTE_USERS):
            yield local.start(), (done := domain.end())


def _ip_addresses(text: str) -> Spans:
    for match in sorted([*_IPV4.finditer(text), *_IPV6.finditer(text)], key=re.Match.start):
        address = match[0] if match[0].endswith("::") else match[0].removesuffix(":")
        is_version = _follows(_NUMBERING, text, match.start()) or _IN_A_RELEASE.match(text, match.end())
        if _is_public(address) and not is_version and not address.endswith(".0.0"):  # which no machine has
            yield match.start(), match.start() + len(address)


def _is_public(text: str) -> bool:
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return False
    return address.is_global and not address.is_multicast


def _phone_numbers(text: str) -> Spans:
    text = text if text.isascii() else _OTHER_DIGIT.sub(lambda digit: str(int(digit[0])), text)
    for run in _DIGIT_RUN.finditer(text):
        for match in _PHONE.finditer(text, run.start(), run.end() + len("ext.1")):
            number = match[0]
            while sum(map(str.isdigit, number)) > 15:  # E.164's most: another number follows
                number = re.sub(r"\D*\d+\)?\Z", "", number)
            if _is_phone_number(match, sum(map(str.isdigit, number))):
                yield match.start(), match.start() + len(number)


def _is_phone_number(match: re.Match[str], digits: int) -> bool:
    if (
        digits < 7
        or _OTHER_NUMBER.match(match[0])
        or ("." in match[0] and _follows(_NUMBERING, match.string, match.start()))
    ):
        return False
    if match["international"]:
        return digits >= 9
    if match["any"] or (match["trunk"] and not 10 <= digits <= 12):
        return _follows(_PHONE_CUE, match.string, match.start())
    return "ISBN" not in match.string[max(match.start() - 10, 0) : match.start()]


def _follows(cue: re.Pattern[str], text: str, start: int) -> bool:
    return bool(cue.search(text, max(start - 30, 0), start))


_KINDS: dict[str, tuple[Callable[[str], Spans], str]] = {
    "emails": (_emails, "<EMAIL>"),
    "ip_addresses": (_ip_addresses, "<IP_ADDRESS>"),
    "phone_numbers": (_phone_numbers, "<PHONE>"),
}
