"""What the transforms share: the coder of a Document, the drops, the counters, and the refusal of Dask."""

import copy
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, Generic, NamedTuple, Self, TypeVar

import apache_beam as beam
import msgspec
from apache_beam.metrics import Metrics

from webtext.core.errors import UsageError, require
from webtext.curate.document import Document, Dropped
from webtext.curate.filters.chain import metadata_json
from webtext.curate.records import Kind, Record, valid_unicode
from webtext.settings import curation_settings

Decided = Document | Dropped
Value = TypeVar("Value")


class WithDropped(NamedTuple):
    kept: beam.PCollection[Document]
    dropped: beam.PCollection[Dropped]


class _Coder(beam.coders.Coder, Generic[Value]):
    kind: type[Value]

    def encode(self, value: Value) -> bytes:
        return msgspec.msgpack.encode(value, enc_hook=_from_numpy)

    def decode(self, encoded: bytes) -> Value:
        return msgspec.msgpack.decode(encoded, type=self.kind)

    def to_type_hint(self) -> type[Value]:
        return self.kind


class DocumentCoder(_Coder[Document]):
    kind = Document


class DroppedCoder(_Coder[Dropped]):
    kind = Dropped


def _from_numpy(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise TypeError(f"A Document's metadata must be what JSON can hold, and a {type(value).__name__} is not.")
    return value.tolist()


beam.coders.registry.register_coder(Document, DocumentCoder)
beam.coders.registry.register_coder(Dropped, DroppedCoder)


class Configured(beam.PTransform[Any, Any]):
    def __init__(
        self, *, config: str | os.PathLike[str] | None = None, settings: Mapping[str, Any] | None = None
    ) -> None:
        """They are those of `webtext.dataset`. Each transform uses its own sections, so all can be given the same."""
        super().__init__()
        self.settings = curation_settings(config, settings)
        scores = [f"score.{name}.model" for name in self.settings.scores]
        on = {"output.measures": self.settings.output.measures, "dedup.paragraphs": self.settings.dedup.paragraphs}
        for key in (*scores, *filter(on.get, on)):
            raise UsageError(f"{key} works in `webtext dataset`, not in a pipeline of your own. Give it that corpus.")

    def refuse_dask(self, pipeline: beam.Pipeline, what: str = "") -> None:
        require(
            type(pipeline.runner).__name__ != "DaskRunner",
            f"{type(self).__name__}{what} cannot run on Beam's Dask runner, which loses the branches of a graph "
            "without an error. Use another runner, or webtext.dataset, which works on Dask.",
        )


class DocumentTransform(Configured):
    """Gives the documents that stay. A subclass decides on each."""

    _with_dropped = False

    def decide(self, elements: Any) -> beam.PCollection[Decided]:
        raise NotImplementedError

    def with_dropped(self) -> Self:
        """Give two collections, `kept` and `dropped`."""
        both = copy.copy(self)
        both._with_dropped = True
        return both

    def expand(self, elements: Any) -> Any:
        if self._with_dropped:
            self.refuse_dask(elements.pipeline, "().with_dropped()")
        decided = self.decide(elements)
        kept = decided | "Kept" >> beam.FlatMap(_count_and_keep, type(self).__name__).with_output_types(Document)
        if not self._with_dropped:
            return kept
        return WithDropped(kept, decided | "Dropped" >> beam.FlatMap(_only_dropped).with_output_types(Dropped))


def _count_and_keep(element: Any, transform: str) -> Iterator[Any]:
    is_kept = isinstance(element, Document)
    Metrics.counter(f"webtext.{transform}", "kept" if is_kept else f"dropped_{element.reason}").inc()
    if is_kept:
        yield element


def _only_dropped(element: Any) -> Iterable[Any]:
    return [element] if isinstance(element, Dropped) else []


def checked(element: object) -> Document:
    """Refuse what a user's own step may give in place of a Document, and give one that has no id its id."""
    require(isinstance(element, Document), f"A transform of webtext takes a webtext.Document, not {element!r:.60}.")
    assert isinstance(element, Document)
    require(isinstance(element.text, str), f"The text of a Document must be a str, not {element.text!r:.60}.")
    text = valid_unicode(element.text)
    record = Record(Kind(element.kind), element.url, element.source_id, element.body or text.encode())
    return replace(element, text=text, kind=record.kind, id=element.id or record.id())


def checked_text(element: object) -> Document:
    document = checked(element)
    step = "Download and Extract" if document.kind is Kind.LINK else "Extract"
    require(document.kind is Kind.TEXT, f"{document.url or document.id} is still a {document.kind}. Put {step} first.")
    return document


def precedence(document: Document) -> tuple[Any, ...]:
    """Input order first. The rest settles a tie, so that the order of a shuffle decides nothing."""
    names = (document.id, document.source, document.source_id or "", document.url or "", document.language)
    return document.order, *names, metadata_json(document), document.text
