"""Turns named fields, from JSON, CSV, Parquet or Arrow, into a record: ready text, a Reddit post or a link."""

import functools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from webtext.curate.metadata import MAX_DEPTH, OF_A_PAGE, from_fields, is_too_deep, parse
from webtext.curate.records import Kind, Record, Skipped, bad_record, valid_unicode
from webtext.curate.settings import InputSettings
from webtext.curate.sources import markup, reddit
from webtext.curate.sources.field_names import fold, kept_names, look_up, with_aliases, without
from webtext.curate.sources.streams import Unreadable, too_long
from webtext.curate.sources.user_fields import is_from_reddit, without_users
from webtext.curate.text.source_code import SOURCE_CODE, is_named_as_source

_REDDIT_FIELDS = ("score", "is_self", "over_18", "subreddit", "domain", "created_utc")
_OF_A_COMMENT = {"link_id", "parent_id", "subreddit"}
_URL_FIELDS = ("url", "link", "href", "uri", "metadata.url", "meta.url")
_PATH_FIELDS = ("path", "file", "filename", "file_name", "file_path", "filepath", "max_stars_repo_path")
_TEXT_NAME = re.compile(r"(?!self).*(?:text|content|body|article|document|markdown)", re.IGNORECASE)
_LONG_TEXT, _LONG_IF_NAMED = 500, 200  # characters
_WORD_BREAK = re.compile(r"[ \n]|[^\0-\u0dff]")  # many scripts of Asia have no spaces
_PATIENCE = 1000  # bad records at the start of a file, before we conclude that we are misreading it


