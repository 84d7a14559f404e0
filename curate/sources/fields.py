"""Turns named fields, from JSON, CSV or Parquet, into a record: ready text, a Reddit post or a link."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from curate.records import Kind, Record, Skipped, bad_record, valid_unicode
from curate.settings import InputSettings
from curate.sources.streams import Unreadable, too_long

REDDIT_FIELDS = ("score", "is_self", "over_18", "subreddit", "domain")
URL_FIELDS = ("url", "link", "href", "uri")
_OTHER_TEXT_FIELDS = ("content", "raw_content", "body", "article", "document", "markdown")
_PATIENCE = 1000  # bad records at the start of a file, before we conclude that we are misreading it
_THOUSANDS = re.compile(r"(?<=\d)[,.' \xa0\u202f](?=\d{3}(?:\D|$))")
_TRUE = frozenset({"true", "t", "1", "1.0", "yes", "y", "wahr", "vrai", "verdadero"})


class FieldReader:
    def __init__(self, settings: InputSettings, min_score: int) -> None:
        self._settings, self._min_score = settings, min_score
        self._url_fields = (settings.url_field, *URL_FIELDS) if settings.url_field else URL_FIELDS

    def wanted(self, name: str) -> bool:
        """Tell whether a column can matter, for formats that can leave the others unread."""
        own = (self._settings.text_field, self._settings.id_field, *self._url_fields)
        return name.lower() in {field.partition(".")[0].lower() for field in own + REDDIT_FIELDS + _OTHER_TEXT_FIELDS}

    def read(self, fields: Mapping[str, Any], where: str) -> Record | Skipped:
        settings = self._settings
        if settings.text_field not in fields and self._url_fields[0] not in fields:
            fields = _with_aliases(fields, (settings.text_field, settings.id_field, *self._url_fields, *REDDIT_FIELDS))
        source_id = _identifier(_lookup(fields, settings.id_field))
        url = next((value for name in self._url_fields if (value := _lookup(fields, name)) is not None), None)
        url = valid_unicode(url).strip() if isinstance(url, str) else None

        if (text := _lookup(fields, settings.text_field)) is not None or settings.text_field in fields:
            if not isinstance(text, str):
                return bad_record(where, f'the field "{settings.text_field}" holds no text', source_id)
            body = valid_unicode(text).encode()
            if len(body) > settings.max_record_bytes:
                return bad_record(where, too_long(settings.max_record_bytes), source_id)
            return Record(Kind.TEXT, url or None, source_id, body)

        if "score" in fields or "is_self" in fields or "subreddit" in fields:
            try:
                if skipped := self._judge_post(fields):
                    return skipped
            except ValueError:
                return bad_record(where, f"the score {str(fields['score'])[:40]!r} is not a number", source_id)
            url = url and url.replace("&amp;", "&")  # Reddit escapes its fields for HTML
        elif url is not None and not settings.url_field:
            _refuse_text_under_another_name(fields, where)
        if url is None:
            names = valid_unicode(", ".join(map(str, fields)))[:200]
            return bad_record(
                where, f'no "{settings.text_field}" and no "{self._url_fields[0]}" among: {names}', source_id
            )
        return Record(Kind.LINK, url, source_id)

    def _judge_post(self, post: Mapping[str, Any]) -> Skipped | None:
        is_self = post.get("is_self")
        if _is_true(is_self) or (is_self in (None, "") and str(post.get("domain")).startswith("self.")):
            return Skipped.SELF_POST
        if _is_true(post.get("over_18")):
            return Skipped.OVER_18
        return Skipped.LOW_SCORE if _score(post.get("score")) < self._min_score else None


def refuse_if_all_bad(records: Iterable[Record | Skipped]) -> Iterator[Record | Skipped]:
    """A file with nothing but bad records is being read in the wrong way: say so, rather than drop it all."""
    records = iter(records)
    bad: list[Record] = []
    for record in records:
        if not (isinstance(record, Record) and record.drop):
            yield from (*bad, record)
            yield from records
            return
        bad.append(record)
        if len(bad) == _PATIENCE:
            break
    if bad and bad[0].drop:
        raise Unreadable(
            f"it starts with nothing but bad records ({bad[0].drop.detail}). "
            "If its fields have other names, set input.text_field or input.url_field"
        )


def _refuse_text_under_another_name(fields: Mapping[str, Any], where: str) -> None:
    """Keep a file of documents with their addresses from being taken for links to download."""
    for name in _OTHER_TEXT_FIELDS:
        if isinstance(value := fields.get(name), str) and len(value) > 200:
            raise Unreadable(
                f'{where} has both a link and what looks like a text in "{name}". '
                f"Set input.text_field={name} to use the texts, or input.url_field=url to download the links"
            )


def _with_aliases(fields: Mapping[str, Any], names: Iterable[str]) -> Mapping[str, Any]:
    """Let each name also find a field that differs from it in case or in spaces around it."""
    folded = {str(name).strip().lower(): value for name, value in fields.items()}
    return {name: folded[name.lower()] for name in names if name.lower() in folded} | dict(fields)


def _lookup(fields: Mapping[str, Any], name: str) -> Any:
    """Find a field; "meta.url" reaches inside another."""
    if name in fields or "." not in name:
        return fields.get(name)
    outer, _, inner = name.partition(".")
    return _lookup(fields[outer], inner) if isinstance(fields.get(outer), Mapping) else None


def _identifier(value: Any) -> str | None:
    return None if value is None or value == "" else valid_unicode(str(value))[:1000]


def _is_true(value: Any) -> bool:
    return value is True or (bool(value) and str(value).strip().lower() in _TRUE)


def _score(value: Any) -> float:
    """Read a score of any of the types that dumps have used. A post without one has earned nothing."""
    if type(value) is int:
        return value
    text = _THOUSANDS.sub("", str(value).strip()) if isinstance(value, str) else str(value)
    score = 0.0 if value is None or text.lower() in ("", "null", "none") else float(text.replace(",", "."))
    return 0.0 if math.isnan(score) else score
