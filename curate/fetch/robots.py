"""robots.txt, by RFC 9309."""

import math
import re
import time
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from protego import Protego

from webtext.core.decoding import decode
from webtext.curate.extract.opt_out import AI_TRAIN
from webtext.curate.fetch.client import Failure, Reply
from webtext.curate.links.urls import Url
from webtext.curate.records import Drop, Reason

MAX_BYTES = 512_000  # the RFC's least parsing limit; the rest of a longer file is ignored
MAX_REDIRECTS = 5
_LIFE_SECONDS = 24 * 3600
_LINE = re.compile(r"[ \t]*(user[ -]?agent|crawl[ -]?delay|[\w-]+)[ \t:]+([^#]*)", re.IGNORECASE)
_RULE = re.compile(r"(?:dis*)?a?ll?[oa]w|diasllow")  # with the misspellings that Protego knows


def product_token(user_agent: str) -> str:
    """Return the name that robots.txt addresses us by.

    >>> product_token("webtext/0.1 (a crawler)"), product_token("Mozilla/5.0 (compatible; LabBot/2)")
    ('webtext', 'LabBot')
    """
    return re.split(r"[^\w-]", user_agent.split("compatible;")[-1].strip())[0]


def _parse(lines: Iterable[tuple[str, str]]) -> Protego:
    return Protego.parse("\n".join(f"{name}: {value}" for name, value in lines))


def _lines(text: str, agent: str) -> list[tuple[str, str]]:
    """Return each line's name and value, so that Protego takes two liberties less.

    It matches agents by prefix, and lets "Allow: /index.html" open "/".
    """
    lines = []
    for line in filter(None, map(_LINE.match, text.splitlines())):
        name, value = line[1].lower(), line[2].strip()
        if re.fullmatch("user[ -]?agent", name):
            token = product_token(value) or value[:1]
            name, value = "user-agent", token if token.lower() in (agent.lower(), "*") else "-"
        lines.append((name, f"{value}*" if name == "allow" and value.endswith("/index.html") else value))
    return lines


def _access(lines: list[tuple[str, str]]) -> Protego:
    """Only a rule ends a run of User-agent lines: Crawl-delay and the like do not (RFC 9309, 2.2.4)."""
    return _parse(line for line in lines if line[0] == "user-agent" or _RULE.fullmatch(line[0]))


def _training(lines: list[tuple[str, str]]) -> Protego | None:
    """Read "Content-Signal: /blog/ ai-train=no" as a rule of its group. One above all groups is for everyone."""
    rules = [("user-agent", "*"), ("disallow", "")]
    for name, value in lines:
        if name == "content-signal" and (signal := AI_TRAIN.search(value)):
            rules.append(
                ("allow" if signal[1].lower() == "yes" else "disallow", value.split()[0] if value[0] == "/" else "/")
            )
        elif name == "user-agent" or _RULE.fullmatch(name):
            rules.append((name, value) if name == "user-agent" else ("disallow", ""))
    return _parse(rules) if any(name == "content-signal" for name, _ in lines) else None


@dataclass(frozen=True)
class Robots:
    """What one origin allows."""

    agent: str
    rules: Protego | None = None  # None: there is no file, so all is allowed
    training: Protego | None = None  # which paths may be trained on
    crawl_delay: float = 0.0
    failure: Failure | None = None  # the file could not be had, so nothing is allowed
    fetched: float = field(default_factory=time.monotonic)

    @classmethod
    def from_outcome(cls, outcome: Reply | Failure, user_agent: str) -> "Robots":
        agent = product_token(user_agent)
        if isinstance(outcome, Failure):
            drop = outcome.drop
            reason = Reason.ROBOTS if drop.reason is Reason.HTTP_ERROR else drop.reason
            return cls(agent, failure=replace(outcome, drop=Drop(reason, f"robots.txt: {drop.detail}"), status=None))
        if 200 <= outcome.status < 300:
            body = outcome.body if outcome.is_whole else outcome.body.rpartition(b"\n")[0]
            lines = _lines(decode(body, "replace"), agent)
            delay = _parse(lines).crawl_delay(agent) or 0.0
            return cls(agent, _access(lines), _training(lines), 0.0 if math.isnan(delay) else delay)
        if outcome.status >= 500 or outcome.status == 429:  # a server that says "slow down" has not said "go on"
            return cls(
                agent, failure=Failure(Drop(Reason.ROBOTS, f"robots.txt: HTTP {outcome.status}"), transient=True)
            )
        return cls(agent)

    @property
    def is_stale(self) -> bool:
        return time.monotonic() - self.fetched > _LIFE_SECONDS

    def check(self, url: Url) -> Failure | None:
        if self.rules and not self.rules.can_fetch(str(url), self.agent):
            return Failure(Drop(Reason.ROBOTS, "disallowed by robots.txt"))
        if self.training and not self.training.can_fetch(str(url), self.agent):
            return Failure(Drop(Reason.OPTED_OUT, "robots.txt Content-Signal: ai-train=no"))
        return self.failure
