"""Running filters without a pipeline."""

from webtext import Document, Drop
from webtext.corpus.tokenizer import Tokenizer, find_tokenizer
from webtext.curate.filters.chain import Chain, prepare_chain
from webtext.curate.filters.selection import Selection, built_in
from webtext.settings import curation_settings


def apply(section, text, language="en", url=None, files=None, **settings):
    """Return the ledger's detail if one of our filters drops the text, and the document as the filter leaves it."""
    kind, document = built_in()[section], Document(text=text, language=language, url=url)
    (own := kind(kind.Settings(**settings))).setup(files or {})
    verdict = own.apply(document)
    return (f"{verdict.rule}: {verdict.detail}", document) if isinstance(verdict, Drop) else (None, verdict or document)


def make_chain(settings, filters=()):
    """Any language and length passes, unless the settings say otherwise."""
    settings = {"filter.languages": [], "filter.min_tokens": 0} | settings
    selection = Selection(curation_settings(None, settings), filters)
    return Chain(selection, prepare_chain(selection), Tokenizer(find_tokenizer("bytes")))
