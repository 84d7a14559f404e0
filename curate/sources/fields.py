"""Turns named fields, from JSON, CSV, Parquet or Arrow, into a record: ready text, a Reddit post or a link."""

import contextlib
import fnmatch
import functools
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import orjson

from webtext.curate.metadata import OF_A_PAGE, from_fields, parse
from webtext.curate.records import Kind, Record, Skipped, bad_record, valid_unicode
from webtext.curate.settings import InputSettings
from webtext.curate.sources.streams import Unreadable, too_long

_REDDIT_FIELDS = ("score", "is_self", "over_18", "subreddit", "domain", "created_utc")
_OF_A_COMMENT = {"link_id", "parent_id", "subreddit"}
_URL_FIELDS = ("url", "link", "href", "uri", "metadata.url", "meta.url")
_TEXT_NAME = re.compile(r"(?!self).*(?:text|content|body|article|document|markdown)", re.IGNORECASE)
_LONG_TEXT, _LONG_IF_NAMED = 500, 200  # characters
_WORD_BREAK = re.compile(r"[ \n]|[^\0-\u0dff]")  # many scripts of Asia have no spaces
_PATIENCE = 1000  # bad records at the start of a file, before we conclude that we are misreading it
_THOUSANDS = re.compile(r"(?<=\d)(?<!^0)[,.' \xa0\u202f](?=\d{3}(?:\D|$))")
_TRUE = frozenset({"true", "t", "1", "1.0", "yes", "y", "wahr", "vrai", "verdadero"})


class FieldReader:
    def __init__(self, settings: InputSettings, min_score: int, matched: set[str], in_corpus: bool) -> None:
        """`matched` gets the name of each field setting that finds a field."""
        self._settings, self._min_score, self._matched = settings, min_score, matched
        self._in_corpus = in_corpus
        self._url_fields = (settings.url_field, *_URL_FIELDS) if settings.url_field else _URL_FIELDS
        self._names = (settings.text_field, settings.id_field, *self._url_fields, *_REDDIT_FIELDS)
        self.holds_text = False  # then a document that lacks its text is not taken for a link to download

    def wanted(self, columns: Sequence[str]) -> list[str]:
        """Return the columns that matter: those that are kept, and those that tell what a record is."""
        known = {_fold(name.partition(".")[0]) for name in self._names}
        is_clear = self._settings.text_field in columns or "subreddit" in columns
        kept = _kept_names(tuple(columns), (), self._settings.drop_fields)
        return [
            name
            for name in columns
            if name in kept or not is_clear or _fold(name) in known or _TEXT_NAME.fullmatch(name)
        ]

    def has_text(self, fields: Mapping[str, Any]) -> bool:
        return _lookup(_with_aliases(fields, self._names), self._settings.text_field) is not None

    def has_link(self, fields: Mapping[str, Any]) -> bool:
        return self._link(_with_aliases(fields, self._names))[1] is not None

    def lone(self, value: str, is_link: bool) -> dict[str, str]:
        """Return the record that a bare string stands for."""
        return {self._url_fields[0] if is_link else self._settings.text_field: value}

    def read(self, fields: Mapping[str, Any], where: str, url_column: str | None = None) -> Record | Skipped:
        """`url_column` is the field that a table's layout has shown to hold the links."""
        settings, given = self._settings, fields
        if not ("subreddit" in fields and "url" in fields):  # spares a dump
            fields = _with_aliases(fields, self._names)
        source_id = _identifier(_lookup(fields, settings.id_field))
        url_name, url = (url_column, fields[url_column]) if url_column else self._link(fields)
        url = valid_unicode(url).strip() if isinstance(url, str) else None
        if source_id is not None:
            self._matched.add("id_field")
        if url_name and (_fold(url_name) == _fold(settings.url_field) or (url_column and settings.url_field.isdigit())):
            self._matched.add("url_field")

        if (text := _lookup(fields, settings.text_field)) is not None or settings.text_field in fields:
            self.holds_text = True
            self._matched.add("text_field")
            if not isinstance(text, str):
                return bad_record(where, f'the field "{settings.text_field}" holds no text', source_id)
            body = valid_unicode(text).encode()
            if len(body) > settings.max_record_bytes:
                return bad_record(where, too_long(settings.max_record_bytes), source_id)
            used = settings.text_field, settings.id_field if source_id else "", url_name if url else ""
            return Record(Kind.TEXT, url or None, source_id, body, metadata=from_fields(self._others(given, used)))

        if url is None and "body" in fields and "title" not in fields and fields.keys() & _OF_A_COMMENT:
            raise Unreadable(
                "it is a dump of Reddit comments, which hold no links. Give the submissions (RS_...), "
                "or set input.text_field=body to use the comments as texts"
            )
        is_post = "is_self" in fields or "subreddit" in fields
        if self.holds_text and not is_post:
            return bad_record(where, f'no field "{settings.text_field}", which the other records have', source_id)
        is_stated = url_name and settings.url_field and (url_column or url_name == settings.url_field)
        if not is_post and not is_stated and url is not None:
            _refuse_long_text(given, where, url_name)
        if is_post or "score" in fields:
            try:
                if skipped := self._check_post(fields):
                    return skipped
            except ValueError:
                return bad_record(where, f"the score {str(fields['score'])[:40]!r} is not a number", source_id)
            url = url and url.replace("&amp;", "&")  # Reddit escapes its fields for HTML
        if url is None:
            names = valid_unicode(", ".join(map(str, given)))[:200]
            return bad_record(
                where, f'no "{settings.text_field}" and no "{self._url_fields[0]}" among: {names}', source_id
            )
        if is_post and not is_stated:  # a post has long texts of its own, such as the description of a video
            _refuse_long_text({name: given[name] for name in _text_names(tuple(given))}, where, url_name)
        others = self._others(given, (settings.id_field if source_id else "", url_name))
        # The page will bring a title and a date of its own.
        metadata = from_fields({f"link_{name}" if name in OF_A_PAGE else name: own for name, own in others.items()})
        return Record(Kind.LINK, url, source_id, metadata=metadata, posted=_seconds(fields.get("created_utc")))

    def _others(self, fields: Mapping[str, Any], used: tuple[str | None, ...]) -> dict[str, Any]:
        if self._in_corpus:
            fields, used = parse(fields.get("metadata")), ()
        others = {name: fields[name] for name in _kept_names(tuple(fields), used, self._settings.drop_fields)}
        outer, _, inner = self._settings.text_field.partition(".")
        return others | {outer: _without(others[outer], inner)} if inner and outer in others else others

    def _link(self, fields: Mapping[str, Any]) -> tuple[str | None, Any]:
        found = ((name, _lookup(fields, name)) for name in self._url_fields)
        return next(((name, value) for name, value in found if value is not None), (None, None))

    def _check_post(self, post: Mapping[str, Any]) -> Skipped | None:
        is_self = post.get("is_self")
        if _is_true(is_self) or (is_self in (None, "") and str(post.get("domain")).startswith("self.")):
            return Skipped.SELF_POST
        if _is_true(post.get("over_18")):
            return Skipped.OVER_18
        score = _score(post.get("score"))
        if 0 < score % 1 < 1 and self._min_score > 0:
            raise Unreadable(
                f"its score {score} is no Reddit karma. To keep links whatever their score, set links.min_score=0"
            )
        return Skipped.LOW_SCORE if score < self._min_score else None


