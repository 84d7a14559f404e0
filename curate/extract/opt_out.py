"""Publishers' requests not to be trained on: `noai`, the W3C's TDM reservation, and Content Signals."""

import re
from collections.abc import Iterable, Mapping

from webtext.curate.records import Drop, Reason

AI_TRAIN = re.compile(r"\bai-train ?= ?(yes|no)\b", re.IGNORECASE)
_NOAI = re.compile(r"(?<![\w-])noai(?![\w-])", re.IGNORECASE)


def check_headers(headers: Mapping[str, str]) -> Drop | None:
    """`headers` ignores case. A `noai` that is addressed to another crawler counts too: the wish is plain."""
    return _check(headers, "") or _check(headers, "x-archive-orig-")  # a Wayback server renames a copy's own


def _check(headers: Mapping[str, str], prefix: str) -> Drop | None:
    if _NOAI.search(headers.get(f"{prefix}x-robots-tag", "")):
        return Drop(Reason.OPTED_OUT, "header X-Robots-Tag: noai")
    if "1" in (value.strip() for value in headers.get(f"{prefix}tdm-reservation", "").split(",")):
        return Drop(Reason.OPTED_OUT, "header TDM-Reservation: 1")
    if (signal := AI_TRAIN.search(headers.get(f"{prefix}content-signal", ""))) and signal[1].lower() == "no":
        return Drop(Reason.OPTED_OUT, "header Content-Signal: ai-train=no")
    return None


def check_meta_tags(tags: Iterable[Mapping[str, str]]) -> Drop | None:
    for tag in tags:
        name = (tag.get("name") or tag.get("http-equiv") or "").strip().lower()
        content = (tag.get("content") or "").strip()
        if name.endswith(("robots", "bot", "robots-tag", "webtext")) and _NOAI.search(content):
            return Drop(Reason.OPTED_OUT, "meta tag robots: noai")
        if name == "tdm-reservation" and content == "1":
            return Drop(Reason.OPTED_OUT, "meta tag tdm-reservation: 1")
    return None
