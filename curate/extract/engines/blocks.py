"""Our own engine: a small learned model scores each block, and the best of them are kept."""

from dataclasses import replace

import numpy as np

from webtext.curate.extract.block import Block, Shape
from webtext.curate.extract.engines.others import with_trafilatura
from webtext.curate.extract.engines.posts import mark_posts
from webtext.curate.extract.markup.page import Page
from webtext.curate.extract.selector import model as models
from webtext.curate.extract.selector.features import Features
from webtext.curate.extract.selector.regions import Array

_LEAST_SCORE, _SURE_SCORE = 0.12, 0.6
_LEAST_IN_A_LIST, _LEAST_IN_A_GAP, _SHORT = 0.2, 0.3, 40
_LIKELY_CLUTTER, _SURE_CLUTTER, _A_LINE = 0.5, 0.7, 80  # chances, and characters
_COMMENT_SHARE = 0.25  # of its score that a comment keeps
_NEAR, _NEAR_CODE = 3, 12  # blocks; tabs and buttons stand around code
_TOO_LITTLE, _MUCH = 150, 500  # characters


def choose(page: Page, model: models.Model | None = None) -> list[Block]:
    outline = page.outline
    features = Features(page)
    scores = (model or models.load()).score(features)
    chances = scores.blocks
    if not scores.is_forum:  # on a plain page, the model cannot be sure that these are no replies
        chances = np.where(features.is_under_an_article, chances * _COMMENT_SHARE, chances)
    kept = best_choice(chances, features.size)
    is_clutter = _clutter(page, scores.clutter, features)
    chances, kept = chances * ~is_clutter, kept & ~is_clutter
    for block, score, is_kept in zip(outline.blocks, chances.tolist(), kept.tolist(), strict=True):
        block.score, block.kept = score, is_kept
    _keep_structure(page)
    mark_posts(outline, scores.is_forum)
    if _length(outline.blocks) < _TOO_LITTLE and features.plain.sum() >= _MUCH:
        ours = [replace(block) for block in outline.blocks]
        fallback = with_trafilatura(page)
        return fallback if _length(fallback) >= 2 * _TOO_LITTLE else ours
    return outline.blocks


def _clutter(page: Page, chances: Array, features: Features) -> Array:
    """To lose a paragraph, or the heading of one, costs more than to lose a line. So those must be surer to go."""
    is_clutter = chances > np.where(features.size < _A_LINE, _LIKELY_CLUTTER, _SURE_CLUTTER)
    is_clutter[:-1] &= ~features.is_heading[:-1] | is_clutter[1:] | (chances[:-1] > _SURE_CLUTTER)
    if page.headline is not None:
        is_clutter[page.headline] = False
    return np.asarray(is_clutter)


def _length(blocks: list[Block]) -> int:
    return sum(len(block.text) for block in blocks if block.kept)


def best_choice(scores: Array, sizes: Array) -> Array:
    """Take the scores for probabilities, and keep the blocks that give the best expected precision and recall."""
    order = np.argsort(-scores, kind="stable")
    right, taken = (scores * sizes)[order].cumsum(), sizes[order].cumsum()
    last = order[np.argmax(right / taken + right / max(right[-1], 1e-9))]
    return np.asarray(scores >= np.clip(scores[last], _LEAST_SCORE, _SURE_SCORE))


def _keep_structure(page: Page) -> None:
    """A text that lacks one of its headings, listings, tables or steps says something else than the page."""
    blocks = page.outline.blocks
    kept = [block.kept for block in blocks]
    for number, block in enumerate(blocks):
        if block.kept or ((score := block.score or 0) <= _LEAST_SCORE and block.shape is not Shape.CODE):
            continue
        near = _NEAR_CODE if block.shape is Shape.CODE else _NEAR
        before, after = any(kept[max(number - near, 0) : number]), any(kept[number + 1 : number + 1 + near])
        if block.shape is Shape.HEADING:
            block.kept = any(kept[number + 1 : number + 2]) and (before or number == page.headline)
        elif block.shape is Shape.CODE:
            block.kept = (before and after) or ((before or after) and score > _LEAST_SCORE)
        elif block.shape is Shape.TABLE:
            block.kept = before and after
        elif block.list_number and score > _LEAST_IN_A_LIST:
            beside = (at for at in (number - 1, number + 1) if 0 <= at < len(blocks))
            block.kept = any(kept[at] and blocks[at].list_number == block.list_number for at in beside)
        elif score > _LEAST_IN_A_GAP and len(block.text) < _SHORT and 0 < number < len(blocks) - 1:
            block.kept = kept[number - 1] and kept[number + 1]
