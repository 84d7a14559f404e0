"""Each engine's F1, CPU time and intact code, before any filter, and our titles and dates beside trafilatura's.

python -m benchmarks.extraction [ENGINE...]
"""

import re
import sys
import time
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import get_args

import ftfy
import lxml.html

from benchmarks.page_sets import Labelled, Score, read_labelled, score, summary
from webtext.curate.document import Document
from webtext.curate.extract import charset
from webtext.curate.extract.page import extract_page
from webtext.curate.extract.selector.training import fold_of
from webtext.curate.settings import Engine, FilterSettings, Writing


def extracted(page: Labelled, engine: Engine) -> Document:
    return extract_page(page.body, "text/html", engine).as_document(Document(), Writing())


def labelled_code(page: Labelled) -> Iterator[str]:
    """Yield each <pre> of several lines that the reference text has. It is read with another parser than ours."""
    for pre in lxml.html.document_fromstring(page.body, lxml.html.HTMLParser(encoding="utf-8")).iter("pre"):
        for line_break in pre.iter("br"):
            line_break.tail = f"\n{line_break.tail or ''}"
        code = _trimmed(pre.text_content())
        if len([*filter(None, code.split("\n"))]) > 1 and (score(code, page.text).precision or 0) >= 0.9:
            yield code


def fate_of(code: str, text: str) -> str:
    """The <pre> is not always right either: some pages are stored wrongly decoded, or end their lines with CSS."""
    text, mended = _trimmed(text), _trimmed(ftfy.fix_encoding(code).replace("\u200b", ""))
    if code in text:
        return "intact"
    if mended in text:
        return "intact, with its encoding mended"
    if re.search(r" *\n*".join(map(re.escape, mended)), text):
        return "with more line breaks"
    return "changed" if (score(code, text).precision or 0) > 0.5 else "dropped"


def _trimmed(text: str) -> str:
    return "\n".join(line.rstrip() for line in text.replace("\xa0", " ").splitlines()).strip("\n")


def print_scores(scores: Mapping[str, list[Score]]) -> None:
    for group, own in sorted(scores.items()):
        print("  {:30} F1 {:.3f}, precision {:.3f}, recall {:.3f}".format(f"{group} ({len(own)})", *summary(own)))


def report_texts(pages: list[Labelled], engine: Engine) -> None:
    started = time.process_time()
    texts = [extracted(page, engine).text for page in pages]
    print(f"{engine}: {1000 * (time.process_time() - started) / len(pages):.1f} CPU-ms a page")
    scores, fates = defaultdict[str, list[Score]](list), Counter[str]()
    for page, text in zip(pages, texts, strict=True):
        own = page.score(text)
        for group in page.groups:
            scores[group].append(own)
        fates.update(fate_of(code, text) for code in (labelled_code(page) if page.page_set == "modern" else ()))
    print_scores(scores)
    print(f"  {fates.total()} code blocks of modern: {', '.join(f'{count} {fate}' for fate, count in fates.items())}")


def report_titles_and_dates() -> None:
    """Our rules were chosen on the other two folds."""
    import trafilatura

    def words(text: str | None) -> list[str]:
        return re.findall(r"\w+", (text or "").lower())

    right = defaultdict[str, Counter[str]](Counter)
    for page in (page for page in read_labelled("training") if fold_of(page.site, 3) == 0):
        ours, theirs = extracted(page, "blocks").metadata, trafilatura.extract_metadata(charset.decode(page.body))
        for name in ("title", "date"):
            if wanted := words(getattr(page, name)):
                found = {"pages": wanted, "ours": words(ours.get(name)), "trafilatura": words(getattr(theirs, name))}
                right[name].update(who for who, value in found.items() if value == wanted)
    for name, own in right.items():
        print(f"{name}s of {own['pages']} pages: ours {own['ours']} right, trafilatura {own['trafilatura']}")


def fate_with_a_broken_byte(page: Labelled) -> str | None:
    """Cut a letter in half, in a comment of a UTF-8 page. Other pages, and those that are not kept, give None."""

    def kept_text(body: bytes) -> str | None:
        result = extract_page(body, "text/html", "blocks")
        text = result.as_document(Document(), Writing()).text
        return None if result.check(FilterSettings(), text) else text

    is_utf_8 = not page.body.isascii() and page.body.decode(errors="ignore").encode() == page.body
    if not is_utf_8 or (clean := kept_text(page.body)) is None:
        return None
    if (text := kept_text(page.body + b"<!-- No\xc3... -->")) is None:
        return "dropped"
    new_words = set(text.split()) - set(clean.split())
    return "kept with the right letters" if all(map(str.isascii, new_words)) else "kept with wrong letters"


def main() -> None:
    """The model has seen `news` and `world`, so its figures there come from `benchmarks.extractor_model --folds`."""
    warnings.simplefilter("ignore")
    unseen = [page for name in ("modern", "legacy") for page in read_labelled(name) if not page.is_for_training]
    for engine in (engine for engine in get_args(Engine) if engine in sys.argv[1:] or len(sys.argv) == 1):
        report_texts(unseen if engine == "blocks" else unseen + read_labelled("news") + read_labelled("world"), engine)
    report_titles_and_dates()
    fates = Counter(map(fate_with_a_broken_byte, read_labelled("modern") + read_labelled("world")))
    print("With a broken byte:", ", ".join(f"{count} {fate}" for fate, count in fates.most_common() if fate))


if __name__ == "__main__":
    main()