@functools.lru_cache(maxsize=1024)
def _fold(name: str) -> str:
    """Make "Over 18", "over18" and "OVER_18" one name."""
    return re.sub(r"[\s_-]", "", name.lower())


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


def _refuse_long_text(fields: Mapping[str, Any], where: str, url_name: str | None) -> None:
    """Keep a file of documents with their addresses from being taken for links to download."""
    waiting = [(str(name), value) for name, value in fields.items()]
    for name, value in waiting:
        if isinstance(value, list | tuple):  # such as paragraphs, or the turns of a talk
            value = " ".join(_strings(value))
        if isinstance(value, Mapping):
            waiting += [(f"{name}.{inner}", own) for inner, own in value.items()]
        elif isinstance(value, str | bytes) and len(value) > _LONG_IF_NAMED and _is_long_text(name, value):
            raise Unreadable(
                f'{where} has both a link and what looks like a text in "{name}". Set input.text_field={name} to '
                f"use the texts, or input.url_field={str(url_name).removeprefix('column ')} to download the links"
            )


def _is_long_text(name: str, value: str | bytes) -> bool:
    is_long = len(value) > _LONG_TEXT or bool(_TEXT_NAME.match(name))
    return is_long and len(_WORD_BREAK.findall(str(value[:2000]))) >= 20


def _strings(value: Any) -> Iterator[str]:
    waiting = [value]
    for item in waiting:
        if isinstance(item, str):
            yield item
        elif isinstance(item, list | tuple | Mapping):
            waiting += item.values() if isinstance(item, Mapping) else item


@functools.lru_cache(maxsize=1024)
def _text_names(names: tuple[str, ...]) -> list[str]:
    return [name for name in names if _TEXT_NAME.fullmatch(name) and "flair" not in name]


@functools.lru_cache(maxsize=1024)
def _kept_names(names: tuple[str, ...], used: tuple[str | None, ...], dropped: tuple[str, ...]) -> list[str]:
    taken = {name if name in names else _aliases(names, (name,)).get(name) for name in used if name}
    return [
        name for name in names if name not in taken and not any(fnmatch.fnmatchcase(name, glob) for glob in dropped)
    ]


def _without(value: Any, path: str) -> Any:
    """Take a text that lies inside another field out of it, or the corpus would hold it twice, once unfiltered."""
    if isinstance(value, str):
        with contextlib.suppress(orjson.JSONDecodeError):
            value = orjson.loads(value)
    if not isinstance(value, Mapping):
        return value
    outer, _, inner = path.partition(".")
    return {name: _without(own, inner) if name == outer else own for name, own in value.items() if name != path}


def _with_aliases(fields: Mapping[str, Any], names: tuple[str, ...]) -> Mapping[str, Any]:
    aliases = _aliases(tuple(fields), names)
    return {name: fields[own] for name, own in aliases.items()} | dict(fields) if aliases else fields


@functools.lru_cache(maxsize=1024)
def _aliases(own: tuple[str, ...], names: tuple[str, ...]) -> dict[str, str]:
    folded = {_fold(name): name for name in own}
    return {name: folded[_fold(name)] for name in names if name not in own and _fold(name) in folded}


def _lookup(fields: Mapping[str, Any], name: str) -> Any:
    """Find a field; "meta.url" reaches inside another, also if that is JSON in a string."""
    if name in fields or "." not in name:
        return fields.get(name)
    outer, _, inner = name.partition(".")
    if isinstance(value := fields.get(outer), str):
        with contextlib.suppress(orjson.JSONDecodeError):
            value = orjson.loads(value)
    return _lookup(value, inner) if isinstance(value, Mapping) else None


def _seconds(value: Any) -> int | None:
    try:
        seconds = value.timestamp() if hasattr(value, "timestamp") else float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return int(seconds) if 0 < seconds < 2**33 else None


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
