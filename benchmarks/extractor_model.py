"""Trains the model of the `blocks` engine, or scores its recipe on folds that are split by site.

python -m benchmarks.extractor_model [--folds]
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator, Sequence
from unittest import mock

import numpy as np

from benchmarks import clutter
from benchmarks.extraction import extracted, print_scores
from benchmarks.page_sets import Labelled, Score, read_labelled
from webtext.curate.extract import charset
from webtext.curate.extract.markup import nodes
from webtext.curate.extract.markup.elements import Elements
from webtext.curate.extract.markup.page import Page
from webtext.curate.extract.selector import model
from webtext.curate.extract.selector.features import Features
from webtext.curate.extract.selector.labels import label_blocks
from webtext.curate.extract.selector.recombining import (
    LabelledPage,
    Line,
    Part,
    main_part,
    only,
    plain,
    shortened,
    side_parts,
    teasers,
    with_line,
    with_part,
)
from webtext.curate.extract.selector.regions import Array
from webtext.curate.extract.selector.training import INNER, Example, Recipe, fit, fold_of
from webtext.curate.extract.titles import find_headline

FOLDS = 3
# There are few of these pages, and they are what corpora are made of.
_PAGE_WEIGHTS = {"news": 4.0, "world, news": 3.0, "world, article": 2.0, "world, forum": 2.0, "training, forum": 1.5}
_HEAVIEST_BLOCK, _HEAVIEST_PAGE = 0.25, 4.0
_TEASER_WEIGHT = 4.0  # amid an article, such a line spoils the text more than its length says
_CUT_OFF_WEIGHT, _LONGEST_AFTERWORD = 0.1, 1500  # characters
_NEW_ARTICLES, _NEW_MENUS, _NEW_PAGE_WEIGHT = 800, 80, 0.5
_SHORTENED, _PLAIN, _UNNAMED = 0.7, 0.35, 0.25  # shares of the new articles
_MOST_TEASERS, _AMID = 2, 0.6  # lines put into one of them, and the share of those that stood amid a text
_WITH_APPEAL, _AT_THE_END = 0.6, 0.5  # shares of the new articles, and of their appeals
_PART_SHARES = {"comments": 0.25, "thread": 0.17, "article": 0.08, "other": 0.5}  # of what is put below them

Known = tuple[Labelled, LabelledPage]


def training_pages() -> list[Labelled]:
    sets = ("training", "news", "legacy", "world")
    return [page for name in sets for page in read_labelled(name) if page.is_for_training]


def parse(labelled: Labelled) -> Page:
    page = Page(Elements(nodes.parse(charset.decode(labelled.body))))
    page.headline = find_headline(page)
    return page


def label(pages: Sequence[Labelled]) -> Iterator[Known]:
    for labelled in pages:
        page = parse(labelled)
        if page.outline.blocks and labelled.text:
            yield labelled, LabelledPage(page, label_blocks([one.text for one in page.outline.blocks], labelled.text))


def kind_of(labelled: Labelled) -> str | None:
    return "news" if labelled.page_set == "news" else labelled.page_type


def is_whole(labelled: Labelled, known: LabelledPage) -> bool:
    """If not, the reference is of another version of the page."""
    return bool(known.labels @ known.lengths() >= len(labelled.text) / 2)


def cut_off(features: Features, labels: Array) -> Array:
    """Many references stop in the middle of a long page. Return the blocks after that which stand as its text does."""
    by_path = np.bincount(features.regions.paths, labels * features.size)
    is_after = labels[::-1].cumsum()[::-1] < 1
    return np.asarray(is_after & (by_path[features.regions.paths] > by_path.sum() / 5))


def example(labelled: Labelled, known: LabelledPage, weight: float) -> Example:
    """A block weighs what it would cost its page's score, so a short page counts as much as a long one."""
    features, labels = Features(known.page), known.labels
    weights = np.minimum((features.size + 10) / (labels @ features.size + 600), _HEAVIEST_BLOCK)
    is_cut_off = cut_off(features, labels)
    if labelled.page_type == "forum" or features.size @ is_cut_off > _LONGEST_AFTERWORD:
        weights[is_cut_off] *= _CUT_OFF_WEIGHT
    if kind_of(labelled) in ("news", "article"):
        weights[[at for at, is_amid in teasers(known) if is_amid]] *= _TEASER_WEIGHT
    weights *= min(_HEAVIEST_PAGE / weights.sum(), 1) * weight
    if labelled.page_type == "forum":  # a lost post costs more than a stray signature
        weights, labels = weights * (1 + labels / 2), 1.5 * labels / (1 + labels / 2)
    marks = clutter.marks_of(known, was_read=labelled.page_set != "legacy")
    return Example(features, labels, weights, marks, labelled.site, kind_of(labelled))


