"""A corpus does not store what it dropped. This finds such texts again: in its inputs, or in the corpora behind it."""

import contextlib
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

from webtext.core.errors import WebtextError
from webtext.core.storage import Location
from webtext.corpus.ledger import LEDGER
from webtext.corpus.manifest import SPLITS
from webtext.curate.corpus import Corpus
from webtext.curate.document import Document
from webtext.curate.extract.sandbox import Sandbox
from webtext.curate.lineage import generation, selected_from
from webtext.curate.records import BEFORE_EXTRACTION
from webtext.pipelines.origins import find_origins, recorded_mask, recorded_settings
from webtext.pipelines.replacing import remembered_inputs


def dropped_texts(corpus: Corpus, rows: list[dict[str, Any]]) -> Iterator[tuple[str, str]]:
    """Yield the id and the text of each ledger row whose text is at hand. The run's masks apply."""
    folder, rows = Location.parse(corpus.path), [row for row in rows if row["reason"] not in BEFORE_EXTRACTION]
    if not rows:
        return
    if selected_from(corpus.manifest.lineage):
        for parent in remembered_inputs(folder) or ():
            with contextlib.suppress(WebtextError):  # it may be gone
                earlier = Corpus(parent.path)
                # Its folder may hold a later corpus by now, even one that was made from this one.
                if generation(earlier.manifest.lineage) < generation(corpus.manifest.lineage):
                    yield from _from_parent(earlier, [row["id"] for row in rows])
        return
    settings, mask_of = recorded_settings(folder), cache(partial(recorded_mask, folder))
    with contextlib.closing(Sandbox()) as sandbox:
        for row, record in find_origins(folder, rows, settings):
            if text := sandbox.extract(record, settings.extract).as_document(Document(), settings.writing).text:
                yield row["id"], mask_of(row["source"])(text)


def _from_parent(parent: Corpus, ids: list[str]) -> Iterator[tuple[str, str]]:
    yield from ((row["id"], row["text"]) for row in parent.look_up(SPLITS, ["text"], ids))
    rows = parent.look_up(["ledger"], LEDGER.names[1:], ids)
    yield from dropped_texts(parent, [row for row in rows if row["reason"]])
