"""Everything that the core computes from a page, in a form that two processes can compare."""

from dataclasses import replace

from webtext.curate.dedup.shingles import shingles
from webtext.curate.dedup.signatures import signature
from webtext.curate.document import Document
from webtext.curate.extract.page import extract_page
from webtext.curate.settings import Writing


def results_of(body):
    try:
        extracted = extract_page(body, "text/html", "blocks")
    except RecursionError:
        return "too deep"
    blocks = [replace(block, list_number=bool(block.list_number)) for block in extracted.blocks]  # it is an address
    found = shingles(text := extracted.as_document(Document(), Writing("markdown")).text)
    return extracted, blocks, text, found.tobytes(), signature(found).tobytes()