class FieldReader:
    def __init__(self, settings: InputSettings, min_score: int, matched: set[str], in_corpus: bool) -> None:
        """`matched` gets the name of each field setting that finds a field."""
        self._settings, self._min_score, self._matched = settings, min_score, matched
        self._in_corpus = in_corpus
        self._url_fields = (settings.url_field, *_URL_FIELDS) if settings.url_field else _URL_FIELDS
        self._names = (*settings.document_fields, settings.id_field, *self._url_fields, *_REDDIT_FIELDS)
        self.holds_text = False  # then a document that lacks its text is not taken for a link to download

    def wanted(self, columns: Sequence[str]) -> list[str]:
        """Return the columns that matter: those that are kept, and those that tell what a record is."""
        known = {fold(name.partition(".")[0]) for name in self._names}
        known |= set(map(fold, _PATH_FIELDS))
        is_clear = any(name in columns for name in (*self._settings.document_fields, "subreddit"))
        kept = kept_names(tuple(columns), (), self._settings.drop_fields)
        return [
            name
            for name in columns
            if name in kept or not is_clear or fold(name) in known or _TEXT_NAME.fullmatch(name)
        ]

    def has_text(self, fields: Mapping[str, Any]) -> bool:
        fields = with_aliases(fields, self._names)
        return any(look_up(fields, name) is not None for name in self._settings.document_fields)

    def has_link(self, fields: Mapping[str, Any]) -> bool:
        return self._link(with_aliases(fields, self._names))[1] is not None

    def lone(self, value: str, is_link: bool) -> dict[str, str]:
        """Return the record that a bare string stands for."""
        return {self._url_fields[0] if is_link else self._settings.document_fields[0]: value}

    def refuse_repeats(self, columns: Sequence[str]) -> None:
        for name in self._settings.document_fields:
            if (count := columns.count(name)) > 1:
                raise Unreadable(f'it has {count} columns named "{name}". Rename one')

    def checked(self, records: Iterable[Record | Skipped]) -> Iterator[Record | Skipped]:
        """Pass on the records of one file, unless they show that it is being read in the wrong way."""
        settings, records = self._settings, _refuse_if_all_bad(records)
        return records if settings.html_field == "none" else markup.check_texts(records, settings.text_field)

    def read(self, fields: Mapping[str, Any], where: str, url_column: str | None = None) -> Record | Skipped:
        """`url_column` is the field that a table's layout has shown to hold the links."""
        try:
            return self._read(fields, where, url_column)
        except RecursionError:
            return bad_record(where, f"its fields are nested more than {MAX_DEPTH} levels deep")

    def _read(self, fields: Mapping[str, Any], where: str, url_column: str | None) -> Record | Skipped:
        settings, given = self._settings, fields
        if not ("subreddit" in fields and "url" in fields) or settings.page_field:  # spares a dump
            fields = with_aliases(fields, self._names)
        source_id = _identifier(look_up(fields, settings.id_field))
        url_name, url = (url_column, fields[url_column]) if url_column else self._link(fields)
        url = valid_unicode(url).strip() if isinstance(url, str) else None
        if source_id is not None:
            self._matched.add("id_field")
        if url_name and (fold(url_name) == fold(settings.url_field) or (url_column and settings.url_field.isdigit())):
            self._matched.add("url_field")

        present = [name for name in settings.document_fields if name in fields or look_up(fields, name) is not None]
        if present:
            self.holds_text = True
            self._matched.update(key for key in ("text_field", "html_field") if getattr(settings, key) in present)
            name = next((name for name in present if look_up(fields, name)), present[0])
            if not (record := self._document(fields, name)):
                return bad_record(where, f'the field "{name}" holds no text', source_id)
            if len(record.body) > settings.max_record_bytes:
                return bad_record(where, too_long(settings.max_record_bytes), source_id)
            used = *settings.document_fields, settings.id_field if source_id else "", url_name if url else ""
            record.url, record.source_id = url or None, source_id
            record.metadata = from_fields(self._others(given, used))
            return record

        if url is None and "body" in fields and "title" not in fields and fields.keys() & _OF_A_COMMENT:
            raise Unreadable(
                "it is a dump of Reddit comments, which hold no links. Give the submissions (RS_...), "
                "or set input.text_field=body to use the comments as texts"
            )
        is_post = "is_self" in fields or "subreddit" in fields
        missing = settings.document_fields[0]
        if self.holds_text and not is_post:
            return bad_record(where, f'no field "{missing}", which the other records have', source_id)
        is_stated = url_name and settings.url_field and (url_column or url_name == settings.url_field)
        if not is_post and not is_stated and url is not None:
            _refuse_long_text(given, where, url_name)
        if is_post or "score" in fields:
            try:
                if skipped := reddit.check_post(fields, self._min_score):
                    return skipped
            except ValueError:
                return bad_record(where, f"the score {str(fields['score'])[:40]!r} is not a number", source_id)
            url = url and url.replace("&amp;", "&")  # Reddit escapes its fields for HTML
        if url is None:
            names = valid_unicode(", ".join(map(str, given)))[:200]
            return bad_record(where, f'no "{missing}" and no "{self._url_fields[0]}" among: {names}', source_id)
        if is_post and not is_stated:  # a post has long texts of its own, such as the description of a video
            _refuse_long_text({name: given[name] for name in _text_names(tuple(given))}, where, url_name)
        others = self._others(given, (settings.id_field if source_id else "", url_name), is_post or "score" in fields)
        # The page will bring a title and a date of its own.
        metadata = from_fields({f"link_{name}" if name in OF_A_PAGE else name: value for name, value in others.items()})
        return Record(Kind.LINK, url, source_id, metadata=metadata, posted=reddit.seconds(fields.get("created_utc")))

    def _document(self, fields: Mapping[str, Any], name: str) -> Record | None:
        """Return the page or text in this field, if it holds one."""
        value, is_page = look_up(fields, name), name == self._settings.page_field
        if is_page and isinstance(value, bytes):
            return Record(Kind.PAGE, body=value, content_type="text/html")
        if not isinstance(value, str):
            return None
        body = valid_unicode(value).encode()
        if is_page and markup.has_markup(body):
            return Record(Kind.PAGE, body=body, content_type=markup.HTML_IN_UTF8)
        paths = [fields.get(name) for name in (self._settings.id_field, *_PATH_FIELDS)]
        if self._in_corpus:
            paths = [fields.get("source_id"), *map(parse(fields.get("metadata")).get, _PATH_FIELDS)]
        is_source = any(isinstance(path, str) and "://" not in path and is_named_as_source(path) for path in paths)
        return Record(Kind.TEXT, body=body, content_type=SOURCE_CODE if is_source else "")

    def _others(self, fields: Mapping[str, Any], used: tuple[str | None, ...], is_post: bool = False) -> dict[str, Any]:
        """Return the record's metadata."""
        if self._in_corpus:
            fields, used = parse(fields.get("metadata")), ()
        others = {name: fields[name] for name in kept_names(tuple(fields), used, self._settings.drop_fields)}
        for outer, _, inner in (name.partition(".") for name in self._settings.document_fields):
            if inner and outer in others:
                others[outer] = without(others[outer], inner)
        if is_too_deep(others):
            raise RecursionError
        return without_users(others, self._settings.keep_fields, is_post or is_from_reddit(fields))

    def _link(self, fields: Mapping[str, Any]) -> tuple[str | None, Any]:
        candidates = ((name, look_up(fields, name)) for name in self._url_fields)
        return next(((name, value) for name, value in candidates if value is not None), (None, None))


def _refuse_if_all_bad(records: Iterable[Record | Skipped]) -> Iterator[Record | Skipped]:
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
            "If its fields have other names, set input.text_field, input.html_field or input.url_field"
        )


def _refuse_long_text(fields: Mapping[str, Any], where: str, url_name: str | None) -> None:
    """Keep a file of documents with their addresses from being taken for links to download."""
    waiting = [(str(name), value) for name, value in fields.items()]
    for name, value in waiting:
        if isinstance(value, list | tuple):  # such as paragraphs, or the turns of a talk
            value = " ".join(_strings(value))
        if isinstance(value, Mapping):
            waiting += [(f"{name}.{inner}", item) for inner, item in value.items()]
        elif isinstance(value, str | bytes) and len(value) > _LONG_IF_NAMED and _is_long_text(name, value):
            is_page = markup.is_whole_page(value if isinstance(value, bytes) else valid_unicode(value).encode())
            kind, setting = ("page", "html_field") if is_page else ("text", "text_field")
            raise Unreadable(
                f'{where} has both a link and what looks like a {kind} in "{name}". Set input.{setting}={name} to '
                f"use the {kind}s, or input.url_field={str(url_name).removeprefix('column ')} to download the links"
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


def _identifier(value: Any) -> str | None:
    return None if value is None or value == "" else valid_unicode(str(value))[:1000]
