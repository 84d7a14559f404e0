"""Describes each block by figures: of itself, of its neighbours, of the elements around it and of blocks like it.

Only exact arithmetic and sums in a fixed order are used, so every machine computes the same bits.
Arrays of figures are [figure, block].
"""

import functools
import re
from typing import NamedTuple

import numpy as np

from webtext.core.arrays import distinct
from webtext.curate.extract.block import Shape
from webtext.curate.extract.markup.outline import Outline
from webtext.curate.extract.markup.page import Page
from webtext.curate.extract.selector import tokens
from webtext.curate.extract.selector.columns import block_columns, makeup_columns, numbered
from webtext.curate.extract.selector.regions import ELEMENTS, NEAREST_ELEMENTS, Array, Regions, since
from webtext.curate.extract.selector.tokens import Characters, Words

REACHES = 3  # an element holds one block, a small part of the page, or a large part
_LARGE_PART = 0.3
_PROSE = 80  # characters outside links that make a block look like prose
_OPENING_WORDS = 24
_TOPIC_BUCKETS = 1 << 13
# What names in the markup say outright. The trees learn what each means on which kind of page.
_ROLES = {
    role: re.compile(names)
    for role, names in {
        "comment": r"comment(?!ary)|disqus|respond|repl[yi]|kommentar|comentario|discussion",
        "teaser": r"relat|recommend|teaser|popular|trending|similar|promo|excerpt|preview|read-?more|latest|\bhot|rank",
        "caption": r"caption|credit|0figure|copyright",
        "quotation": r"quote|tweet|embed",
        "author": r"signature|author|byline|\bbio|profile|user-?info",
        "side": r"0aside|sidebar|widget",
        "footer": r"footer|0contentinfo|disclaimer|legal|disclosure",
        "menu": r"nav|menu|breadcrumb|filter|facet|pagina|0form|cart|drawer",
        "goods": r"product|price",
        "praise": r"testimonial|review",
        "questions": r"faq|accordion",
        "main": r"0main",
        "text": r"articlebody|(?:article|entry|story|post|message)[-_]*(?:body|content|text)",
        "notice": r"0hidden|0noscript|modal|notice|banner|newsletter",
        "article": r"0article",
    }.items()
}
_ANY_ROLE = re.compile("|".join(role.pattern for role in _ROLES.values()))


class Evidence(NamedTuple):
    """What the linear models say, from the names in a page's markup and from its words."""

    boxes: Array
    leads: Array
    words: Array
    asides: Array
    appeals: Array
    page_types: Array


@functools.lru_cache(1 << 14)
def _roles_of(name: str) -> int:
    """Return a bit for each. Names differ from page to page, but their words recur."""
    roles = 0
    for word in name.lower().split():
        roles |= _roles_of_word(word)
    return roles


@functools.lru_cache(1 << 16)
def _roles_of_word(word: str) -> int:
    if not _ANY_ROLE.search(word):
        return 0
    return sum(1 << number for number, role in enumerate(_ROLES.values()) if role.search(word))


