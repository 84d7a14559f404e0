"""A whole comparison, as the object that --json prints. The summary and the page are made from it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from webtext.compare.documents import compare_documents
from webtext.compare.manifests import different_settings, funnels
from webtext.compare.page import render
from webtext.compare.request import Request
from webtext.core.progress import Progress
from webtext.core.storage import Location
from webtext.curate.corpus import Corpus
from webtext.train.plan.law import COMPARISON, FORMAT_VERSION

PAGE = "comparison.html"


def compare(corpora: Mapping[str, Corpus], examples: int, request: Request | None) -> dict[str, Any]:
    """Hold each corpus against the first."""
    trained = {}
    if request:  # first, since it is what can still be refused
        from webtext.compare.experiment import experiment

        trained["training"] = experiment(corpora, request)
    described = [
        {"name": name, "path": corpus.path, "corpus_id": corpus.manifest.corpus_id} for name, corpus in corpora.items()
    ]
    first, *others = corpora
    others = [] if request and request.dry_run else others
    pairs = {other: _differences(corpora[first], corpora[other], examples) for other in others}
    return {
        "format_version": FORMAT_VERSION,
        "corpora": described,
        "differences": [{"a": first, "b": other} | pair for other, pair in pairs.items()],
        **trained,
    }


def _differences(a: Corpus, b: Corpus, examples: int) -> dict[str, Any]:
    of_manifests = {"settings": different_settings(a.manifest, b.manifest), "funnel": funnels(a.manifest, b.manifest)}
    records = a.counts["records"] + b.counts["records"]
    with Progress("documents", records, "records", minor=True) as bar:
        documents = compare_documents({"a": a, "b": b}, examples, lambda done: bar.update(round(done * records)))
    return of_manifests | {"documents": documents}


def save(comparison: dict[str, Any], out: Path) -> Path:
    """Write it beside its runs, and return the path of its page."""
    Location.parse(out / COMPARISON).write_json(comparison)
    Location.parse(out / PAGE).write_bytes(render(comparison).encode())
    return out / PAGE
