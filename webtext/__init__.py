"""From a list of links to a trained GPT. docs/python.md describes these names, and webtext.beam has the transforms."""

import importlib
from typing import TYPE_CHECKING, Any

from webtext.cli import main
from webtext.core.errors import WebtextError as Error
from webtext.curate.document import Document, Dropped
from webtext.curate.filters.base import Filter
from webtext.curate.records import Drop
from webtext.curate.stages.base import CorpusStage

if TYPE_CHECKING:
    from webtext.api.curation import dataset
    from webtext.api.model import Model, load_model
    from webtext.api.revising import remove, select
    from webtext.api.sharing import publish, show
    from webtext.api.text import detect_language, extract, repair
    from webtext.api.training import Run, finetune, pretrain
    from webtext.curate.corpus import Corpus

# These load their libraries at first use, so that importing webtext stays instant.
_LAZY = {
    "Corpus": "webtext.curate.corpus",
    "dataset": "webtext.api.curation",
    **dict.fromkeys(("detect_language", "extract", "repair"), "webtext.api.text"),
    **dict.fromkeys(("remove", "select"), "webtext.api.revising"),
    **dict.fromkeys(("publish", "show"), "webtext.api.sharing"),
    **dict.fromkeys(("pretrain", "finetune", "Run"), "webtext.api.training"),
    **dict.fromkeys(("load_model", "Model"), "webtext.api.model"),
}
__all__ = [
    "Corpus",
    "CorpusStage",
    "Document",
    "Drop",
    "Dropped",
    "Error",
    "Filter",
    "Model",
    "Run",
    "dataset",
    "detect_language",
    "extract",
    "finetune",
    "load_model",
    "main",
    "pretrain",
    "publish",
    "remove",
    "repair",
    "select",
    "show",
]


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> Any:
        if name not in _LAZY:
            raise AttributeError(f"module 'webtext' has no attribute {name!r}")
        return getattr(importlib.import_module(_LAZY[name]), name)
