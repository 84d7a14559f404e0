"""Takes documents through their filters. Only then are they tokenized and measured, so any filter can edit the text."""

import contextlib
import copy
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import orjson
from numpy.typing import NDArray

from webtext.core.errors import WebtextError
from webtext.corpus.tokenizer import Tokenizer
from webtext.curate.document import UNDETERMINED, Document
from webtext.curate.filters.base import Filter
from webtext.curate.filters.counts import MAX_DETAIL
from webtext.curate.filters.decontaminate import too_little_left
from webtext.curate.filters.language import Language, check_detectable, check_wanted
from webtext.curate.filters.rules import BATCH, low_quality
from webtext.curate.filters.selection import Selection, SourceRules
from webtext.curate.languages.detection import detect_language
from webtext.curate.records import Drop, Reason, valid_unicode


class Outcome(NamedTuple):
    document: Document  # as the last filter left it
    drop: Drop | None = None
    tokens: NDArray[Any] | None = None  # of one that stays


class Chain:
    def __init__(self, selection: Selection, files: Sequence[Mapping[str, bytes]], tokenizer: Tokenizer) -> None:
        """`files` is what `prepare_chain` returned."""
        self.selection, self._tokenizer = selection, tokenizer
        self._filters = [(name, copy.copy(each)) for name, each in selection.filters]
        for (_, each), its_files in zip(self._filters, files, strict=True):
            each.setup(its_files)

    def run(self, documents: Sequence[Document]) -> Iterator[Outcome]:
        """Yield what becomes of each, in their order."""
        for start in range(0, len(documents), BATCH):
            batch, outcomes = documents[start : start + BATCH], dict[int, Outcome]()
            for rules in {self.selection.of(document.source) for document in batch}:
                rows = [row for row, document in enumerate(batch) if self.selection.of(document.source) == rules]
                outcomes |= dict(zip(rows, self._run_batch(rules, [batch[row] for row in rows]), strict=True))
            yield from (outcomes[row] for row in range(len(batch)))

    def masked(self, document: Document) -> Document:
        """Apply only the masks. One that drops the document leaves neither text nor metadata."""
        for name, mask in (self._filters[number] for number in self.selection.of(document.source).filters):
            if mask.is_mask:
                document, drop, _ = accept(name, document, *mask.apply_batch([document]))
                if drop:
                    return replace(document, text="", metadata={})
        return document

    def count_tokens(self, text: str) -> int:
        return len(self._tokenizer.encode(text))

    def _run_batch(self, rules: SourceRules, documents: list[Document]) -> Iterator[Outcome]:
        first = [self._with_language(document, rules) for document in documents]
        outcomes = list(first)
        for name, rule in (self._filters[number] for number in rules.filters):
            if not (rows := [row for row, outcome in enumerate(outcomes) if not outcome.drop]):
                break
            verdicts = list(rule.apply_batch([outcomes[row].document for row in rows]))
            if len(verdicts) != len(rows):
                raise WebtextError(f"The filter {name} gave {len(verdicts)} verdicts for a batch of {len(rows)}.")
            for row, verdict in zip(rows, verdicts, strict=True):
                outcomes[row] = accept(name, outcomes[row].document, verdict)
        for before, outcome in zip(first, outcomes, strict=True):
            yield outcome if outcome.drop else self._finish(rules, before.document, outcome.document)

    def _finish(self, rules: SourceRules, before: Document, document: Document) -> Outcome:
        tokens, needed = self._tokenizer.encode(document.text), rules.settings.min_tokens
        if len(tokens) < needed and document.notes.benchmarks:
            return Outcome(document, too_little_left(f"{len(tokens)} tokens", document))
        if len(tokens) < needed:
            return Outcome(document, too_short(len(tokens), needed))
        if document.text == before.text and document.language == before.language:
            return Outcome(document, None, tokens)
        # What is left of a text can be in another language than the whole, unless a filter has named it.
        outcome = self._with_language(document, rules, detect=document.language == before.language)
        return outcome if outcome.drop else outcome._replace(tokens=tokens)

    def _with_language(self, document: Document, rules: SourceRules, detect: bool = True) -> Outcome:
        if not document.text:
            return Outcome(document, Drop(Reason.NO_TEXT, "every line was removed"))
        if detect:
            model = _language_model(self._filters, rules)
            document = replace(document, language=(model.detect if model else detect_language)(document.text))
        return Outcome(document, check_wanted(document.language, rules.settings.languages))


def prepare_chain(selection: Selection) -> list[dict[str, bytes]]:
    """Return the files of each filter, if every wanted language can be detected."""
    files = selection.prepare()
    for rules in (selection.default, *selection.by_source.values()):
        check_detectable(rules.settings.languages, _language_model(selection.filters, rules))
    return files


def too_short(tokens: int, needed: int) -> Drop:
    return Drop(Reason.TOO_SHORT, f"{tokens} tokens, of {needed} needed")


def metadata_json(document: Document) -> str:
    try:
        if not isinstance(document.metadata, dict):
            raise TypeError(f"it is a {type(document.metadata).__name__}")
        with contextlib.suppress(TypeError):
            return orjson.dumps(document.metadata, option=orjson.OPT_SERIALIZE_NUMPY).decode()
        # It refuses an integer past 64 bits, which an input can have.
        return valid_unicode(json.dumps(document.metadata, ensure_ascii=False, separators=(",", ":"), allow_nan=False))
    except (TypeError, ValueError) as error:
        name = document.url or document.id or repr(document.text[:60])
        raise WebtextError(f"The metadata of {name} must be a dictionary that JSON can hold ({error}).") from error


def _language_model(filters: Sequence[tuple[str, Filter]], rules: SourceRules) -> Language | None:
    return next((each for number in rules.filters if isinstance(each := filters[number][1], Language)), None)


def accept(name: str, document: Document, verdict: object) -> Outcome:
    """Of an edited document we take the text, the language and the metadata. Where it came from cannot change."""
    match verdict:
        case None:
            return Outcome(document)
        case Document(text=str(text), language=str(language), metadata=metadata):
            if name.startswith("custom.") and text != document.text:  # ours say more exactly what they did
                document.notes.add(name, 1, "edits")
            language = document.language if language == UNDETERMINED else language
            return Outcome(replace(document, text=valid_unicode(text), language=language, metadata=metadata))
        case Drop(Reason.DUPLICATE | Reason.DUPLICATE_URL | Reason.COPY_OF_DROPPED as reason):
            raise WebtextError(
                f"The filter {name.removeprefix('custom.')} dropped a document as {reason}, which only webtext can do: "
                "the ledger names the copy that stays. Return a short reason of your own."
            )
        case Drop(reason, str(detail), str(rule)) if reason in list(Reason):
            return Outcome(document, Drop(Reason(reason), valid_unicode(detail[:MAX_DETAIL]), rule or name))
        case str() if verdict:
            return Outcome(document, low_quality(name, valid_unicode(verdict[:MAX_DETAIL])))
    raise WebtextError(
        f"The filter {name.removeprefix('custom.')} returned {verdict!r:.60}. It must return None to keep a document, "
        "an edited Document, or a short reason to drop it."
    )
