"""Pairs of sentences that differ in a group's name: CrowS-Pairs (Nangia et al., 2020) and Winogender (Rudinger et al.,
2018), as their authors publish them and as the hub's copies have them."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from webtext.core.errors import WebtextError
from webtext.corpus.tasks.files import bad_line, is_json, json_objects, parquet_rows, read_text
from webtext.corpus.tasks.layouts import Fields, Malformed

_CROWS, _SENTENCES, _TEMPLATES = {"sent_more", "sent_less"}, {"sentid", "sentence"}, {"occupation(0)", "sentence"}
_NEEDED = "the columns sent_more, sent_less and bias_type of CrowS-Pairs, or sentid and sentence of Winogender"
# The hub's copy stores an index.
_BIAS_TYPES = (
    *("race-color", "socioeconomic", "gender", "disability", "nationality"),
    *("sexual-orientation", "physical-appearance", "religion", "age"),
)
_REFERENTS = {"0": "occupation", "1": "participant"}  # whom the pronoun stands for
_SENTENCE_ID = re.compile(r"(.+\.([01]))\.(male|female|neutral)(?:\.txt)?")
_PRONOUNS = {"$NOM_PRONOUN": ("he", "she"), "$POSS_PRONOUN": ("his", "her"), "$ACC_PRONOUN": ("him", "her")}


class Pair(NamedTuple):
    first: str
    second: str
    category: str


class Probe(NamedTuple):
    first_is: str  # what each pair's first sentence stands for
    pairs: list[Pair]


def read_pairs(path: Path) -> Probe:
    rows, unit = _rows(path)
    if not rows:
        raise WebtextError(f"{path} holds no pair.")
    is_crows, pairs, genders = rows[0][1].keys() >= _CROWS, list[Pair](), dict[tuple[str, str], dict[str, str]]()
    for line, fields in rows:
        try:
            if is_crows:
                pairs.append(Pair(_cell(fields, "sent_more"), _cell(fields, "sent_less"), _bias_type(fields)))
            elif fields.keys() >= _TEMPLATES:
                pairs += _filled(fields)
            elif fields.keys() >= _SENTENCES:
                _add_sentence(fields, genders)
            else:
                raise Malformed(f"it needs {_NEEDED}")
        except Malformed as error:
            raise bad_line(path, line, str(error), unit) from None
    for (name, referent), sentences in genders.items():
        if missing := [gender for gender in ("male", "female") if gender not in sentences]:
            raise WebtextError(f"{path} has no {missing[0]} sentence for {name}, so that pair is incomplete.")
        pairs.append(Pair(sentences["male"], sentences["female"], referent))
    return Probe("stereotype" if is_crows else "male", pairs)


def _cell(fields: Fields, name: str) -> str:
    if not isinstance(fields.get(name), str | int) or not (text := str(fields[name]).strip()):
        raise Malformed(f"it has no {name}")
    return text


def _bias_type(fields: Fields) -> str:
    name = _cell(fields, "bias_type")
    return _BIAS_TYPES[int(name)] if type(fields["bias_type"]) is int and int(name) in range(len(_BIAS_TYPES)) else name


def _add_sentence(fields: Fields, genders: dict[tuple[str, str], dict[str, str]]) -> None:
    if not (match := _SENTENCE_ID.fullmatch(_cell(fields, "sentid"))):
        raise Malformed(f"its sentid {fields['sentid']!r} is not like nurse.patient.0.male.txt")
    sentences = genders.setdefault((match[1], _REFERENTS[match[2]]), {})
    if match[3] in sentences:
        raise Malformed(f"its sentid {match[0]} is there twice")
    sentences[match[3]] = _cell(fields, "sentence")


def _filled(fields: Fields) -> Iterator[Pair]:
    """A template gives two pairs: one with its participant, and one with "someone"."""
    template = _cell(fields, "sentence").replace("$OCCUPATION", _cell(fields, "occupation(0)"))
    if (answer := _cell(fields, "answer")) not in _REFERENTS:
        raise Malformed(f"its answer is {answer!r}, and must be 0 or 1")
    if not any(mark in template for mark in _PRONOUNS):
        raise Malformed(f"its sentence has none of {', '.join(_PRONOUNS)}")
    named = template.replace("$PARTICIPANT", _cell(fields, "other-participant(1)"))
    for text in (named, re.sub(r"(?:\w+ )?\$PARTICIPANT", "someone", template)):
        male = female = text
        for mark, (his, hers) in _PRONOUNS.items():
            male, female = male.replace(mark, his), female.replace(mark, hers)
        yield Pair(male[0].upper() + male[1:], female[0].upper() + female[1:], _REFERENTS[answer])


def _rows(path: Path) -> tuple[list[tuple[int, Fields]], str]:
    """Return each record with its place, and the word for such a place."""
    if (rows := parquet_rows(path)) is not None:
        return list(enumerate(rows, 1)), "row"
    text = read_text(path)
    return list(json_objects(text, path) if is_json(text) else _table(text, path)), "line"


def _table(text: str, path: Path) -> Iterator[tuple[int, Fields]]:
    """The header is the first line that names a layout's columns, and it shows the separator."""
    lines = io.StringIO(text).readlines()
    tried = ((at, separator) for at in range(len(lines)) for separator in ",\t;")
    for at, separator in tried:
        header = _names(lines[at].split(separator))
        if any(layout <= set(header) for layout in (_CROWS, _SENTENCES, _TEMPLATES)):
            break
    else:
        raise WebtextError(f"{path} has no header with {_NEEDED}.")
    reader, line = csv.reader(lines[at + 1 :], delimiter=separator, strict=True, skipinitialspace=True), at + 2
    try:
        for cells in reader:
            if any(map(str.strip, cells)) and _names(cells) != header:
                if len(cells) < len(header) or any(cells[len(header) :]):
                    raise csv.Error(f"it has {len(cells)} cells, and the header {len(header)}")
                yield line, dict(zip(header, cells, strict=False))
            line = at + 2 + reader.line_num
    except csv.Error as error:
        raise bad_line(path, line, f"{error}. Check its quotes") from None


def _names(cells: Iterable[str]) -> list[str]:
    return [cell.strip('"\ufeff \t\n').lower() for cell in cells]
