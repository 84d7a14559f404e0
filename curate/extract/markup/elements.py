"""Finds a page's elements by their tags and attributes, from an index that one pass builds.

The parser can do that too, but it would walk the whole page for each of about 100 selectors.
"""

import functools
import re

from selectolax.lexbor import LexborHTMLParser

from webtext.curate.extract.markup.nodes import Node, is_inside

_SELECTOR = re.compile(r"(?:([\w-]+) )?([\w-]*)((?:\.[\w-]+|\[[^\]]+\])*)")
_CONDITION = re.compile(r"\.([\w-]+)|\[([\w-]+)(?:([*^$~]?=)'?([^'\]]+)'?)?\]")
_INDEXED = """alt aria-label aria-modal class colspan created-timestamp hidden href id itemprop pubdate rel role style
    title type""".split()  # noqa: SIM905

Condition = tuple[str, str, str]  # an attribute, an operator of CSS and a value; with two "", any value will do
Selector = tuple[str, str, tuple[Condition, ...]]  # the tag of an ancestor and its own, each "" for any


class Elements:
    """The elements that a page has now. One that is later taken out of it is still found."""

    def __init__(self, tree: LexborHTMLParser) -> None:
        self.tree, self.all = tree, tree.css("*")
        self._by_tag: dict[str | None, list[int]] = {}
        self._by_attribute: dict[str, dict[int, str]] = {name: {} for name in _INDEXED}
        self._all_values: dict[str, str] = {}
        for number, node in enumerate(self.all):
            self._add(number, node.tag, node.attributes)

    def _add(self, number: int, tag: str | None, attributes: dict[str, str | None]) -> None:
        if (numbers := self._by_tag.get(tag)) is None:
            numbers = self._by_tag[tag] = []
        numbers.append(number)
        for name, value in attributes.items():
            if (values := self._by_attribute.get(name)) is not None:
                values[number] = value.lower() if value else ""

    def select(self, selectors: str, with_head: bool = False) -> list[Node]:
        """Return those of the body that match any of these, in the order of the page.

        A selector is a tag, a class or conditions on attributes, or some of each, as in `span.a[role=note]`. One tag
        can stand before it for an ancestor, as in `td svg`. Values are compared without regard to case.
        """
        numbers: set[int] = set()
        for ancestor, tag, conditions in _parsed(selectors):
            if not ancestor:
                numbers.update(self._matching(tag, conditions))
            elif ancestor in self._by_tag:
                numbers.update([n for n in self._matching(tag, conditions) if is_inside(self.all[n], ancestor)])
        first = 0 if with_head else self._by_tag.get("body", [len(self.all)])[0]
        return [self.all[number] for number in sorted(numbers) if number >= first]

    def _matching(self, tag: str, conditions: tuple[Condition, ...]) -> list[int]:
        numbers = self._by_tag.get(tag, []) if tag else None
        for name, operator, wanted in conditions:
            if numbers == [] or (wanted and wanted not in self._all_values_of(name)):
                return []
            values = self._by_attribute[name]
            tried, numbers = list(values) if numbers is None else numbers, []
            for number in tried:
                if (value := values.get(number)) is not None and _holds(value, operator, wanted):
                    numbers.append(number)
        return numbers or []

    def _all_values_of(self, name: str) -> str:
        if name not in self._all_values:
            self._all_values[name] = " ".join(set(self._by_attribute[name].values()))
        return self._all_values[name]


def _holds(value: str, operator: str, wanted: str) -> bool:
    if wanted not in value:
        return False
    if operator == "=":
        return value == wanted
    if operator == "^=":
        return value.startswith(wanted)
    if operator == "$=":
        return value.endswith(wanted)
    return operator != "~=" or wanted in value.split()


@functools.cache
def _parsed(selectors: str) -> list[Selector]:
    parsed = []
    for selector in selectors.split(", "):
        if not (parts := _SELECTOR.fullmatch(selector)):
            raise ValueError(f"The index of elements cannot look up {selector}.")
        conditions = [
            ("class", "~=", a_class.lower()) if a_class else (name, operator, value.lower())
            for a_class, name, operator, value in _CONDITION.findall(parts[3])
        ]
        parsed.append((parts[1] or "", parts[2], tuple(conditions)))
    return parsed
