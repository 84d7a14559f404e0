"""The texts of a benchmark that a model could have memorised."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from webtext.corpus.tasks.files import as_prose, is_json, json_objects, parquet_rows, read_text
from webtext.corpus.tasks.layouts import Fields
from webtext.corpus.tasks.questions import numbered_questions
from webtext.corpus.tasks.wikitext import detokenize

_TITLE = re.compile(r"^(?= ?= [^=].* = ?$)", re.MULTILINE)  # where an article starts
_SPLIT_NUMBER = re.compile(" @[-,.]@ ")


def passages(path: str | Path) -> Iterator[str]:
    """Yield each once: the texts of a task, labelled or not, the articles of WikiText, or plain paragraphs."""
    path = Path(path).expanduser()
    if (rows := parquet_rows(path)) is None:
        text = read_text(path)
        texts = _of_task(json_objects(text, path), path, "line") if is_json(text) else _of_prose(text)
    else:
        texts = _of_prose(prose) if (prose := as_prose(rows)) else _of_task(enumerate(rows, 1), path, "row")
    return iter(dict.fromkeys(filter(None, map(str.strip, texts))))


def _of_task(records: Iterable[tuple[int, Fields]], path: Path, unit: str) -> Iterator[str]:
    for _, question in numbered_questions(records, path, unit=unit):
        yield from map("".join, question.choices)
        yield from question.sources


def _of_prose(text: str) -> list[str]:
    if _TITLE.search(text) or _SPLIT_NUMBER.search(text):  # WikiText
        return [detokenize(article) for article in _TITLE.split(text)]
    return re.split(r"\n\s*\n", text)