def recombined(pages: Sequence[Known], random: np.random.Generator) -> Iterator[Known]:
    """Yield new pages: threads and articles above parts of other pages, and menus without any text."""
    pages = [(labelled, known) for labelled, known in pages if is_whole(labelled, known) and known.labels.max() > 0.5]
    articles = [one for one in pages if kind_of(one[0]) in ("news", "article")]
    threads = [one for one in pages if kind_of(one[0]) == "forum"]
    parts, lines, appeals = _parts(articles, threads), _lines(articles), _appeals(articles)

    def above(kind: str, labelled: Labelled, known: LabelledPage, steps_up: int) -> Known:
        if choice := parts[kind, _folds(labelled.site)]:
            part = choice[random.integers(len(choice))]
            if random.random() < _UNNAMED:
                known = with_part(known, part.unnamed(), steps_up)
            else:
                known = with_part(known, part, steps_up, "0div comments" if kind == "thread" else "")
        return labelled, known

    for labelled, known in threads:
        yield above("other", labelled, known, int(random.integers(1, 3)))
        yield labelled, plain(known)
    chances = np.array([_PAGE_WEIGHTS.get(labelled.groups[-1], 1) for labelled, _ in articles])
    for number in random.choice(len(articles), _NEW_ARTICLES, p=chances / chances.sum()):
        labelled, known = articles[number]
        known = shortened(known, int(random.integers(150, 1500))) if random.random() < _SHORTENED else known
        known = plain(known) if random.random() < _PLAIN else known
        for _ in range(random.integers(_MOST_TEASERS + 1)):
            if choice := lines[random.random() < _AMID, _folds(labelled.site)]:
                known = with_line(known, choice[random.integers(len(choice))], random)
        if random.random() < _WITH_APPEAL and (choice := appeals[_folds(labelled.site)]):
            known = with_line(known, choice[random.integers(len(choice))], random, random.random() < _AT_THE_END)
        kind = str(random.choice([*_PART_SHARES], p=[*_PART_SHARES.values()]))
        yield above(kind, labelled, known, int(random.integers(3)) + (kind == "article"))
    for number in random.choice(len(pages), _NEW_MENUS):
        labelled, known = pages[number]
        is_menu = np.array([one.links > 3 for one in known.page.outline.makeup]) & (known.labels == 0)
        if is_menu.any():
            yield labelled, only(known, is_menu & (is_menu.cumsum() <= random.integers(1, 4)))


def _folds(site: str) -> tuple[int, int]:
    return fold_of(site, FOLDS), fold_of(site, Recipe().folds, INNER)


def _parts(articles: Sequence[Known], threads: Sequence[Known]) -> dict[tuple[str, tuple[int, int]], list[Part]]:
    """Sort parts of pages by their kind, and by their site's folds, so that none carries a site into another fold."""
    parts = defaultdict[tuple[str, tuple[int, int]], list[Part]](list)
    for labelled, known in articles:
        parts["article", _folds(labelled.site)] += main_part(known, with_headline=True)
        for part in side_parts(known):
            has_comments = sum("comment" in box.name.lower() for box in part.boxes()) > 3
            parts["comments" if has_comments else "other", _folds(labelled.site)].append(part)
    for labelled, known in threads:
        parts["thread", _folds(labelled.site)] += main_part(known, with_headline=False)
    return parts


def _lines(articles: Sequence[Known]) -> dict[tuple[bool, tuple[int, int]], list[Line]]:
    """Sort teasers by whether they stood amid a text, and by their site's folds."""
    lines = defaultdict[tuple[bool, tuple[int, int]], list[Line]](list)
    for labelled, known in articles:
        for at, is_amid in teasers(known):
            lines[is_amid, _folds(labelled.site)].append(Line.of(known.page.outline, at))
    return lines


def _appeals(articles: Sequence[Known]) -> dict[tuple[int, int], list[Line]]:
    """Sort the paragraphs of clutter, real and written, by their site's folds."""
    lines = defaultdict[tuple[int, int], list[Line]](list)
    for site, known in [*((labelled.site, known) for labelled, known in articles), *clutter.written()]:
        lines[_folds(site)] += clutter.lines_of(known)
    return lines


def examples(pages: Sequence[Known]) -> Iterator[Example]:
    for labelled, known in pages:
        weight = _PAGE_WEIGHTS.get(labelled.groups[-1], 1) if is_whole(labelled, known) else 0.1
        yield example(labelled, known, weight)
    for labelled, known in recombined(pages, np.random.default_rng(0)):
        yield example(labelled, known, _NEW_PAGE_WEIGHT)._replace(is_made=True)


def fold_models(known: Sequence[Example], recipe: Recipe) -> list[model.Model]:
    def without(fold: int, examples: Sequence[Example]) -> list[Example]:
        return [one for one in examples if fold_of(one.site, FOLDS) != fold]

    return [fit(without(fold, known), recipe, without(fold, clutter.written_examples())) for fold in range(FOLDS)]


def report_folds(pages: Sequence[Labelled], models: Sequence[model.Model]) -> None:
    """Pages go the whole way, from their bytes, with the model of their fold in the place of ours."""
    scores = defaultdict[str, list[Score]](list)
    for labelled in pages:
        with mock.patch.object(model, "load", return_value=models[fold_of(labelled.site, FOLDS)]):
            own = labelled.score(extracted(labelled, "blocks").text)
        for group in labelled.groups:
            scores[group].append(own)
    print_scores(scores)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folds", action="store_true", help="score each site by a model that never saw it")
    by_folds, pages = parser.parse_args().folds, training_pages()
    known = list(examples(list(label(pages))))
    if by_folds:
        report_folds(pages, fold_models(known, Recipe()))
    else:
        fit(known, Recipe(), clutter.written_examples()).save(model.FILE)
        print(f"Wrote {model.FILE}: {model.FILE.stat().st_size:,} bytes, from {len(known):,} pages.")


if __name__ == "__main__":
    main()
