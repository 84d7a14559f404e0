"""Pipelines such as a user would write with the public transforms."""

import json
from dataclasses import replace

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

import webtext
from tests.support.runs import documents, ledger, manifest
from webtext.beam import Clean, Deduplicate, Download, Extract, ReadDocuments, WriteCorpus


def pipeline(*flags):
    return beam.Pipeline(options=PipelineOptions([*flags] or ["--runner=FnApiRunner"]))


def as_flags(settings):
    return [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]


def stamp(document):
    return replace(document, metadata=document.metadata | {"characters": len(document.text)})


def build_with_transforms(inputs, out, settings, *flags, download=False):
    """Every transform in turn, with all drops."""
    steps = [Extract(settings=settings), Clean(settings=settings), Deduplicate(settings=settings)]
    with pipeline(*flags) as own:
        kept, drops = own, []
        for step in (ReadDocuments(inputs, settings=settings), *[Download(3, settings=settings)] * download, *steps):
            kept, dropped = (kept | beam.Map(stamp) if isinstance(step, Clean) else kept) | step.with_dropped()
            drops.append(dropped)
        (kept, *drops) | WriteCorpus(out, settings=settings)
    return own.result


def assert_same_documents(ours, commands):
    def rows(table, *without):
        return sorted(([value for key, value in row.items() if key not in without] for row in table), key=repr)

    assert webtext.main(["verify", str(ours)]) == 0
    assert rows(documents(ours), "metadata") == rows(documents(commands), "metadata")
    assert rows(ledger(ours)) == rows(ledger(commands))


def assert_same_corpus(ours, commands):
    assert_same_documents(ours, commands)
    assert manifest(ours)["corpus_id"] == manifest(commands)["corpus_id"]
    assert all(document.metadata["characters"] for document in webtext.Corpus(ours).documents())
