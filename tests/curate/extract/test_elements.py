"""The index of elements finds what the parser's own selectors find."""

import random

import pytest

from webtext.curate.extract import limits
from webtext.curate.extract.markup.elements import Elements
from webtext.curate.extract.markup.nodes import parse

# Ours, and the same in the parser's terms.
SELECTORS = {
    "span": "span",
    "[hidden], i": "[hidden], i",
    ".note": ".note",
    "span.Note[id]": "span.note[id]",
    "[class*=not], b[id*=A]": "[class*=not i], b[id*=a i]",
    "[role=note]": "[role=note i]",
    "[role$=te], [href^='#']": "[role$=te i], [href^='#']",
    "[rel~=note][href]": "[rel~=note i][href]",
    "td i, td [title]": "td i, td [title]",
    "[style*='a: b;']": "[style*='a: b;' i]",
}


def soup(seed):
    chance, pieces = random.Random(seed), []
    names = ["class", "class", "id", "role", "href", "rel", "title", "hidden", "style"]
    values = ["", "note", "NOTE", "notes", "a note", "footnote b", "#a", "a#", "x; a: b;"]
    for _ in range(60):
        tag = chance.choice(["span", "i", "b", "div", "table", "td"])
        attributes = "".join(f' {name}="{chance.choice(values)}"' for name in chance.sample(names, chance.randrange(4)))
        pieces.append(chance.choice([f"<{tag}{attributes}>", f"<{tag}{attributes}>x", f"</{tag}>"]))
    return f"<html class=note><head><link rel=note href=#a></head><body id=a>{''.join(pieces)}"


@pytest.mark.parametrize(("ours", "theirs"), SELECTORS.items())
def test_the_index_finds_what_the_parser_finds(ours, theirs):
    matches = 0
    for tree in map(parse, map(soup, range(60))):
        for with_head, scope in ((True, tree), (False, tree.body)):
            expected = [*dict.fromkeys(node.mem_id for node in scope.css(theirs))]
            assert [node.mem_id for node in Elements(tree).select(ours, with_head)] == expected
            matches += len(expected)
    assert matches > 10


def test_a_selector_that_the_index_cannot_answer_is_refused():
    with pytest.raises(ValueError, match="div > p"):
        Elements(parse("<p>")).select("div > p")


@pytest.mark.parametrize("before", [0, 1, 49, 50, 97, 98, 99])
def test_the_limit_of_depth_is_exact_wherever_the_sample_falls(before):
    def check(depth):  # html and body are two of the levels
        return limits.check_tree(Elements(parse("<br>" * before + "<div>" * (depth - 2))))

    assert check(limits.MAX_DEPTH) is None
    assert "nested" in check(limits.MAX_DEPTH + 1).detail