class Features:
    def __init__(self, page: Page) -> None:
        outline = page.outline
        blocks, count = outline.blocks, len(outline.blocks)
        self.count, self._index = count, np.arange(count)
        characters = Characters([block.text for block in blocks] + [page.title, page.description])
        kinds, words = characters.counts()[:, :count], characters.words()
        ends = words.texts.searchsorted(np.arange(count + 3))
        in_blocks = Words(words.buckets[: ends[count]], words.texts[: ends[count]])
        self._topics = Words(in_blocks.buckets & (_TOPIC_BUCKETS - 1), in_blocks.texts)  # quicker than a remainder
        self._word_counts = np.maximum(np.diff(ends[: count + 1]), 1)
        self.all_words, self.all_words_scale = in_blocks.with_pairs(), 1 / np.sqrt(self._word_counts)
        is_opening = np.arange(ends[count]) - ends.take(in_blocks.texts) < _OPENING_WORDS
        is_opening = np.concatenate([is_opening, is_opening])  # the pairs follow the words
        self.words = Words(self.all_words.buckets[is_opening], self.all_words.texts[is_opening])
        self.word_scale = 1 / np.sqrt(np.minimum(self._word_counts, _OPENING_WORDS))

        box, linked, bold, italic, links, pictures, controls, rules = makeup_columns(outline)
        length, shape, level, in_list, is_cut_off, self._first_copy = block_columns(outline)
        self.size = size = np.maximum(tokens.width(kinds), 1).astype(np.float64)
        link_share = np.minimum(linked / length, 1)
        self.plain = plain = size * (1 - link_share)
        self._prose = prose = np.where(plain >= _PROSE, plain, 0)
        self.is_heading = is_heading = shape == Shape.HEADING
        self.regions = regions = Regions(outline, box, is_heading)
        self._read_names(outline)

        copies = np.bincount(self._first_copy)[self._first_copy]
        is_repeat = self._first_copy < self._index
        in_title, in_description = (
            self._share_among(words.buckets[ends[at] : ends[at + 1]]) for at in (count, count + 1)
        )
        on_topic = self._topic_share(words.buckets[ends[count] :])
        title_words = np.where(in_title > 0.6, in_title * self._word_counts, 0)
        like_title = title_words + (level == 1) * 4 + is_heading * in_title
        self._headline = headline = int(np.argmax(like_title)) if page.headline is None else page.headline
        is_title_link = (link_share > 0.8) & (size > 25 * np.maximum(links, 1))
        before = size.cumsum()

        of_the_block = [
            *(size, plain, link_share, bold / length, links, pictures, controls, shape, level, in_list),
            *(kinds[kind] / size for kind in range(tokens.UPPER, tokens.END) if kind != tokens.WIDE),
            *(characters.last_kinds()[:count], characters.first_kinds()[:count], copies, is_repeat),
            *(in_title, in_description, on_topic, is_cut_off, italic / length, rules),
        ]
        of_its_place = [
            *(self._index - headline, before - before[headline], before / before[-1], regions.cards_alike),
            *(regions.depth, regions.depth - regions.depth[np.argmax(prose)]),
            *(since(headline, amount) for amount in (prose, is_title_link, level == 1, controls, size - plain)),
            *(self._index - regions.starts[regions.ancestors[0]], regions.ends[regions.ancestors[0]] - self._index),
            rules.cumsum() - rules.cumsum()[regions.starts[regions.ancestors[0]]],
            *self._ways(in_description),
            *self._roles(),
        ]
        is_article, is_dated = page.meta.get("og:type") == "article", "article:published_time" in page.meta
        shares = (amount.cumsum()[-1] / before[-1] for amount in (plain, prose, size * (regions.cards_alike > 5)))
        of_the_page = np.array([prose.cumsum()[-1] + 1, count, page.headline is None, is_article, is_dated, *shares])
        is_stamp = (size < _PROSE) & (kinds[tokens.DIGIT] > 0)  # such as a date, or a count of replies
        self._fixed = [
            np.array([*of_the_block, *of_its_place]),
            np.repeat(of_the_page[:, None], count, axis=1),
            *self._of_regions(kinds[tokens.STOP], pictures, size * (copies > 1), on_topic * size),
            *self._per_paragraph(is_title_link, is_stamp, is_cut_off),
        ]

    def _read_names(self, outline: Outline) -> None:
        starts, ends, sizes = self.regions.starts, self.regions.ends, np.concatenate([[0], self.size.cumsum()])
        self.reach = np.where(ends - starts == 1, 0, 1 + (sizes[ends] - sizes[starts] > _LARGE_PART * sizes[-1]))
        self.name_numbers, names = numbered([box.name for box in outline.boxes] + outline.leads)
        self.names, self.name_count = Characters(names).words(split_camel_case=True), len(names)
        self.name_scale = 1 / np.sqrt(np.maximum(np.bincount(self.names.texts, minlength=len(names)), 4))
        # The elements come first, so their names have the lowest numbers.
        of_boxes = self.name_numbers[: len(starts)]
        self._box_names = names[: of_boxes.max() + 1]
        self._box_roles = np.array([*map(_roles_of, self._box_names)])[of_boxes]

    def _ways(self, in_description: Array) -> list[Array]:
        """Relate each block to the headline, to the first prose after it, and to the prose most like the summary."""
        regions, is_after = self.regions, self._index > self._headline
        opening = np.argmax((self._prose > 0) & is_after)
        summary = np.argmax(in_description * np.minimum(self.plain, 2 * _PROSE) * is_after)
        ways = [way for block in (self._headline, opening, summary) for way in regions.ways_from(int(block))]
        # In a thread, the first prose is itself in one of many like elements.
        ways += [np.full(self.count, figure) for figure in (regions.cards_alike[opening], self._prose[opening])]
        return [*ways, regions.holding(self._headline)[regions.ancestors].sum(axis=0)]

    def _roles(self) -> list[Array]:
        """Count the elements of each role around a block. Those that hold the headline too say nothing of it."""
        regions, roles, holds_headline = self.regions, self._box_roles, self.regions.holding(self._headline)
        around = dict(zip(_ROLES, regions.bits_around(roles * ~holds_headline, len(_ROLES)), strict=True))
        # How much prose the page's own text has, for the blocks that seem to be no part of it.
        is_comment, is_article = around["comment"] > 0, roles >> [*_ROLES].index("article") & 1
        own_prose = self._prose * ~is_comment * (self._index > self._headline)
        in_article = regions.over_ancestors(is_article * holds_headline) > 0
        is_html5 = any(name.startswith(("0article", "0main", "0nav", "0section")) for name in self._box_names)
        above_comment = is_comment * own_prose.cumsum()
        beside_article = ~in_article * (own_prose * in_article).cumsum()
        beside_cards = beside_article * (regions.cards_alike > 2)
        self.is_under_an_article = is_comment & ((own_prose * in_article).cumsum() > 0)  # and named a comment
        is_main = roles >> [*_ROLES].index("main") & 1
        in_main = 2 * (regions.over_ancestors(is_main) > 0) - is_main.max()  # -1 outside, on a page that has one
        amounts = above_comment, above_comment * is_html5, beside_article, beside_cards
        return [*around.values(), in_main, in_article, *amounts]

    def _of_regions(self, stops: Array, pictures: Array, copied: Array, on_topic: Array) -> list[Array]:
        amounts = [np.ones(self.count), self.size, self.size - self.plain, self._prose, stops, pictures, copied]
        sums = self.regions.sums(np.array([*amounts, on_topic]))
        blocks, size, linked, prose, stops, pictures, copied, on_topic = sums
        blocks, size = np.maximum(blocks, 1), np.maximum(size, 1)
        self._size_in = size
        return [
            *(size / blocks, linked / size, prose[2:] / (self._prose.cumsum()[-1] + 1)),
            *(figure[ELEMENTS] for figure in (blocks, prose / size, stops / size, pictures / blocks, copied / size)),
            (on_topic / size)[NEAREST_ELEMENTS],
            size[ELEMENTS] / (self.size.cumsum()[-1] + 1),
        ]

    def _per_paragraph(self, *signs: Array) -> list[Array]:
        """Comments and teasers have a date, a link or a text that is cut off for each paragraph or two."""
        paragraphs, *counts = self.regions.sums(np.array([self._prose > 0, *signs]))[:, [2, 3, *NEAREST_ELEMENTS]]
        return [paragraphs[2:], *(count / (paragraphs + 1) for count in counts)]

    def _topic_share(self, stated: Array) -> Array:
        """Return each block's share of words from the title or the description, where a rare word counts for more."""
        weights = np.zeros(_TOPIC_BUCKETS)
        weights[stated % _TOPIC_BUCKETS] = 1
        weights /= 1 + np.bincount(self._topics.buckets, minlength=_TOPIC_BUCKETS) / 8
        return self._mean_over_words(weights[self._topics.buckets])

    def _share_among(self, buckets: Array) -> Array:
        """Return the share of each block's words that are among these."""
        is_among = np.zeros(_TOPIC_BUCKETS)
        is_among[buckets % _TOPIC_BUCKETS] = 1
        return self._mean_over_words(is_among[self._topics.buckets])

    def _mean_over_words(self, values: Array) -> Array:
        return np.bincount(self._topics.texts, values, self.count) / self._word_counts

    def evidence(self, names: Array, words: Array, asides: Array, appeals: Array, page_types: Array) -> Evidence:
        """Apply the weights of the linear models: [reach or lead, bucket], [bucket] thrice, and [type, bucket]."""
        in_names, boxes = self.names, len(self.reach)
        by_name = np.array([np.bincount(in_names.texts, row, self.name_count) for row in names[:, in_names.buckets]])
        scaled = by_name * self.name_scale
        buckets = distinct(in_names.buckets.astype(np.int32))
        return Evidence(
            scaled[self.reach, self.name_numbers[:boxes]],
            scaled[REACHES, self.name_numbers[boxes:]],
            np.bincount(self.words.texts, words.take(self.words.buckets), self.count) * self.word_scale,
            np.bincount(self.words.texts, asides.take(self.words.buckets), self.count) * self.word_scale,
            np.bincount(self.all_words.texts, appeals.take(self.all_words.buckets), self.count) * self.all_words_scale,
            page_types[:, buckets].sum(axis=1, dtype=np.int64) / np.sqrt(len(buckets)),
        )

    def first_pass(self, evidence: Evidence) -> Array:
        regions, small = self.regions, evidence.boxes * (self.reach < 2)
        markup, near = regions.over_ancestors(evidence.boxes) + evidence.leads, regions.over_ancestors(small)
        by_element = np.bincount(regions.outermost, evidence.boxes, len(self.reach))
        chain = by_element[np.concatenate([[regions.element], regions.ancestors])]
        markup_in, words_in = regions.sums(np.array([markup, evidence.words]) * self.size) / self._size_in
        page_markup = (markup * self._prose).cumsum()[-1] / (self._prose.cumsum()[-1] + 1)
        beside = np.array([self._index, regions.heading, self._index - 1, self._index + 1])
        scores = [
            *(markup, near, markup - page_markup, evidence.leads, chain[0], chain[1], chain.min(0), chain.max(0)),
            *(evidence.words, evidence.words[regions.heading], evidence.words[regions.starts[regions.ancestors[1]]]),
            *(*evidence.asides.take(beside, mode="wrap"), *evidence.appeals.take(beside, mode="wrap")),
            *(np.full(self.count, value) for value in evidence.page_types),
        ]
        return np.concatenate([*self._fixed, np.array(scores), markup_in[:4], words_in], dtype=np.float32)

    def next_pass(self, scores: Array) -> Array:
        """Return more figures, from the scores that the pass before gave."""
        regions, kept = self.regions, scores * self.size
        kept_in, scores_in, blocks_in = regions.sums(np.array([kept, scores, np.ones(self.count)]))
        total, is_sure = kept.cumsum()[-1] + 1, (scores > 0.6) & (self.size > 40)
        last = np.maximum.accumulate(np.where(is_sure, self._index, -1000))
        following = np.minimum.accumulate(np.where(is_sure, self._index, self.count + 1000)[::-1])[::-1]
        # The smallest element that holds most of what was kept.
        running = np.concatenate([[0], kept.cumsum()])
        held = running[regions.ends] - running[regions.starts]
        cores = [np.flatnonzero(held >= share * (total - 1)).max(initial=0) for share in (0.55, 0.9)]
        of_word = np.bincount(self._topics.buckets, scores[self._topics.texts], _TOPIC_BUCKETS)
        elsewhere = of_word[self._topics.buckets] - scores[self._topics.texts]
        # The text most often starts soon after the headline, whatever else looks like text further down.
        start = int(np.argmax(kept * is_sure / (4 + np.abs(since(self._headline, np.ones(self.count))))))
        dropped, by_path = self.size - kept, np.bincount(regions.paths, kept)
        of_the_block = [
            *regions.ways_from(start),
            *(since(start, amount) for amount in (kept, dropped, scores < 0.3)),
            *(since(start, kept) / total, kept_in[-1] / (by_path.max() + 1), np.full(self.count, scores.max())),
            np.full(self.count, by_path[regions.paths[start]] / total),
            *(scores, scores[regions.heading], np.full(self.count, total), self._index - last, following - self._index),
            *(np.maximum(regions.starts[core] - self._index, self._index + 1 - regions.ends[core]) for core in cores),
            *(regions.depth - regions.depth[np.argmax(kept)], self._mean_over_words(elsewhere > 0.7)),
            kept_in[-1] - kept,
            scores[self._first_copy] * (self._first_copy < self._index),
        ]
        shares = kept_in / self._size_in
        return np.concatenate(
            [of_the_block, shares, kept_in[5:] / total, (scores_in / np.maximum(blocks_in, 1))[2:]], dtype=np.float32
        )
