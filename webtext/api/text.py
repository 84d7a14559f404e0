"""The steps of the recipe, for one page or one text."""

import contextlib
import typing
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from webtext.core.errors import require
from webtext.curate.document import Document
from webtext.curate.languages import detection
from webtext.curate.records import Kind, Record, valid_unicode
from webtext.curate.settings import CurationSettings, Engine
from webtext.curate.text import repair as repairing
from webtext.settings import curation_settings

_DEFAULTS = CurationSettings()


def extract(
    html: str | bytes,
    url: str | None = None,
    engine: Engine | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
) -> Document:
    """Return a page's main text, repaired, with its language, and its title and date in the metadata.

    The encoding of bytes is detected. A page with no main text gives an empty text. One that `dataset` would refuse
    to extract is an error: it is no text, it is too large, or it opts out of training. No request is made for `url`.
    `settings` can hold extract.format, extract.pdf and repair.enabled.
    """
    from webtext.curate.extract.media import is_pdf
    from webtext.curate.extract.page import extract_page
    from webtext.curate.extract.sandbox import Sandbox

    engines = typing.get_args(Engine)
    require(isinstance(html, str | bytes), f"A page is given as str or bytes, not as {type(html).__name__}.")
    require(engine in (*engines, None), f"engine must be one of {', '.join(engines)}, not {engine!r}.")
    chosen = _DEFAULTS if settings is None else curation_settings(None, settings)
    body = valid_unicode(html).encode() if isinstance(html, str) else html  # valid UTF-8 beats any meta tag
    if chosen.extract.pdf and isinstance(html, bytes) and is_pdf(body):  # a crash in PDFium must not end Python
        with contextlib.closing(Sandbox()) as sandbox:
            extracted = sandbox.extract(Record(Kind.PAGE, body=body), chosen.extract)
    else:
        extracted = extract_page(body, "text/html", engine or chosen.extract.engine)
    extracted.require_text(url or "The page")
    document = extracted.as_document(Document(url=url or extracted.address or None), chosen.writing)
    return replace(document, language=detect_language(document.text))


def repair(text: str) -> str:
    """Mend wrongly decoded characters with ftfy, and remove control characters. Code is left alone."""
    return repairing.repair(_checked(text))


def detect_language(text: str) -> str:
    """Return a code such as "en", or "und" if the language cannot be told."""
    return detection.detect_language(_checked(text))


def _checked(text: str) -> str:
    require(isinstance(text, str), f"A text is given as str, not as {type(text).__name__}.")
    return valid_unicode(text)
