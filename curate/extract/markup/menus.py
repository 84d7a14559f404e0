"""Menus are half of the elements of a page. One that is nearly all links is read as a whole, to spare the walk."""

from webtext.curate.extract.markup.nodes import Node

_FEWEST_LINKS, _LEAST_LINKED, _LONGEST_LINK = 6, 0.7, 50


def menu_entries(node: Node) -> list[str]:
    """Return the texts of its links, or none if it is more than a menu."""
    if len(links := node.css("a")) < _FEWEST_LINKS or node.css_first("h1, pre, article, main") is not None:
        return []
    for unseen in node.css("script, style, svg"):
        unseen.decompose(recursive=False)
    texts = [text for link in links if (text := " ".join(link.text(separator=" ").split()))]
    linked = sum(map(len, texts))
    if linked < _LEAST_LINKED * len(node.text(strip=True)) or linked >= _LONGEST_LINK * len(texts):
        return []
    return texts
